"""Columns that an export stamped on all of a record's versions, though they were filled in only at its end."""

import re
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.names import speaks_of_closing
from casereplay.leaks.surfaces import ShownTable, known_at
from casereplay.leaks.write_times import WriteTime, column_timing
from casereplay.model.leaks import Leak
from casereplay.study.links import CASE, targets
from casereplay.study.load import fold
from casereplay.study.tables import TableSettings, Versions

_FEWEST_RECORDS = 3
_MOST_STATES = 20


def back_filled(surface: ShownTable) -> Iterator[Leak]:
    table, source = surface.settings, surface.source
    if surface.views is None or not isinstance(table, TableSettings) or not isinstance(table.history, Versions):
        return
    rows = surface.views.timeline.rows.reverse()  # each record's versions, oldest first
    if (rows["record"].unique_counts() > 1).sum() < _FEWEST_RECORDS:
        return
    records = {name: _by_record(source[name].trimmed, rows) for name in source.names}
    states = {n: r for n, r in records.items() if r["varies"].any() and source[n].distinct.len() <= _MOST_STATES}
    ends = [
        n
        for n, r in records.items()
        if not r["varies"].any() and re.search(r"(_at|_on|date|time)$", n) and speaks_of_closing(n)
    ]
    for name, column in surface.values.items():
        own = records[name]
        spared = [*table.history.key, *table.link, *table.known_at, *table.scheduled]
        if own["varies"].any() or source.parts(name) & set(map(fold, spared)) or own["last"].n_unique() < 2:
            continue
        filled = own["last"].is_not_null()
        evidence = [
            f"it is filled only where {state} later reached its end"
            for state, r in states.items()
            if _marks_an_end(filled, r)
        ]
        if _empty_while_open(surface, table, name):
            evidence.append("it is empty wherever the case is still open")
        if speaks_of_closing(name):
            evidence.append("its name speaks of closing")
        if evidence and column.values.is_not_null().any():
            time = next((end for end in ends if end[:4] == name[:4]), ends[0] if ends else "TIME_COLUMN")
            why = f"It never differs between a record's versions, and {evidence[0]}."
            yield surface.leak(
                name, "suspect", why, surface.first.filter(column.values.is_not_null()), known_at(name, time)
            )


def back_filled_in_log(surface: ShownTable) -> Iterator[Leak]:
    """A case's first row in a log should not yet say how the case was closed."""
    if surface.views is not None:
        return
    for name, column in surface.values.items():
        is_constant = speaks_of_closing(name) and column_timing(surface, name) is WriteTime.NEVER_CHANGES
        if is_constant and column.values.n_unique() > 1:
            why = "It never differs between a case's rows in the log, and its name speaks of closing."
            yield surface.leak(name, "suspect", why, column.values.is_not_null().arg_true())


def _by_record(cells: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    value = pl.col("value")
    grouped = rows.select("record", value=cells.gather(rows["row"])).group_by("record")
    return grouped.agg(first=value.first(), last=value.last(), varies=value.n_unique() > 1).sort("record")


def _marks_an_end(filled: pl.Series, state: pl.DataFrame) -> bool:
    """The records with a value are those that end in certain states, and most did not begin in one."""
    endings = state["last"].filter(filled).unique().implode()
    ended, began_so = (state[end].is_in(endings, nulls_equal=True) for end in ("last", "first"))
    enough = min(filled.sum(), (~ended).sum()) >= _FEWEST_RECORDS and len(filled) >= 10
    return bool(enough and filled.sum() * 5 >= ended.sum() * 4 and (filled & began_so).sum() * 2 < filled.sum())


def _empty_while_open(surface: ShownTable, table: TableSettings, name: str) -> bool:
    cases = surface.past.cases
    for column, (owner, target) in targets(table).items():
        if owner == CASE:
            links = cases.source[target].cells
            closed, waiting = (links.gather(rows).drop_nulls().unique() for rows in (cases.rows["arrives"], cases.open))
            known = surface.source[column].cells
            waiting = waiting.filter(waiting.is_in(known.implode()) & ~waiting.is_in(closed.implode()))
            filled = known.filter(surface.source[name].cells.is_not_null()).implode()
            if len(waiting) >= _FEWEST_RECORDS and not waiting.is_in(filled).any():
                return closed.is_in(filled).sum() >= 0.8 * len(closed)
    return False
