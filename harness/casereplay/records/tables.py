"""Works out, for a whole table at once, which arrivals see each row and what they see of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.records.exports import Exports
from casereplay.records.expressions import Expression
from casereplay.records.history_shapes import captured, changes, events, static, versions
from casereplay.records.source import ColumnReference, Role, Source, named
from casereplay.records.spans import NEVER, StampSettings, are_zero_dates, known_from
from casereplay.records.stamps import MICROSECOND
from casereplay.records.utc_stamps import check_zone
from casereplay.records.values import TypedValues
from casereplay.study.links import targets
from casereplay.study.load import fold
from casereplay.study.settings import Settings
from casereplay.study.tables import Changes, Events, TableSettings, Versions


class Condition(NamedTuple):
    key: str
    """`where`, which a row must meet, or `deleted_when`, which it must not."""
    test: Expression


@dataclass(frozen=True)
class Timeline:
    """A table cut into pieces. Each is one row as it looks to the arrivals from `since` up to `until`, if any."""

    source: Source
    rows: pl.DataFrame
    """As its shape gives them, before `within` and `known_at`."""
    pieces: pl.DataFrame
    shown: list[str]
    blanked: dict[str, list[str]]
    """For each back-filled column, the columns of `pieces` that say where it is still blank."""
    conditions: list[Condition]
    log_start: int | None
    """When a change log begins."""

    def meeting(
        self, conditions: list[Condition], pieces: pl.DataFrame, clocks: pl.DataFrame | None = None
    ) -> pl.DataFrame:
        kept = pl.repeat(True, pieces.height, eager=True)
        for key, test in conditions:
            kept &= test.holds(self.real_values(test.reads, pieces), pieces.height, clocks) == (key == "where")
        return pieces.filter(kept)

    def values(self, names: list[str], pieces: pl.DataFrame) -> dict[str, TypedValues]:
        """As they may be stored or shown."""
        real = self.real_values(names, pieces)
        return {name: self.source.protect(name, column, pieces["row"]) for name, column in real.items()}

    def real_values(self, names: list[str], pieces: pl.DataFrame) -> dict[str, TypedValues]:
        """Unprotected, for links and conditions."""
        columns = self.source.real(names, pieces["row"])
        for name, column in columns.items():
            if flags := self.blanked.get(fold(name)):
                known = pieces.select(pl.when(~pl.any_horizontal(flags)).then(column.values)).to_series()
                columns[name] = TypedValues(column.type, known)
        return columns


def linked_to(owner: str, study: Settings, root: Place) -> list[ColumnReference]:
    """The columns of the case source, or of a table, that other tables are linked to."""
    return [
        ColumnReference(target, root / "tables" / name / "link" / column, Role.LINK)
        for name, table in study.tables.items()
        for column, (other, target) in targets(table).items()
        if other == owner
    ]


def open_table(exports: Exports, study: Settings, name: str, root: Place) -> Source:
    table, place = study.tables[name], root / "tables" / name
    names = [one for key in ("show", "hide", "scheduled") for one in named(place / key, getattr(table, key))]
    for key, given in table.history:
        if key not in ("shape", "log", "deleted_when", "newest_first"):
            role = {"key": Role.KEY, "tracked": Role.VALUE, "constant": Role.VALUE}.get(key, Role.STAMP)
            names += named(place / "history" / key, given, Role.END if key == "valid_to" else role)
    names += named(place / "scale", table.scale)
    names += named(place / "link", table.link, Role.KEY) + named(place / "files", table.files, Role.FILE)
    names += named(place / "known_at", table.known_at) + linked_to(name, study, root)
    names += [ColumnReference(time, place / "known_at" / column, Role.STAMP) for column, time in table.known_at.items()]
    source = Source(
        exports, table, place, names, StampSettings(table.timezone or exports.zone, "latest", table.precision)
    )
    check_zone(source, place)
    if isinstance(table.history, Versions):
        return captured.without_placeholders(source, table.history)
    return source


def read_timeline(exports: Exports, source: Source, study: Settings, name: str, place: Place) -> Timeline:
    table = study.tables[name]
    history, log_start = table.history, None
    if isinstance(history, Versions):
        rows = versions.visible(source, history, table.ties)
    elif isinstance(history, Changes):
        source, rows, log_start = changes.visible(source, history, table.ties, exports, place / "history")
    elif isinstance(history, Events):
        rows = events.visible(source, history, table.ties)
    else:
        rows = static.visible(source)
    until = pl.col("until")
    if table.within is not None:
        until = pl.min_horizontal(until, pl.col("start") + table.within // MICROSECOND + 1)
    pieces = rows.select("row", "since", until=until)

    flags = {fold(time): f"before{n}" for n, time in enumerate(table.known_at.values())}
    for time, flag in flags.items():
        spans = source[time].spans
        pieces = _cut(pieces, known_from(spans).set(are_zero_dates(spans), NEVER), flag)
    own = {fold(column): flags[fold(time)] for column, time in table.known_at.items()}
    blanked = {fold(name): [own[part] for part in source.parts(name) if part in own] for name in source.names}

    tests = [("where", table.where, place), ("deleted_when", getattr(history, "deleted_when", None), place / "history")]
    conditions = [Condition(key, source.expression(sql, at / key, has_clock=True)) for key, sql, at in tests if sql]
    withheld, why = _withheld(table, source)
    used = [
        ColumnReference(read, at / key)
        for key, _, at in tests
        for c in conditions
        if c.key == key
        for read in c.test.reads
    ]
    used += named(place / "link", table.link) + linked_to(name, study, replace(place, path=()))
    for column, at, _ in used:
        if fold(column) in withheld:
            raise at.error(f"{quoted(column)} {why}.", "Use only what was known at arrival.")
    for column in table.show or ():
        if fold(column) in withheld:
            exports.warn(f"{place / 'show'}: {quoted(column)} is left out, since it {why}.")
    names = source.names if table.show is None else dict.fromkeys(source[column].name for column in table.show)
    shown = [column for column in names if fold(column) not in (*withheld, *map(fold, table.hide))]
    if not shown:
        raise place.error("this table shows no column.", "Show at least one, or remove the table.")
    in_use = list(dict.fromkeys([*shown, *(one.name for one in used)]))
    captured.check_readable(source, in_use, place)
    if isinstance(history, Versions):
        versions.check_ties(source, history, rows, in_use, place / "history")
    return Timeline(source, rows, pieces, shown, blanked, conditions, log_start)


def _cut(pieces: pl.DataFrame, known: pl.Series, flag: str) -> pl.DataFrame:
    """Splits each piece where a back-filled value becomes known."""
    at, pieces = known.gather(pieces["row"]), pieces.with_row_index("order")
    before = pieces.with_columns(pl.lit(True).alias(flag), until=pl.min_horizontal("until", at))
    after = pieces.with_columns(pl.lit(False).alias(flag), since=pl.max_horizontal("since", at))
    return (
        pl.concat([before, after])
        .filter(pl.col("since") < pl.col("until"))
        .sort("order", maintain_order=True)
        .drop("order")
    )


def _withheld(table: TableSettings, source: Source) -> tuple[set[str], str]:
    """The columns that the shape itself shows to have been written later, and why."""
    history = table.history
    if isinstance(history, Changes):
        safe = set(map(fold, [*history.key, history.created_at, *history.tracked, *history.constant]))
        unsafe = {fold(name) for name in source.names if fold(name) not in safe and source.origins(name) - safe}
        return unsafe, "is neither `tracked` nor `constant`, so only today's value is known"
    if not isinstance(history, Versions):
        return set(), ""
    # The end of a version is written when its successor is, so it would tell the agent that a change is coming.
    ends = {fold(name) for name in (history.valid_to, history.valid_to_recorded_at) if name}
    # A row that is written once, end and all, names its `recorded_at` for both.
    ends -= {fold(history.recorded_at or "")}
    # What an end is made from tells it too, unless the row needs that to say what it is and when it began.
    starts = [*history.key, *table.link, history.valid_from, *filter(None, [history.recorded_at])]
    ends |= set().union(*map(source.parts, ends)).difference(*map(source.parts, starts))
    told = {fold(name) for name in source.names if ends & source.parts(name)}
    return told, "tells when a version ends, which was written later"
