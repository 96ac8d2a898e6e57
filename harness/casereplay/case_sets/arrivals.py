"""Counts the closed and the open cases that arrived in the period that a case set covers."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, timedelta

import polars as pl

from casereplay.model.errors import InputError
from casereplay.model.run import Arrivals
from casereplay.records.cases import meets, with_clock
from casereplay.records.history import RebuiltHistory
from casereplay.study.load import written_later

_SHORTEST_GAP = timedelta(days=90)
_FEWEST_FOR_A_STRAY = 20
_WAITING = r"(?i)^(open|pending( .*)?|new|in[ _-]progress|under[ _-]review|awaiting.*)$"


def count_arrivals(past: RebuiltHistory, left_out: Collection[str]) -> Arrivals | None:
    """`left_out` has the cases that were ruled out or forgotten. With no closed case there is no period."""
    rows = past.cases.rows
    closed = rows["today"].str.to_date("%Y-%m-%d")
    counted = closed.filter(~rows["id"].is_in(list(left_out)))
    if counted.is_empty():
        return None
    select = past.study.settings.cases.select
    if select and select.between:
        first, last = select.window(max(closed.to_list()))
    else:
        first, last = _period(counted.sort().to_list())
    # An open case with no arrival cannot be shown to lie outside the period.
    is_open_within = _open_days(past).is_between(first, last).fill_null(True)
    return Arrivals(
        first_day=first,
        last_day=last,
        closed=int(counted.is_between(first, last).sum()),
        open=int(is_open_within.sum()),
    )


def _period(days: Sequence[date]) -> tuple[date, date]:
    """Returns the first and last of these sorted days, but for strays.

    Up to 1% of the cases at either end are strays if the gap to the rest is longer than the span of the rest.
    """
    most_strays = max(1, len(days) // 100) if len(days) >= _FEWEST_FOR_A_STRAY else 0
    longest_gap = max(_SHORTEST_GAP, days[-1 - most_strays] - days[most_strays])
    first = days[0]
    last = days[-1]
    for index in range(1, most_strays + 1):
        if days[index] - days[index - 1] > longest_gap:
            first = days[index]
        if days[-index] - days[-index - 1] > longest_gap:
            last = days[-index - 1]
    return first, last


def _open_days(past: RebuiltHistory) -> pl.Series:
    """Returns the day of arrival of each open case that no exclusion would leave out."""
    settings = past.study.settings
    source = past.cases.source
    starts = source[settings.cases.arrived_at].spans["start"]
    waiting = _waiting_rows(past).cast(past.cases.open_arrivals.dtype)
    rows = with_clock(pl.concat([past.cases.open_arrivals, waiting]).to_frame("arrives"), starts, settings.timezone)
    later_columns = written_later(settings.cases)
    for name, sql in settings.cases.exclude.items():
        place = past.study.place / "cases" / "exclude" / name
        reads = source.expression(sql, place, has_clock=True).reads
        if any(part in later_columns for column in reads for part in source.parts(column)):
            continue  # An open case has no outcome yet, so a condition on the outcome says nothing about it.
        # The condition was written for closed cases. If an open one makes it fail, the open ones all count.
        with suppress(InputError):
            rows = rows.filter(~meets(source, rows, sql, place))
    return rows["today"].str.to_date("%Y-%m-%d", strict=False)


def _waiting_rows(past: RebuiltHistory) -> pl.Series:
    """Returns the rows that are left out with an outcome such as "Pending". Such a case is open in all but name."""
    settings = past.study.settings.cases
    source = past.cases.source
    is_waiting = source[settings.outcome.column].trimmed.str.contains(_WAITING).fill_null(False)
    is_left_out = ~source[settings.id].cells.is_in(past.cases.rows["id"].implode())
    rows = (is_waiting & is_left_out).arg_true()
    return rows.clear() if settings.log else rows
