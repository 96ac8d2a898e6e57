"""Writes each distinct view of a table as a chunk."""

from collections.abc import Iterator, Mapping

import polars as pl

from casereplay.model.base import Digest, compact, digest
from casereplay.model.scene import Chunk, Columns
from casereplay.records.bulk import in_batches
from casereplay.records.values import TypedValues
from casereplay.records.views import Views

_SHORT_NUMBER = r"^(?:0\.0|-?0\.[0-9]{0,3}[1-9]|-?[1-9][0-9]{0,10}\.(?:0|[0-9]{0,3}[1-9]))$"
"""No two numbers of fifteen digits are the same float, so one of these that reads back is what Python would write."""


def chunks_of(views: Views, values: Mapping[str, TypedValues] | None = None) -> tuple[Columns, Iterator[list[bytes]]]:
    """Returns the table's columns, and each view's chunk in order, a batch at a time.

    `values` has the columns to write, with a value for each piece. By default they are those that scenes show.
    """
    values = values or views.shown
    columns: Columns = {name: column.type for name, column in values.items()}
    rows, (opening, closing) = _rows(values), Chunk.frame(columns)

    def batches() -> Iterator[list[bytes]]:
        for numbers, pairs in views.batches():
            texts = pairs.with_columns(json=rows.gather(pairs["piece"])).group_by("view")
            found = dict(texts.agg(pl.col("json").str.join(",").cast(pl.Binary)).iter_rows())
            yield [opening + found.get(view, b"") + closing for view in numbers]

    return columns, batches()


def column_digests(views: Views) -> dict[str, Digest]:
    """Of each shown column over the whole export, in any order of rows."""
    whole = views.timeline.source.typed(views.timeline.shown)
    return {name: digest(_json(c.values).fill_null("null").sort().str.join(",").item()) for name, c in whole.items()}


def _rows(columns: Mapping[str, TypedValues]) -> pl.Series:
    def written(rows: pl.DataFrame) -> pl.DataFrame:
        cells = [_json(column).fill_null("null") for column in rows]
        return pl.select("[" + pl.concat_str(cells, separator=",") + "]")

    frame = pl.DataFrame({str(n): column.values for n, column in enumerate(columns.values())})
    return in_batches(written, frame).to_series().rechunk()


def _json(values: pl.Series) -> pl.Series:
    """Python writes whatever has more than one spelling, so that no release of polars can change a digest."""
    if values.dtype == pl.String:
        simple, hard = '"' + values + '"', values.filter(values.str.contains(r'["\\\x00-\x1f]'))
    elif values.dtype == pl.Float64:
        simple = values.cast(pl.String)
        hard = values.filter(~simple.str.contains(_SHORT_NUMBER) | (simple.cast(pl.Float64) != values))
    else:
        return values.cast(pl.String)
    if hard.is_empty():
        return simple
    spelt = {value: compact(value + 0.0 if isinstance(value, float) else value) for value in hard.unique()}
    return values.replace_strict(spelt, default=None, return_dtype=pl.String).fill_null(simple)
