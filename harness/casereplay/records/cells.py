"""A column as texts: which are null, which are distinct, and where each stands in its file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import polars as pl

from casereplay.model.errors import MOST_FAULTS, InputError, several
from casereplay.model.words import quoted
from casereplay.records.bulk import DistinctTexts
from casereplay.records.nulls import DATABASE_NULL, NO_VALUE, without, without_missing_keys

_ROUNDED_ID = r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"


def first_of(rows: pl.Series) -> pl.Series:
    """Marks only the first of the marked rows."""
    rows = rows.fill_null(False)
    return rows & (rows.cum_sum() == 1)


class Role(Enum):
    """What the study uses a column for."""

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
class Sheet:
    """What a source's columns have in common."""

    missing: list[str]
    row: Callable[[int], str]
    warn: Callable[[str], None]
    tested: list[str]
    """The texts that the source's own SQL names, as `exclude` may name 'UNKNOWN'. They must not become null."""
    forgotten: frozenset[str]
    texts_of: Callable[[int], Iterable[str | None]]
    """Gives all the cells of a row."""

    def names_forgotten_case(self, row: int) -> bool:
        return any(text.strip() in self.forgotten for text in self.texts_of(row) if text)


@dataclass(eq=False)
class Cells:
    """The cells of one column."""

    name: str
    _cells: pl.Series
    _sheet: Sheet
    _roles: set[Role]
    is_protected: bool
    """No message may quote its values."""

    @cached_property
    def cells(self) -> pl.Series:
        cells = self._cells.alias("cell")  # polars would take a header such as ^a$ for a pattern
        if self._sheet.missing:
            cells = cells.set(cells.str.strip_chars().is_in(self._sheet.missing).fill_null(False), None)
        if Role.STAMP in self._roles:
            cells = without(_stripped(cells), NO_VALUE)
        if Role.LABEL in self._roles:
            cells = without(_stripped(cells), DATABASE_NULL)
        if Role.LINK in self._roles:
            cells = _stripped(cells)
            is_null = without_missing_keys(cells).is_null() & cells.str.contains(NO_VALUE).fill_null(False)
            cells = cells.set(is_null & ~cells.is_in(self._sheet.tested).fill_null(False), None)
        return self._as_ids(_stripped(cells)) if Role.KEY in self._roles else cells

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
        if (rounded := cells.str.contains(_ROUNDED_ID)).any():
            mend = "Export it again, with this column as text."
            raise self._fault(cells, rounded, "is an id whose last digits a spreadsheet has rounded away", mend)
        cells = cells.str.replace('^="(.*)"$', "$1")  # a way to make Excel keep the zeros
        figures = cells.str.contains(r"^([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)([.,]00?)?$")
        if (cells.str.contains("[.,]") & ~figures).any():  # such as the sections 1.0 and 1.1
            return cells
        return cells.str.replace("[.,]00?$", "").str.replace_all(",", "")

    def warn(self, rows: pl.Series, problem: str) -> None:
        """At the first of the marked rows."""
        if self._sheet.forgotten:  # A warning is stored, and the row may be about a forgotten case's customer.
            place = self._sheet.row(first_of(rows).arg_true()[0])
            self._sheet.warn(f"{place}, column {self.name}: a value {problem}.")
        else:
            self._sheet.warn(str(self.where(first_of(rows), problem, "")))

    def pad(self, short: pl.Series, width: int, like: "Cells") -> None:
        """Puts back the leading zeros of these ids."""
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

    def where(self, faulty: pl.Series, problem: str, mend: str) -> InputError:
        """An error that names the rows that `faulty` marks."""
        return self._fault(self.cells.fill_null(self._cells), faulty, problem, mend)

    def _fault(self, cells: pl.Series, faulty: pl.Series, problem: str, mend: str) -> InputError:
        rows = faulty.fill_null(False).arg_true()
        lines = [
            f"{self._sheet.row(row)}, column {self.name}: {self._described(cells[row], row)} {problem}."
            for row in rows[:MOST_FAULTS]
        ]
        return several(lines, mend, len(rows))

    def _described(self, cell: str | None, row: int) -> str:
        if cell is None:
            return "the empty cell"
        return "a value" if self.is_protected or self._sheet.names_forgotten_case(row) else quoted(cell)

    def _first(self, faulty: pl.Series) -> pl.Series:
        """Of the rows with these texts, the first."""
        return first_of(self._texts.spread(faulty))

    def _all_read(self, values: pl.Series, problem: str, mend: str) -> None:
        if values.has_nulls():
            raise self.where(self._texts.spread(values.is_null()), problem, mend)


def _stripped(cells: pl.Series) -> pl.Series:
    """The very same cells if none is padded, so that no second copy is held."""
    is_padded = cells.str.contains(r"^\s").any() or cells.str.contains(r"\s$").any()
    return cells.str.strip_chars() if is_padded else cells
