"""Reads a git repository, with only those commands that never write to it."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from casereplay.bundles.bundle import FileContent
from casereplay.bundles.manifest import Submodule
from casereplay.model.errors import InputError

_LINK, _SUBMODULE, _PROGRAM = b"120000", b"160000", b"100755"


def _git(folder: Path, *words: str, given: bytes = b"", may_fail: bool = False) -> bytes:
    # Under a hook, these name the repository that the hook is for.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    argv = ["git", "-c", "core.fsmonitor=false", *words]
    done = subprocess.run(argv, cwd=folder, input=given, capture_output=True, env=environment, check=False)
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode and not (may_fail and (not said or "not a git repository" in said)):
        raise InputError(f"git cannot read {folder}: {said}", "Mend that, so that `git status` works there.")
    return b"" if done.returncode else done.stdout


@dataclass(frozen=True)
class Repository:
    top: Path
    commit: str | None

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """A folder that its repository ignores is no part of it."""
        if not shutil.which("git"):
            if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
                raise InputError(f"{folder} is in a git repository, and git is not installed.", "Install git.")
            return None
        if not (top := _git(folder, "rev-parse", "--show-toplevel", may_fail=True).removesuffix(b"\n")):
            return None
        if Path(os.fsdecode(top)) != folder and _git(folder, "check-ignore", ".", may_fail=True):
            return None
        commit = _git(folder, "rev-parse", "--quiet", "--verify", "HEAD", may_fail=True).decode().strip()
        return cls(Path(os.fsdecode(top)), commit or None)

    def visible(self) -> Iterator[Path]:
        """The files that are tracked or could be, those of submodules too."""
        return _visible(self.top)

    def committed(self, wanted: Callable[[Path], bool]) -> tuple[dict[Path, FileContent], dict[Path, Submodule]]:
        files: dict[Path, FileContent] = {}
        submodules, asked = {}, []
        for line in _git(self.top, "ls-tree", "-rz", self.commit).split(b"\0")[:-1] if self.commit else ():
            (mode, _, name), path = line.partition(b"\t")[0].split(), self.top / os.fsdecode(line.partition(b"\t")[2])
            if mode == _SUBMODULE:
                inner = Repository.around(path) if (path / ".git").exists() else None
                submodules[path] = Submodule(commit=name.decode(), checked_out=inner and inner.commit)
                if inner and _git(path, "rev-parse", "-q", "--verify", f"{name.decode()}^{{commit}}", may_fail=True):
                    more, deeper = Repository(path, name.decode()).committed(wanted)
                    files, submodules = files | more, submodules | deeper
            elif mode != _LINK and wanted(path):
                asked.append((path, name, 0o755 if mode == _PROGRAM else 0o644))
        contents, at = _git(self.top, "cat-file", "--batch", given=b"".join(one[1] + b"\n" for one in asked)), 0
        for path, _, bits in asked:
            start = contents.index(b"\n", at) + 1
            size = contents[at:start].split()[-1]
            at = start + (int(size) + 1 if size.isdigit() else 0)  # a partial clone may lack it
            files |= {path: FileContent(contents[start : at - 1], bits)} if size.isdigit() else {}
        return files, submodules


def unignored(folder: Path) -> Iterator[Path]:
    """The files of a folder that is in no repository. It may have a .gitignore all the same."""
    if not shutil.which("git"):
        yield from (Path(top, name) for top, _, names in os.walk(folder) for name in names)
        return
    with TemporaryDirectory(prefix="casereplay-") as empty:
        _git(Path(empty), "init", "--quiet", "--bare", "--template=")
        yield from _visible(folder, f"--git-dir={empty}", f"--work-tree={folder}")


def _visible(top: Path, *options: str) -> Iterator[Path]:
    for name in _git(top, *options, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")[:-1]:
        path = top / os.fsdecode(name)
        if path.is_symlink() or not path.is_dir():
            yield path
        elif (path / ".git").exists():
            yield from _visible(path)
