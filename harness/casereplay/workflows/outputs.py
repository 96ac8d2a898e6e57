"""Writes files for people: whole or not at all, for their owner alone, and never over their work."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from casereplay.model.errors import InputError

PRIVATE, ORDINARY = 0o600, 0o666
"""Modes. The second is for files that hold no records, and is narrowed by the umask as usual."""
_EARLIER_REPORT = re.compile(
    rb'\Z|\{\s+"format": \d+,\s+"study"|<!-- casereplay -->'
    rb'|(?s:.*)(<meta name="generator" content="casereplay">|<testsuites name="casereplay")'
)


def write_report(path: Path, parts: Iterable[str]) -> None:
    with _explained(path):
        if path.is_file() and not path.is_relative_to("/dev"):
            with path.open("rb") as file:
                if not _EARLIER_REPORT.match(start := file.read(500)):
                    raise InputError(
                        f"{path} exists, and is no earlier report.", "Choose another name, or move that file."
                    )
                if start.startswith(b"{") and re.search(rb'\n\s*"signatures": ', file.read()):
                    raise InputError(f"{path} is a signed certificate.", "Choose another name, or move that file.")
    replace_file(path, parts)


def replace_file(path: Path, parts: Iterable[str]) -> None:
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        in_place = path.is_symlink() or (path.exists() and not path.is_file())
        partial = path if in_place else _partial(path)
        try:
            with open(partial, "w", encoding="utf-8", newline="\n", opener=_opener(PRIVATE)) as file:
                file.writelines(parts)
            if not in_place:
                partial.replace(path)
        finally:
            if not in_place:
                partial.unlink(missing_ok=True)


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
