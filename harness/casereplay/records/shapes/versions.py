"""Rows that are each one state of a record."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

import polars as pl

from casereplay.records.shapes.events import stamped
from casereplay.records.source import Source
from casereplay.records.spans import NEVER, known_from
from casereplay.records.stamps import DAY
from casereplay.study.settings import Versions

_NO_END = (date(9999, 1, 1) - date(1970, 1, 1)).days * DAY


def keys_of(source: Source, key: Sequence[str]) -> pl.DataFrame:
    keys = pl.DataFrame({f"key{n}": source[name].cells for n, name in enumerate(key)})
    keyless = keys.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if keyless.any():
        raise source[key[0]].where(keyless, "should hold the row's key", "Fill it in, or remove the row.")
    return keys


def visible(source: Source, history: Versions, ties: Literal["hide", "show"]) -> pl.DataFrame:
    keys = keys_of(source, history.key)
    rows = stamped(source, history.valid_from, history.recorded_at, ties).hstack(keys)
    if history.valid_to:
        rows = rows.with_columns(until=_removed_from(source, history, history.valid_to, ties))
    # With the best row of each key first, a row is chosen until any row above it is known.
    ranked = rows.sort(*keys.columns, "start", "recorded", "row", descending=[False] * keys.width + [True] * 3)
    outranked = pl.col("since").cum_min().shift(fill_value=NEVER).over(keys.columns)
    rows = ranked.select(
        "row", "since", "start", "own", "until", outranked=outranked, record=pl.struct(keys.columns).rle_id()
    )
    return rows.with_columns(until=pl.min_horizontal("until", "outranked"))


def _removed_from(source: Source, history: Versions, valid_to: str, ties: Literal["hide", "show"]) -> pl.Series:
    ends, starts = source[valid_to].spans, source[history.valid_from].spans["start"]
    backwards = (ends["start"] < starts) & (ends["end"] <= starts)
    if backwards.any():
        mend = "Mend the row: a version cannot end before it starts."
        raise source[valid_to].where(backwards, f"is earlier than its {history.valid_from}", mend)
    # Waiting for a stamp at the end of the span gives a successor time to show, and looks at no later row:
    # a gap that opened only where no successor comes would tell the agent the future.
    removed = known_from(source.reading.following(ends), ties).set((ends["wall"] >= _NO_END).fill_null(False), NEVER)
    if history.valid_to_recorded_at:
        return removed.clip(lower_bound=pl.lit(known_from(source[history.valid_to_recorded_at].spans)))
    return pl.repeat(NEVER, source.height, eager=True) if history.recorded_at else removed
