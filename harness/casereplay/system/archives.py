"""Opens a user's plain, gzip, zip or XML file, and refuses one that would expand without bound."""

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

_ALWAYS_ALLOWED_BYTES = 32_000_000
_MAX_EXPANSION_RATIO = 200
"""Real exports shrink some 5 to 50 times. A file of one repeated byte shrinks 1,000 times."""
_BLOCK_BYTES = 1 << 20
_GZIP_SIGNATURE = b"\x1f\x8b"
_DAMAGED_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
    OSError,
    EOFError,
    RuntimeError,
)
"""The errors that zipfile, openpyxl and the XML parsers raise when an Office file is damaged."""


@contextmanager
def explain_file_errors(name: object, fix: str = "Check the path.") -> Iterator[None]:
    """Turns an error from the operating system into an `InputError` that says why the file cannot be read."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError):  # Windows also raises this for a file that is open.
            fix = "Check its permissions, and close it in Excel."
        raise InputError(f"{name} cannot be read: {error.strerror}.", fix) from None


def file_content(path: Path, name: str = "", cap: SizeLimit | None = None) -> bytes:
    """Returns a file's bytes, and refuses a file that is larger than `cap`."""
    name = name or str(path)
    with explain_file_errors(name), path.open("rb") as stream:
        return _read_within(stream, name, cap)


def unpacked_content(path: Path, cap: SizeLimit) -> bytes:
    """Returns a file's bytes, unpacked if the file is gzipped, and refuses a result that is larger than `cap`."""
    with path.open("rb") as stream:
        if _is_gzip(stream):
            return _read_within(_gunzip(stream, str(path), checks_ratio=False), f"{path}, unpacked,", cap)
        return _read_within(stream, str(path), cap)


@contextmanager
def open_unpacked(path: Path, file: str) -> Iterator[BinaryIO]:
    """Opens a file as a stream. A gzipped file is unpacked as it is read. `file` is its name in messages."""
    with path.open("rb") as stream:
        if _is_gzip(stream):
            yield _gunzip(stream, file, checks_ratio=True)
        else:
            yield stream


def _read_within(stream: BinaryIO, name: str, cap: SizeLimit | None) -> bytes:
    """Reads at most one block past the limit. The bytes are counted, because a pipe does not state its size."""
    blocks = []
    size = 0
    while block := stream.read(_BLOCK_BYTES):
        blocks.append(block)
        size += len(block)
        if cap:
            cap.check(size, name)
    return b"".join(blocks)


def _is_gzip(stream: io.BufferedReader) -> bool:
    return stream.peek(len(_GZIP_SIGNATURE)).startswith(_GZIP_SIGNATURE)


def _gunzip(packed: BinaryIO, file: str, *, checks_ratio: bool) -> BinaryIO:
    return io.BufferedReader(_GzipReader(packed, file, checks_ratio=checks_ratio), _BLOCK_BYTES)


class _GzipReader(io.RawIOBase):
    """Unpacks a gzip stream, and raises `InputError` if it is damaged or, with `checks_ratio`, expands too far."""

    def __init__(self, packed: BinaryIO, file: str, *, checks_ratio: bool) -> None:
        self._packed = packed
        self._file = file
        self._checks_ratio = checks_ratio
        self._stream = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readall(self) -> bytes:
        blocks = []
        while block := self.read(_BLOCK_BYTES):
            blocks.append(block)
        return b"".join(blocks)

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        try:
            size = self._stream.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            problem = f"{self._file} is a gzip file that is truncated or damaged."
            raise InputError(problem, "Copy or export it again.") from None
        if self._checks_ratio:
            _check_expansion(self._file, self._packed.tell(), self._stream.tell())
        return size


def _check_expansion(file: str, packed_size: int, unpacked_size: int) -> None:
    if unpacked_size > max(_ALWAYS_ALLOWED_BYTES, packed_size * _MAX_EXPANSION_RATIO):
        problem = f"{file} expands to more than {_MAX_EXPANSION_RATIO} times its size."
        raise InputError(problem, "If it is genuine, unpack it or save it as CSV, and use that.")


@contextmanager
def office_file(content: bytes, file: str, kind: str) -> Iterator[zipfile.ZipFile]:
    """Opens an xlsx or docx file, after checking what it expands to.

    Any damage that shows while the caller reads it is reported with the same message, which names its `kind`.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_expansion(file, len(content), sum(part.file_size for part in archive.infolist()))
            for part in archive.infolist():
                _check_office_part(archive, part, file)
            yield archive
    except DefusedXmlException:
        raise _entities_error(file) from None
    except _DAMAGED_FILE_ERRORS:
        raise InputError(f"{file} is not {kind}, or is damaged.", "Save it again, with no password.") from None


def _check_office_part(archive: zipfile.ZipFile, part: zipfile.ZipInfo, file: str) -> None:
    with archive.open(part) as stream:
        start = stream.read(_BLOCK_BYTES).replace(b"\0", b"")
        if b"<!DOCTYPE" in start and part.filename.endswith(".xml"):
            raise _entities_error(file)
        # Reading to the end makes zipfile check the part's stated size, which other readers may not do.
        while stream.read(_BLOCK_BYTES):
            pass


@contextmanager
def explain_xml_errors(file: str) -> Iterator[None]:
    """Turns an XML parser's error into an `InputError` that names the file."""
    try:
        yield
    except DefusedXmlException:
        raise _entities_error(file) from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file} is not well-formed XML: {error}.", "Export it again; it may be cut short.") from None


def _entities_error(file: str) -> InputError:
    return InputError(f"{file} declares XML entities, which are not expanded.", "Export it again without a DOCTYPE.")
