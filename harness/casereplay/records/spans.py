"""The span of time that a stamp stands for, and when it is known."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from casereplay.records.bulk import in_batches
from casereplay.records.stamps import DAY, MINUTE, SECOND
from casereplay.study.spellings import Precision

NEVER = 2**62
ALWAYS = -NEVER
_SECOND_DAY_OF_1900 = -25_566 * DAY


@dataclass(frozen=True)
class StampSettings:
    """How one source's stamps are read."""

    zone: str
    ambiguous: Literal["earliest", "latest"]
    """Whichever shows less: earliest for an arrival, latest for a row."""
    precision: Precision | None = None

    def spans(self, stamps: pl.DataFrame) -> pl.DataFrame:
        """From `wall`, `offset` and `bare` to the `instant`, its span's `start` and `end`, and any `date`.

        If the stamps have a column `month`, it says whether they stand for whole months.
        """
        if "month" not in stamps.columns:
            stamps = stamps.with_columns(month=False)
        return in_batches(self._spans, stamps)

    def _spans(self, stamps: pl.DataFrame) -> pl.DataFrame:
        wall, offset, instant, local = map(pl.col, ("wall", "offset", "instant", "local"))
        as_written, in_zone, is_date = wall % DAY == 0, local % DAY == 0, pl.col("date").is_not_null()
        frame = stamps.with_columns(
            instant=pl.coalesce(wall - offset, self._instant(stamps, pl.when(offset.is_null()).then(wall)))
        )
        frame = frame.with_columns(
            local=pl.coalesce(self._wall(frame, pl.when(offset.is_not_null()).then(instant)), wall)
        )
        frame = frame.with_columns(date=pl.when(as_written).then(wall).when(in_zone).then(local))
        day = pl.coalesce("date", local - local % DAY) if self.precision else pl.col("date")
        following = day + DAY
        if stamps["month"].any():
            following = day.cast(pl.Datetime("us")).dt.offset_by("1mo").cast(pl.Int64)
        day_end = pl.max_horizontal(self._instant(frame, following), pl.when(as_written & ~in_zone).then(instant + DAY))
        if self.precision == "day":
            start, end = pl.when(is_date).then(instant).otherwise(self._instant(frame, day)), day_end
        elif self.precision:
            unit = MINUTE if self.precision == "minute" else SECOND
            start = instant - wall % unit
            end = pl.when("bare").then(day_end).otherwise(start + unit)  # no setting can give a date a time
        else:
            length = pl.when(wall % MINUTE == 0).then(MINUTE).when(wall % SECOND == 0).then(SECOND).otherwise(0)
            start, end = instant, pl.when(is_date).then(day_end).otherwise(instant + length)
        return frame.select("instant", "date", "offset", "wall", "bare", "month", start=start, end=end)

    def following(self, spans: pl.DataFrame) -> pl.DataFrame:
        """The spans of stamps written, in the same way, at the ends of these spans."""
        end = pl.col("end")
        offset = pl.coalesce("offset", self._wall(spans, end) - end)
        return self.spans(spans.select("bare", "month", wall=end + offset, offset=offset))

    def _wall(self, frame: pl.DataFrame, instant: pl.Expr) -> pl.Expr:
        in_zone = frame.select(instant).to_series().cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone)
        return pl.lit(in_zone.dt.replace_time_zone(None).cast(pl.Int64))

    def _instant(self, frame: pl.DataFrame, wall: pl.Expr) -> pl.Expr:
        """It is worked out at once, since each use of an expression would look up the zone for every row again."""

        def placed(times: pl.Series) -> pl.Series:
            naive = times.cast(pl.Datetime("us"))
            return naive.dt.replace_time_zone(self.zone, ambiguous=self.ambiguous, non_existent="null").cast(pl.Int64)

        walls = frame.select(wall).to_series()
        instants = placed(walls)
        if len(skipped := (instants.is_null() & walls.is_not_null()).arg_true()):
            # A time that the clocks skipped is late by the offset before the gap, and early by the one after.
            # A skipped midnight is no guess, though: its day begins when the gap ends.
            goes_back = (walls[skipped] % DAY == 0) | (self.ambiguous == "latest")
            step = DAY - goes_back.cast(pl.Int64) * 2 * DAY
            instants.scatter(skipped, placed(walls[skipped] + step) - step)
        return pl.lit(instants)


def known_from(spans: pl.DataFrame, ties: Literal["hide", "show"] = "hide") -> pl.Series:
    """The earliest arrival that knows each stamp: its span has ended, and it is not that very instant."""
    start = pl.col("start")
    known = start if ties == "show" else pl.max_horizontal("end", start + 1)
    return spans.select(known.fill_null(NEVER)).to_series()


def are_zero_dates(spans: pl.DataFrame) -> pl.Series:
    """Marks the stamps that databases and spreadsheets write for "not yet": 1 January 1900 or earlier, and Unix's 0."""
    wall = pl.col("wall")
    return spans.select(
        ((wall < _SECOND_DAY_OF_1900) | (wall == 0) | (pl.col("instant") == 0)).fill_null(False)
    ).to_series()
