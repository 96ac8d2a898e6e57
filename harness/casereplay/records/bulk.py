"""Two ways to keep the work on millions of rows small: each text once, and a batch of rows at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import polars as pl

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)

BATCH_ROWS = 250_000


def in_batches(work: Callable[[Rows], pl.DataFrame], rows: Rows) -> pl.DataFrame:
    """For work that takes each row by itself, and whose steps would each make a copy of them all."""
    return pl.concat([work(rows.slice(start, BATCH_ROWS)) for start in range(0, len(rows) or 1, BATCH_ROWS)])


def positions(texts: pl.Series, among: pl.Series) -> pl.Series:
    """Where each text is among these, which are distinct and include them all."""
    return texts.cast(pl.Enum(among)).to_physical().cast(pl.UInt32)


class DistinctTexts:
    """What there is to read in a column. Finding the repeats costs more than it saves where there are few."""

    def __init__(self, column: pl.Series) -> None:
        self._column = column
        self._all = len(column) > BATCH_ROWS and column.to_frame().select(
            pl.first().approx_n_unique()
        ).item() * 8 > len(column)
        self.each = column.drop_nulls() if self._all else column.drop_nulls().unique(maintain_order=True)
        """Every text at least once, in the order that they first come."""

    def first_distinct(self, most: int) -> pl.Series:
        head = self.each.head(most * 10).unique(maintain_order=True)
        return (head if len(head) >= most else self.each.unique(maintain_order=True)).head(most)

    def unread(self, values: pl.Series) -> int:
        """How many distinct texts have no value."""
        return self.each.filter(values.is_null()).n_unique()

    def spread(self, values: Rows, rows: pl.Series | None = None) -> Rows:
        """From a value for each text to one for each row, or for the rows at these indices."""
        if self._all and not self._column.has_nulls():
            return values if rows is None else values[rows]
        return values[self._index if rows is None else self._index.gather(rows)]

    @cached_property
    def _index(self) -> pl.Series:
        if not self._all:
            return positions(self._column, self.each)
        filled = self._column.is_not_null()
        return pl.select(pl.when(filled).then(filled.cum_sum() - 1)).to_series()
