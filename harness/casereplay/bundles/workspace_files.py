"""Takes a workspace's files into memory, as they are and as they were committed. It writes nothing there."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from glob import glob
from pathlib import Path

from casereplay.bundles.bundle import FileContent, Tree
from casereplay.bundles.git import Repository, unignored
from casereplay.bundles.manifest import REQUIREMENTS, UNPACKED, BaseCommit, is_safe
from casereplay.bundles.own_files import kind_of_content, kind_of_file
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import quoted
from casereplay.user_code.digests import is_installed

_LOCKS = re.compile(
    r"(uv|poetry|pdm|pixi|Pipfile|yarn|Cargo|Gemfile|composer)\.lock|(requirements|constraints).*\.txt|pylock.*\.toml"
    r"|conda-lock\.yml|package-lock\.json|pnpm-lock\.yaml|go\.sum"
)
_NEVER = {
    ".git": "git's own",
    ".casereplay": "the store",
    "__pycache__": "compiled",
    UNPACKED: "unpack's own",
    REQUIREMENTS: "unpack's own",
}
_PRIVATE = re.compile(
    r"\.env(rc|\..*)?|.*\.env|\.git-credentials|\.npmrc|\.pypirc|\.netrc|\.pgpass|id_(rsa|ecdsa|ed25519)|.*\.(key|p12|pfx|jks)"
)
_SAYS_NOTHING = ("git's own", "compiled", "installed", "unpack's own")


class Workspace:
    """`barred` has the files and folders that no bundle may hold, each with what it is."""

    def __init__(self, folder: Path, barred: dict[Path, str]) -> None:
        self.folder, self.repository = folder, Repository.around(folder)
        self.left_out: dict[Path, str] = {}
        self._barred: dict[Path, str] = {}
        self._patterns: list[tuple[Callable[[Path], bool], str]] = []
        self._read: dict[Path, FileContent] = {}
        self._contents: dict[int, dict[Path, str]] = {}
        self._secrets: dict[bytes, str] = {}
        self._size = 0
        self._kind_of = cache(kind_of_file)
        self._is_installed = cache(is_installed)
        self._is_unpacked = cache(lambda place: os.path.lexists(place / UNPACKED))
        self.bar(barred)

    def bar(self, barred: dict[Path, str]) -> None:
        self._barred |= {path.resolve(): why for path, why in barred.items()}
        # A part of a split export may be gone today, and still be in the commit.
        globs = {path: why for path, why in barred.items() if re.search(r"[*?]", str(path))}
        self._patterns += [(glob_test(self.top, [os.path.relpath(p, self.top)]), why) for p, why in globs.items()]

    def bar_copies(self, original: Path, why: str) -> None:
        """Keeps out every file that has the same bytes as this one."""
        if original.is_file() and (size := original.stat().st_size):
            self._contents.setdefault(size, {})[original] = why

    def bar_secret(self, secret: bytes, why: str) -> None:
        """Keeps out every file that holds these bytes anywhere."""
        self._secrets[secret] = why

    @property
    def top(self) -> Path:
        return self.repository.top if self.repository else self.folder

    @cached_property
    def visible(self) -> set[Path]:
        return set(self.repository.visible() if self.repository else unignored(self.folder))

    def why_not(self, path: Path) -> str | None:
        """What keeps a file out, wherever it is read from."""
        real = path.resolve()
        for place in dict.fromkeys([path, *path.parents, real, *real.parents]):
            if why := self._barred.get(place) or _NEVER.get(place.name):
                return why
            if place != self.top and place.is_relative_to(self.top) and self._is_installed(place):
                return "installed"
            if not self.folder.is_relative_to(place) and self._is_unpacked(place):
                return "unpacked from a bundle"
        if why := next((why for matches, why in self._patterns if matches(path)), None):
            return why
        if _PRIVATE.fullmatch(path.name) or _PRIVATE.fullmatch(real.name):
            return "a file of secrets"
        if kind := self._kind_of(path):
            return kind.value
        return None if is_safe(path.name) else "named as not every system can"

    def why_not_content(self, content: bytes) -> str | None:
        """What keeps these bytes out, under any name."""
        for original, why in self._contents.get(len(content), {}).items():
            if original.read_bytes() == content:
                return why
        return next((why for secret, why in self._secrets.items() if secret in content), None)

    def take(self, paths: Iterable[Path]) -> set[Path]:
        """Reads those that may go in, and notes why the others may not."""
        taken = set()
        for path in sorted({Path(os.path.normpath(path)) for path in paths}):
            why = self.why_not(path)
            if not why and path.is_relative_to(self.top):
                real = path.resolve()
                why = "a link that leads outside" if not real.is_relative_to(self.top) else None
                why = why or ("ignored" if real not in self.visible and real.is_file() else None)
            if not why and path.is_file() and path not in self._read:
                why = self._read_if_allowed(path)
            if why:
                self.left_out |= {} if why in _SAYS_NOTHING else {path: why}
            elif path.is_file():
                taken.add(path)
        return taken

    def _read_if_allowed(self, path: Path) -> str | None:
        """Returns why the file's content keeps it out, if it does."""
        SizeLimit.BUNDLE_SIZE.check(self._size + path.stat().st_size, f"With {path}, the bundle")
        content = read(path)
        if why := self.why_not_content(content.data):
            return why
        self._size += len(content.data)
        self._read[path] = content
        return None

    def need(self, path: Path, what: str) -> None:
        if not self.take([path]):
            why = self.left_out.get(Path(os.path.normpath(path)), "not a file of the workspace")
            mend = "Stop ignoring it, or `git add -f` it." if why == "ignored" else "Use another file."
            raise InputError(f"{path}, {what}, cannot go into a bundle: it is {why}.", mend)

    def matching(self, globs: Sequence[str]) -> set[Path]:
        found: set[Path] = set()
        for pattern in globs:
            paths = [self.folder / name for name in glob(pattern, root_dir=self.folder, recursive=True)]  # noqa: PTH207
            if not (taken := self.take(paths)):
                mend = "Give a glob from the study's folder. Exports, the store and ignored files never go in."
                raise InputError(f"--fixture {quoted(pattern)} matches no file that a bundle may hold.", mend)
            found |= taken
        return found

    def locks(self) -> Tree:
        """The nearest of each name, from the folder up to the top of its repository."""
        folders = [folder for folder in (self.folder, *self.folder.parents) if folder.is_relative_to(self.top)]
        named = [path for path in self.visible if path.parent in folders and _LOCKS.fullmatch(path.name)]
        return {path.name: self._read[path] for path in sorted(self.take(named), key=lambda path: len(path.parts))}

    def tree(self, paths: Collection[Path], root: Path) -> Tree:
        tree = {path.relative_to(root).as_posix(): self._read[path] for path in sorted(paths)}
        for name in (name for name in tree if not is_safe(name)):
            raise InputError(f"{root / name} has a path that not every system can restore.", "Rename it.")
        return tree

    def committed(self, root: Path, is_code: Callable[[Path], bool]) -> tuple[BaseCommit, Tree]:
        if self.repository is None:
            return BaseCommit(commit=None, files={}), {}

        def name_of(path: Path) -> str:
            return path.relative_to(root).as_posix() if path.is_relative_to(root) else ""

        def wanted(path: Path) -> bool:
            return is_safe(name_of(path)) and is_code(path) and not self.why_not(path)

        files, submodules = self.repository.committed(wanted)
        # A file may have been a report at that commit, though it is gone or is something else today.
        for path, content in list(files.items()):
            if why := kind_of_content(content.data) or self.why_not_content(content.data):
                del files[path]
                if path not in self._read:
                    self.left_out[path] = str(why)
        inner = {
            name: one for path, one in submodules.items() if is_safe(name := path.relative_to(self.top).as_posix())
        }
        # git keeps one bit of a mode, so the others are no change.
        for path in files.keys() & self._read.keys():
            if not (files[path].mode ^ self._read[path].mode) & stat.S_IXUSR:
                files[path] = files[path]._replace(mode=self._read[path].mode)
        origin = BaseCommit(commit=self.repository.commit, submodules=inner, files={})
        return origin, {name_of(path): content for path, content in files.items()}

    def check_still(self) -> None:
        """Files that were read one after another are one state only if none has changed since."""
        moved = [str(path) for path, content in self._read.items() if not path.is_file() or read(path) != content]
        if moved or Repository.around(self.folder) != self.repository:
            raise InputError(f"{[*moved, 'The commit'][0]} changed while it was being frozen.", "Run this again.")


def read(path: Path) -> FileContent:
    return FileContent(path.read_bytes(), path.stat().st_mode & 0o777)


def glob_test(folder: Path, globs: Sequence[str]) -> Callable[[Path], bool]:
    """For files that have been deleted, which `glob` cannot find."""
    wild = {"**/": r"(?:[^/.][^/]*/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def pattern(text: str) -> str:
        pieces = re.split(r"(\*\*/?|[*?]|\[[^\]]+\])", text.removeprefix("./"))
        return "".join(wild.get(p) or (p.replace("[!", "[^") if n % 2 else re.escape(p)) for n, p in enumerate(pieces))

    either = re.compile("|".join(map(pattern, globs)))
    return lambda path: bool(either.fullmatch(Path(os.path.relpath(path, folder)).as_posix()))
