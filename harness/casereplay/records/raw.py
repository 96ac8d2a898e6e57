"""An export as texts, before any value has a type."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.study.load import fold

HEADER_SEARCH_ROWS = 30


@dataclass(frozen=True)
class RawTable:
    file: str
    cells: pl.DataFrame
    """Texts under the file's own headers. Empty rows are gone, and an empty cell is null."""
    numbers: pl.Series
    """Each row's number, as a spreadsheet shows it."""
    decimal_hint: str | None = None
    """The decimal mark that the format implies."""
    warnings: tuple[str, ...] = ()

    def row(self, index: int) -> str:
        return f"{self.file}, row {self.numbers[index]}"


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """Which of the first rows is the header, below any title; and how many of the wanted names it has."""
    names = set(map(fold, wanted))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = [n > max(filled) / 2 for n in filled]
    found = [len(names.intersection(map(fold, row))) for row in rows]
    best = max(range(len(rows)), key=lambda i: (found[i], wide[i], -i))
    return best, found[best]


def tabulate(file: str, header: Sequence[str], body: pl.DataFrame, first_row: int) -> tuple[pl.DataFrame, pl.Series]:
    """Names the columns, and drops the rows and the nameless columns that hold nothing."""
    body = body.select(pl.when(pl.all().str.contains(r"\S")).then(pl.all()).name.keep())
    columns: dict[str, pl.Series] = {}
    for number, (given, column) in enumerate(zip(header, body.iter_columns(), strict=True), start=1):
        name = given.strip() or f"column_{number}"
        if fold(name) in columns:
            raise InputError(f"{file}, row {first_row - 1}: two columns are headed {quoted(name)}.", "Rename one.")
        if given.strip() or column.null_count() < len(column):
            columns[fold(name)] = column.alias(name)
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return pl.DataFrame(list(columns.values())).filter(filled), filled.arg_true().cast(pl.Int64) + first_row
