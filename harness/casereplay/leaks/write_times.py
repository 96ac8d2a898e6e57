"""What the exports prove about when a shown value was written."""

from enum import Enum

import polars as pl

from casereplay.leaks.surfaces import ShownTable
from casereplay.study.cases import Cases
from casereplay.study.load import fold
from casereplay.study.tables import Changes, Events, Static, Versions

_FEWEST_RECORDS = 3


class WriteTime(Enum):
    """Each value is what `audit` shows."""

    HISTORY = "as at arrival, by its history"
    DATED = "in a row dated before the arrival"
    NEVER_CHANGES = "unproven: it never changes, so may be back-filled"
    OWN_ROW = "unproven: its row is about the case itself"
    CASE_FILE = "unproven: exported after the case closed"
    STATIC = "unproven: no history, may hold the result of the case"
    AFTER_ARRIVAL = "after the arrival"

    @property
    def is_unproven(self) -> bool:
        return self not in (WriteTime.HISTORY, WriteTime.DATED)


def row_count_timing(surface: ShownTable) -> WriteTime:
    return WriteTime.STATIC if isinstance(getattr(surface.settings, "history", None), Static) else WriteTime.HISTORY


def column_timing(surface: ShownTable, name: str) -> WriteTime:
    settings = surface.settings
    if isinstance(settings, Cases):
        return _timing_in_history(surface, name) if settings.log else WriteTime.CASE_FILE
    parts = surface.source.parts(name)
    history = settings.history
    if parts & set(map(fold, settings.known_at)):
        return WriteTime.HISTORY
    if isinstance(history, Static):
        return WriteTime.STATIC
    if fold(name) in {*map(fold, settings.link), *surface.own_times()}:
        return WriteTime.HISTORY
    if isinstance(history, Changes):
        return WriteTime.NEVER_CHANGES if parts & set(map(fold, history.constant)) else WriteTime.HISTORY
    if isinstance(history, Events):
        return WriteTime.OWN_ROW if surface.own_rows is not None and surface.own_rows.height else WriteTime.DATED
    return _timing_in_history(surface, name)


def _timing_in_history(surface: ShownTable, name: str) -> WriteTime:
    """An export that stamps today's value on every row of a record leaves a column that never changes."""
    revised = surface.revised_rows
    if revised["record"].n_unique() < _FEWEST_RECORDS:
        is_versions = isinstance(getattr(surface.settings, "history", None), Versions)
        return WriteTime.DATED if is_versions else WriteTime.CASE_FILE
    return WriteTime.HISTORY if _changes_within_a_record(surface, name) else WriteTime.NEVER_CHANGES


def _changes_within_a_record(surface: ShownTable, name: str) -> bool:
    revised = surface.revised_rows
    values = revised.select("record", value=surface.source[name].trimmed.gather(revised["row"]))
    return values.select(pl.struct("record", "value").n_unique() > pl.col("record").n_unique()).item() is True
