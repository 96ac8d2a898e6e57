"""This module finds dates and times that could not have been known when a case arrived.

A written time stands for a *span*, with a `start` and an `end`. For example, a date stands for the whole of its day.
"""

import re
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.column_names import suggests_result, suggests_scheduled_time
from casereplay.leaks.shown_tables import ShownTable, fold_names, how_to_add_known_at
from casereplay.model.leaks import Leak
from casereplay.model.words import count, quoted, yaml_text
from casereplay.records.bulk import DistinctTexts
from casereplay.records.spans import known_from
from casereplay.records.stamps import read_formatted, read_stamps
from casereplay.records.values import TypedValues, look_like_stamps
from casereplay.study.load import fold

_MONTH_FORMATS = ("%b-%y", "%b-%Y", "%b %Y", "%B %Y", "%B-%Y", "%b%Y", "%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%m.%Y")
_LONGEST_MONTH_TEXT = len("September 2025")
_EARLIEST_YEAR = 1950
_LATEST_YEAR = 2100
_NAME_OF_A_ROW_TIME = re.compile("chang|updat|modif|creat", re.IGNORECASE)

# Polars reads the patterns below. Its `(?x)` is like re.VERBOSE, but a space needs a backslash even inside brackets.
_POSSIBLE_TIME = r"""(?x)
    ^ .{0,20}
    \w [-/.\ ] \w+ [-/.,\ ]+ [0-9]  # Three separate parts, of which the last begins with a digit.
    .{0,30} $
"""
"""Matches a short text that is worth trying to read as a date or a time."""
_COMPACT_DATE = r"""(?x)
    ^ (19|20) [0-9]{2}                   # The year.
    (0[1-9] | 1[0-2])                    # The month.
    (0[1-9] | [12][0-9] | 3[01]) $       # The day.
"""
_PLACEHOLDER_DATE = "^(0+|99991231)$"
_TIME_WITH_ZONE_NAME = r"""(?x)
    ( : [0-9.:+-]+ Z? )                  # The end of the time, which is kept.
    (?: \ [A-Z]{1,3} [A-Z] T             # BST
      | \ [A-Z][a-z]+ / \w+              # Europe/London
      | \[ .* \]                         # [Europe/London]
    ) $
"""
"""The zone's name is dropped and the time is read in the source's zone, so it is wrong by some hours at most."""


def find_later_times(table: ShownTable) -> Iterator[Leak]:
    """Yields a certain leak for a time that began after the arrival, and a suspect for one that had not yet ended."""
    arrivals = table.past.cases.rows["arrival"].gather(table.first_cases)
    for name, column in table.values.items():
        spans = _read_spans(table, name, column)
        if spans is None:
            continue
        is_later = (spans["start"] > arrivals).fill_null(False)
        is_unfinished = spans["start"].is_not_null() & (known_from(spans) > arrivals)
        if is_later.any():
            yield _later_time_leak(table, name, is_later)
        elif is_unfinished.any() and not _may_be_unfinished(table, name, is_unfinished, spans["start"].count()):
            why = "It shows a day or a moment that had not ended when the case arrived."
            yield table.leak(name, "suspect", why, table.first_cases.filter(is_unfinished), _other_fixes(table, name))


def _later_time_leak(table: ShownTable, name: str, is_later: pl.Series) -> Leak:
    why = f"It shows a time later than the arrival in {count(int(is_later.sum()), 'row')}"
    if not table.past.exports.forgotten:
        example = table.values[name].values.filter(is_later)[0]
        why += f", such as {quoted(example)}"
    leak = table.leak(name, "certain", f"{why}.", table.first_cases.filter(is_later), _other_fixes(table, name))
    if table.is_static:
        return leak.model_copy(update={"mend": f"{_how_to_declare_events(table, name)} Otherwise: {leak.mend}"})
    return leak


def _may_be_unfinished(table: ShownTable, name: str, is_unfinished: pl.Series, filled_values: int) -> bool:
    """Says whether the column can honestly hold a day or a moment that had not ended at the arrival.

    A row's own time can. So can a date in some requests, since a customer may write on the day of their loss.
    """
    if table.source.parts(name) & table.row_time_columns():
        return True
    return table.is_request and is_unfinished.sum() < filled_values / 2 and not suggests_result(name)


def find_later_months(table: ShownTable) -> Iterator[Leak]:
    """Yields each column with a month, such as Mar-2027, that began after the arrival.

    It is only a suspect, because such a text could be a code.
    """
    arrival_dates = table.past.cases.rows["today"].str.to_date("%Y-%m-%d").gather(table.first_cases)
    for name, column in table.values.items():
        if column.type != "text" or suggests_scheduled_time(name) or _is_scheduled(table, name):
            continue
        is_later = (_read_months(column.values) > arrival_dates).fill_null(False)
        if is_later.any():
            why = f"It shows a month later than the arrival in {count(int(is_later.sum()), 'row')}."
            yield table.leak(name, "suspect", why, table.first_cases.filter(is_later), [_how_to_schedule(name)])


def _read_months(texts: pl.Series) -> pl.Series:
    """Returns the first day of each text's month. All are null if under half of the distinct texts are months."""
    distinct = texts.drop_nulls().unique()
    short_texts = distinct.filter(distinct.str.len_chars() <= _LONGEST_MONTH_TEXT)
    first_days = "1 " + short_texts.str.strip_chars()
    readings = []
    for month_format in _MONTH_FORMATS:
        dates = first_days.str.to_date(f"%d {month_format}", strict=False)
        is_plausible = dates.dt.year().is_between(_EARLIEST_YEAR, _LATEST_YEAR)
        readings.append(pl.when(is_plausible).then(dates))
    months = pl.select(text=short_texts, month=pl.coalesce(readings)).drop_nulls()
    if months.height < len(distinct) / 2:
        months = months.clear()
    return texts.to_frame("text").join(months, on="text", how="left", maintain_order="left")["month"]


def find_hidden_later_times(table: ShownTable) -> Iterator[Leak]:
    """Yields a suspect for each hidden column of a static table that dates a shown row after the arrival.

    Hiding the time of a later row does not hide the row.
    """
    if table.views is None or not table.is_static:
        return
    arrivals = table.past.cases.rows["arrival"].gather(table.first_cases)
    link_finds_several_rows = bool(table.link_columns) and (table.views.sizes > 1).any()
    for name in table.source.names:
        may_date_rows = link_finds_several_rows or _NAME_OF_A_ROW_TIME.search(name)
        if name in table.values or not may_date_rows:
            continue
        column = TypedValues("text", table.source[name].cells.gather(table.views.pieces["row"]))
        spans = _read_spans(table, name, column)
        if spans is None:
            continue
        is_later = (spans["start"] > arrivals).fill_null(False)
        if is_later.any():
            why = "It is hidden, but it dates shown rows later than the arrival."
            leak = table.leak(name, "suspect", why, table.first_cases.filter(is_later))
            yield leak.model_copy(update={"mend": _how_to_declare_events(table, name)})


def _is_scheduled(table: ShownTable, name: str) -> bool:
    return fold(name) in fold_names(table.settings.scheduled)


def _other_fixes(table: ShownTable, name: str) -> list[str]:
    """Returns the ways to fix a later time without hiding it."""
    if table.is_request:
        return [_how_to_schedule(name)]
    return [how_to_add_known_at(name, name), _how_to_schedule(name)]


def _how_to_schedule(name: str) -> str:
    return f"if it was set beforehand, as a due date is, add `scheduled: [{yaml_text(name)}]`"


def _how_to_declare_events(table: ShownTable, name: str) -> str:
    return f"If it dates the rows, put `history: {{shape: events, at: {yaml_text(name)}}}` in {table.place}."


def _read_spans(table: ShownTable, name: str, column: TypedValues) -> pl.DataFrame | None:
    """Returns the span of each value that is a date or a time, even in a column of texts or integers.

    It returns None if the column is `scheduled`, or cannot hold a time.
    """
    if column.type not in ("date", "time", "text", "integer") or _is_scheduled(table, name):
        return None
    texts = column.values.cast(pl.String).alias("text")
    if column.type in ("date", "time"):
        distinct_texts = DistinctTexts(texts)
        times = read_stamps(distinct_texts.each).rename({"day_first": "wall"})
        return distinct_texts.spread(table.source.reading.spans(times).select("start", "end"))

    distinct = texts.drop_nulls().unique()
    if time_format := _declared_format(table, name):
        times = read_formatted(distinct.str.strip_chars(), time_format)
    else:
        distinct = _keep_possible_times(distinct)
        if distinct.is_empty():
            return None
        distinct, times = _read_undeclared_times(distinct, table.settings.day_first)
    spans = table.source.reading.spans(times).with_columns(text=distinct)
    return texts.to_frame().join(spans, on="text", how="left", maintain_order="left")


def _declared_format(table: ShownTable, name: str) -> str | None:
    for column_name, time_format in table.settings.formats.items():
        if fold(column_name) == fold(name):
            return time_format
    return None


def _keep_possible_times(texts: pl.Series) -> pl.Series:
    """Keeps the texts that may be dates or times.

    20250301 is taken for a date only if its whole column has that form. Alone, it may be an account number.
    """
    without_placeholders = texts.filter(~texts.str.contains(_PLACEHOLDER_DATE))
    if without_placeholders.str.contains(_COMPACT_DATE).all():
        return texts
    return texts.filter(texts.str.contains(_POSSIBLE_TIME))


def _read_undeclared_times(texts: pl.Series, day_first: bool | None) -> tuple[pl.Series, pl.DataFrame]:
    """Returns the texts that can be read as times, and the time that each one gives."""
    readings = read_stamps(texts.str.strip_chars().str.replace(_TIME_WITH_ZONE_NAME, "$1"))
    is_time = look_like_stamps(readings)
    if not is_time.all():  # Among other codes, a text such as 20/11/45 is taken for a code too.
        is_time &= ~readings["short"].fill_null(False)
    readings = readings.filter(is_time)
    times = readings.select("offset", "bare", wall=_choose_reading(readings, day_first))
    return texts.filter(is_time), times


def _choose_reading(readings: pl.DataFrame, day_first: bool | None) -> pl.Expr:
    """Chooses between reading the day first and the month first, by the study's setting or else by which reads more.

    If neither settles it, each text gets its earlier reading, because only then is a later time certain.
    """
    if day_first is None:
        unread_day_first = readings["day_first"].null_count()
        unread_month_first = readings["month_first"].null_count()
        if unread_day_first == unread_month_first:
            return pl.min_horizontal("day_first", "month_first")
        day_first = unread_day_first < unread_month_first
    if day_first:
        return pl.coalesce("day_first", "month_first")
    return pl.coalesce("month_first", "day_first")
