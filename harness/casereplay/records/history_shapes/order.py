"""Says whether a file's order can be trusted to tell which of two rows with equal stamps came later."""

import polars as pl

_RISES_FOR_EACH_FALL = 9
"""A file that is oldest first may still have a few rows that were added late."""


def count_rises_and_falls(keys: pl.DataFrame, times: pl.Series) -> tuple[int, int]:
    """Counts how often the time rises, and how often it falls, from one row of a record to its next in the file."""
    step = keys.with_columns(time=times).select(pl.col("time").diff().over(keys.columns)).to_series()
    return int((step > 0).sum()), int((step < 0).sum())


def is_oldest_first(keys: pl.DataFrame, times: pl.Series) -> bool:
    """Says whether the times show that each record's rows, or else all rows, run from old to new."""
    rises, falls = count_rises_and_falls(keys, times)
    return rises > falls * _RISES_FOR_EACH_FALL or (times.is_sorted() and times.n_unique() > 1)


def order_fix(section: str) -> str:
    """Returns the advice to set `newest_first` under this section of the study file."""
    return (
        f"Under {section}, add `newest_first: true` if the file has the later of such rows first, "
        "or `newest_first: false` if it has it last."
    )
