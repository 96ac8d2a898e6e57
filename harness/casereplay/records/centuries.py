"""Chooses the century for a column of dates that have two-digit years."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import polars as pl

from casereplay.records.stamps import OPEN_END

_POSIX_FIRST_YEAR = 1969
_NEAR_YEARS = 10
"""A date that is at most this far ahead is ordinary, as a card's expiry is."""
BIRTH_HEADING = re.compile(
    r"birth|geburt|geboorte|naissance|nacimiento|nascita|(?<![a-z])(d[\W_]?o[\W_]?b|born)(?![a-z])"
)


@dataclass(frozen=True)
class DateUse:
    """What the study says about a column's dates."""

    is_stamp: bool = False
    """They place their rows in time."""
    may_lie_ahead: bool = False
    """They are `scheduled`, or are the ends of versions."""
    first_year: int | None = None
    """The earliest year that two digits can stand for."""


def in_their_century(stamps: pl.DataFrame, use: DateUse, born_by: int | None) -> pl.Series:
    """Returns each `wall` time in its century, or null where the century is in doubt.

    The times that `no_century` marks come in the years 1969 to 2068. `born_by` is given for dates of birth, and is a
    time that none of them can be later than.
    """
    times = stamps["wall"].cast(pl.Datetime("us"))
    is_short = stamps["no_century"].fill_null(False) & times.is_not_null()
    years = times.dt.year().cast(pl.Int64)
    if born_by is not None and use.first_year is None:
        centuries = -(stamps["wall"] > born_by).cast(pl.Int64)
        return _moved(times, centuries * is_short)

    # A format with two digits for the year shows 9999-12-31 as 31-DEC-99.
    is_open = is_short & (times.dt.to_string("%F") == "1999-12-31")
    stands_alone = use.first_year is None and (years.filter(~is_open) >= 2010).all()
    is_open &= use.may_lie_ahead or stands_alone
    first_year = use.first_year or _first_year(set(years.filter(is_short & ~is_open)), use)
    if first_year is None:
        is_doubtful = is_short & (years > datetime.now(UTC).year)
        return stamps["wall"].set(is_doubtful.fill_null(False), None)
    centuries = (first_year + 99 - years) // 100
    return _moved(times, centuries * is_short).set(is_open.fill_null(False), OPEN_END)


def _first_year(years: set[int], use: DateUse) -> int | None:
    """Decides whether the years that would lie ahead follow on from the present, or lead up to the column's 1900s."""
    present = datetime.now(UTC).year
    ahead = sorted(year for year in years if year > present)
    if not ahead:
        return _POSIX_FIRST_YEAR
    old = [year for year in years if year < 2000]
    recent = max((year for year in years if 2000 <= year <= present), default=present)
    gaps = [later - earlier for earlier, later in pairwise([recent, *ahead, min(old, default=2000) + 100])]
    is_scheduled = use.may_lie_ahead and not use.is_stamp
    if not is_scheduled and gaps[0] > max(gaps[1:]) and (old or (use.is_stamp and not use.may_lie_ahead)):
        return ahead[0] - 100
    follows_on = ahead[0] <= present + _NEAR_YEARS and gaps[-1] > max(gaps[:-1])
    is_far_end = use.may_lie_ahead and ahead[-1] < 2050
    if is_scheduled or follows_on or is_far_end or (not old and ahead[-1] <= present + _NEAR_YEARS):
        return _POSIX_FIRST_YEAR
    return None


def _moved(times: pl.Series, centuries: pl.Series) -> pl.Series:
    return times.dt.offset_by((centuries.fill_null(0) * 100).cast(pl.String) + "y").cast(pl.Int64)
