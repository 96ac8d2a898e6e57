"""Opens the compressed files in a bundle, so that their content can be searched."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator

from casereplay.model.errors import InputError

_OPENERS = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
_LIBRARIES = (".jar", ".whl")
"""These are published code, which names its authors and cannot be left out."""
_MOST_UNPACKED = 200_000_000
_DEEPEST = 4
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def unpacked_members(path: str, data: bytes) -> list[tuple[str, bytes]]:
    """Returns the name and content of every file inside this one, at any depth. A plain file has none."""
    if path.lower().endswith(_LIBRARIES):
        return []
    members: list[tuple[str, bytes]] = []
    waiting = [(path, data, 0)]
    room = _MOST_UNPACKED
    try:
        while waiting:
            name, content, depth = waiting.pop()
            for member, stream in _streams(name, content):
                inner = stream.read(room + 1)
                room -= len(inner)
                if room < 0 or depth == _DEEPEST:
                    raise _unsearchable(path)
                members.append((member, inner))
                waiting.append((member, inner, depth + 1))
    except _UNREADABLE:
        raise _unsearchable(path) from None
    return members


def _streams(name: str, content: bytes) -> Iterator[tuple[str, io.BufferedIOBase]]:
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    yield member.filename, stream  # type: ignore[misc]
    for signature, opener in _OPENERS.items():
        if content.startswith(signature):
            with opener(io.BytesIO(content)) as stream:  # type: ignore[operator]
                yield name.rpartition(".")[0], stream


def _unsearchable(path: str) -> InputError:
    problem = f"{path} is compressed, and is too large, locked or damaged, so it cannot be searched for personal data."
    return InputError(problem, "Leave it out with --omit.")
