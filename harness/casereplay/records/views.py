"""Joins a table's timeline to the cases, set-wise."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from casereplay.records.bulk import BATCH_ROWS, in_batches
from casereplay.records.tables import Timeline
from casereplay.records.values import TypedValues


class Views:
    """With the cases sorted by link and arrival, each piece is seen by one unbroken range of them.

    Neighbours that no range's end falls between see the same rows: they share a *view*, which is built once.
    """

    def __init__(self, timeline: Timeline, clocks: pl.DataFrame, probes: pl.DataFrame, link: Sequence[str]) -> None:
        """`clocks` has each case's `arrival`, `now` and `today`. `probes` has the values that a `case` wants in the
        columns of `link`, as `link0` and so on; through another table, a case may want several or none."""
        self.timeline, self.probes = timeline, probes
        cases, pieces = _ranges(timeline, probes.with_columns(arrival=clocks["arrival"].gather(probes["case"])), link)
        timed = [condition for condition in timeline.conditions if condition.test.uses_clock]
        pieces = timeline.meeting([c for c in timeline.conditions if c not in timed], pieces)
        positions = pl.int_range(clocks.height, dtype=pl.UInt32, eager=True)
        if timed or cases.height != clocks.height or cases["case"].n_unique() != clocks.height:
            # Neighbours may now differ in any row, so each case is a view of its own.
            pairs = pieces.with_columns(lo=pl.int_ranges("lo", "hi", dtype=pl.UInt32)).explode("lo")
            pairs = pairs.with_columns(lo=cases["case"].gather(pairs["lo"])).with_columns(hi=pl.col("lo") + 1)
            pieces, cases, edges = (
                timeline.meeting(timed, pairs, clocks[pairs["lo"]]),
                positions.to_frame("case"),
                positions,
            )
        else:
            edges = pl.concat([positions.head(1), pieces["lo"], pieces["hi"]])
            edges = edges.filter(edges < len(positions)).unique().sort()
        self.count = len(edges)
        self.pieces = pieces.with_columns(
            first=cases["case"].gather(pieces["lo"]),
            lo=edges.search_sorted(pieces["lo"]),
            hi=edges.search_sorted(pieces["hi"]),
        ).with_row_index("piece")
        """Those that any case sees, in a scene's order. The views from `lo` up to `hi` have the piece, and `first`
        is the earliest case to see it."""
        self.of_case = cases.with_columns(view=edges.search_sorted(positions, side="right") - 1).sort("case")["view"]
        """Each case's view, in the order of the cases."""

    @cached_property
    def shown(self) -> dict[str, TypedValues]:
        """What scenes have of each piece."""
        return self.timeline.values(self.timeline.shown, self.pieces)

    @cached_property
    def sizes(self) -> pl.Series:
        """How many rows each view has."""
        views = pl.int_range(self.count, dtype=pl.UInt32, eager=True)
        begun, ended = (self.pieces[end].sort().search_sorted(views, side="right") for end in ("lo", "hi"))
        return (begun - ended).cast(pl.Int64)

    def batches(self) -> Iterator[tuple[range, pl.DataFrame]]:
        """Some views at a time, with a `view` and a `piece` for each of their rows, so that memory stays bounded."""
        lo, hi, first = pl.col("lo"), pl.col("hi"), 0
        for size in (self.sizes.cum_sum() // BATCH_ROWS).rle().struct.field("len"):
            end = first + size
            views = pl.int_ranges(lo.clip(lower_bound=first), hi.clip(upper_bound=end), dtype=pl.UInt32)
            among = self.pieces.select("piece", lo, hi).filter(lo < end, hi > first)
            yield range(first, end), among.select("piece", view=views).explode("view")
            first = end

    def seen(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Of these pairs of a `case` and a `piece`, those in which the case's scene has the piece."""
        view, pieces = self.of_case.gather(pairs["case"]), self.pieces[pairs["piece"]]
        return pairs.filter((pieces["lo"] <= view) & (view < pieces["hi"]))

    def values_by_case(self, columns: dict[str, str]) -> pl.DataFrame:
        """Each `case` with each distinct set of values that its rows have in these columns, under new names."""
        values = self.timeline.real_values(list(columns.values()), self.pieces)
        frame = pl.DataFrame({new: values[name].values for new, name in columns.items()})
        found = [frame[pairs["piece"]].with_columns(pairs["view"]).unique() for _, pairs in self.batches()]
        by_view = pl.concat([frame.clear().with_columns(view=pl.lit(0, pl.UInt32)), *found])
        return self.of_case.to_frame().with_row_index("case").join(by_view, on="view").drop("view")


def _ranges(timeline: Timeline, cases: pl.DataFrame, link: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cases in order, and the pieces that any sees, each with the range `lo` to `hi` of those that do."""
    on = [f"link{n}" for n in range(len(link))] or ["link"]
    values = timeline.real_values(list(link), timeline.pieces).values()
    pieces = timeline.pieces.with_columns(*(c.values.alias(key) for key, c in zip(on, values, strict=False)), link=0)
    cases = cases.with_columns(link=0)
    groups = cases.group_by(on).agg(earliest=pl.min("arrival"), latest=pl.max("arrival")).with_row_index("group")
    cases = cases.join(groups.select(*on, "group"), on=on, nulls_equal=True).sort("group", "arrival", "case")
    arrivals = cases["arrival"].unique().sort()

    def place(frame: pl.DataFrame, time: str) -> pl.Series:
        """One number that sorts as the group and then the time do."""
        return frame["group"].cast(pl.Int64) * (len(arrivals) + 1) + arrivals.search_sorted(frame[time], side="left")

    order = place(cases, "arrival")

    def ranged(some: pl.DataFrame) -> pl.DataFrame:
        some = some.join(groups, on=on, maintain_order="left")  # a null links nothing
        some = some.filter(pl.col("since") <= pl.col("latest"), pl.col("until") > pl.col("earliest"))
        lo, hi = (order.search_sorted(place(some, time), side="left") for time in ("since", "until"))
        return some.select(pl.exclude(*on, "link", *groups.columns, "since", "until"), lo=lo, hi=hi).filter(lo < hi)

    return cases, in_batches(ranged, pieces).rechunk()
