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
    headed_columns = {}
    for title, rows in sheets.items():
        column = _find_headed_column(rows, id_column)
        if column is not None:
            headed_columns[title] = column

    titles = list(headed_columns or sheets)
    if len(titles) > 1:
        raise InputError(
            f"{path.name} could have its ids on the sheets {listed(map(quoted, titles))}.",
            f"Put them on one sheet, and give only that sheet the heading {quoted(id_column)}.",
        )
    cells: list[str] = []
    if headed_columns:
        cells = headed_columns[titles[0]]
    elif sheets:
        cells = _first_column(sheets[titles[0]], path.name, id_column)

    ids = [cell.strip() for cell in cells if cell.strip()]
    if not ids:
        warn(f"{path.name} lists no case, so none was added.")
    return ids


def _find_headed_column(rows: _Rows, id_column: str) -> list[str] | None:
    """Returns the cells below the heading of the ids, or None if the sheet has no such heading.

    The study's own heading may be in any column. A usual heading counts only in the first.
    """
    study_heading = fold(id_column)
    for heading in (study_heading, *_USUAL_HEADINGS):
        for index, row in enumerate(rows):
            names = [fold(cell) for cell in row]
            if heading != study_heading:
                names = names[:1]
            if heading in names:
                column = names.index(heading)
                cells = [later_row[column] for later_row in rows[index + 1 :] if column < len(later_row)]
                return [cell for cell in cells if fold(cell) != heading]
    return None


def _first_column(rows: _Rows, file: str, id_column: str) -> list[str]:
    """Returns each row's first cell. It refuses a row that seems to list several ids, since the rest would be lost."""
    for number, row in enumerate(rows, start=1):
        patterns = [re.sub(r"\d+", "0", cell.strip()) for cell in row if cell.strip()]
        if len(patterns) > 1 and len(set(patterns)) == 1:
            raise InputError(
                f"{file}, row {number}: this row seems to hold several ids.",
                f"Put each id on its own row, or head their column {quoted(id_column)}.",
            )
    return [row[0] for row in rows if row]
