"""This module reads the cells that the process owner typed into the workbook. It does not interpret them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.words import listed
from casereplay.model.workbook_columns import (
    CASE,
    CORRECT,
    REASON,
    REFERENCE,
    REVIEWER,
    RULING,
    SHEET,
    SPOT_CHECKS,
    SPOT_SUFFIX,
    VALUES,
)
from casereplay.records.formats.grids import read_sheets
from casereplay.study.load import fold
from casereplay.system.text_files import Warn

_HEADERS = (CASE, RULING, CORRECT, REASON, REVIEWER, REFERENCE, VALUES)
"""The columns that are read, in the order of the fields of `RulingEntry`."""
_OPTIONAL_HEADERS = (VALUES,)  # A workbook of format 1 lacks it.
_CSV_SHEET = ""
"""The title under which `read_sheets` gives the rows of a CSV file."""
_EXPORT_AGAIN = "`casereplay review export --out FILE` writes a fresh workbook."
_Grid = list[list[str]]


class RulingEntry(NamedTuple):
    """Holds the text of one row's cells."""

    where: str
    """The file, the sheet and the row, for messages."""
    case: str
    ruling: str
    correct: str
    reason: str
    reviewer: str
    reference: str
    values: str


def read_entries(path: Path, warn: Warn = lambda _: None) -> list[RulingEntry]:
    """Returns every row that was exported or filled in, from a workbook or from one sheet saved as CSV.

    Columns are found by their headers and cases by their ids, so both may have been moved.
    """
    sheets = read_sheets(path, _HEADERS, warn)
    if not any(sheets.values()):
        raise InputError(f"{path.name} is empty.", f"Save it again. {_EXPORT_AGAIN}")
    if _CSV_SHEET in sheets:
        return _read_sheet(sheets[_CSV_SHEET], path.name)

    ruling_sheets = {title: rows for title, rows in sheets.items() if _takes_rulings(title, rows)}
    if not ruling_sheets:
        raise InputError(f"{path.name} has no sheet named {SHEET}.", _EXPORT_AGAIN)
    entries = []
    for title, rows in ruling_sheets.items():
        entries += _read_sheet(rows, f"{path.name}, sheet {title}")
    # A sheet that was exported empty has no reference of its own for a row that is added to it.
    return _fill_in_references(entries, {entry.reference.removesuffix(SPOT_SUFFIX) for entry in entries})


def _takes_rulings(title: str, rows: _Grid) -> bool:
    """Two sheets take rulings, and so does any copy of them, whatever its name."""
    return fold(title) in (fold(SHEET), fold(SPOT_CHECKS)) or _find_header_row(rows) is not None


def _find_header_row(rows: _Grid) -> int | None:
    for index, row in enumerate(rows):
        cells = set(map(fold, row))
        if fold(CASE) in cells and fold(RULING) in cells:
            return index
    return None


def _read_sheet(rows: _Grid, where: str) -> list[RulingEntry]:
    _check_cell_sizes(rows, where)
    header_index = _find_header_row(rows) or 0
    header = [fold(cell) for cell in rows[header_index]] if rows else []
    _check_header(header, where)

    entries = []
    for number, row in enumerate(rows[header_index + 1 :], start=header_index + 2):
        cells = dict(zip(header, row, strict=False))
        is_repeated_header = all(fold(cells.get(fold(name), "")) == fold(name) for name in (CASE, RULING, REVIEWER))
        texts = [cells.get(fold(name), "").strip() for name in _HEADERS]
        # A row with nothing after its first column is blank, or is a footer.
        if any(texts[1:]) and not is_repeated_header:
            entries.append(RulingEntry(f"{where}, row {number}", *texts))
    return _fill_in_references(entries, {entry.reference for entry in entries})


def _check_cell_sizes(rows: _Grid, where: str) -> None:
    longest_allowed = SizeLimit.CELL.most
    for row_number, row in enumerate(rows, start=1):
        for column_number, cell in enumerate(row, start=1):
            if len(cell) > longest_allowed:
                raise SizeLimit.CELL.refusal(f"{where}, row {row_number}, column {column_number}")


def _check_header(header: Sequence[str], where: str) -> None:
    missing_or_repeated = []
    for name in _HEADERS:
        occurrences = header.count(fold(name))
        if occurrences > 1 or (occurrences == 0 and name not in _OPTIONAL_HEADERS):
            missing_or_repeated.append(name)
    if missing_or_repeated:
        raise InputError(
            f"{where}: there must be exactly one column headed {listed(missing_or_repeated)}.",
            f"Put the header back. {_EXPORT_AGAIN}",
        )


def _fill_in_references(entries: list[RulingEntry], references: set[str]) -> list[RulingEntry]:
    """Gives the rows that the owner added the reference of the other rows, if those all have the same one."""
    distinct = references - {""}
    if len(distinct) != 1:
        return entries
    [shared] = distinct
    return [entry._replace(reference=entry.reference or shared) for entry in entries]
