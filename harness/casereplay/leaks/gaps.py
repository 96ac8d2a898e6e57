"""Cases that the records do not reach, and tables whose timing is in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from casereplay.leaks.surfaces import ShownTable, examples, surfaces
from casereplay.model.leaks import RecordGap
from casereplay.model.words import count
from casereplay.records.history import RebuiltHistory
from casereplay.records.stamps import DAY
from casereplay.records.views import Views
from casereplay.study.tables import Events, Static, TableSettings, Versions

_FEWEST_ROWS = 10
_RECENT_PAUSES = 20
_AMOUNTS = ("integer", "number", "money")


@dataclass(frozen=True)
class _Affected:
    cases: pl.Series
    """Whether each case is affected."""
    problem: str
    fix: str


def gaps(past: RebuiltHistory) -> Iterator[RecordGap]:
    for surface in surfaces(past):
        table = surface.settings
        if surface.views is None or not isinstance(table, TableSettings):
            continue
        for check in (_no_row, _starts_late, _ends_early, _repeats_the_request):
            for affected in check(surface, table, surface.views):
                if size := int(affected.cases.sum()):
                    yield RecordGap(
                        where=surface.name,
                        table=surface.name,
                        why=f"{affected.problem} for {size:,} of {count(len(affected.cases), 'case')}.",
                        cases=size,
                        examples=examples(past, affected.cases.arg_true()),
                        mend=affected.fix,
                    )


def _no_row(surface: ShownTable, table: TableSettings, views: Views) -> Iterator[_Affected]:
    empty = views.sizes.gather(views.of_case) == 0
    # Having no events is ordinary, and so is an empty table that was narrowed on purpose, unless it always is.
    if empty.all() or not (isinstance(table.history, Events) or table.where or table.within):
        problem = "The link finds no row" if table.link else "No row is in force"
        fix = f"Check the export, and {surface.place}. A rule that reads it should list it under `needs`."
        yield _Affected(empty, problem, fix)


def _starts_late(surface: ShownTable, table: TableSettings, views: Views) -> Iterator[_Affected]:
    timeline = views.timeline
    earliest = timeline.rows["start"].min() if timeline.log_start is None else timeline.log_start
    if earliest is not None:
        what = "history" if timeline.log_start is None else "change log"
        fix = "Export it from further back, or leave those cases out under `cases.exclude`."
        yield _Affected(surface.past.cases.rows["arrival"] < earliest, f"Its {what} starts after the arrival", fix)


def _ends_early(surface: ShownTable, table: TableSettings, views: Views) -> Iterator[_Affected]:
    """Finds the cases that arrived after the rows had stopped for far longer than they usually pause."""
    # A policy, or an account that is never revised, may stand unchanged for years.
    is_revised = isinstance(table.history, Versions) and table.link and surface.revised_rows.height >= _FEWEST_ROWS
    starts = views.timeline.rows["start"]
    if len(starts) < _FEWEST_ROWS or not (isinstance(table.history, Events) or is_revised):
        return
    times = starts.unique().sort()
    pauses = times.diff().drop_nulls().tail(_RECENT_PAUSES).to_list()
    if pauses:
        silent_from = times[-1] + max(3 * max(pauses), 7 * DAY)
        fix = "Export it up to the last case, or leave the later cases out under `cases.exclude`."
        yield _Affected(surface.past.cases.rows["arrival"] > silent_from, "Its rows end long before the arrival", fix)


def _repeats_the_request(surface: ShownTable, table: TableSettings, views: Views) -> Iterator[_Affected]:
    """A row with the request's own amount may have been written for the case, and nothing dates it."""
    if not isinstance(table.history, Static) or not table.link:
        return
    asked = {name: column.values for name, column in surface.past.request.items() if column.type in _AMOUNTS}
    held = {name: column.values for name, column in surface.values.items() if column.type in _AMOUNTS}
    for request_column, amounts in asked.items():
        # Only amounts that few cases share are matched, since the others are equal by chance.
        wanted = amounts.cast(pl.Float64).to_frame("amount").with_row_index("case").drop_nulls()
        wanted = wanted.filter(pl.len().over("amount") <= min(len(amounts) // 10, 100))
        for column, values in held.items():
            rows = values.cast(pl.Float64).to_frame("amount").with_row_index("piece")
            matched = surface.seen(wanted.join(rows, on="amount"))["case"].unique()
            if len(matched) >= max(_FEWEST_ROWS, len(amounts) / 2):
                problem = (
                    "It has no history and may hold the result of the case: "
                    f"a row's {column} repeats the request's {request_column}"
                )
                fix = surface.how_to_date_rows()
                yield _Affected(pl.repeat(False, len(amounts), eager=True).scatter(matched, True), problem, fix)
                return
