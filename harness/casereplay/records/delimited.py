"""Reads CSV as people save it: any Unicode or Windows encoding, any usual delimiter, under any title."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import polars as pl

from casereplay.model.errors import InputError
from casereplay.model.words import count, quoted
from casereplay.records.raw import HEADER_SEARCH_ROWS, RawTable, find_header, tabulate

_DELIMITERS = ",;\t|"
_SAMPLE = 1 << 18
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
csv.field_size_limit(2**31 - 1)


def read_delimited(path: Path, file: str, wanted: Collection[str], encoding: str | None) -> RawTable:
    data, warnings = _as_utf8(_unpack(path.read_bytes(), file), file, encoding)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")  # the end-of-file mark of old Windows tools
    if hint := re.match(rb'"?sep=."?\n', data):  # for Excel, which does not show it as a row
        data = data[hint.end() :]
    if not re.search(rb"\S", data):
        raise InputError(f"{file} is empty.", "Export it again, with a header row.")
    delimiter, above, header, start = _layout(data[:_SAMPLE].decode(errors="ignore"), wanted)
    data = data[start:]
    body = _parse_quickly(data, delimiter, len(header))
    if body is None:
        body = _parse_strictly(data.decode(), delimiter, len(header), file, above + 2)
    cells, numbers = tabulate(file, header, body, above + 2)
    return RawTable(file, cells, numbers, None if delimiter == ";" else ".", warnings)


def _unpack(data: bytes, file: str) -> bytes:
    try:
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    except (OSError, EOFError, zlib.error) as fault:
        raise InputError(f"{file} is a damaged gzip file: {fault}.", "Copy or export it again.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF")):
        raise InputError(f"{file} is not a CSV file.", "Save it as CSV, and name that file as the `source`.")
    return data


def _as_utf8(data: bytes, file: str, declared: str | None) -> tuple[bytes, tuple[str, ...]]:
    encoding = next((name for mark, name in _BOMS.items() if data.startswith(mark)), declared)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding is None and data.isascii():
        return data, ()
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff").encode(), ()
    except UnicodeDecodeError as fault:
        line = data[: fault.start].count(b"\n") + 1
    # A file that is UTF-8 but for one byte would be garbled throughout if it were read as anything else.
    if encoding is None and data.decode("utf-8", "ignore").isascii():
        try:
            warning = f"{file} is not UTF-8, and was read as Windows-1252. Set `encoding` beside `source` to be sure."
            return data.decode("cp1252").encode(), (warning,)
        except UnicodeDecodeError:
            pass
    raise InputError(
        f"{file}, line {line}: this is not {encoding or 'UTF-8'} text.",
        "Save the file as UTF-8, or name its `encoding` beside `source`.",
    )


def _layout(sample: str, wanted: Collection[str]) -> tuple[str, int, list[str], int]:
    """The delimiter, the rows above the header, the header, and the byte at which the rows below it start."""
    layouts = []
    for delimiter in _DELIMITERS:
        stream = io.StringIO(sample)
        rows, ends = [], []
        for row in islice(csv.reader(stream, delimiter=delimiter), HEADER_SEARCH_ROWS):
            rows.append(row)
            ends.append(stream.tell())
        index, found = find_header(rows, wanted)
        header = rows[index]
        alike = sum(len(row) == len(header) for row in rows[index:]) if len(header) > 1 else 0
        layouts.append(((found, alike, len(header)), (delimiter, index, header, len(sample[: ends[index]].encode()))))
    return max(layouts, key=lambda layout: layout[0])[1]


def _parse_quickly(data: bytes, delimiter: str, width: int) -> pl.DataFrame | None:
    """polars pads a short row and reads on past a stray quote, so it gets only text that is shown to be regular."""
    mark = re.escape(delimiter) if delimiter == "|" else delimiter
    cell = f'(?:"(?:[^"]|"")*"|[^"\\n{mark}]*)'
    row = f"{cell}(?:{mark}{cell}){{{width - 1}}}"
    quotes = b'"' in data
    try:
        if data[:1] in (b"", b"\n") or (quotes and not _matches(data, rf"\A(?:{row}\n)*(?:{row})?\z")):
            return None
        schema = {str(n): pl.String for n in range(width)}
        body = pl.read_csv(data, separator=delimiter, has_header=False, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # polars refuses a long row, so with no quotes about, the right total means that none is short.
    return body if quotes or data.count(delimiter.encode()) == body.height * (width - 1) else None


def _matches(data: bytes, pattern: str) -> bool:
    return bool(pl.Series([data]).cast(pl.String).str.contains(pattern)[0])


def _parse_strictly(text: str, delimiter: str, width: int, file: str, first_row: int) -> pl.DataFrame:
    rows: list[list[str]] = []
    try:
        for row in csv.reader(io.StringIO(text), delimiter=delimiter, strict=True):
            if (len(row) < width and "".join(row).strip()) or "".join(row[width:]).strip():
                raise InputError(
                    f"{file}, row {first_row + len(rows)}: {quoted(delimiter.join(row))} has "
                    f"{count(len(row), 'cell')}, but the header has {width}.",
                    f"Put quotes round any cell that holds {quoted(delimiter)} or a line break, "
                    "and remove any note below the table.",
                )
            rows.append(row[:width] + [""] * (width - len(row)))
    except csv.Error as fault:
        raise InputError(
            f"{file}, row {first_row + len(rows)}: a quoted cell does not end properly ({fault}).",
            'Close the quotes, and write a quote inside a quoted cell as "".',
        ) from None
    return pl.DataFrame(rows, schema={str(n): pl.String for n in range(width)}, orient="row")
