"""Reads a small file that a person filled in, such as a sheet of rulings or a list of ids."""

import re
from collections.abc import Collection
from pathlib import Path

from casereplay.records.formats import WORKBOOK, format_of
from casereplay.records.formats.delimited import read_rows
from casereplay.records.formats.sheets import Grid, open_sheets, read_grid
from casereplay.system.archives import file_content
from casereplay.system.text_files import Warn

_MIDNIGHT = re.compile(r"^([0-9-]{10}) 00:00:00$")


def read_sheets(path: Path, headings: Collection[str], warn: Warn) -> dict[str, list[list[str]]]:
    """Returns the rows of each sheet, by its title. A CSV file has one sheet, whose title is empty."""
    content = file_content(path)
    if format_of(path) is not WORKBOOK and not content.startswith(b"PK\x03\x04"):
        return {"": read_rows(content, path.name, headings, warn)}
    with open_sheets(content, path.name) as sheets:
        grids = {sheet.title: read_grid(sheet, path.name) for sheet in sheets}
    return {title: _shown_rows(grid) for title, grid in grids.items()}


def _shown_rows(grid: Grid) -> list[list[str]]:
    """Returns the rows as a person sees them. A cell that is merged over several rows counts for each."""
    rows = [[_MIDNIGHT.sub(r"\1", cell) for cell in row] for row in grid.rows]
    for merged in grid.merged:
        column = merged.min_col - 1
        covered = rows[merged.min_row - 1 : merged.max_row]
        if not covered or column >= len(covered[0]):
            continue
        for row in filter(any, covered[1:]):
            row += [""] * (column + 1 - len(row))
            row[column] = covered[0][column]
    return rows
