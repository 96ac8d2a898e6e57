"""Reads a list of case ids that a person keeps, for `refresh --add`."""

import re
from pathlib import Path

from casereplay.model.errors import InputError
from casereplay.model.words import listed, quoted
from casereplay.records.formats.grids import read_sheets
from casereplay.study.load import fold
from casereplay.system.text_files import Warn

_Rows = list[list[str]]
_USUAL_HEADINGS = ("id", "case")


def read_case_ids(path: Path, id_column: str, warn: Warn) -> list[str]:
    """Returns the ids below the heading of the study's id column, or else those in the first column."""
    sheets = {title: rows for title, rows in read_sheets(path, [id_column], warn).items() if rows}
    below_headings = {title: _below_heading(rows, id_column) for title, rows in sheets.items()}
    headed = {title: cells for title, cells in below_headings.items() if cells is not None}
    candidates = list(headed or sheets)
    if len(candidates) > 1:
        raise InputError(
            f"{path.name} could have its ids on the sheets {listed(map(quoted, candidates))}.",
            f"Put them on one sheet, and give only that sheet the heading {quoted(id_column)}.",
        )

    cells: list[str] = []
    for title in candidates:
        cells = headed[title] if headed else _first_column(sheets[title], path.name, id_column)
    ids = [cell.strip() for cell in cells if cell.strip()]
    if not ids:
        warn(f"{path.name} lists no case, so none was added.")
    return ids


def _below_heading(rows: _Rows, id_column: str) -> list[str] | None:
    """The study's own heading may be in any column. A usual one counts only in the first."""
    for heading in (fold(id_column), *_USUAL_HEADINGS):
        for index, row in enumerate(rows):
            names = [fold(cell) for cell in (row if heading == fold(id_column) else row[:1])]
            if heading in names:
                column = names.index(heading)
                cells = [later[column] for later in rows[index + 1 :] if column < len(later)]
                return [cell for cell in cells if fold(cell) != heading]
    return None


def _first_column(rows: _Rows, file: str, id_column: str) -> list[str]:
    """Refuses a row that seems to list several ids, since all but its first would be lost."""
    for number, row in enumerate(rows, start=1):
        shapes = [re.sub(r"\d+", "0", cell.strip()) for cell in row if cell.strip()]
        if len(shapes) > 1 and len(set(shapes)) == 1:
            raise InputError(
                f"{file}, row {number}: this row seems to hold several ids.",
                f"Put each id on its own row, or head their column {quoted(id_column)}.",
            )
    return [row[0] for row in rows if row]
