"""Works out, for a whole table at once, which arrivals see each row and what they see of it."""

from dataclasses import dataclass

import polars as pl

from casereplay.model.errors import Place
from casereplay.model.words import quoted
from casereplay.records.expressions import Expression
from casereplay.records.shapes import events, static, versions
from casereplay.records.source import Exports, Named, Source
from casereplay.records.spans import Reading, known_from
from casereplay.records.stamps import MICROSECOND
from casereplay.records.values import Typed
from casereplay.study.load import fold
from casereplay.study.settings import Events, Table, Versions


@dataclass(frozen=True)
class Timeline:
    """A table cut into pieces. Each is one row as it looks to the arrivals from `since` up to `until`."""

    source: Source
    pieces: pl.DataFrame
    shown: list[str]
    blanked: dict[str, list[str]]
    """For each back-filled column, the columns of `pieces` that say where it is still blank."""
    where: Expression | None

    def values(self, names: list[str], pieces: pl.DataFrame) -> dict[str, Typed]:
        columns = self.source.typed(names, pieces["row"])
        for name, column in columns.items():
            if flags := self.blanked.get(fold(name)):
                known = pieces.select(pl.when(~pl.any_horizontal(flags)).then(column.values)).to_series()
                columns[name] = Typed(column.type, known)
        return columns


def read_timeline(exports: Exports, table: Table, place: Place) -> Timeline:
    history = table.history
    keys = [*table.link, *(history.key if isinstance(history, Versions) else ())]
    reading = Reading(table.timezone or exports.zone, "latest", table.precision)
    source = Source(exports, table, place, _named(table, place), keys, reading)
    if isinstance(history, Versions):
        pieces = versions.visible(source, history, table.ties)
    elif isinstance(history, Events):
        pieces = events.visible(source, history, table.ties)
    else:
        pieces = static.visible(source)
    if table.within is not None:
        pieces = pieces.with_columns(
            until=pl.min_horizontal("until", pl.col("start") + table.within // MICROSECOND + 1)
        )
    pieces = pieces.filter(pl.col("since") < pl.col("until")).with_row_index("order")

    flags = {fold(time): f"before{n}" for n, time in enumerate(table.known_at.values())}
    for time, flag in flags.items():
        pieces = _cut(pieces, known_from(source[time].spans), flag)
    own = {fold(column): flags[fold(time)] for column, time in table.known_at.items()}
    blanked = {fold(name): [own[part] for part in source.parts(name) if part in own] for name in source.names}

    where = source.expression(table.where, place / "where", has_clock=True) if table.where else None
    ends = _ends(table, source)
    for key, names in (("where", where.reads if where else []), ("link", list(table.link))):
        for name in names:
            if fold(name) in ends:
                raise (place / key).error(
                    f"{quoted(name)} tells when a version ends, which was written later.",
                    "Leave it out: a scene already has only the version that was in force.",
                )
    return Timeline(source, pieces.sort("order"), _shown(table, source, ends, place, exports), blanked, where)


def _named(table: Table, place: Place) -> Named:
    named = [(name, place / key / n) for key in ("show", "hide") for n, name in enumerate(getattr(table, key) or ())]
    for key, given in table.history:
        if key != "shape" and given is not None:
            named += [(name, place / "history" / key) for name in ([given] if isinstance(given, str) else given)]
    named += [(name, place / "link" / name) for name in table.link]
    return named + [(name, place / "known_at" / pair[0]) for pair in table.known_at.items() for name in pair]


def _cut(pieces: pl.DataFrame, known: pl.Series, flag: str) -> pl.DataFrame:
    """Splits each piece where a back-filled value becomes known."""
    at = known.gather(pieces["row"])
    before = pieces.with_columns(pl.lit(True).alias(flag), until=pl.min_horizontal("until", at))
    after = pieces.with_columns(pl.lit(False).alias(flag), since=pl.max_horizontal("since", at))
    return pl.concat([before, after]).filter(pl.col("since") < pl.col("until"))


def _ends(table: Table, source: Source) -> set[str]:
    """The end of a version is written when its successor is, so it would tell the agent that a change is coming."""
    history = table.history
    if not isinstance(history, Versions):
        return set()
    ends = {fold(name) for name in (history.valid_to, history.valid_to_recorded_at) if name}
    # A row that is written once, end and all, names its `recorded_at` for both.
    ends -= {fold(history.recorded_at or "")}
    # What an end is made from tells it too, unless the row needs that to say what it is and when it began.
    starts = [*history.key, *table.link, history.valid_from, *filter(None, [history.recorded_at])]
    ends |= set().union(*map(source.parts, ends)).difference(*map(source.parts, starts))
    return {fold(name) for name in source.names if ends & source.parts(name)}


def _shown(table: Table, source: Source, ends: set[str], place: Place, exports: Exports) -> list[str]:
    for name in table.show or ():
        if fold(name) in ends:
            exports.warn(f"{place / 'show'}: {quoted(name)} is left out, since it tells when a version ends.")
    names = source.names if table.show is None else dict.fromkeys(source[name].name for name in table.show)
    shown = [name for name in names if fold(name) not in (*ends, *map(fold, table.hide))]
    if not shown:
        raise place.error("this table shows no column.", "Show at least one, or remove the table.")
    return shown
