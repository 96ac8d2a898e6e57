"""Reads what the process owner typed into the workbook."""

import csv
import io
import warnings
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import NamedTuple

from openpyxl import load_workbook

from casereplay.archives import file_content, office_file
from casereplay.model.errors import InputError
from casereplay.model.limits import Cap
from casereplay.model.words import listed
from casereplay.records.encodings import as_utf8
from casereplay.review.columns import (
    CASE,
    CORRECT,
    REASON,
    REFERENCE,
    REVIEWER,
    RULING,
    SHEET,
    SPOT_CHECKS,
    SPOT_MARK,
    VALUES,
)
from casereplay.study.load import fold

_HEADERS = (CASE, RULING, CORRECT, REASON, REVIEWER, REFERENCE, VALUES)
_EXPORT_AGAIN = "`casereplay review export --out FILE` writes a fresh workbook."
_MOST_CELLS = 10_000_000
"""Empty ones too: the reader makes up every row and cell before the farthest."""
_Grid = list[list[str]]


class Entry(NamedTuple):
    where: str
    """The file, the sheet and the row."""
    case: str
    ruling: str
    correct: str
    reason: str
    reviewer: str
    reference: str
    values: str


def read_entries(path: Path) -> list[Entry]:
    """Every row that was exported or filled in. Columns are found by their headers, and cases by their ids."""
    content = file_content(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _entries(_delimited(content, path.name), path.name)
    sheets = _sheets(content, path.name)
    entries = [entry for title, rows in sheets.items() for entry in _entries(rows, f"{path.name}, sheet {title}")]
    # A sheet that was exported empty has no reference of its own for a row that is added to it.
    marks = {entry.reference.removesuffix(SPOT_MARK) for entry in entries} - {""}
    return (
        [entry._replace(reference=entry.reference or min(marks)) for entry in entries] if len(marks) == 1 else entries
    )


def _header_row(rows: _Grid) -> int | None:
    return next((n for n, row in enumerate(rows) if {fold(CASE), fold(RULING)} <= set(map(fold, row))), None)


def _entries(rows: _Grid, where: str) -> list[Entry]:
    most = Cap.CELL.most
    for number, row in enumerate(rows, start=1):
        for column in (n for n, cell in enumerate(row, start=1) if len(cell) > most):
            raise Cap.CELL.refusal(f"{where}, row {number}, column {column}")
    top = _header_row(rows) or 0
    header = [fold(cell) for cell in rows[top]] if rows else []
    if wrong := [name for name in _HEADERS if header.count(fold(name)) not in (1, *[0] * (name == VALUES))]:
        raise InputError(
            f"{where}: there must be exactly one column headed {listed(wrong)}.",
            f"Put the header back. {_EXPORT_AGAIN}",
        )
    entries = []
    for number, row in filter(lambda pair: any(pair[1]), enumerate(rows[top + 1 :], start=top + 2)):
        cells = dict(zip(header, row, strict=False))
        entries.append(Entry(f"{where}, row {number}", *(cells.get(fold(name), "").strip() for name in _HEADERS)))
    # A row that the owner added belongs to the same export as the others. A footer, with no entry, is no row.
    references = {entry.reference for entry in entries} - {""}
    usual = references.pop() if len(references) == 1 else ""
    return [entry._replace(reference=entry.reference or usual) for entry in entries if any(entry[2:])]


def _delimited(content: bytes, file: str) -> _Grid:
    """One sheet, with whichever delimiter shows its header."""
    text = as_utf8(content, file, None, lambda _: None).decode()
    csv.field_size_limit(2**31 - 1)  # the limit on a cell is ours, and has its own message
    try:
        readings = [list(csv.reader(io.StringIO(text, newline=None), delimiter=mark)) for mark in ",;\t"]
    except csv.Error as fault:
        raise InputError(f"{file} cannot be read as CSV: {fault}.", "Save the workbook as .xlsx instead.") from None
    return next((rows for rows in readings if _header_row(rows) is not None), readings[0])


def _sheets(content: bytes, file: str) -> dict[str, _Grid]:
    """The two that take rulings, and any copy or renaming of them."""
    with office_file(content, file, "an Excel workbook"):
        # A formula counts as its result; where none was saved, as what was typed, so that nothing is lost.
        results, typed = _cells(content, file, results=True), _cells(content, file, results=False)
        sheets = {
            title: [
                [_text(b if a is None else a) for a, b in zip(*pair, strict=True)]
                for pair in zip(rows, typed[title], strict=True)
            ]
            for title, rows in results.items()
        }
    own = {
        title: rows
        for title, rows in sheets.items()
        if fold(title) in map(fold, (SHEET, SPOT_CHECKS)) or _header_row(rows) is not None
    }
    if not own:
        raise InputError(f"{file} has no sheet named {SHEET}.", _EXPORT_AGAIN)
    return own


def _cells(content: bytes, file: str, *, results: bool) -> dict[str, list[Sequence[object]]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=results)) as book:
            sheets, cells = dict[str, list[Sequence[object]]](), 0
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # the size that a file states may be wrong
                rows = sheets[sheet.title] = []
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + len(row) + 1) > _MOST_CELLS:
                        problem = f"{file}, sheet {sheet.title} expands to a huge grid of empty cells."
                        raise InputError(problem, "Delete the stray cells far from the table.")
                    rows.append(row)
            return sheets


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    return "" if value is None else str(value).replace("\r\n", "\n")
