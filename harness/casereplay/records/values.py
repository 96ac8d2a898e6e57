"""Gives a column of texts its type, and its values their canonical form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from casereplay.model.base import Row
from casereplay.model.errors import Place
from casereplay.model.scene import ColumnType
from casereplay.model.words import quoted
from casereplay.records.cells import Cells
from casereplay.records.numbers import read_numbers
from casereplay.records.spans import Reading
from casereplay.records.stamps import SECOND, read_formatted, read_stamps

_TRUTHS = {"true": True, "false": False}
_DECLARED_TRUTHS = _TRUTHS | dict.fromkeys(["t", "y", "yes", "1"], True) | dict.fromkeys(["f", "n", "no", "0"], False)
_SAMPLE = 200


@dataclass(frozen=True)
class Habits:
    """What is known of how a source writes its values."""

    place: Place
    reading: Reading
    day_first: bool | None
    decimal: str | None
    usual_decimal: Callable[[], str | None]
    """The decimal mark that the rest of the file points to."""
    in_utc: bool = False
    """Times that name no zone are in UTC, as SQLite's date functions give them."""
    made_from: tuple["Column", ...] = ()
    """The time columns that a derived one reads."""


@dataclass(frozen=True)
class Typed:
    type: ColumnType
    values: pl.Series
    """As JSON has them: a date or a time is its ISO text."""


def rows_of(columns: Mapping[str, "Typed | pl.Series"], height: int) -> list[Row]:
    lists = {name: (c.values if isinstance(c, Typed) else c).to_list() for name, c in columns.items()}
    return [{name: values[index] for name, values in lists.items()} for index in range(height)]


@dataclass(eq=False)
class Column(Cells):
    """The work is done once for each distinct text, and then spread back over the rows."""

    _habits: Habits
    _declared: ColumnType | None
    _pattern: str | None
    _is_stamp: bool

    @cached_property
    def spans(self) -> pl.DataFrame:
        """Each row's span. Every filled cell must be a date or a time."""
        spans = self._distinct_spans[self._index]
        for origin in self._habits.made_from:
            # SQL sees an instant. Where it passes one through, the stamp keeps the span that it was written with.
            inherited = pl.when(origin.spans["instant"] == spans["instant"]).then(origin.spans["end"])
            spans = spans.with_columns(end=pl.max_horizontal("end", inherited))
        return spans

    @cached_property
    def typed(self) -> Typed:
        kind = self._declared or self._inferred()
        if kind == "text":
            return Typed(kind, self.cells)
        values = self._times(kind) if kind in ("date", "time") else self._quantities(kind, declared=True)
        self._all_read(values, f"is no {kind}", f"Mend the cell, or list it under `missing`, at {self._habits.place}.")
        return Typed(kind, values.gather(self._index))

    def _inferred(self) -> ColumnType:
        sample = self.distinct.head(_SAMPLE)
        if sample.is_empty():
            return "text"
        if self._pattern or self._is_stamp:
            return self._date_or_time()
        if self.distinct.len() < _SAMPLE and not self._quantities("boolean").has_nulls():
            return "boolean"
        # A sample spares most columns of text the cost of being read as anything else.
        if _mostly(read_numbers(sample, ".").is_not_null() | read_numbers(sample, ",").is_not_null()):
            plain = self._numbers(declared=False)
            if len(signs := self.distinct.str.extract("([£$€¥₹])").drop_nulls().unique(maintain_order=True)) > 1:
                # Read as numbers, they would lose which currency each is in.
                plain = plain.set(self.distinct.str.contains_any(signs[1:].to_list()), None)
            if not self._misfits(plain.is_not_null(), "numbers"):
                if plain.str.contains("[.eE]").any():
                    # By value, not by spelling: a spreadsheet does not keep the difference between 12.00 and 12.
                    return "number" if _whole(plain).has_nulls() else "integer"
                return "text" if plain.cast(pl.Int64, strict=False).has_nulls() else "integer"
        elif _mostly(look_like_stamps(read_stamps(sample))):
            return "text" if self._misfits(look_like_stamps(self._readings), "times") else self._date_or_time()
        return "text"

    def _misfits(self, fits: pl.Series, kind: str) -> bool:
        """Whether some value spoils the type. Compared as texts, '9' > '10', so a near miss earns a warning."""
        if fits.all():
            return False
        rows = fits.gather(self._index)
        if rows.sum() >= 0.8 * rows.count() and not self.distinct.filter(~fits).str.contains(r"^0\d+$").any():
            mend = "Mend the cell, list it under `missing`, or say `text` under `types`."
            problem = f"is not like the column's {kind}, so the whole column is read as text"
            self._sheet.warn(str(self.where(self._first(~fits), problem, mend)).replace("\n", " "))
        return True

    def _quantities(self, kind: ColumnType, *, declared: bool = False) -> pl.Series:
        if kind == "boolean":
            truths = _DECLARED_TRUTHS if declared else _TRUTHS
            return self.distinct.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
        plain = self._numbers(declared=self._declared is not None)
        if kind == "integer":
            return _whole(plain)
        numbers = plain.cast(pl.Float64, strict=False)
        return numbers.set(numbers.is_infinite().fill_null(False), None)

    def _numbers(self, *, declared: bool) -> pl.Series:
        habits = self._habits
        point, comma = (read_numbers(self.distinct, mark, padded=declared) for mark in ".,")
        if habits.decimal:
            return point if habits.decimal == "." else comma
        if point.has_nulls() or comma.has_nulls() or point.equals(comma):
            return comma if comma.null_count() < point.null_count() else point
        # Every value is like 1,234 or 1.234. Only the rest of the file can tell which mark that is.
        mark = habits.usual_decimal()
        if mark is None:
            first = (point != comma).arg_true()[0]
            raise self.where(
                self._first(point != comma),
                f"may be {point[first]} or {comma[first]}",
                f'Add `decimal: "."` or `decimal: ","` beside `source` in {habits.place}.',
            )
        return point if mark == "." else comma

    def _date_or_time(self) -> ColumnType:
        return "time" if self._distinct_spans["date"].has_nulls() else "date"

    def _times(self, kind: ColumnType) -> pl.Series:
        instant, date, wall = pl.col("instant"), pl.col("date"), pl.col("wall")
        if kind == "date":
            text = pl.coalesce(date, wall).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d")
        else:
            full = instant.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ")
            text = pl.when(instant % SECOND == 0).then(full.str.replace(".000000", "", literal=True)).otherwise(full)
        return self._distinct_spans.select(text).to_series()

    @cached_property
    def _readings(self) -> pl.DataFrame:
        return read_stamps(self.distinct)

    @cached_property
    def _distinct_spans(self) -> pl.DataFrame:
        place = self._habits.place
        if self._pattern:
            stamps = read_formatted(self.distinct, self._pattern)
            problem = f"does not fit the format {quoted(self._pattern)}"
            self._all_read(stamps["wall"], problem, f"Mend the cell, or the format at {place / 'formats'}.")
        else:
            readings = self._readings
            if readings["serial"].any():
                self.warn(readings["serial"].gather(self._index), "was read as one of Excel's day numbers")
            self._all_read(
                readings["day_first"].fill_null(readings["month_first"]),
                "is not a date or a time",
                f"Write it like 2025-03-31 14:05, or add `formats` or `missing` beside `source` in {place}.",
            )
            stamps = readings.select("offset", "bare", wall=self._order())
        if self._habits.in_utc:
            stamps = stamps.with_columns(pl.col("offset").fill_null(0))
        return self._habits.reading.spans(stamps)

    def _order(self) -> str:
        """Whether the day or the month comes first, settled for the whole column."""
        habits, readings = self._habits, self._readings
        day, month = readings["day_first"], readings["month_first"]
        choose = f"Add `day_first: true` or `day_first: false` beside `source` in {habits.place}."
        if habits.day_first is None and not day.has_nulls():
            if not month.has_nulls() and not day.equals(month):
                first = (day != month).arg_true()[0]
                problem = f"may be {_day_and_month(day[first])} or {_day_and_month(month[first])}"
                raise self.where(self._first(day != month), problem, choose)
            if readings["short"].any():
                mend = f"Add `day_first: true`, or a format under `formats`, beside `source` in {habits.place}."
                raise self.where(self._first(readings["short"]), "may start with its day or its year", mend)
        day_first = day.null_count() <= month.null_count() if habits.day_first is None else habits.day_first
        self._all_read(
            day if day_first else month,
            f"is no date with the {'day' if day_first else 'month'} first",
            "Write the whole column one way." if habits.day_first is None else f"Check {habits.place / 'day_first'}.",
        )
        return "day_first" if day_first else "month_first"


def _whole(plain: pl.Series) -> pl.Series:
    exact = plain.str.replace(r"\.0+$", "").cast(pl.Int64, strict=False)
    if not exact.has_nulls():
        return exact
    near = plain.cast(pl.Float64, strict=False)
    return exact.fill_null(near.set(((near % 1 != 0) | (near.abs() > 1e15)).fill_null(True), None).cast(pl.Int64))


def _mostly(fits: pl.Series) -> bool:
    return fits.sum() * 2 >= len(fits)


def look_like_stamps(readings: pl.DataFrame) -> pl.Series:
    readable = pl.coalesce("day_first", "month_first").is_not_null()
    return readings.select((readable & ~pl.col("code") & ~pl.col("serial")).fill_null(False)).to_series()


def _day_and_month(wall: int) -> str:
    day = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=wall)
    return f"{day.day} {day:%B}"
