"""Reads a workspace's files into memory, as they are now and as they were committed. It writes nothing there."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import TypeAlias

from casereplay.bundles.bundle import FileContent, Tree
from casereplay.bundles.git import Repository, list_unignored_outside_repository
from casereplay.bundles.manifest import REQUIREMENTS_FILE, UNPACKED_MARKER, BaseCommit, is_safe_path
from casereplay.bundles.own_files import OwnFile, kind_of_content, kind_of_file
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.user_code.digests import is_installed


class Exclusion(StrEnum):
    """Why a file stays out of a bundle. Each value completes the sentence "It is ..."."""

    OMITTED = "omitted"
    IGNORED = "ignored"
    EXPORT = "an export"
    DOCUMENT = "a case's document"
    STUDY_FILE = "the study file"
    PROTECT_KEY = "the key of `protect`"
    SECRETS = "a file of secrets"
    OUTSIDE_LINK = "a link that leads outside"
    UNPORTABLE_NAME = "named in a way that some systems do not allow"
    UNPACKED = "unpacked from a bundle"
    GIT_DATA = "git's own data"
    COMPILED = "compiled"
    INSTALLED = "installed"
    UNPACK_METADATA = "written by `bundle unpack`"


Reason: TypeAlias = Exclusion | OwnFile
_NOT_WORTH_REPORTING = {Exclusion.GIT_DATA, Exclusion.COMPILED, Exclusion.INSTALLED, Exclusion.UNPACK_METADATA}
_EXCLUDED_NAMES: dict[str, Reason] = {
    ".git": Exclusion.GIT_DATA,
    ".casereplay": OwnFile.STORE,
    "__pycache__": Exclusion.COMPILED,
    UNPACKED_MARKER: Exclusion.UNPACK_METADATA,
    REQUIREMENTS_FILE: Exclusion.UNPACK_METADATA,
}
_LOCK_FILE = re.compile(
    r"""
    (uv|poetry|pdm|pixi|Pipfile|yarn|Cargo|Gemfile|composer)\.lock      # The lock files of package managers
    | (requirements|constraints).*\.txt | pylock.*\.toml
    | conda-lock\.yml | package-lock\.json | pnpm-lock\.yaml | go\.sum
    """,
    re.VERBOSE,
)
_SECRETS_FILE = re.compile(
    r"""
    \.env(rc|\..*)? | .*\.env                                       # environment files
    | \.git-credentials | \.npmrc | \.pypirc | \.netrc | \.pgpass   # saved passwords
    | id_(rsa|ecdsa|ed25519) | .*\.(key|p12|pfx|jks)                # private keys
    """,
    re.VERBOSE,
)
_GLOB_TOKEN = re.compile(r"(\*\*/?|[*?]|\[[^\]]+\])")
_WILDCARD_PATTERNS = {"**/": r"(?:[^/.][^/]*/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Workspace:
    """A folder and its git repository. It decides which files may go into a bundle, and reads each of them once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.repository = Repository.find(folder)
        self.left_out: dict[Path, Reason] = {}
        self._excluded_paths: dict[Path, Reason] = {}
        self._excluded_globs: list[tuple[Callable[[Path], bool], Reason]] = []
        self._excluded_originals_by_size: dict[int, dict[Path, Reason]] = {}
        self._excluded_secrets: dict[bytes, Reason] = {}
        self._contents: dict[Path, FileContent] = {}
        self._total_size = 0
        self._kind_of_file = cache(kind_of_file)
        self._is_installed = cache(is_installed)
        self._is_unpacked = cache(lambda folder: os.path.lexists(folder / UNPACKED_MARKER))

    @property
    def top(self) -> Path:
        """The top of the repository, or the folder itself if it is in none."""
        if self.repository:
            return self.repository.top
        return self.folder

    @cached_property
    def unignored(self) -> set[Path]:
        """The files that git does not ignore."""
        if self.repository:
            return set(self.repository.list_unignored())
        return set(list_unignored_outside_repository(self.folder))

    def exclude(self, paths: Iterable[Path], reason: Reason) -> None:
        """Keeps these files, folders or globs out of the bundle."""
        for path in paths:
            self._excluded_paths[path.resolve()] = reason
            # A glob is kept as one, because a part of a split export may be gone today and still be in the commit.
            if re.search(r"[*?]", str(path)):
                matches = compile_globs(self.top, [os.path.relpath(path, self.top)])
                self._excluded_globs.append((matches, reason))

    def exclude_copies(self, original: Path, reason: Reason) -> None:
        """Keeps out every file that has the same bytes as this one."""
        if not original.is_file():
            return
        size = original.stat().st_size
        if size:
            self._excluded_originals_by_size.setdefault(size, {})[original] = reason

    def exclude_secret(self, secret: bytes, reason: Reason) -> None:
        """Keeps out every file that holds these bytes anywhere."""
        self._excluded_secrets[secret] = reason

    def why_path_is_excluded(self, path: Path) -> Reason | None:
        """Returns what keeps a path out, whether its content would come from the disk or from the commit."""
        real_path = path.resolve()
        for place in dict.fromkeys([path, *path.parents, real_path, *real_path.parents]):
            if reason := self._why_place_is_excluded(place):
                return reason
        for matches, glob_reason in self._excluded_globs:
            if matches(path):
                return glob_reason
        if _SECRETS_FILE.fullmatch(path.name) or _SECRETS_FILE.fullmatch(real_path.name):
            return Exclusion.SECRETS
        if kind := self._kind_of_file(path):
            return kind
        if not is_safe_path(path.name):
            return Exclusion.UNPORTABLE_NAME
        return None

    def _why_place_is_excluded(self, place: Path) -> Reason | None:
        """Returns what keeps out a file, or a folder with all that is in it."""
        if reason := self._excluded_paths.get(place) or _EXCLUDED_NAMES.get(place.name):
            return reason
        if place != self.top and place.is_relative_to(self.top) and self._is_installed(place):
            return Exclusion.INSTALLED
        if not self.folder.is_relative_to(place) and self._is_unpacked(place):
            return Exclusion.UNPACKED
        return None

    def why_content_is_excluded(self, content: bytes) -> Reason | None:
        """Returns what keeps these bytes out, under any name."""
        for original, reason in self._excluded_originals_by_size.get(len(content), {}).items():
            if original.read_bytes() == content:
                return reason
        for secret, reason in self._excluded_secrets.items():
            if secret in content:
                return reason
        return None

    def take(self, paths: Iterable[Path]) -> set[Path]:
        """Reads and returns the files that may go into a bundle. It notes in `left_out` why the others may not."""
        taken = set()
        for path in sorted({normalise_path(path) for path in paths}):
            reason = self.why_path_is_excluded(path) or self._why_not_in_repository(path)
            if not reason and path.is_file() and path not in self._contents:
                reason = self._read_unless_excluded(path)
            if not reason and path.is_file():
                taken.add(path)
            elif reason and reason not in _NOT_WORTH_REPORTING:
                self.left_out[path] = reason
        return taken

    def _why_not_in_repository(self, path: Path) -> Reason | None:
        if not path.is_relative_to(self.top):
            return None
        real_path = path.resolve()
        if not real_path.is_relative_to(self.top):
            return Exclusion.OUTSIDE_LINK
        if real_path not in self.unignored and real_path.is_file():
            return Exclusion.IGNORED
        return None

    def _read_unless_excluded(self, path: Path) -> Reason | None:
        """Reads a file, or returns why its content keeps it out."""
        SizeLimit.BUNDLE_SIZE.check(self._total_size + path.stat().st_size, f"With {path}, the bundle")
        content = read_file(path)
        if reason := self.why_content_is_excluded(content.data):
            return reason
        self._total_size += len(content.data)
        self._contents[path] = content
        return None

    def require(self, path: Path, role: str) -> None:
        """Takes a file that the bundle cannot do without, or raises an error that says why it may not go in."""
        if self.take([path]):
            return
        reason = self.left_out.get(normalise_path(path))
        problem = f"{path}, {role}, cannot go into a bundle: it is {reason or 'not a file of the workspace'}."
        if reason is Exclusion.IGNORED:
            raise InputError(problem, "Stop ignoring it, or `git add -f` it.")
        raise InputError(problem, "Use another file.")

    def take_fixtures(self, globs: Sequence[str]) -> set[Path]:
        fixtures: set[Path] = set()
        for pattern in globs:
            names = glob(pattern, root_dir=self.folder, recursive=True)  # noqa: PTH207
            taken = self.take(self.folder / name for name in names)
            if not taken:
                fix = "Give a glob from the study's folder. Exports, the store and ignored files never go in."
                raise InputError(f"--fixture {quoted(pattern)} matches no file that a bundle may hold.", fix)
            fixtures |= taken
        return fixtures

    def take_lock_files(self) -> Tree:
        """Returns the nearest lock file of each name, looking from the folder up to the top of its repository."""
        folders = [folder for folder in (self.folder, *self.folder.parents) if folder.is_relative_to(self.top)]
        paths = [path for path in self.unignored if path.parent in folders and _LOCK_FILE.fullmatch(path.name)]
        farthest_first = sorted(self.take(paths), key=lambda path: len(path.parts))
        return {path.name: self._contents[path] for path in farthest_first}

    def tree(self, paths: Collection[Path], root: Path) -> Tree:
        """Returns the content of files that have been taken, by their paths from `root`."""
        tree = {}
        for path in sorted(paths):
            name = path.relative_to(root).as_posix()
            if not is_safe_path(name):
                raise InputError(f"{path} has a path that not every system can restore.", "Rename it.")
            tree[name] = self._contents[path]
        return tree

    def read_commit(self, root: Path, is_code: Callable[[Path], bool]) -> tuple[BaseCommit, Tree]:
        """Returns the current commit, and the code under `root` as it is in that commit."""
        if self.repository is None:
            return BaseCommit(commit=None, files={}), {}

        def is_wanted(path: Path) -> bool:
            if not path.is_relative_to(root) or not is_safe_path(path.relative_to(root).as_posix()):
                return False
            return is_code(path) and not self.why_path_is_excluded(path)

        files, submodules = self.repository.read_commit(is_wanted)
        submodules_by_name = {}
        for path, submodule in submodules.items():
            name = path.relative_to(self.top).as_posix()
            if is_safe_path(name):
                submodules_by_name[name] = submodule
        commit = BaseCommit(commit=self.repository.commit, submodules=submodules_by_name, files={})
        return commit, self._filter_committed_files(files, root)

    def _filter_committed_files(self, files: Mapping[Path, FileContent], root: Path) -> Tree:
        tree = {}
        for path, committed in files.items():
            current = self._contents.get(path)
            # A file may have been a report at that commit, even if it is gone or is something else today.
            if reason := kind_of_content(committed.data) or self.why_content_is_excluded(committed.data):
                if current is None:
                    self.left_out[path] = reason
                continue
            # git stores only whether a file is executable, so any other difference in its mode is not a change.
            mode = committed.mode
            if current and current.mode & stat.S_IXUSR == mode & stat.S_IXUSR:
                mode = current.mode
            tree[path.relative_to(root).as_posix()] = FileContent(committed.data, mode)
        return tree

    def check_unchanged(self) -> None:
        """Checks that no file has changed since it was read, so that together they are one state of the workspace."""
        for path, content in self._contents.items():
            if not path.is_file() or read_file(path) != content:
                raise InputError(f"{path} changed while the bundle was being made.", "Run this again.")
        if Repository.find(self.folder) != self.repository:
            raise InputError("The commit changed while the bundle was being made.", "Run this again.")


def read_file(path: Path) -> FileContent:
    return FileContent(path.read_bytes(), path.stat().st_mode & 0o777)


def normalise_path(path: Path) -> Path:
    """Removes any `..` from a path, without following links."""
    return Path(os.path.normpath(path))


def compile_globs(folder: Path, globs: Sequence[str]) -> Callable[[Path], bool]:
    """Returns a test of whether a path matches any of the globs. Unlike `glob`, it works for deleted files too."""
    pattern = re.compile("|".join(map(_translate_glob, globs)))

    def matches(path: Path) -> bool:
        return bool(pattern.fullmatch(Path(os.path.relpath(path, folder)).as_posix()))

    return matches


def _translate_glob(glob_text: str) -> str:
    pattern = ""
    # Splitting gives literal text at the even positions, and wildcards or sets of characters at the odd ones.
    for position, piece in enumerate(_GLOB_TOKEN.split(glob_text.removeprefix("./"))):
        if position % 2 == 0:
            pattern += re.escape(piece)
        else:
            pattern += _WILDCARD_PATTERNS.get(piece) or piece.replace("[!", "[^")
    return pattern
