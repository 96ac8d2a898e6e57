"""Opens a user's file, be it plain, gzip, zip or XML, and refuses what would expand without bound."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException

from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit

_ALWAYS_ALLOWED = 32_000_000
_MOST_RATIO = 200
"""Real exports shrink some 5 to 50 times. A file of one repeated byte shrinks 1,000 times."""
_BLOCK = 1 << 20


@contextmanager
def file_faults(name: object, mend: str = "Check the path.") -> Iterator[None]:
    """Says why a file cannot be read."""
    try:
        yield
    except OSError as fault:
        if isinstance(fault, PermissionError):  # as Windows also says of a file that is open
            mend = "Check its permissions, and close it in Excel."
        raise InputError(f"{name} cannot be read: {fault.strerror}.", mend) from None


def file_content(path: Path, name: str = "", cap: SizeLimit | None = None) -> bytes:
    """The whole file. No more than a block past the limit is read, even of a pipe, which states no size."""
    name, blocks = name or str(path), []
    with file_faults(name), path.open("rb") as stream:
        while block := stream.read(_BLOCK):
            blocks.append(block)
            if cap:
                cap.check((len(blocks) - 1) * _BLOCK + len(block), name)
    return b"".join(blocks)


def _check_expansion(file: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_ALWAYS_ALLOWED, packed * _MOST_RATIO):
        problem = f"{file} expands to more than {_MOST_RATIO} times its size."
        raise InputError(problem, "If it is genuine, unpack it or save it as CSV, and use that.")


class _Gunzipped(io.RawIOBase):
    def __init__(self, packed: BinaryIO, file: str) -> None:
        self._packed, self._file, self._stream = packed, file, gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_BLOCK), b""))

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        try:
            size = self._stream.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as fault:
            raise InputError(f"{self._file} is a damaged gzip file: {fault}.", "Copy or export it again.") from None
        _check_expansion(self._file, self._packed.tell(), self._stream.tell())
        return size


@contextmanager
def unpacked(path: Path, file: str) -> Iterator[BinaryIO]:
    """The file as a stream, unpacked on the way if it is gzipped."""
    with path.open("rb") as stream:
        yield io.BufferedReader(_Gunzipped(stream, file), _BLOCK) if stream.peek(2)[:2] == b"\x1f\x8b" else stream


@contextmanager
def office_file(content: bytes, file: str, kind: str) -> Iterator[zipfile.ZipFile]:
    """An xlsx or docx file, checked for what it expands to. Damage that shows while it is read gets one message."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_expansion(file, len(content), sum(part.file_size for part in archive.infolist()))
            for part in archive.infolist():
                with archive.open(part) as stream:
                    if b"<!DOCTYPE" in stream.read(_BLOCK).replace(b"\0", b"") and part.filename.endswith(".xml"):
                        raise _entities(file)
                    while stream.read(_BLOCK):  # zipfile holds a part to its stated size; other readers may not
                        pass
            yield archive
    except DefusedXmlException:
        raise _entities(file) from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        TypeError,
        SyntaxError,
        OSError,
        EOFError,
        RuntimeError,
    ):
        raise InputError(f"{file} is not {kind}, or is damaged.", "Save it again, with no password.") from None


@contextmanager
def xml_faults(file: str) -> Iterator[None]:
    try:
        yield
    except DefusedXmlException:
        raise _entities(file) from None
    except (ParseError, LookupError, ValueError) as fault:
        raise InputError(f"{file} is not well-formed XML: {fault}.", "Export it again; it may be cut short.") from None


def _entities(file: str) -> InputError:
    return InputError(f"{file} declares XML entities, which are not expanded.", "Export it again without a DOCTYPE.")
