"""Finds the instants at which a table that every case shares, such as the policy, changed."""

from datetime import UTC, datetime, timedelta

import polars as pl

from casereplay.records.cases import with_clock
from casereplay.records.history import RebuiltHistory
from casereplay.records.source import Role
from casereplay.records.stamps import DAY
from casereplay.records.tables import Condition, Timeline
from casereplay.study.load import fold
from casereplay.study.tables import Versions

MOST_CHANGES = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST = (datetime(1, 1, 2, tzinfo=UTC) - _EPOCH).days * DAY
_LATEST = (datetime(9000, 1, 1, tzinfo=UTC) - _EPOCH).days * DAY
_YEAR = 366 * DAY
_HORIZON = 20 * _YEAR
"""A date this long after the last case, such as 2099-12-31, only means that no end is known."""
_MOST_TESTS = 200_000
"""How many times a condition that reads the clock is tested, beyond once for each row."""


def policy_changes(past: RebuiltHistory) -> dict[str, tuple[datetime, ...]]:
    """Returns, for each unlinked `versions` table, the instants from which an arriving case sees new content."""
    found = {}
    for name, views in past.tables.items():
        table = past.study.settings.tables[name]
        if isinstance(table.history, Versions) and not table.link and past.cases.rows.height:
            instants = _changes(views.timeline, table.history, past).tail(MOST_CHANGES)
            found[name] = tuple(_EPOCH + timedelta(microseconds=instant) for instant in instants)
    return found


def _changes(timeline: Timeline, history: Versions, past: RebuiltHistory) -> pl.Series:
    horizon = min(max(past.cases.rows["arrival"].to_list()) + _HORIZON, _LATEST)
    pieces = timeline.pieces.with_columns(pl.col("since").clip(lower_bound=_EARLIEST))
    pieces = pieces.filter(pl.col("since") < pl.col("until"), pl.col("since") < horizon)
    timed = [condition for condition in timeline.conditions if condition.test.uses_clock]
    pieces = timeline.meeting([condition for condition in timeline.conditions if condition not in timed], pieces)
    if timed and pieces.height:
        pieces = _cut_at(pieces, _instants_to_test(timeline, timed, pieces, past, horizon))
        clocks = pieces.select(arrives=pl.int_range(pl.len()))
        pieces = timeline.meeting(timed, pieces, with_clock(clocks, pieces["since"], past.study.settings.timezone))

    source = timeline.source
    shown = [source[name].cells.gather(pieces["row"]) for name in timeline.shown if source.has(name, Role.FILE)]
    plain = [name for name in timeline.shown if not source.has(name, Role.FILE)]
    shown += [column.values for column in timeline.real_values(plain, pieces).values()]
    instants = _where_rows_differ(pieces, shown)

    # A version that repeats the one before, but for its own dates, is no new policy.
    stamps = [history.valid_from, history.valid_to, history.recorded_at, history.valid_to_recorded_at]
    dates = {part for stamp in stamps if stamp for part in source.parts(stamp)}
    content = [name for name in source.names if fold(name) not in dates]
    if set(map(fold, content)) - set(map(fold, history.key)):
        cells = [source[name].trimmed.gather(pieces["row"]) for name in content]
        blanks = [pieces[flag] for flag in sorted({flag for flags in timeline.blanked.values() for flag in flags})]
        instants = instants.filter(instants.is_in(_where_rows_differ(pieces, [*cells, *blanks]).implode()))
    return instants.filter(instants < horizon)


def _where_rows_differ(pieces: pl.DataFrame, columns: list[pl.Series]) -> pl.Series:
    """Returns, in order, the instants at which the rows that appear are not the same as those that go."""
    content = pl.DataFrame({str(index): column for index, column in enumerate(columns)}).hash_rows()
    appearing = pl.DataFrame({"at": pieces["since"], "content": content}).with_columns(step=1)
    going = pl.DataFrame({"at": pieces["until"], "content": content}).with_columns(step=-1)
    net = pl.concat([appearing, going]).group_by("at", "content").agg(pl.sum("step"))
    return net.filter(pl.col("step") != 0)["at"].unique().sort()


def _instants_to_test(
    timeline: Timeline, timed: list[Condition], pieces: pl.DataFrame, past: RebuiltHistory, horizon: int
) -> pl.Series:
    """Returns the instants at which a condition that reads the clock may turn. The likeliest are taken first."""
    arrivals = past.cases.rows["arrival"].unique().sort()
    zone = past.study.settings.timezone
    stamps = [arrivals.clear()]
    for name in sorted({name for condition in timed for name in condition.test.reads}):
        if timeline.source[name].type in ("date", "time"):
            spans = timeline.source[name].spans
            stamps += [spans["start"], spans["start"] + 1, spans["end"]]
    named = pl.concat(stamps).drop_nulls()
    named = named.filter(named.is_between(_EARLIEST, horizon))
    days = pl.int_range(arrivals[0], min(arrivals[-1] + _YEAR, horizon), DAY // 2, eager=True)
    likely = pl.concat([named, _midnights(named, zone), _midnights(named + DAY, zone)])

    instants = arrivals.clear()
    for more in (likely, _midnights(days, zone), arrivals):
        merged = pl.concat([instants, more]).unique().sort()
        tests = (merged.search_sorted(pieces["until"]) - merged.search_sorted(pieces["since"])).cast(pl.Int64).sum()
        if tests <= _MOST_TESTS:
            instants = merged
    return instants


def _midnights(instants: pl.Series, zone: str) -> pl.Series:
    local = instants.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return local.dt.truncate("1d").cast(pl.Int64)


def _cut_at(pieces: pl.DataFrame, instants: pl.Series) -> pl.DataFrame:
    """Splits each piece at every one of these sorted instants that falls inside it."""
    first = instants.search_sorted(pieces["since"], side="right")
    end = instants.search_sorted(pieces["until"], side="left")
    pieces = pieces.with_row_index("whole")
    inner = pieces.with_columns(at=pl.int_ranges(first, end)).filter(first < end).explode("at")
    inner = inner.with_columns(since=instants.gather(inner["at"])).drop("at")
    cut = pl.concat([pieces, inner]).sort("whole", "since")
    return cut.with_columns(until=pl.col("since").shift(-1).over("whole").fill_null(pl.col("until")))
