"""Reads what the process owner typed into the workbook."""

import io
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from openpyxl import load_workbook

from casereplay.archives import office_file
from casereplay.model.errors import InputError
from casereplay.model.words import listed
from casereplay.review.rows import CASE, INPUTS, REFERENCE, RULING, SHEET
from casereplay.study.load import fold

_HEADERS = (CASE, *INPUTS, REFERENCE)
_EXPORT_AGAIN = "`casereplay review export --out FILE` writes a fresh workbook."


class Entry(NamedTuple):
    row: int
    case: str
    ruling: str
    correct: str
    reason: str
    reviewer: str
    reference: str


def read_entries(path: Path) -> list[Entry]:
    """Every row that holds anything. Columns are found by their headers, and cases by their ids."""
    try:
        content = path.read_bytes()
    except OSError as fault:
        raise InputError(
            f"{path} cannot be read: {fault.strerror}.", "Check the path, and close the file in Excel."
        ) from None
    rows = _sheet(content, path.name)
    top = next((n for n, row in enumerate(rows) if {fold(CASE), fold(RULING)} <= set(map(fold, row))), 0)
    header = [fold(cell) for cell in rows[top]] if rows else []
    if wrong := [name for name in _HEADERS if header.count(fold(name)) != 1]:
        problem = f"{path.name}, sheet {SHEET}: there must be exactly one column headed {listed(wrong)}."
        raise InputError(problem, f"Put the header back. {_EXPORT_AGAIN}")
    columns = [header.index(fold(name)) for name in _HEADERS]
    entries = (
        Entry(number, *(row[column].strip() if column < len(row) else "" for column in columns))
        for number, row in enumerate(rows[top + 1 :], start=top + 2)
    )
    return [entry for entry in entries if any(entry[1:])]


def _sheet(content: bytes, file: str) -> list[list[str]]:
    with office_file(content, file, "an Excel workbook"):
        # A formula counts as its result; where none was saved, as what was typed, so that nothing is lost.
        pairs = zip(_cells(content, file, results=True), _cells(content, file, results=False), strict=True)
        return [[_text(typed if result is None else result) for result, typed in zip(*p, strict=True)] for p in pairs]


def _cells(content: bytes, file: str, *, results: bool) -> list[Sequence[object]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=results)) as book:
            sheet = next((sheet for sheet in book.worksheets if fold(sheet.title) == fold(SHEET)), None)
            if sheet is None:
                raise InputError(
                    f"{file} has no sheet named {SHEET}.", f"Give the sheet its name back. {_EXPORT_AGAIN}"
                )
            sheet.reset_dimensions()  # the size that a file states may be wrong
            return list(sheet.iter_rows(values_only=True))


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).replace("\r\n", "\n")
