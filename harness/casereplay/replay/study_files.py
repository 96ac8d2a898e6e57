"""Says what a path is to a Python agent: private, part of its digest, unpinned, or of no interest."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from itertools import product
from pathlib import Path

from casereplay.model.base import Digest, digest
from casereplay.replay.setup import FileRules
from casereplay.user_code.digests import is_installed

_OWN_PACKAGE = Path(__file__).resolve().parents[1]


class StudyFiles:
    """Classifies the paths that one worker opens. An unpinned file is one of the study's that is not in the digest."""

    def __init__(self, rules: FileRules, folder: Path, code: Mapping[str, Digest]) -> None:
        """On a cluster, `folder` holds a copy of the agent's code, and the study's own folder may be reachable too."""
        self._rules = rules
        self._code = code
        self._folders: list[Path] = []
        self._private: dict[str, str] = {}
        """The description of each private file or folder, by its real path."""
        self._pinned: dict[str, str] = {}
        """The name of each file in the agent's digest, by its real path."""
        self._checked: dict[str, tuple[int, ...]] = {}
        """The status of each pinned file when its digest was last found to be right."""
        self._is_older: dict[str, bool] = {}
        self._knows_study_folder = False
        self._add_folder(folder.resolve())

    def _add_folder(self, folder: Path) -> None:
        for name, description in self._rules.private.items():
            self._private[os.path.realpath(folder / name)] = f"{name}, {description}"
        for name in self._code:
            self._pinned[os.path.realpath(folder / name)] = name
        self._folders.append(folder)
        self._knows_study_folder = digest(bytes(folder)) == self._rules.folder_digest

    def resolve(self, path: str) -> str:
        """Returns the real path. On a cluster, this also notices when the path leads into the study's own folder."""
        real_path = os.path.realpath(path)
        if not self._knows_study_folder:
            for folder in Path(real_path).parents:
                if digest(bytes(folder)) == self._rules.folder_digest:
                    self._add_folder(folder)
        return real_path

    def private_paths(self) -> list[str]:
        """Returns each private path, and each file that a private folder holds now."""
        paths = list(self._private)
        for path in self._private:
            paths += [str(file) for file in Path(path).rglob("*") if file.is_file()]
        return paths

    def describe_private(self, real_path: str) -> str | None:
        """Names the file and says what it is, if the agent may not open it."""
        path = real_path
        while path not in self._private:
            parent = os.path.dirname(path)  # noqa: PTH120 - pathlib is several times slower, and every open comes here
            if parent == path:
                return None
            path = parent
        return self._private[path]

    def describe_copy(self, real_path: str) -> str | None:
        """Names the file if it is an exact copy of the case source, which holds the outcomes."""
        file = Path(real_path)
        exports = self._rules.case_exports
        if file.is_file() and file.stat().st_size in exports.values() and digest(file.read_bytes()) in exports:
            return f"{file.name}, a copy of the export of the cases"
        return None

    def unpinned_name(self, path: str, real_path: str) -> str | None:
        """Returns the file's path from the study's folder, if it holds something outside the agent's digest."""
        if name := self._pinned.get(real_path):
            if self._has_changed(real_path, self._code[name]):
                return name
            return None
        if _holds_environment_variables(Path(path)):
            return None
        # A link in the study's folder counts, wherever it leads.
        link_path = os.path.abspath(path)  # noqa: PTH100 - it must not follow links
        for folder, candidate in product(self._folders, (real_path, link_path)):
            if not candidate.startswith(f"{folder}{os.sep}"):
                continue
            file = Path(candidate)
            if _holds_packages(file.parent, folder) or not self.is_older_than_run(real_path):
                return None
            return file.relative_to(folder).as_posix()
        return None

    def is_older_than_run(self, real_path: str) -> bool:
        """Says whether the file holds something from before the run. The first answer is kept, even after appends."""
        if real_path not in self._is_older:
            file = Path(real_path)
            # The time of modification would not do, since copying or unpacking a file can set it to anything.
            self._is_older[real_path] = file.is_file() and file.stat().st_ctime < self._rules.since
        return self._is_older[real_path]

    def note_replaced(self, real_path: str) -> None:
        """Notes that the agent has emptied the file, so that all it holds from now on is the agent's own work."""
        self._is_older[real_path] = False

    def _has_changed(self, real_path: str, pinned: Digest) -> bool:
        file = Path(real_path)
        if not file.is_file():
            return True
        status = file.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if self._checked.get(real_path) != version:
            if digest(file.read_bytes()) != pinned:
                return True
            self._checked[real_path] = version
        return False


def _holds_environment_variables(file: Path) -> bool:
    """Says whether this is a `.env` file, which is never reported as unpinned.

    The environment is in no digest, and pinning the file would send its keys wherever the agent's code is sent.
    """
    return ".env" in (file.name, file.stem, file.suffix)


@cache
def _holds_packages(folder: Path, study: Path) -> bool:
    """Says whether a folder of the study is part of an interpreter, a virtual environment or an installed package."""
    if folder == study:
        return False
    return (
        folder.name in ("site-packages", "dist-packages", "__pycache__")
        or folder.suffix in (".dist-info", ".egg-info")
        or folder in (_OWN_PACKAGE, Path(sys.base_prefix).resolve())
        or is_installed(folder)
        or any(folder.glob("*.dist-info"))
        or _holds_packages(folder.parent, study)
    )
