"""Handles a static table, whose rows are taken never to change."""

import polars as pl

from casereplay.records.source import Source
from casereplay.records.spans import ALWAYS, NEVER


def visible_rows(source: Source) -> pl.DataFrame:
    """Returns every row as visible to every case."""
    return pl.select(row=pl.int_range(source.height)).with_columns(since=ALWAYS, until=NEVER, start=ALWAYS, own=ALWAYS)
