"""Gives a column of texts its type, and its values their canonical form."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

import polars as pl

from casereplay.model.base import Row
from casereplay.model.errors import InputError, Place
from casereplay.model.scene import ColumnType
from casereplay.model.words import quoted
from casereplay.records.bulk import DistinctTexts
from casereplay.records.cells import Cells, Role
from casereplay.records.centuries import BIRTH_HEADING, DateUse, in_their_century
from casereplay.records.nulls import NO_VALUE, without
from casereplay.records.numbers import AMOUNT_HEADING, DASH, are_codes, dash_is_zero, read_numbers
from casereplay.records.spans import StampSettings
from casereplay.records.stamps import DAY, iso_texts, read_formatted, read_stamps
from casereplay.study.spellings import is_month_format

_TRUTHS = {"true": True, "false": False}
_DECLARED_TRUTHS = _TRUTHS | dict.fromkeys(["t", "y", "yes", "1"], True) | dict.fromkeys(["f", "n", "no", "0"], False)
_SAMPLE = 200
_SIGN = "([£$€¥₹])"
_START_OF_1990 = 7305 * DAY
"""From here on a day number is Excel's: counted from 1960 or 1970, it would be in 2050 or later."""
_DAY_NUMBERS = "`excel_days`, `epoch_days` (from 1970, as Debezium counts) or `sas_days`"


@dataclass(frozen=True)
class ValueConventions:
    """What is known of how a source writes its values."""

    place: Place
    reading: StampSettings
    day_first: bool | None
    decimal: str | None
    usual_decimal: Callable[[], str | None]
    """The decimal mark that the rest of the file points to."""
    last_arrival: Callable[[], int]
    """No date of birth is later than this."""
    in_utc: bool = False
    """Times that name no zone are in UTC, as SQLite's date functions give them."""
    made_from: tuple["Column", ...] = ()
    """The time columns that a derived one reads."""


@dataclass(frozen=True)
class TypedValues:
    type: ColumnType
    values: pl.Series
    """As JSON has them: a date or a time is its ISO text."""


def rows_of(columns: Mapping[str, "TypedValues | pl.Series"], height: int) -> list[Row]:
    lists = {name: (c.values if isinstance(c, TypedValues) else c).to_list() for name, c in columns.items()}
    return [{name: values[index] for name, values in lists.items()} for index in range(height)]


@dataclass(eq=False)
class Column(Cells):
    """The work is done on its `DistinctTexts`, and then spread back over the rows."""

    _habits: ValueConventions
    _declared: ColumnType | None
    _pattern: str | None
    _use: DateUse

    @property
    def is_declared_text(self) -> bool:
        return self._declared == "text"

    @property
    def _heading(self) -> str:
        """The name in lower case, with its words apart: CustomerDob gives customer_dob."""
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", self.name).lower()

    @property
    def has_months(self) -> bool:
        return is_month_format(self._pattern) or any(origin.has_months for origin in self._habits.made_from)

    @cached_property
    def _texts(self) -> DistinctTexts:
        """What there is to read as a number, a date or a truth. Among those, a word such as N/A is null."""
        cells = self.trimmed
        is_dash = cells.str.contains(DASH).fill_null(False)
        if is_dash.any():
            others = without(cells.filter(~is_dash), NO_VALUE).drop_nulls().unique()
            are_numbers = _mostly(_are_numbers(others.sort().head(_SAMPLE))) and not others.is_empty()
            has_dates = self._pattern or self._use.is_stamp or self._declared in ("date", "time")
            heading = "amount" if self._declared == "money" else self._heading
            is_zero = (are_numbers or self._declared == "money") and not has_dates and dash_is_zero(others, heading)
            cells = cells.set(is_dash, "0" if is_zero else None)
        return DistinctTexts(without(cells, NO_VALUE))

    @property
    def spans(self) -> pl.DataFrame:
        """Each row's span. Every filled cell must be a date or a time."""
        spans = self._texts.spread(self._text_spans)
        for origin in self._habits.made_from:
            # SQL sees an instant. Where it passes one through, the stamp keeps the span that it was written with.
            inherited = pl.when(origin.spans["instant"] == spans["instant"]).then(origin.spans["end"])
            spans = spans.with_columns(end=pl.max_horizontal("end", inherited))
        return spans

    def check_stamps(self) -> None:
        for column in (self, *self._habits.made_from):
            column._text_spans  # noqa: B018 - reading them is the check

    @cached_property
    def type(self) -> ColumnType:
        if self._roles & {Role.KEY, Role.FILE}:
            return "text"
        return self._declared or self._inferred()

    @cached_property
    def typed(self) -> TypedValues:
        return self.at(None)

    def at(self, rows: pl.Series | None) -> TypedValues:
        """The values at these indices. The whole column must fit its type all the same."""
        if (kind := self.type) == "text":
            return TypedValues(kind, self.cells if rows is None else self.cells.gather(rows))
        texts = self._texts
        if kind not in ("date", "time"):
            return TypedValues(kind, texts.spread(self._values, rows))
        spans = self._text_spans.select(pl.coalesce("date", "wall") if kind == "date" else "instant").to_series()
        if rows is not None and len(rows) < len(spans):
            return TypedValues(kind, iso_texts(texts.spread(spans, rows), kind))
        return TypedValues(kind, texts.spread(iso_texts(spans, kind), rows))

    def not_numbers(self) -> pl.Series:
        """Marks the rows whose cell is filled and cannot be read as a number."""
        return self._texts.spread(self._numbers.is_null()).fill_null(False)

    @cached_property
    def _values(self) -> pl.Series:
        values, place = self._quantities(self.type, declared=True), self._habits.place
        self._all_read(values, f"is no {self.type}", f"Mend the cell, or list it under `missing`, at {place}.")
        return values

    def _inferred(self) -> ColumnType:
        sample = self._texts.first_distinct(_SAMPLE)
        if sample.is_empty():
            return "text"
        if self._pattern or self._use.is_stamp:
            return self._date_or_time()
        if self._use.may_lie_ahead and read_stamps(self._texts.each)["serial"].all():
            return self._date_or_time()
        if len(sample) < _SAMPLE and not self._quantities("boolean").has_nulls():
            return "boolean"
        # A sample spares most columns of text the cost of being read as anything else.
        if not sample.str.contains("(?i)[0-9]|infinity").any():
            return "text"
        if _mostly(_are_numbers(sample)):
            return self._number_or_text()
        if not _mostly(look_like_stamps(read_stamps(sample))):
            return "text"
        fits = look_like_stamps(read_stamps(self._texts.each))
        if fits.all():
            return self._date_or_time()
        if self._nearly_all(fits):
            raise self._misfit(fits, "is not a date or a time, as most of the column is")
        return "text"

    def _number_or_text(self) -> ColumnType:
        plain = self._numbers
        texts = self._texts.each
        if texts.filter(texts.str.contains(_SIGN)).str.extract(_SIGN).n_unique() > 1:
            return "text"  # As numbers, they would lose which currency each is in.
        if plain.has_nulls():
            self._check_text_among_numbers(plain.is_not_null())
            return "text"
        if are_codes(texts, self._heading):
            return "text"
        if plain.str.contains("[.eE]").any():
            # By value, not by spelling: a spreadsheet does not keep the difference between 12.00 and 12.
            return "number" if _whole(plain.head(_SAMPLE)).has_nulls() or _whole(plain).has_nulls() else "integer"
        return "text" if plain.cast(pl.Int64, strict=False).has_nulls() else "integer"

    def _check_text_among_numbers(self, fits: pl.Series) -> None:
        """Refuses a column that seems meant as numbers. One with codes or bands, such as 12A or 3+, is text."""
        texts = self._texts.each
        others = texts.filter(~fits)
        if _are_numbers(others).all() and texts.filter(fits).str.contains("[.,]").any():
            raise self._misfit(fits, "has another decimal mark than the rest of the column")
        if others.str.contains("^0[0-9]+$").any():
            return
        is_amount = bool(AMOUNT_HEADING.search(self._heading))
        are_words = not others.str.contains("[0-9]").any()
        if (is_amount and are_words) or (self._nearly_all(fits) and (is_amount or are_words)):
            raise self._misfit(fits, "is not a number, as most of the column is")

    def _nearly_all(self, fits: pl.Series) -> bool:
        rows = self._texts.spread(fits)
        return rows.sum() >= 0.8 * rows.count()

    def _misfit(self, fits: pl.Series, problem: str) -> InputError:
        fix = (
            f"Fix the cell, or list it under `missing` beside `source` in {self._habits.place}. "
            f"To keep the column as it is written, add `types: {{{self.name}: text}}` there."
        )
        return self.where(self._first(~fits), problem, fix)

    def _quantities(self, kind: ColumnType, *, declared: bool = False) -> pl.Series:
        if kind == "boolean":
            truths = _DECLARED_TRUTHS if declared else _TRUTHS
            return self._texts.each.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
        plain = self._numbers
        if kind == "integer":
            return _whole(plain)
        numbers = plain.cast(pl.Float64, strict=False)
        return numbers.set(numbers.is_infinite().fill_null(False), None)

    @cached_property
    def _numbers(self) -> pl.Series:
        habits, texts = self._habits, self._texts
        read = partial(read_numbers, padded=self._declared is not None)
        if habits.decimal:
            return read(texts.each, habits.decimal)
        point = read(texts.each, ".")
        if not point.has_nulls() and read(texts.each.head(_SAMPLE), ",").has_nulls():
            return point
        comma = read(texts.each, ",")
        if point.has_nulls() or comma.has_nulls() or point.equals(comma):
            return comma if texts.unread(comma) < texts.unread(point) else point
        # Every value is like 1,234 or 1.234. Only the rest of the file can tell which mark that is.
        mark = habits.usual_decimal()
        if mark is None:
            first = (point != comma).arg_true()[0]
            raise self.where(
                self._first(point != comma),
                self._either(point[first], comma[first]),
                f'Add `decimal: "."` or `decimal: ","` beside `source` in {habits.place}.',
            )
        return point if mark == "." else comma

    def _either(self, one: str, other: str) -> str:
        return "can be read in two ways" if self.is_protected else f"may be {one} or {other}"

    def _date_or_time(self) -> ColumnType:
        return "time" if self._text_spans["date"].has_nulls() else "date"

    @cached_property
    def _text_spans(self) -> pl.DataFrame:
        place = self._habits.place
        if self._pattern:
            stamps = read_formatted(self._texts.each, self._pattern)
            problem = f"does not fit the format {quoted(self._pattern)}"
            self._all_read(stamps["wall"], problem, f"Mend the cell, or the format at {place / 'formats'}.")
        else:
            readings = read_stamps(self._texts.each)
            self._check_day_numbers(readings)
            self._all_read(
                readings["day_first"].fill_null(readings["month_first"]),
                "is not a date or a time",
                f"Write it like 2025-03-31 14:05, or add `formats` or `missing` beside `source` in {place}. "
                f"The format of a day number is {_DAY_NUMBERS}.",
            )
            stamps = readings.select("offset", "bare", "no_century", wall=self._order(readings))
        if stamps["no_century"].any():
            stamps = stamps.with_columns(wall=self._in_their_century(stamps))
        if self._habits.in_utc:
            stamps = stamps.with_columns(pl.col("offset").fill_null(0))
        return self._habits.reading.spans(stamps.with_columns(month=is_month_format(self._pattern)))

    def _check_day_numbers(self, readings: pl.DataFrame) -> None:
        """Refuses day numbers that may not be Excel's. Day 20148 is in 1955 for Excel, and in 2025 for Debezium."""
        is_early = readings["serial"] & (readings["day_first"] < _START_OF_1990)
        if is_early.any() and is_early.sum() * 2 >= readings["serial"].sum():
            raise self.where(
                self._first(is_early),
                "is a day number, and systems count days from different years",
                f"Under `formats` beside `source` in {self._habits.place}, give {self.name} as {_DAY_NUMBERS}.",
            )

    def _in_their_century(self, stamps: pl.DataFrame) -> pl.Series:
        is_birth = BIRTH_HEADING.search(self._heading) and not self._use.is_stamp
        walls = in_their_century(stamps, self._use, self._habits.last_arrival() if is_birth else None)
        if walls.has_nulls():
            fix = (
                f"Beside `source` in {self._habits.place}, give the earliest year that the column can hold, "
                f"as in `first_year: {{{self.name}: 1930}}`."
            )
            raise self.where(self._first(walls.is_null()), "may be in the last century or in this one", fix)
        return walls

    def _order(self, readings: pl.DataFrame) -> str:
        """Whether the day or the month comes first, settled for the whole column."""
        habits, unread = self._habits, self._texts.unread
        day, month = readings["day_first"], readings["month_first"]
        choose = f"Add `day_first: true` or `day_first: false` beside `source` in {habits.place}."
        if habits.day_first is None and not day.has_nulls():
            if not month.has_nulls() and not day.equals(month):
                first = (day != month).arg_true()[0]
                problem = self._either(_day_and_month(day[first]), _day_and_month(month[first]))
                raise self.where(self._first(day != month), problem, choose)
            if readings["short"].any():
                mend = f"Add `day_first: true`, or a format under `formats`, beside `source` in {habits.place}."
                raise self.where(self._first(readings["short"]), "may start with its day or its year", mend)
        day_first = (
            (not day.has_nulls() or unread(day) <= unread(month)) if habits.day_first is None else habits.day_first
        )
        self._all_read(
            day if day_first else month,
            f"is no date with the {'day' if day_first else 'month'} first",
            "Write the whole column one way." if habits.day_first is None else f"Check {habits.place / 'day_first'}.",
        )
        return "day_first" if day_first else "month_first"


def _whole(plain: pl.Series) -> pl.Series:
    if not (exact := plain.cast(pl.Int64, strict=False)).has_nulls():
        return exact
    exact = plain.str.replace(r"\.0+$", "").cast(pl.Int64, strict=False)
    if not exact.has_nulls():
        return exact
    near = plain.cast(pl.Float64, strict=False)
    return exact.fill_null(near.set(((near % 1 != 0) | (near.abs() > 1e15)).fill_null(True), None).cast(pl.Int64))


def _are_numbers(texts: pl.Series) -> pl.Series:
    """Marks the texts that are numbers with either decimal mark."""
    return read_numbers(texts, ".").is_not_null() | read_numbers(texts, ",").is_not_null()


def _mostly(fits: pl.Series) -> bool:
    return fits.sum() * 2 >= len(fits)


def look_like_stamps(readings: pl.DataFrame) -> pl.Series:
    readable = pl.coalesce("day_first", "month_first").is_not_null()
    return readings.select((readable & ~pl.col("code") & ~pl.col("serial")).fill_null(False)).to_series()


def _day_and_month(wall: int) -> str:
    day = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=wall)
    return f"{day.day} {day:%B}"
