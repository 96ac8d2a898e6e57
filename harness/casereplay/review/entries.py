"""Reads what the process owner typed into the workbook."""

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
    SPOT_MARK,
    VALUES,
)
from casereplay.records.formats.grids import read_sheets
from casereplay.study.load import fold
from casereplay.system.text_files import Warn

_HEADERS = (CASE, RULING, CORRECT, REASON, REVIEWER, REFERENCE, VALUES)
_EXPORT_AGAIN = "`casereplay review export --out FILE` writes a fresh workbook."
_Grid = list[list[str]]


class RulingEntry(NamedTuple):
    where: str
    """The file, the sheet and the row."""
    case: str
    ruling: str
    correct: str
    reason: str
    reviewer: str
    reference: str
    values: str


def read_entries(path: Path, warn: Warn = lambda _: None) -> list[RulingEntry]:
    """Every row that was exported or filled in. Columns are found by their headers, and cases by their ids."""
    sheets = read_sheets(path, _HEADERS, warn)
    if not any(sheets.values()):
        raise InputError(f"{path.name} is empty.", f"Save it again. {_EXPORT_AGAIN}")
    if "" in sheets:
        return _entries(sheets[""], path.name)
    # Rulings are on two sheets, and on any copy or renaming of them.
    sheets = {
        title: rows
        for title, rows in sheets.items()
        if fold(title) in map(fold, (SHEET, SPOT_CHECKS)) or _header_row(rows) is not None
    }
    if not sheets:
        raise InputError(f"{path.name} has no sheet named {SHEET}.", _EXPORT_AGAIN)
    entries = [entry for title, rows in sheets.items() for entry in _entries(rows, f"{path.name}, sheet {title}")]
    # A sheet that was exported empty has no reference of its own for a row that is added to it.
    marks = {entry.reference.removesuffix(SPOT_MARK) for entry in entries} - {""}
    return (
        [entry._replace(reference=entry.reference or min(marks)) for entry in entries] if len(marks) == 1 else entries
    )


def _header_row(rows: _Grid) -> int | None:
    return next((n for n, row in enumerate(rows) if {fold(CASE), fold(RULING)} <= set(map(fold, row))), None)


def _entries(rows: _Grid, where: str) -> list[RulingEntry]:
    most = SizeLimit.CELL.most
    for number, row in enumerate(rows, start=1):
        for column in (n for n, cell in enumerate(row, start=1) if len(cell) > most):
            raise SizeLimit.CELL.refusal(f"{where}, row {number}, column {column}")
    top = _header_row(rows) or 0
    header = [fold(cell) for cell in rows[top]] if rows else []
    if wrong := [name for name in _HEADERS if header.count(fold(name)) not in (1, *[0] * (name == VALUES))]:
        raise InputError(
            f"{where}: there must be exactly one column headed {listed(wrong)}.",
            f"Put the header back. {_EXPORT_AGAIN}",
        )
    entries = []
    for number, row in enumerate(rows[top + 1 :], start=top + 2):
        cells = dict(zip(header, row, strict=False))
        is_header_again = all(fold(cells.get(fold(name), "")) == fold(name) for name in (CASE, RULING, REVIEWER))
        if is_header_again or not any(row):
            continue
        entries.append(RulingEntry(f"{where}, row {number}", *(cells.get(fold(name), "").strip() for name in _HEADERS)))
    # A row that the owner added belongs to the same export as the others. A footer, with no entry, is no row.
    references = {entry.reference for entry in entries} - {""}
    usual = references.pop() if len(references) == 1 else ""
    return [entry._replace(reference=entry.reference or usual) for entry in entries if any(entry[2:])]
