"""Joins a table's timeline to the cases, set-wise, and gives each distinct view of it as a chunk."""

from collections.abc import Iterator, Mapping

import polars as pl

from casereplay.model.base import compact
from casereplay.model.scene import Chunk, Columns
from casereplay.records.cases import ClosedCases
from casereplay.records.tables import Timeline
from casereplay.records.values import Typed

_BATCH_ROWS = 250_000


class Views:
    """With the cases sorted by link and arrival, each piece is seen by one unbroken range of them.

    Neighbours that no range's end falls between see the same rows: they share a *view*, which is built once.
    """

    def __init__(self, timeline: Timeline, link: Mapping[str, str], cases: ClosedCases) -> None:
        self._timeline = timeline
        self._cases, pieces = _ranges(timeline, link, cases)
        where = timeline.where
        if where and not where.uses_clock:
            pieces = pieces.filter(where.holds(timeline.values(where.reads, pieces), pieces.height))
        positions = pl.int_range(self._cases.height, dtype=pl.UInt32, eager=True)
        # A condition on :now may hold for one case and not for its neighbour.
        edges = positions if where and where.uses_clock else pl.concat([positions.head(1), pieces["lo"], pieces["hi"]])
        self._edges = edges.filter(edges < len(positions)).unique().sort()
        values = timeline.values(timeline.shown, pieces)
        self.columns: Columns = {name: column.type for name, column in values.items()}
        self._pieces = pieces.with_columns(
            lo=self._edges.search_sorted(pieces["lo"]), hi=self._edges.search_sorted(pieces["hi"]), json=_rows(values)
        )
        view = self._edges.search_sorted(positions, side="right") - 1
        self.of_case: list[int] = self._cases.with_columns(view=view).sort("case")["view"].to_list()
        """Each case's view, in the order of the cases."""

    def batches(self) -> Iterator[list[bytes]]:
        """Each view's chunk, in order. They come in batches, so memory does not grow with their total."""
        opening, closing = Chunk.frame(self.columns)
        views = pl.int_range(len(self._edges), dtype=pl.UInt32, eager=True)
        begun, ended = (self._pieces[end].sort().search_sorted(views, side="right") for end in ("lo", "hi"))
        batches = ((begun - ended).cast(pl.Int64).cum_sum() // _BATCH_ROWS).rle().struct.field("len")
        first = 0
        for size in batches:
            rows = self._rows_by_view(first, first + size)
            yield [opening + rows.get(view, b"") + closing for view in range(first, first + size)]
            first += size

    def _rows_by_view(self, first: int, end: int) -> dict[int, bytes]:
        lo, hi = pl.col("lo"), pl.col("hi")
        seen = self._pieces.filter(lo < end, hi > first).with_columns(
            view=pl.int_ranges(lo.clip(lower_bound=first), hi.clip(upper_bound=end))
        )
        pairs = seen.drop("since", "until", "start", "order", "group", "lo", "hi").explode("view")
        if (where := self._timeline.where) and where.uses_clock:
            inputs = self._timeline.values(where.reads, pairs)
            pairs = pairs.filter(where.holds(inputs, pairs.height, self._cases[pairs["view"]]))
        return dict(pairs.group_by("view").agg(pl.col("json").str.join(",").cast(pl.Binary)).iter_rows())


def _ranges(timeline: Timeline, link: Mapping[str, str], closed: ClosedCases) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cases in order, and the pieces that any sees, each with the range `lo` to `hi` of those that do."""
    on = [f"link{n}" for n in range(len(link))] or ["link"]
    cases = closed.rows.select("arrival", "now", "today", link=0).with_row_index("case")
    pieces = timeline.pieces.with_columns(link=0)
    for key, (column, target) in zip(on, link.items(), strict=False):
        wanted = closed.source[target.removeprefix("case.")].cells.gather(closed.rows["arrives"])
        cases = cases.with_columns(wanted.alias(key))
        pieces = pieces.with_columns(timeline.values([column], pieces)[column].values.alias(key))
    groups = cases.select(on).unique().with_row_index("group")
    cases = cases.join(groups, on=on, nulls_equal=True).sort("group", "arrival")
    pieces = pieces.join(groups, on=on, maintain_order="left")  # a null links nothing
    arrivals = cases["arrival"].unique().sort()

    def place(frame: pl.DataFrame, time: str) -> pl.Series:
        """One number that sorts as the group and then the time do."""
        return frame["group"].cast(pl.Int64) * (len(arrivals) + 1) + arrivals.search_sorted(frame[time], side="left")

    order = place(cases, "arrival")
    lo, hi = (order.search_sorted(place(pieces, time), side="left") for time in ("since", "until"))
    return cases, pieces.with_columns(lo=lo, hi=hi).filter(pl.col("lo") < pl.col("hi"))


def _rows(columns: Mapping[str, Typed]) -> pl.Series:
    cells = [_json(column.values).fill_null("null") for column in columns.values()]
    return pl.select("[" + pl.concat_str(cells, separator=",") + "]").to_series()


def _json(values: pl.Series) -> pl.Series:
    """Python writes whatever has more than one spelling, so that no release of polars can change a digest."""
    if values.dtype == pl.String:
        simple, hard = '"' + values + '"', values.filter(values.str.contains(r'["\\\x00-\x1f]'))
    elif values.dtype == pl.Float64:
        simple, hard = values.cast(pl.String), values.drop_nulls()
    else:
        return values.cast(pl.String)
    if hard.is_empty():
        return simple
    spelt = {value: compact(value + 0.0 if isinstance(value, float) else value) for value in hard.unique()}
    return values.replace_strict(spelt, default=None, return_dtype=pl.String).fill_null(simple)
