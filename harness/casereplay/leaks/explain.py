"""For people, never agents: what was left out of one scene and why, and how today's records differ."""

import polars as pl

from casereplay.model.base import Frozen, Row, Scalar
from casereplay.records.history import RebuiltHistory
from casereplay.records.source import Source
from casereplay.records.spans import NEVER
from casereplay.records.stamps import MICROSECOND
from casereplay.records.values import rows_of
from casereplay.records.views import Views
from casereplay.study.tables import Changes, TableSettings

_MOST_ROWS = 20


class LeftOut(Frozen):
    origin: str
    why: str
    row: Row


class ValueDifference(Frozen):
    origin: str
    column: str
    then: Scalar
    today: Scalar


class TableExplanation(Frozen):
    hidden_columns: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    """Of the rows that the case's link reaches, those nearest in time to its arrival."""
    reasons: dict[str, int]
    """How many were left out in all, for each reason."""
    today: tuple[ValueDifference, ...]


def explain_table(past: RebuiltHistory, name: str, case: int) -> tuple[list[Row], TableExplanation]:
    """The table's rows in this case's scene, and the story of the rest."""
    table, views, arrival = past.study.settings.tables[name], past.tables[name], past.cases.rows["arrival"][case]
    timeline, view = views.timeline, views.of_case[case]
    source, pieces = timeline.source, views.pieces.filter(pl.col("lo") <= view, pl.col("hi") > view)
    scene = rows_of(timeline.values(timeline.shown, pieces), pieces.height)
    rows = timeline.rows if "record" in timeline.rows else timeline.rows.with_columns(record="row", outranked=NEVER)

    left = _linked(rows, views, table, case).filter(~pl.col("row").is_in(pieces["row"].implode()))
    if isinstance(table.history, Changes):  # its rows are states that were worked out, not rows of the export
        left = left.filter(~pl.col("record").is_in(rows.join(pieces, on="row")["record"].implode()))
        left = left.filter(pl.col("outranked") > arrival).unique("record", keep="first", maintain_order=True)
    left = left.with_columns(why=_why(table, arrival, [condition.key for condition in timeline.conditions]))
    nearest = left.sort((pl.col("start") // 2 - arrival // 2).abs(), "row").head(_MOST_ROWS).sort("start", "row")
    latest = rows.filter(outranked=NEVER).select("record", today="row")
    pairs = (
        pieces.select("row")
        .join(rows, on="row", maintain_order="left")
        .join(latest, on="record", maintain_order="left")
    )
    wanted = pl.concat([one.cast(pl.UInt32) for one in (nearest["row"], pairs["row"], pairs["today"])]).drop_nulls()
    written = _as_written(source, timeline.shown, wanted.unique())
    differences = [
        ValueDifference(origin=source.raw.row(today), column=column, then=then, today=now)
        for shown, (row, today) in zip(scene, pairs.select("row", "today").rows(), strict=True)
        for column, now in written[today].items()
        if (then := written[row][column] if column in table.files else shown[column]) != now
    ]
    return scene, TableExplanation(
        hidden_columns=tuple(column for column in source.names if column not in timeline.shown),
        left_out=tuple(
            LeftOut(origin=source.raw.row(r), why=why, row=written[r]) for r, why in nearest["row", "why"].rows()
        ),
        reasons=dict(left.group_by("why").len().sort("why").rows()),
        today=tuple(differences[: _MOST_ROWS * 5]),
    )


def _as_written(source: Source, names: list[str], rows: pl.Series) -> dict[int, Row]:
    """Returns these rows, protected. A document stays a path, since one that no scene has may not exist."""
    columns = {name: source.protect(name, source[name].at(rows), rows).values for name in names}
    return {row: {name: values[n] for name, values in columns.items()} for n, row in enumerate(rows)}


def _linked(rows: pl.DataFrame, views: Views, table: TableSettings, case: int) -> pl.DataFrame:
    links = {f"link{n}": views.timeline.source[column].cells.gather(rows["row"]) for n, column in enumerate(table.link)}
    return (
        rows.with_columns(**links).join(views.probes.filter(case=case), on=list(links), how="semi") if links else rows
    )


def _why(table: TableSettings, arrival: int, conditions: list[str]) -> pl.Expr:
    too_old = pl.lit(False) if table.within is None else pl.col("start") < arrival - table.within // MICROSECOND
    reasons = {
        "later than the arrival": pl.col("start") > arrival,
        "a tie: its stamp's span had not ended": pl.col("own") > arrival,
        "recorded after the arrival": pl.col("since") > arrival,
        "replaced by a later version": pl.col("outranked") <= arrival,
        "ended by its `valid_to`": pl.col("until") <= arrival,
        "older than `within` allows": too_old,
    }
    rest = f"ruled out by `{'` or `'.join(conditions)}`" if conditions else "its link column was not yet known"
    return pl.coalesce(*(pl.when(holds).then(pl.lit(why)) for why, holds in reasons.items()), pl.lit(rest))
