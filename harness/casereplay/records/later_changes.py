"""What a handler could learn between a case's arrival and its closing. It is for people, and in no scene."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from casereplay.model.base import Row
from casereplay.records.cases import with_clock
from casereplay.records.history import RebuiltHistory, probes_of
from casereplay.records.values import rows_of
from casereplay.records.views import Views
from casereplay.study.links import link_order


def learned(past: RebuiltHistory, cases: Collection[str]) -> dict[str, dict[str, list[Row]]]:
    """By case and table, the rows known at the closing and not at the arrival. Of a changed row, what changed."""
    settings, closed = past.study.settings, past.cases
    if settings.cases.closed_at is None:
        return {}
    # A stamp in the very minute of the closing is mostly the handler's own doing, and so is left out as at arrival.
    closings = closed.source[settings.cases.closed_at].spans["start"]
    wanted = closed.rows.filter(pl.col("id").is_in(list(cases)), closings.gather(closed.rows["decided"]).is_not_null())
    at_closing = with_clock(wanted.with_columns(arrives="decided"), closings, settings.timezone).with_columns(
        wanted["arrives"]
    )
    then, later = _views(past, wanted), _views(past, at_closing)
    found: dict[str, dict[str, list[Row]]] = {}
    for name, table in settings.tables.items():
        key = [column for column in then[name].timeline.shown if column in getattr(table.history, "key", ())]
        for case, old, new in zip(wanted["id"], _rows(then[name]), _rows(later[name]), strict=True):
            known = {tuple(row.values()) for row in old}
            if news := [_changed(row, old, key) for row in new if tuple(row.values()) not in known]:
                found.setdefault(case, {})[name] = news
    return found


def _views(past: RebuiltHistory, cases: pl.DataFrame) -> dict[str, Views]:
    settings, found = past.study.settings, dict[str, Views]()
    for name in link_order(settings, past.study.place / "tables"):
        table = settings.tables[name]
        found[name] = Views(
            past.tables[name].timeline,
            cases,
            probes_of(table, replace(past.cases, rows=cases), found),
            list(table.link),
        )
    return found


def _rows(views: Views) -> list[list[Row]]:
    pieces, by_view = rows_of(views.shown, views.pieces.height), dict[int, list[Row]]()
    for _, pairs in views.batches():
        for piece, view in pairs.iter_rows():
            by_view.setdefault(view, []).append(pieces[piece])
    return [by_view.get(view, []) for view in views.of_case]


def _changed(row: Row, old: list[Row], key: list[str]) -> Row:
    before = next((one for one in old if all(one[column] == row[column] for column in key)), {}) if key else {}
    return {column: value for column, value in row.items() if column in key or before.get(column, ...) != value}
