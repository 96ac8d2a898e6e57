"""Shown dates and times that the arrival could not have known."""

import re
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.names import speaks_of_a_plan, speaks_of_afterwards
from casereplay.leaks.surfaces import ShownTable, known_at
from casereplay.model.leaks import Leak
from casereplay.model.words import count, quoted, yaml_text
from casereplay.records.bulk import DistinctTexts
from casereplay.records.spans import known_from
from casereplay.records.stamps import read_formatted, read_stamps
from casereplay.records.values import TypedValues, look_like_stamps
from casereplay.study.load import fold
from casereplay.study.tables import Static

_MAY_BE_A_STAMP = r"^.{0,20}\w[-/. ]\w+[-/., ]+[0-9].{0,30}$"
_MONTH_LAYOUTS = ("%b-%y", "%b-%Y", "%b %Y", "%B %Y", "%B-%Y", "%b%Y", "%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%m.%Y")
_ZONE_NAME = r"(:[0-9.:+-]+Z?)(?: (?:[A-Z]{1,3}[A-Z]T|[A-Z][a-z]+/\w+)|\[.*\])$"
"""Read in the source's zone, such a time is out by hours at most."""


def later_times(surface: ShownTable) -> Iterator[Leak]:
    arrivals = surface.past.cases.rows["arrival"].gather(surface.first)
    for name, column in surface.values.items():
        if (spans := _spans(surface, name, column)) is None:
            continue
        ahead = (spans["start"] > arrivals).fill_null(False)
        unsettled = spans["start"].is_not_null() & (known_from(spans) > arrivals)
        mends = _other_fixes(surface, name)
        if ahead.any():
            why = f"It shows a time later than the arrival in {count(int(ahead.sum()), 'row')}"
            why += "." if surface.past.exports.forgotten else f", such as {_example(column, ahead)}."
            leak = surface.leak(name, "certain", why, surface.first.filter(ahead), *mends)
            shape = f"{_as_events(surface, name)} Otherwise: " if _is_static(surface) else ""
            yield leak.model_copy(update={"mend": shape + leak.mend})
        elif unsettled.any() and not _may_be_of_the_same_day(surface, name, unsettled, spans["start"].count()):
            why = "It shows a day or a moment that had not ended when the case arrived."
            yield surface.leak(name, "suspect", why, surface.first.filter(unsettled), *mends)


def _may_be_of_the_same_day(surface: ShownTable, name: str, same_day: pl.Series, filled: int) -> bool:
    """A row's own time may. So may a date in some requests, since a customer can write on the day of their loss."""
    if surface.source.parts(name) & surface.own_times():
        return True
    is_in_request = surface.views is None
    return is_in_request and same_day.sum() < filled / 2 and not speaks_of_afterwards(name)


def later_months(surface: ShownTable) -> Iterator[Leak]:
    """Finds columns of months, such as Mar-2027, that began after the arrival. Such a text could be a code."""
    arrived = surface.past.cases.rows["today"].str.to_date("%Y-%m-%d").gather(surface.first)
    for name, column in surface.values.items():
        if column.type != "text" or speaks_of_a_plan(name) or fold(name) in map(fold, surface.settings.scheduled):
            continue
        ahead = (_months(column.values) > arrived).fill_null(False)
        if ahead.any():
            why = f"It shows a month later than the arrival in {count(int(ahead.sum()), 'row')}."
            yield surface.leak(name, "suspect", why, surface.first.filter(ahead), _as_scheduled(name))


def _months(texts: pl.Series) -> pl.Series:
    """The first day of each text's month. All are empty unless most of the column's values are months."""
    distinct = texts.drop_nulls().unique()
    short = distinct.filter(distinct.str.len_chars() <= len("September 2025"))
    first_days = "1 " + short.str.strip_chars()
    readings = [first_days.str.to_date(f"%d {layout}", strict=False) for layout in _MONTH_LAYOUTS]
    month = pl.coalesce(pl.when(reading.dt.year().is_between(1950, 2100)).then(reading) for reading in readings)
    months = pl.select(text=short, month=month).drop_nulls()
    if months.height * 2 < len(distinct):
        months = months.clear()
    return texts.to_frame("text").join(months, on="text", how="left", maintain_order="left")["month"]


def _other_fixes(surface: ShownTable, name: str) -> list[str]:
    return [known_at(name, name), _as_scheduled(name)] if surface.views else [_as_scheduled(name)]


def _as_scheduled(name: str) -> str:
    return f"if it was set beforehand, as a due date is, add `scheduled: [{yaml_text(name)}]`"


def hidden_history(surface: ShownTable) -> Iterator[Leak]:
    """Hiding the time of a later row does not hide the row."""
    if surface.views is None or not _is_static(surface):
        return
    arrivals = surface.past.cases.rows["arrival"].gather(surface.first)
    several = bool(getattr(surface.settings, "link", None)) and (surface.views.sizes > 1).any()
    for name in surface.source.names:
        if name not in surface.values and (several or re.search("chang|updat|modif|creat", name, re.IGNORECASE)):
            column = TypedValues("text", surface.source[name].cells.gather(surface.views.pieces["row"]))
            spans = _spans(surface, name, column)
            if spans is not None and (ahead := (spans["start"] > arrivals).fill_null(False)).any():
                why = "It is hidden, but it dates shown rows later than the arrival."
                leak = surface.leak(name, "suspect", why, surface.first.filter(ahead))
                yield leak.model_copy(update={"mend": _as_events(surface, name)})


def _is_static(surface: ShownTable) -> bool:
    return isinstance(getattr(surface.settings, "history", None), Static)


def _as_events(surface: ShownTable, name: str) -> str:
    return f"If it dates the rows, put `history: {{shape: events, at: {yaml_text(name)}}}` in {surface.place}."


def _example(column: TypedValues, rows: pl.Series) -> str:
    return quoted(column.values.filter(rows)[0])


def _spans(surface: ShownTable, name: str, column: TypedValues) -> pl.DataFrame | None:
    """The span of each shown value that is a date or a time, whatever the column's type."""
    if column.type not in ("date", "time", "text", "integer") or fold(name) in map(fold, surface.settings.scheduled):
        return None
    texts, is_typed = column.values.cast(pl.String).alias("text"), column.type in ("date", "time")
    if is_typed:
        own = DistinctTexts(texts)
        return own.spread(
            surface.source.reading.spans(read_stamps(own.each).rename({"day_first": "wall"})).select("start", "end")
        )
    distinct = texts.drop_nulls().unique()
    pattern = next((form for key, form in surface.settings.formats.items() if fold(key) == fold(name)), None)
    if pattern:
        stamps = read_formatted(distinct.str.strip_chars(), pattern)
    else:
        # 20250301 is taken for a date only where its whole column is; alone, it may be an account.
        real = distinct.filter(~distinct.str.contains("^(0+|99991231)$"))
        compact = real.str.contains("^(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])$").all()
        distinct = distinct if compact else distinct.filter(distinct.str.contains(_MAY_BE_A_STAMP))
        if distinct.is_empty():
            return None
        readings = read_stamps(distinct.str.strip_chars().str.replace(_ZONE_NAME, "$1"))
        fits = look_like_stamps(readings)
        fits &= ~readings["short"].fill_null(False) | fits.all()  # among other codes, 20/11/45 is one more
        distinct, readings = distinct.filter(fits), readings.filter(fits)
        stamps = readings.select("offset", "bare", wall=_wall(readings, surface.settings.day_first))
    spans = surface.source.reading.spans(stamps).with_columns(text=distinct)
    return texts.to_frame().join(spans, on="text", how="left", maintain_order="left")


def _wall(readings: pl.DataFrame, day_first: bool | None) -> pl.Expr:
    """Where nothing settles day and month, the earlier reading: only then is a later time certain."""
    day, month = readings["day_first"].null_count(), readings["month_first"].null_count()
    if day_first is None and day == month:
        return pl.min_horizontal("day_first", "month_first")
    order = ["day_first", "month_first"]
    return pl.coalesce(order if (day < month if day_first is None else day_first) else order[::-1])
