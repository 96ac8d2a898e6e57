"""Cleans the texts of one column, and builds errors that name the row and the cell."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import polars as pl

from casereplay.model.errors import MOST_PROBLEMS_LISTED, InputError, several
from casereplay.model.words import quoted
from casereplay.records.bulk import DistinctTexts
from casereplay.records.nulls import DATABASE_NULL, NO_VALUE, without, without_missing_keys

_ROUNDED_ID = r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"
"""Matches a long id that a spreadsheet has written as a number such as 1.23E+15."""
_WHOLE_NUMBER = r"^([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)([.,]00?)?$"
"""Matches a whole number as a spreadsheet may format it, such as 1234, 1,234 or 1234.00."""


def first_of(rows: pl.Series) -> pl.Series:
    """Returns a mask that is true only at the first row at which `rows` is true."""
    rows = rows.fill_null(False)
    return rows & (rows.cum_sum() == 1)


class Role(Enum):
    """Says what the study uses a column for."""

    VALUE = auto()
    KEY = auto()
    """An id, a key or a link column, which is always text."""
    LINK = auto()
    """A key whose values are looked up in a table, so a word for null, such as N/A, is null."""
    STAMP = auto()
    """It places its row in time, so each filled cell must be a date or a time."""
    END = auto()
    """A stamp at which a version ends, which may be far ahead."""
    ARRIVAL = auto()
    """The stamp at which a case arrives."""
    LABEL = auto()
    """An outcome, in which a database's NULL means that nothing was decided."""
    FILE = auto()


@dataclass(frozen=True)
class ColumnContext:
    """Holds what all the columns of one source share."""

    missing: list[str]
    """The texts that the study lists as meaning null."""
    row: Callable[[int], str]
    """Names a row for a message, given its index."""
    warn: Callable[[str], None]
    sql_literals: list[str]
    """The texts that the source's own SQL names, as `exclude` may name 'UNKNOWN'. They must not become null."""
    forgotten: frozenset[str]
    texts_of: Callable[[int], Iterable[str | None]]
    """Gives all the cells of a row."""

    def names_forgotten_case(self, row: int) -> bool:
        return any(text.strip() in self.forgotten for text in self.texts_of(row) if text)


@dataclass(eq=False)
class Cells:
    """Holds the cells of one column as texts. Its roles decide which texts count as null."""

    name: str
    _cells: pl.Series
    _context: ColumnContext
    _roles: set[Role]
    is_protected: bool
    """No message may quote its values."""

    @cached_property
    def cells(self) -> pl.Series:
        """The texts, with null in place of those that mean "no value" in a column with these roles."""
        cells = self._cells.alias("cell")  # polars would take a header such as ^a$ for a pattern.
        if self._context.missing:
            is_missing = cells.str.strip_chars().is_in(self._context.missing).fill_null(False)
            cells = cells.set(is_missing, None)
        if Role.STAMP in self._roles:
            cells = without(_stripped(cells), NO_VALUE)
        if Role.LABEL in self._roles:
            cells = without(_stripped(cells), DATABASE_NULL)
        if Role.LINK in self._roles:
            cells = _stripped(cells)
            is_null = without_missing_keys(cells).is_null() & cells.str.contains(NO_VALUE).fill_null(False)
            is_named_in_sql = cells.is_in(self._context.sql_literals).fill_null(False)
            cells = cells.set(is_null & ~is_named_in_sql, None)
        if Role.KEY in self._roles:
            cells = self._as_ids(_stripped(cells))
        return cells

    @cached_property
    def placeholders(self) -> pl.Series:
        """The keys that stand for nobody, such as "guest" or 000000. They are shown as written, and link to nothing."""
        return self.cells.filter(without_missing_keys(self.cells).is_null()).drop_nulls().unique()

    def as_ids(self) -> pl.Series:
        """Returns the cells as they would be read if the column held ids."""
        return self._as_ids(self.trimmed)

    def has_rounded_ids(self) -> bool:
        return self.trimmed.str.contains(_ROUNDED_ID).any()

    def _as_ids(self, cells: pl.Series) -> pl.Series:
        """Undoes what a spreadsheet does to an id that it takes for a number, where that can be undone."""
        if not cells.str.contains("[.,=]").any():
            return cells
        is_rounded = cells.str.contains(_ROUNDED_ID)
        if is_rounded.any():
            fix = "Export it again, with this column as text."
            raise self._error_for(cells, is_rounded, "is an id whose last digits a spreadsheet has rounded away", fix)
        cells = cells.str.replace('^="(.*)"$', "$1")  # People write ="007" to make Excel keep the zeros.
        has_meaningful_mark = cells.str.contains("[.,]") & ~cells.str.contains(_WHOLE_NUMBER)
        if has_meaningful_mark.any():  # The sections 1.0 and 1.1 are an example.
            return cells
        return cells.str.replace("[.,]00?$", "").str.replace_all(",", "")

    def warn(self, rows: pl.Series, problem: str) -> None:
        """Warns about the first row at which the mask `rows` is true."""
        if self._context.forgotten:  # A warning is stored, and the row may be about a forgotten case's customer.
            place = self._context.row(first_of(rows).arg_true()[0])
            self._context.warn(f"{place}, column {self.name}: a value {problem}.")
        else:
            self._context.warn(str(self.error_at(first_of(rows), problem, "")))

    def pad(self, short: pl.Series, width: int, like: "Cells") -> None:
        """Puts back the leading zeros of the ids in `short`, so that they are as wide as those in `like`."""
        problem = f"and its like have lost their leading zeros. They were padded to {width} digits, as in {like.name}"
        self.warn(self.cells.is_in(short.implode()), problem)
        self._cells = self.cells.replace(short, short.str.zfill(width))
        for cached in ("cells", "trimmed", "distinct", "_texts", "type", "typed"):
            vars(self).pop(cached, None)

    @cached_property
    def trimmed(self) -> pl.Series:
        return _stripped(self.cells)

    @cached_property
    def distinct(self) -> pl.Series:
        return self.trimmed.drop_nulls().unique(maintain_order=True)

    @cached_property
    def _texts(self) -> DistinctTexts:
        return DistinctTexts(self.trimmed)

    def error_at(self, is_wrong: pl.Series, problem: str, fix: str) -> InputError:
        """Returns an error that names the rows at which `is_wrong` is true. `problem` continues after the cell."""
        return self._error_for(self.cells.fill_null(self._cells), is_wrong, problem, fix)

    def _error_for(self, cells: pl.Series, is_wrong: pl.Series, problem: str, fix: str) -> InputError:
        rows = is_wrong.fill_null(False).arg_true()
        lines = [
            f"{self._context.row(row)}, column {self.name}: {self._describe_cell(cells[row], row)} {problem}."
            for row in rows[:MOST_PROBLEMS_LISTED]
        ]
        return several(lines, fix, len(rows))

    def _describe_cell(self, cell: str | None, row: int) -> str:
        if cell is None:
            return "the empty cell"
        if self.is_protected or self._context.names_forgotten_case(row):
            return "a value"
        return quoted(cell)

    def _first_row_with(self, is_wrong: pl.Series) -> pl.Series:
        """Takes a mask over the distinct texts, and marks the first row that has a marked text."""
        return first_of(self._texts.spread(is_wrong))

    def _check_all_read(self, values: pl.Series, problem: str, fix: str) -> None:
        """Takes a value for each distinct text, and raises an error for the rows whose value is null."""
        if values.has_nulls():
            raise self.error_at(self._texts.spread(values.is_null()), problem, fix)


def _stripped(cells: pl.Series) -> pl.Series:
    """Strips white space. If no cell has any, it returns the same series, so that no second copy is held."""
    if cells.str.contains(r"^\s").any() or cells.str.contains(r"\s$").any():
        return cells.str.strip_chars()
    return cells
