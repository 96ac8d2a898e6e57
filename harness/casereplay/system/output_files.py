"""Writes files for people: whole or not at all, for their owner alone, and never over their work."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from casereplay.model.errors import InputError

PRIVATE, ORDINARY = 0o600, 0o666
"""Modes. The second is for files that hold no records, and is narrowed by the umask as usual."""
LOCK_WAIT_SECONDS = 20
_EARLIER_REPORT = re.compile(
    rb'\Z|\{\s+"format": \d+,\s+"study"|<!-- casereplay -->'
    rb'|(?s:.*)(<meta name="generator" content="casereplay">|<testsuites name="casereplay")'
)


def write_report(path: Path, parts: Iterable[str]) -> None:
    """Writes a report. It replaces no file but an earlier report that nobody has signed."""
    with _explained(path):
        if is_stream(path):
            _write_text(path, parts)
            return
        _refuse_unless_replaceable(path)
        # Someone may sign the earlier report while this one is drawn.
        with _staged(path, parts) as partial, changing(path):
            _refuse_unless_replaceable(path)
            partial.replace(path.resolve())


def replace_file(path: Path, parts: Iterable[str]) -> None:
    """Puts a new file, which only its owner can read, in the place of any that is there."""
    with _explained(path):
        if is_stream(path):
            _write_text(path, parts)
            return
        with _staged(path, parts) as partial:
            partial.replace(path.resolve())


def update_file(path: Path, parts: Iterable[str]) -> None:
    """Replaces a file's content, and keeps the mode and the group through which other people share it."""
    with _explained(path), _staged(path, parts) as partial:
        shutil.copymode(path, partial)
        if hasattr(os, "chown"):
            try:
                os.chown(partial, -1, path.stat().st_gid)
            except PermissionError:
                partial.chmod(partial.stat().st_mode & ~stat.S_IRWXG)  # That access was meant for another group.
        partial.replace(path.resolve())


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Lets one process or thread at a time read a file and replace it.

    The lock is the presence of a file beside it, which works for several users on a network drive and leaves nothing.
    """
    from filelock import SoftFileLock, Timeout  # slow to import, and few commands need it

    target = path.resolve()
    lock_file = target.with_name(f".{target.name[:200]}.lock")
    with _explained(path):
        try:
            lock = SoftFileLock(lock_file).acquire(timeout=LOCK_WAIT_SECONDS)
        except Timeout:
            fix = f"Try again. If no other command is running, delete {lock_file} first."
            raise InputError(f"Another command is changing {path}.", fix) from None
    with lock:
        yield


def _refuse_unless_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(500)
        if not _EARLIER_REPORT.match(start):
            raise InputError(f"{path} exists, and is no earlier report.", "Choose another name, or move that file.")
        if start.startswith(b"{") and re.search(rb'\n\s*"signatures":', start + file.read()):
            raise InputError(f"{path} is a signed certificate.", "Choose another name, or move that file.")


def is_stream(path: Path) -> bool:
    """A pipe or a device must be written to and not replaced. /dev/stdout is one even if it leads to a file."""
    is_device = path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")
    is_special = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 - they never raise
    return is_device or is_special or path.is_relative_to("/proc")


@contextmanager
def _staged(path: Path, parts: Iterable[str]) -> Iterator[Path]:
    """Gives a complete new file beside the one that `path` leads to, and removes it unless it has been moved."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(target)
    try:
        _write_text(partial, parts)
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _write_text(path: Path, parts: Iterable[str]) -> None:
    with open(path, "w", encoding="utf-8", newline="\n", opener=_opener(PRIVATE)) as file:
        file.writelines(parts)


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise InputError(
            f"{path} exists, and someone may have filled it in.", "Choose another name, or move that file."
        )


def write_new(path: Path, content: bytes, mode: int = PRIVATE) -> None:
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = _partial(path)
        try:
            with open(partial, "xb", opener=_opener(mode)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            try:
                os.link(partial, path)  # unlike a rename, it never takes another file's place
            except OSError:  # the name is taken, which shows again here; or this disk has no links
                path.touch(mode, exist_ok=False)
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name[:200]}.{secrets.token_hex(4)}")


def _opener(mode: int) -> Callable[[str, int], int]:
    """A file has its mode from the start, so no one else can open it before it is narrowed."""
    return lambda name, flags: os.open(name, flags, mode)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        mend = "Close it if it is open in another program, check the disk's free space, or choose another place."
        raise InputError(f"{path} cannot be written: {fault.strerror}.", mend) from None
