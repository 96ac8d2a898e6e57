"""Reads the case source: which cases are closed, when each arrived, and what was decided."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from casereplay.model.errors import Place, nearest
from casereplay.model.tools import NO_DECISION
from casereplay.model.words import quoted
from casereplay.records.source import Exports, Named, Source
from casereplay.records.spans import Reading
from casereplay.study.load import fold
from casereplay.study.settings import Cases, Outcome, Settings


@dataclass(frozen=True)
class ClosedCases:
    source: Source
    rows: pl.DataFrame
    """In order of `id`: the source's rows at which a case `arrives` and is `decided`; its `arrival`, also as
    `now` and `today`; and the labels `original` and `overturned`."""
    tags: Mapping[str, pl.Series]
    open: int
    exclusions: dict[str, int]


def read_cases(exports: Exports, study: Settings, root: Place) -> ClosedCases:
    settings, place = study.cases, root / "cases"
    links = [
        (target.removeprefix("case."), root / "tables" / name / "link" / column)
        for name, table in study.tables.items()
        for column, target in table.link.items()
    ]
    reading = Reading(settings.timezone or study.timezone, "earliest")
    keys = [settings.id, *(name for name, _ in links)]
    source = Source(exports, settings, place, _named(settings, place) + links, keys, reading)
    ids = source[settings.id]
    if ids.cells.has_nulls():
        raise ids.where(ids.cells.is_null(), "should hold the case's id", "Fill it in, or remove the row.")

    rows = _from_log(source, settings, place) if settings.log else _from_rows(source, settings)
    rows = rows.filter(source[settings.outcome.column].cells.gather(rows["decided"]).is_not_null()).sort("id")
    still_open = ids.cells.n_unique() - rows.height
    rows = _with_clock(rows, source[settings.arrived_at].spans["start"], study.timezone)

    def meets(sql: str, at: Place) -> pl.Series:
        condition = source.expression(sql, at, has_clock=True)
        return condition.holds(source.typed(condition.reads, rows["arrives"]), rows.height, rows)

    exclusions = {}
    for name, sql in settings.exclude.items():
        excluded = meets(sql, place / "exclude" / name)
        exclusions[name] = int(excluded.sum())
        rows = rows.filter(~excluded)
    source.required_spans(settings.arrived_at, source.marked(rows["arrives"]))
    if settings.closed_at:
        source[settings.closed_at].spans  # noqa: B018 - reading it is the check
    outcome, at = settings.outcome, place / "outcome" / "map"
    rows = rows.with_columns(
        original=_labels(source, outcome.column, rows["decided"], outcome, at),
        overturned=_labels(source, outcome.overturned_to, rows["decided"], outcome, at)
        if outcome.overturned_to
        else None,
    )
    tags = {name: meets(sql, place / "tags" / name) for name, sql in settings.tags.items()}
    return ClosedCases(source, rows, tags, still_open, exclusions)


def _named(cases: Cases, place: Place) -> Named:
    outcome, at = cases.outcome, place / "outcome"
    named = [(name, place / "show" / n) for n, name in enumerate(cases.show)]
    named += [(getattr(cases, key), place / key) for key in ("id", "arrived_at", "closed_at")]
    named += [(getattr(outcome, key), at / key) for key in ("column", "overturned_to")]
    named += [(name, at / "arguments" / param) for param, name in outcome.arguments.items()]
    named += [(name, at / "reveals" / n) for n, name in enumerate(outcome.reveals)]
    return [(name, where) for name, where in named if name is not None]


def _from_rows(source: Source, settings: Cases) -> pl.DataFrame:
    ids = source[settings.id]
    if not (first := ids.cells.is_first_distinct()).all():
        raise ids.where(
            ~first,
            "is already the id of an earlier case",
            "Give each case its own id. If the file has a row for each step of a case, add `log: true`.",
        )
    return ids.cells.to_frame("id").with_columns(arrives=pl.int_range(pl.len()), decided=pl.int_range(pl.len()))


def _from_log(source: Source, settings: Cases, place: Place) -> pl.DataFrame:
    def marks(sql: str | None, at: Place) -> pl.Series:
        condition = source.expression(sql or "true", at, has_clock=False)
        return condition.holds(source.typed(condition.reads), source.height)

    log = pl.DataFrame(
        {
            "id": source[settings.id].cells,
            "start": source.required_spans(settings.arrived_at)["start"],
            "arriving": marks(settings.arrives_when, place / "arrives_when"),
            "deciding": marks(settings.outcome.when, place / "outcome" / "when"),
        }
    )
    log = log.with_row_index("row").sort("start", "row").with_row_index("step")
    arrivals = log.filter("arriving").unique("id", keep="first").select("id", arrives="row", arrived="step")
    later = (
        log.filter("deciding").join(arrivals, on="id", maintain_order="left").filter(pl.col("step") > pl.col("arrived"))
    )
    return later.unique("id", keep="first").select("id", "arrives", decided="row")


def _with_clock(rows: pl.DataFrame, starts: pl.Series, zone: str) -> pl.DataFrame:
    arrival = pl.col("arrival").cast(pl.Datetime("us", "UTC"))
    return rows.with_columns(arrival=starts.gather(rows["arrives"])).with_columns(
        now=arrival.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True),
        today=arrival.dt.convert_time_zone(zone).dt.to_string("%Y-%m-%d"),
    )


def _labels(source: Source, name: str, rows: pl.Series, outcome: Outcome, place: Place) -> pl.Series:
    column = source[name]
    values = column.trimmed.gather(rows)
    labels = {value: value for value in values.drop_nulls().unique(maintain_order=True)}
    for value in labels:
        if outcome.map is not None:
            alike = {label for key, label in outcome.map.items() if fold(key) == fold(value)}
            if value not in outcome.map and len(alike) != 1:
                mend = f"Add it at {place}, or leave such cases out under `exclude`. {nearest(value, outcome.map)}"
                raise column.where(source.marked(rows) & (column.trimmed == value), "is not in `map`", mend)
            labels[value] = outcome.map.get(value) or alike.pop()
        if labels[value] in NO_DECISION:
            problem = f"gives the label {quoted(labels[value])}, which is kept for trials that decide nothing"
            raise column.where(column.trimmed == value, problem, f"Give it another label under {place}.")
    return values.replace(labels)
