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
_LIBRARY_SUFFIXES = (".jar", ".whl")
"""These files are not searched. They are published code, which names its authors and cannot be left out."""
_MAX_UNPACKED_BYTES = 200_000_000
_MAX_DEPTH = 4
_READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def unpack_members(path: str, data: bytes) -> list[tuple[str, bytes]]:
    """Returns the name and content of every file inside this one, at any depth. A plain file has none."""
    if path.lower().endswith(_LIBRARY_SUFFIXES):
        return []
    members: list[tuple[str, bytes]] = []
    waiting = [(path, data, 0)]
    bytes_left = _MAX_UNPACKED_BYTES
    try:
        while waiting:
            name, content, depth = waiting.pop()
            for member, stream in _open_members(name, content):
                member_content = stream.read(bytes_left + 1)
                bytes_left -= len(member_content)
                if bytes_left < 0 or depth == _MAX_DEPTH:
                    raise _cannot_search(path)
                members.append((member, member_content))
                waiting.append((member, member_content, depth + 1))
    except _READ_ERRORS:
        raise _cannot_search(path) from None
    return members


def _open_members(name: str, content: bytes) -> Iterator[tuple[str, io.BufferedIOBase]]:
    """Yields the name and a stream for each file directly inside a zip, gzip, bzip2 or xz file."""
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    yield member.filename, stream  # type: ignore[misc]
    for signature, opener in _OPENERS.items():
        if content.startswith(signature):
            with opener(io.BytesIO(content)) as stream:  # type: ignore[operator]
                yield name.rpartition(".")[0], stream


def _cannot_search(path: str) -> InputError:
    problem = f"{path} is compressed, and is too large, locked or damaged, so it cannot be searched for personal data."
    return InputError(problem, "Leave it out with --omit.")
