"""Invented workspaces to bundle, and ways to look into a bundle and to spoil one without the code under test."""

import hashlib
import io
import json
import subprocess
import textwrap
import zipfile
from pathlib import Path

from casereplay.bundles.commands.create import create, create_for_command
from casereplay.bundles.commands.draft import Options

SAMPLE = Path(__file__).parents[1] / "formats" / "bundle-1" / "refund.zip"
GOOD = "def it(case, tools):\n    return sound(case, tools)\n"
BAD = "def it(case, tools):\n    return lenient(case, tools)\n"
KEY = "sk-proj-" + "Zq7Lm2Xw9Rt4Vb8Nc1Ks5Hd3"


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A message that no bundle holds")
    return git(folder, "rev-parse", "HEAD")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return folder


def bundled(desk, subject="C2", agent="it", **options):
    """The account of C2 has had its one refund, so an agent that pays breaks the rule."""
    out = desk.folder.parent / f"{len(list(desk.folder.parent.glob('*.zip')))}.zip"
    return create(desk.study, subject, agent, out, Options(**{"rounds": 2} | options))


def bundled_command(folder, run="{python} job.py", events=(), success=(), **options):
    out = folder.parent / f"{len(list(folder.parent.glob('*.zip')))}.zip"
    return create_for_command("T1", run, out, Options(**options), folder=folder, events=events, success=success)


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def everything(file):
    return b"\n".join(members(file).values()).decode(errors="replace")


def manifest(file):
    return json.loads(members(file)["manifest.json"])


def blob(file, digest):
    return members(file)["blobs/sha256/" + digest.removeprefix("sha256:")]


def sha(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return content.getvalue()


def sealed(document):
    """As docs/reference/formats.md says."""
    rest = {key: value for key, value in document.items() if key != "digest"}
    return canonical(rest | {"digest": sha(canonical(rest))})


def rewritten(file, out, change, seal=True):
    files, document = members(file), manifest(file)
    change(document)
    out.write_bytes(zipped(files | {"manifest.json": sealed(document) if seal else canonical(document)}))
    return out


def snapshot(folder):
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mtime_ns) for path in folder.rglob("*")}
