"""Reads the case source: which cases are closed, when each arrived, and what was decided."""

import re
from dataclasses import dataclass

import polars as pl

from casereplay.model.errors import Place, nearest
from casereplay.model.tools import NO_DECISION
from casereplay.records.cells import first_of
from casereplay.records.exports import Exports
from casereplay.records.history_shapes.captured import check_readable
from casereplay.records.history_shapes.order import order_fix, steps
from casereplay.records.nulls import DATABASE_NULL
from casereplay.records.source import ColumnReference, Role, Source, named
from casereplay.records.spans import StampSettings
from casereplay.records.stamps import iso_texts
from casereplay.records.tables import linked_to
from casereplay.records.utc_stamps import check_zone
from casereplay.study.cases import Cases, Outcome
from casereplay.study.links import CASE
from casereplay.study.load import fold
from casereplay.study.settings import Settings

NEVER_ARRIVED = "never arrived"
"""The name under which the ids of a log that never meet `arrives_when` are counted."""


@dataclass(frozen=True)
class ClosedCases:
    source: Source
    rows: pl.DataFrame
    """In order of `id`: the source's rows at which a case `arrives` and is `decided`; its `arrival`, also as
    `now` and `today`; and the labels `original`, `overturned` and `also`."""
    open: pl.Series
    """A row of the source for each case that is still open."""
    open_arrivals: pl.Series
    """The row at which each open case arrived."""
    exclusions: dict[str, int]
    always: pl.Series
    """Whether each case meets a condition of `select.always`."""

    def first_known(self, values: pl.Series) -> pl.Series:
        """Returns each case's value of a column at its arrival or, if a log has none there, at its decision."""
        return values.gather(self.rows["arrives"]).fill_null(values.gather(self.rows["decided"]))


def open_case_source(exports: Exports, study: Settings, root: Place) -> Source:
    cases, place = study.cases, root / "cases"
    outcome, at = cases.outcome, place / "outcome"
    names = named(place / "show", cases.show) + named(place / "id", cases.id, Role.KEY)
    names += named(place / "arrived_at", cases.arrived_at, Role.ARRIVAL)
    names += named(place / "closed_at", cases.closed_at, Role.STAMP)
    names += named(place / "files", cases.files, Role.FILE) + named(place / "scheduled", cases.scheduled)
    maps_null = any(re.match(DATABASE_NULL, written) for written in outcome.map or ())
    for key in ("column", "overturned_to", "also_accept"):
        names += named(at / key, getattr(outcome, key), Role.VALUE if maps_null else Role.LABEL)
    for param, one in outcome.compared().items():
        names += [ColumnReference(name, at / "arguments" / param) for name in (one.column, one.overturned_to) if name]
    names += named(at / "reveals", outcome.reveals) + linked_to(CASE, study, root)
    names += named(place / "group", cases.group) + named(place / "exposure", cases.exposure)
    source = Source(exports, cases, place, names, StampSettings(cases.timezone or study.timezone, "earliest"))
    if exports.forgotten:
        source.forgotten_rows = source[cases.id].cells.is_in(list(exports.forgotten))
    check_zone(source, place)
    check_readable(source, [*cases.show, *(one.column for one in outcome.compared().values())], place)
    return source


def closed_cases(source: Source, study: Settings, root: Place) -> ClosedCases:
    settings, place = study.cases, root / "cases"
    ids = source[settings.id]
    if ids.cells.has_nulls():
        fix = "Fill it in, or remove the row."
        if settings.missing:
            fix += " A real id must not be listed under `missing`."
        raise ids.where(ids.cells.is_null(), "should hold the case's id", fix)

    rows = _from_log(source, settings, place) if settings.log else _from_rows(source, settings)
    is_closed = source[settings.outcome.column].cells.gather(rows["decided"]).is_not_null()
    open_arrivals = rows["arrives"].filter(~is_closed)
    still_open = (ids.cells.is_first_distinct() & ids.cells.is_in(rows["id"].filter(~is_closed).implode())).arg_true()
    never_arrived = ids.cells.n_unique() - rows.height
    rows = rows.filter(is_closed).sort("id")
    rows = with_clock(rows, source[settings.arrived_at].spans["start"], study.timezone)

    exclusions = {NEVER_ARRIVED: never_arrived} if never_arrived else {}
    for name, sql in settings.exclude.items():
        excluded = meets(source, rows, sql, place / "exclude" / name)
        exclusions[name] = exclusions.get(name, 0) + int(excluded.sum())
        rows = rows.filter(~excluded)
    if (undated := source[settings.arrived_at].cells.is_null() & source.marked(rows["arrives"])).any():
        fix = f"Fill it in, or leave such cases out under {place / 'exclude'}."
        raise source[settings.arrived_at].where(undated, "should hold a time", fix)
    outcome, at = settings.outcome, place / "outcome" / "map"
    labelled = {"original": outcome.column, "overturned": outcome.overturned_to, "also": outcome.also_accept}
    rows = rows.with_columns(
        **{k: _labels(source, c, rows["decided"], outcome, at) if c else None for k, c in labelled.items()}
    )
    always = pl.repeat(False, rows.height, eager=True)
    for index, sql in enumerate(settings.select.always if settings.select else ()):
        always |= meets(source, rows, sql, place / "select" / "always" / index)
    return ClosedCases(source, rows, still_open, open_arrivals, exclusions, always)


def meets(source: Source, rows: pl.DataFrame, sql: str, place: Place) -> pl.Series:
    """Says for each case whether the real values of the row at which it `arrives` meet a condition."""
    condition = source.expression(sql, place, has_clock=True)
    return condition.holds(source.real(condition.reads, rows["arrives"]), rows.height, rows)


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
    if settings.newest_first is None:
        rises, falls = steps(log.select("id"), log["start"])
        if falls > rises and (tied := log.select("id", "start").is_duplicated()).any():
            problem = f"has two rows that tie on {settings.arrived_at}, in a file that does not run from old to new"
            raise source[settings.id].where(first_of(tied), problem, order_fix(str(place)))
    log = log.with_row_index("row").sort("start", "row", descending=[False, bool(settings.newest_first)])
    log = log.with_row_index("step")
    arrivals = log.filter("arriving").unique("id", keep="first").select("id", arrives="row", arrived="step")
    later = (
        log.filter("deciding").join(arrivals, on="id", maintain_order="left").filter(pl.col("step") > pl.col("arrived"))
    )
    decisions = later.unique("id", keep="first").select("id", decided="row")
    return arrivals.select("id", "arrives").join(decisions, on="id", how="left")


def with_clock(rows: pl.DataFrame, starts: pl.Series, zone: str) -> pl.DataFrame:
    arrival = starts.gather(rows["arrives"])
    today = arrival.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.to_string("%Y-%m-%d")
    return rows.with_columns(arrival=arrival, now=iso_texts(arrival, "time"), today=today)


def _labels(source: Source, name: str, rows: pl.Series, outcome: Outcome, place: Place) -> pl.Series:
    column = source[name]
    values = column.trimmed.gather(rows)
    labels = {value: value for value in values.drop_nulls().unique(maintain_order=True)}
    if (known := outcome.map) is not None:
        alike = {value: {label for key, label in known.items() if fold(key) == fold(value)} for value in labels}
        if lacking := [value for value in labels if value not in known and len(alike[value]) != 1]:
            mend = f"Add it at {place}, or leave such cases out under `exclude`. {nearest(lacking[0], known)}"
            used = pl.select(pl.when(source.marked(rows)).then(column.trimmed)).to_series()
            raise column.where(used.is_in(lacking) & used.is_first_distinct(), "is not in `map`", mend)
        labels = {value: known.get(value) or alike[value].pop() for value in labels}
    if kept := [value for value, label in labels.items() if label in NO_DECISION]:
        problem = f"gives a label that is kept for trials that decide nothing ({' and '.join(NO_DECISION)})"
        raise column.where(column.trimmed.is_in(kept), problem, f"Give it another label under {place}.")
    return values.replace(labels)
