"""Writes files for people, whole or not at all, and never over their work."""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from casereplay.model.errors import InputError

_EARLIER_REPORT = re.compile(rb'\Z|\{\s+"format": \d+,\s+"study"|(?s:.*)<meta name="generator" content="casereplay">')


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def write_report(path: Path, parts: Iterable[str]) -> None:
    with _explained(path):
        if path.is_file() and not path.is_relative_to("/dev") and not _EARLIER_REPORT.match(_start_of(path)):
            raise InputError(f"{path} exists, and is no earlier report.", "Choose another name, or move that file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        in_place = path.is_symlink() or (path.exists() and not path.is_file())
        partial = path if in_place else path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            with partial.open("w", encoding="utf-8", newline="\n") as file:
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


def write_new(path: Path, content: bytes) -> None:
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
        try:
            with file:
                file.write(content)
        except BaseException:
            path.unlink()
            raise


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        mend = "Close it if it is open in another program, check the disk's free space, or choose another place."
        raise InputError(f"{path} cannot be written: {fault.strerror}.", mend) from None
