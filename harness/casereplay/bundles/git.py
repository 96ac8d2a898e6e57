"""Reads a git repository, using only commands that never write to it."""

import io
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from casereplay.bundles.bundle import FileContent
from casereplay.bundles.manifest import Submodule
from casereplay.model.errors import InputError

_LINK_MODE = b"120000"
_SUBMODULE_MODE = b"160000"
_EXECUTABLE_MODE = b"100755"


class _TreeEntry(NamedTuple):
    """One line of `git ls-tree`."""

    path: Path
    mode: bytes
    object_id: str


@dataclass(frozen=True)
class Repository:
    """A git repository, at one commit. The commit is None if the repository has none yet."""

    top: Path
    commit: str | None

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        """Returns the repository that a folder is in. A folder that its repository ignores is in none."""
        if not shutil.which("git"):
            if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
                raise InputError(f"{folder} is in a git repository, and git is not installed.", "Install git.")
            return None
        output = _run_git(folder, "rev-parse", "--show-toplevel", may_fail=True).removesuffix(b"\n")
        if not output:
            return None
        top = Path(os.fsdecode(output))
        if top != folder and _run_git(folder, "check-ignore", ".", may_fail=True):
            return None
        commit = _run_git(folder, "rev-parse", "--quiet", "--verify", "HEAD", may_fail=True).decode().strip()
        return cls(top, commit or None)

    def list_unignored(self) -> Iterator[Path]:
        """Yields the files that are tracked or could be, including those of submodules."""
        return _list_unignored(self.top)

    def read_commit(self, is_wanted: Callable[[Path], bool]) -> tuple[dict[Path, FileContent], dict[Path, Submodule]]:
        """Returns the wanted files as they are at the commit, and its submodules, at any depth."""
        files: dict[Path, FileContent] = {}
        submodules: dict[Path, Submodule] = {}
        wanted_entries = []
        for entry in self._list_tree():
            if entry.mode == _SUBMODULE_MODE:
                inner_files, inner_submodules = _read_submodule(entry, is_wanted)
                files.update(inner_files)
                submodules.update(inner_submodules)
            elif entry.mode != _LINK_MODE and is_wanted(entry.path):
                wanted_entries.append(entry)
        files.update(self._read_files(wanted_entries))
        return files, submodules

    def _list_tree(self) -> Iterator[_TreeEntry]:
        if not self.commit:
            return
        for line in _run_git(self.top, "ls-tree", "-rz", self.commit).split(b"\0")[:-1]:
            header, _, name = line.partition(b"\t")
            mode, _, object_id = header.split()
            yield _TreeEntry(self.top / os.fsdecode(name), mode, object_id.decode())

    def _read_files(self, entries: list[_TreeEntry]) -> dict[Path, FileContent]:
        object_ids = "".join(f"{entry.object_id}\n" for entry in entries)
        # For each object, git prints a line that ends with its size, then its content, then a newline.
        output = io.BytesIO(_run_git(self.top, "cat-file", "--batch", stdin=object_ids.encode()))
        files = {}
        for entry in entries:
            size = output.readline().split()[-1]
            if not size.isdigit():  # A partial clone may lack the object.
                continue
            mode = 0o755 if entry.mode == _EXECUTABLE_MODE else 0o644
            files[entry.path] = FileContent(output.read(int(size)), mode)
            output.readline()
        return files


def _read_submodule(
    entry: _TreeEntry, is_wanted: Callable[[Path], bool]
) -> tuple[dict[Path, FileContent], dict[Path, Submodule]]:
    """Returns a submodule's files at the commit that its parent names, if that commit is here, and its description."""
    checkout = None
    if (entry.path / ".git").exists():
        checkout = Repository.find(entry.path)
    if checkout is None:
        return {}, {entry.path: Submodule(commit=entry.object_id, checked_out=None)}
    submodules = {entry.path: Submodule(commit=entry.object_id, checked_out=checkout.commit)}
    if not _run_git(entry.path, "rev-parse", "-q", "--verify", f"{entry.object_id}^{{commit}}", may_fail=True):
        return {}, submodules
    files, nested_submodules = Repository(entry.path, entry.object_id).read_commit(is_wanted)
    return files, submodules | nested_submodules


def list_unignored_outside_repository(folder: Path) -> Iterator[Path]:
    """Yields the files of a folder that is in no repository. If git is installed, any .gitignore still applies."""
    if not shutil.which("git"):
        for parent, _, names in os.walk(folder):
            yield from (Path(parent, name) for name in names)
        return
    with TemporaryDirectory(prefix="casereplay-") as empty_repository:
        _run_git(Path(empty_repository), "init", "--quiet", "--bare", "--template=")
        yield from _list_unignored(folder, f"--git-dir={empty_repository}", f"--work-tree={folder}")


def _list_unignored(top: Path, *git_options: str) -> Iterator[Path]:
    output = _run_git(top, *git_options, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in output.split(b"\0")[:-1]:
        path = top / os.fsdecode(name)
        if path.is_symlink() or not path.is_dir():
            yield path
        elif (path / ".git").exists():
            yield from _list_unignored(path)


def _run_git(folder: Path, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
    """Returns git's output. With `may_fail`, a quiet failure or the lack of a repository gives empty output."""
    # Under a git hook, the GIT_ variables name the hook's repository, which may not be this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    argv = ["git", "-c", "core.fsmonitor=false", *arguments]
    process = subprocess.run(argv, cwd=folder, input=stdin, capture_output=True, env=environment, check=False)
    if process.returncode == 0:
        return process.stdout
    message = process.stderr.decode(errors="replace").strip()
    # git has no exit code of its own for a missing repository. LC_ALL=C keeps its message in English.
    if may_fail and (not message or "not a git repository" in message):
        return b""
    raise InputError(f"git cannot read {folder}: {message}", "Fix that, so that `git status` works there.")
