"""The runner protocol, and the local runner. A runner starts an interpreter in an empty folder and hands it a job."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Literal, NamedTuple, Protocol, TypeAlias

from casereplay.model.base import Json, compact
from casereplay.system.processes import ProcessGroup

RunnerName: TypeAlias = Literal["local", "container"]
MAX_LOG_BYTES = 1_000_000
PACKAGE_FOLDER = Path(__file__).parents[1]
_LOADER = """\
import json, os, pathlib, shutil, sys, tempfile
job = json.loads(sys.stdin.buffer.readline())
home = pathlib.Path(tempfile.mkdtemp(prefix="casereplay-", dir=".")).resolve()
(home / "_bootstrap").mkdir()
for name, source in job["programs"].items():
    (home / "_bootstrap" / name).write_text(source, encoding="utf-8")
sys.path.append(str(home))
from _bootstrap import driver
try:
    driver.main(job, home)
finally:
    shutil.rmtree(home, ignore_errors=True)
"""
"""The first program of a cold start. It reads the job, writes out the bootstrap code, and calls its driver."""
PYTHON_ARGUMENTS = ("-I", "-B", "-c", _LOADER)


class RunnerOutput(NamedTuple):
    """What a cold start printed. The report is empty if it did not finish."""

    report: bytes
    log: bytes


class ImportPaths(NamedTuple):
    """The folders that a cold start adds to `sys.path`, before and after the interpreter's own."""

    first: list[str]
    last: list[str]


class BundleRunner(Protocol):
    """A place where cold starts run."""

    @property
    def name(self) -> RunnerName: ...

    @property
    def runtime(self) -> str:
        """Says where the interpreter and the packages come from, for the receipt."""

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput:
        """Runs one job, and stops it after this many seconds."""


@dataclass(frozen=True)
class LocalRunner:
    """Runs each cold start as a process on this machine, in a temporary folder."""

    python: str
    name: RunnerName = "local"
    runtime: str = "this machine's"

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput:
        job_line = encode_job(job, find_import_paths(self.python))
        inherited = ["PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"]
        if not job["isolate"]:
            inherited += ["SSL_CERT_FILE", "SSL_CERT_DIR"]
        blanked_variables = {name: "" for name in os.environ if name not in inherited}
        argv = [self.python, *PYTHON_ARGUMENTS]
        with TemporaryDirectory(prefix="casereplay-", ignore_cleanup_errors=True) as folder, TemporaryFile() as log:
            processes = ProcessGroup(argv, Path(folder), blanked_variables, subprocess.PIPE, log.fileno())
            report = b""
            try:
                with suppress(subprocess.TimeoutExpired):
                    report, _ = processes.head.communicate(job_line, seconds)
            finally:
                processes.kill()
                processes.head.wait()
            log_size = log.seek(0, os.SEEK_END)
            log.seek(max(0, log_size - MAX_LOG_BYTES))
            return RunnerOutput(report, log.read())


def find_import_paths(python: str) -> ImportPaths:
    """Returns the folders of casereplay and of its packages, but never a folder of the user's code.

    They suit only the interpreter that is running casereplay, so any other interpreter gets none.
    """
    if python != sys.executable:
        return ImportPaths(first=[], last=[])
    package_folders = [
        path for path in sys.path if Path(path).name in ("site-packages", "dist-packages") and Path(path).is_dir()
    ]
    casereplay_parent = str(PACKAGE_FOLDER.parent)
    if casereplay_parent in package_folders:
        return ImportPaths(first=[], last=package_folders)
    return ImportPaths(first=[casereplay_parent], last=package_folders)


def encode_job(job: dict[str, Json], import_paths: ImportPaths) -> bytes:
    """Returns the line that a cold start reads from its standard input."""
    complete_job = job | {"first_paths": import_paths.first, "last_paths": import_paths.last}
    return compact(complete_job).encode(errors="replace") + b"\n"
