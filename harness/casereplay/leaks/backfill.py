"""This module finds back-filled columns.

A column is back-filled if it was written at the end of a record's life, but the export copied it into the record's
earlier rows. Such a column never differs between those rows. Neither does an honest constant, such as a date of birth,
so each check asks for a second sign.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from casereplay.leaks.column_names import suggests_closing
from casereplay.leaks.shown_tables import TIME_PLACEHOLDER, ShownTable, fold_names, how_to_add_known_at
from casereplay.leaks.write_times import WriteTime, write_time_of_column
from casereplay.model.leaks import Leak
from casereplay.study.links import CASE, targets
from casereplay.study.tables import TableSettings, Versions

_FEWEST_RECORDS = 3
"""A pattern in fewer records than this is not evidence."""
_FEWEST_RECORDS_IN_TABLE = 10
_MOST_STATES = 20
"""A column that changes is taken for a record's state if it has no more values than this."""
_LEAST_FILLED_SHARE = 0.8
"""A back-filled column has a value in at least this share of the records that have ended."""
_SHARED_PREFIX_LENGTH = 4
_TIME_SUFFIX = re.compile(r"(_at|_on|date|time)$")


def find_backfill_in_versions(table: ShownTable) -> Iterator[Leak]:
    """Yields a suspect for each column of a `versions` table that seems to be back-filled."""
    settings = table.settings
    if table.views is None or not isinstance(settings, TableSettings) or not isinstance(settings.history, Versions):
        return
    versions = table.views.timeline.rows.reverse()  # Each record's oldest version now comes first.
    revised_records = (versions["record"].unique_counts() > 1).sum()
    if revised_records < _FEWEST_RECORDS:
        return

    summaries = {name: _summarise_records(table.source[name].trimmed, versions) for name in table.source.names}
    states = {}
    closing_times = []
    for name, summary in summaries.items():
        if summary["varies"].any():
            if table.source[name].distinct.len() <= _MOST_STATES:
                states[name] = summary
        elif _TIME_SUFFIX.search(name) and suggests_closing(name):
            closing_times.append(name)

    exempt_columns = fold_names([*settings.history.key, *settings.link, *settings.known_at, *settings.scheduled])
    for name, column in table.values.items():
        summary = summaries[name]
        if summary["varies"].any() or table.source.parts(name) & exempt_columns:
            continue
        if summary["last"].n_unique() < 2:  # A value that every record has tells nothing.
            continue
        sign = _sign_of_backfill(table, settings, name, summary, states)
        is_filled = column.values.is_not_null()
        if sign and is_filled.any():
            why = f"It never differs between a record's versions, and {sign}."
            fix = how_to_add_known_at(name, _likeliest_closing_time(name, closing_times))
            yield table.leak(name, "suspect", why, table.first_cases.filter(is_filled), [fix])


def find_backfill_in_log(table: ShownTable) -> Iterator[Leak]:
    """Yields a suspect for each column in which a case's first row in a log already says how the case was closed."""
    if not table.is_request:
        return
    for name, column in table.values.items():
        if not suggests_closing(name):
            continue
        if write_time_of_column(table, name) is WriteTime.NEVER_CHANGES and column.values.n_unique() > 1:
            why = "It never differs between a case's rows in the log, and its name speaks of closing."
            yield table.leak(name, "suspect", why, column.values.is_not_null().arg_true())


def _summarise_records(cells: pl.Series, versions: pl.DataFrame) -> pl.DataFrame:
    """Returns each record's `first` and `last` value in one column, and whether the value `varies`."""
    value = pl.col("value")
    records = versions.select("record", value=cells.gather(versions["row"])).group_by("record")
    return records.agg(first=value.first(), last=value.last(), varies=value.n_unique() > 1).sort("record")


def _sign_of_backfill(
    table: ShownTable, settings: TableSettings, name: str, summary: pl.DataFrame, states: Mapping[str, pl.DataFrame]
) -> str | None:
    """Returns a clause that says why a constant column seems to be back-filled, or None if nothing suggests it."""
    is_filled = summary["last"].is_not_null()
    for state_name, state in states.items():
        if _is_filled_only_in_end_states(is_filled, state):
            return f"it is filled only where {state_name} later reached its end"
    if _is_empty_for_open_cases(table, settings, name):
        return "it is empty wherever the case is still open"
    if suggests_closing(name):
        return "its name speaks of closing"
    return None


def _is_filled_only_in_end_states(is_filled: pl.Series, state: pl.DataFrame) -> bool:
    """Says whether the records with a value are those that end in certain states, and most did not begin in one."""
    end_states = state["last"].filter(is_filled).unique().implode()
    has_ended = state["last"].is_in(end_states, nulls_equal=True)
    began_in_end_state = state["first"].is_in(end_states, nulls_equal=True)
    filled = is_filled.sum()
    not_ended = (~has_ended).sum()
    if min(filled, not_ended) < _FEWEST_RECORDS or len(is_filled) < _FEWEST_RECORDS_IN_TABLE:
        return False
    if filled / int(has_ended.sum()) < _LEAST_FILLED_SHARE:
        return False
    return (is_filled & began_in_end_state).sum() < filled / 2


def _is_empty_for_open_cases(table: ShownTable, settings: TableSettings, name: str) -> bool:
    """Says whether the column is empty in the records of open cases, and is filled in most records of closed ones."""
    cases = table.past.cases
    for link_column, (owner, target) in targets(settings).items():
        if owner != CASE:
            continue
        case_keys = cases.source[target].cells
        table_keys = table.source[link_column].cells
        closed_keys = case_keys.gather(cases.rows["arrives"]).drop_nulls().unique()
        open_keys = case_keys.gather(cases.open).drop_nulls().unique()
        # A record that a closed case shares may have been filled in for that case.
        open_keys = open_keys.filter(open_keys.is_in(table_keys.implode()) & ~open_keys.is_in(closed_keys.implode()))
        filled_keys = table_keys.filter(table.source[name].cells.is_not_null()).implode()
        if len(open_keys) >= _FEWEST_RECORDS and not open_keys.is_in(filled_keys).any():
            return closed_keys.is_in(filled_keys).sum() >= _LEAST_FILLED_SHARE * len(closed_keys)
    return False


def _likeliest_closing_time(name: str, closing_times: Sequence[str]) -> str:
    """Returns the time to suggest for `known_at`. It prefers a similar name, such as `closed_at` for `closed_by`."""
    for time_column in closing_times:
        if time_column[:_SHARED_PREFIX_LENGTH] == name[:_SHARED_PREFIX_LENGTH]:
            return time_column
    if closing_times:
        return closing_times[0]
    return TIME_PLACEHOLDER
