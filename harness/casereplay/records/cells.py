"""A column as texts: which are null, which are distinct, and where each stands in its file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from casereplay.model.errors import MOST_FAULTS, InputError, several
from casereplay.model.words import quoted
from casereplay.records.bulk import Texts

_ROUNDED_ID = r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"


def first_of(rows: pl.Series) -> pl.Series:
    """Marks only the first of the marked rows."""
    rows = rows.fill_null(False)
    return rows & (rows.cum_sum() == 1)


@dataclass(frozen=True)
class Sheet:
    """What a source's columns have in common."""

    missing: list[str]
    row: Callable[[int], str]
    warn: Callable[[str], None]


@dataclass(eq=False)
class Cells:
    name: str
    _cells: pl.Series
    _sheet: Sheet
    _is_key: bool

    @cached_property
    def cells(self) -> pl.Series:
        cells = self._cells.alias("cell")  # polars would take a header such as ^a$ for a pattern
        if self._sheet.missing:
            cells = cells.set(cells.str.strip_chars().is_in(self._sheet.missing).fill_null(False), None)
        return self._as_ids(_stripped(cells)) if self._is_key else cells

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
        return self._texts.each.unique(maintain_order=True)

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self.trimmed)

    def where(self, faulty: pl.Series, problem: str, mend: str) -> InputError:
        """An error that names the rows that `faulty` marks."""
        return self._fault(self.cells, faulty, problem, mend)

    def _fault(self, cells: pl.Series, faulty: pl.Series, problem: str, mend: str) -> InputError:
        rows = faulty.fill_null(False).arg_true()
        subjects = ((row, "the empty cell" if cells[row] is None else quoted(cells[row])) for row in rows[:MOST_FAULTS])
        lines = [f"{self._sheet.row(row)}, column {self.name}: {subject} {problem}." for row, subject in subjects]
        return several(lines, mend, len(rows))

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
