"""Reads CSV as people save it: any Unicode or Windows encoding, any usual delimiter, under any title."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import polars as pl

from casereplay.archives import unpacked
from casereplay.model.errors import InputError, several
from casereplay.model.words import count, quoted
from casereplay.records.encodings import as_utf8
from casereplay.records.raw import HEADER_SEARCH_ROWS, RawTable, Request, find_header, from_rows, note_a_title, tabulate

_DELIMITERS = ",;\t|"
_SAMPLE = 1 << 18
_BLOCK = 1 << 24
csv.field_size_limit(2**31 - 1)


def read_delimited(request: Request) -> RawTable:
    file = request.file
    with unpacked(request.path, file) as stream:
        data = stream.read()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF")):
        raise InputError(f"{file} is not a CSV file.", "Give it the ending of its format, or save it as .xlsx or CSV.")
    data = as_utf8(data, file, request.settings.encoding, request.warn)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")  # the end-of-file mark of old Windows tools
    if hint := re.match(rb'"?sep=."?\n', data):  # for Excel, which does not show it as a row
        data = data[hint.end() :]
    if not re.search(rb"\S", data):
        raise InputError(f"{file} is empty.", "Export it again, with a header row.")
    delimiter, (*title, header), found, start = _layout(data[:_SAMPLE].decode(errors="ignore"), request.wanted)
    above = len(title)
    if len(data) > _SAMPLE and start > _SAMPLE - 4:  # the sample may end within a character
        problem = f"{file}: no header row ends within its first {_SAMPLE:,} bytes."
        raise InputError(problem, "Start the file with a row of column names, and close any quote in it.")
    note_a_title(title, found, file, request.warn)
    data = data[start:]
    spaced = len(header) > 1 and header[0][:1] != " " and all(name[:1] == " " for name in header[1:])
    body = None if spaced else _parse_quickly(data, delimiter, len(header))
    if body is None:
        rows = csv.reader(
            io.TextIOWrapper(io.BytesIO(data), "utf-8"), delimiter=delimiter, strict=True, skipinitialspace=spaced
        )
        body = _parse_strictly(rows, delimiter, len(header), file, above + 2)
    del data
    table = tabulate(file, [name.strip().strip('"') for name in header] if spaced else header, body, above + 2)
    return replace(table, decimal_hint=None if delimiter == ";" else ".", has_numbers=False)


def _layout(sample: str, wanted: Collection[str]) -> tuple[str, list[list[str]], int, int]:
    """The delimiter; the rows down to the header; the wanted names in it; and the byte at which the rest starts."""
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
        layouts.append(
            ((found, alike, len(header)), (delimiter, rows[: index + 1], found, len(sample[: ends[index]].encode())))
        )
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
    """Some rows at a time, since polars copies what it is given. A line end outside quotes ends a row."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK) + 1 or len(data)
        quotes = data.count(b'"', start, end)
        while quotes % 2 and end < len(data):
            last, end = end, data.find(b"\n", end) + 1 or len(data)
            quotes += data.count(b'"', last, end)
        if not pl.Series([data[start:end]]).cast(pl.String).str.contains(pattern)[0]:
            return False
        start = end
    return True


def _parse_strictly(reader: Iterable[list[str]], delimiter: str, width: int, file: str, first: int) -> pl.DataFrame:
    def rows() -> Iterator[list[str]]:
        number, faults = first, []
        try:
            for row in reader:
                if len(row) != width:
                    if "".join(row if len(row) < width else row[width:]).strip():
                        cells = f"{quoted(delimiter.join(row))} has {count(len(row), 'cell')}"
                        faults.append(f"{file}, row {number}: {cells}, but the header has {width}.")
                    row = row[:width] + [""] * (width - len(row))
                number += 1
                yield row
        except csv.Error as fault:
            raise InputError(
                f"{file}, row {number}: a quoted cell does not end properly ({fault}).",
                'Close the quotes, and write a quote inside a quoted cell as "".',
            ) from None
        if faults:
            mend = (
                f"Quote any cell that holds {quoted(delimiter)} or a line break, and remove any note below the table."
            )
            raise several(faults, mend)

    return from_rows(width, rows())
