"""The collation and the functions that rewritten SQL calls. Each takes the study's zone first."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import MAXYEAR, UTC, datetime, time, timedelta, timezone
from functools import lru_cache, partial
from itertools import takewhile
from typing import NamedTuple

from casereplay.sql.dialect import DATE_FUNCTIONS
from casereplay.sql.times import call_date_function
from casereplay.sql.values import DATE_LENGTH, Scalar
from casereplay.sql.zone_data import find_zone
from casereplay.sql.zones.kinds import LAYOUTS, is_count_format, is_time_format

TIME_PREFIX = "zoned_time_"
"""This prefix on a date function reads a time that names no zone as UTC."""
TEXT_PREFIX = "zoned_text_"
"""This prefix on a date function reads a time that names no zone as local."""
DIFFERENCE_PREFIX = "paired_"
"""This goes before either of those prefixes, on the two arguments of `zoned_difference`."""

_FULL_LAYOUT = "%Y-%m-%dT%H:%M:%f"
# Each of these matches some of the modifiers of SQLite's date functions. `\d-\d` is in a shift such as '+0001-02-03'.
_CALENDAR_MODIFIER = re.compile(r"start of|weekday", re.IGNORECASE)
_DAYS_OR_MORE = re.compile(r"start of|day|month|year|\d-\d", re.IGNORECASE)
_MONTHS_OR_MORE = re.compile(r"start of|weekday|month|year|\d-\d", re.IGNORECASE)


def is_utc(zone: str) -> bool:
    return find_zone(zone).utcoffset(None) == timedelta(0)


def sql_functions(zone: str) -> Iterator[tuple[str, Callable[..., Scalar]]]:
    """Yields each function that rewritten SQL may call, with its name."""
    for function in (zoned_clock, zoned_offset, zoned_day, zoned_midnight):
        yield function.__name__, partial(function, zone)
    yield "zoned_difference", zoned_difference
    for name in (*LAYOUTS, "strftime"):
        for prefix in (TIME_PREFIX, TEXT_PREFIX):
            yield prefix + name, partial(zoned_date_function, zone, name, prefix == TIME_PREFIX)
            yield DIFFERENCE_PREFIX + prefix + name, partial(_paired_count, zone, name, prefix == TIME_PREFIX)


def compare_local_times(zone: str, left: str, right: str) -> int:
    """Implements the collation of times. A time sorts within its local date, and any other text sorts as it is."""
    left_key = _sort_key(zone, left)
    right_key = _sort_key(zone, right)
    return (left_key > right_key) - (left_key < right_key)


@lru_cache(maxsize=65_536)
def _sort_key(zone: str, text: str) -> tuple[str, timedelta]:
    instant = _read_time(text)
    if instant is None:
        return text, timedelta(0)
    local = _to_local(zone, instant)
    midnight = datetime.combine(local, time(), local.tzinfo)
    # Subtraction within one zone would ignore a change of the clocks, but `instant` has a fixed offset.
    instant = instant.replace(tzinfo=instant.tzinfo or UTC)
    if midnight.year < MAXYEAR:
        next_midnight = midnight + timedelta(days=1)
        if instant - next_midnight >= timedelta(0):
            midnight = next_midnight  # The clocks have gone back across midnight, and the new day had begun.
    return midnight.date().isoformat(), instant - midnight


@lru_cache(maxsize=65_536, typed=True)
def zoned_clock(zone: str, reads_utc: int, value: Scalar) -> Scalar:
    """Spells a time by the study's clock, so that its first ten characters are its local date."""
    instant = _read_time(value)
    if instant is None or not (instant.tzinfo or reads_utc):
        return value
    return _to_local(zone, instant).isoformat(sep=str(value)[DATE_LENGTH])


def zoned_offset(zone: str, value: Scalar) -> Scalar:
    """Adds the study's offset to a time that names no zone."""
    parsed = _read_time(value)
    if parsed is None or parsed.tzinfo:
        return value
    return parsed.replace(tzinfo=find_zone(zone)).isoformat()


def zoned_day(zone: str, value: Scalar) -> Scalar:
    """Returns the local date of a time, and any other value as it is."""
    instant = _read_time(value)
    if instant is None:
        return value
    return _to_local(zone, instant).date().isoformat()


def zoned_midnight(zone: str, value: Scalar) -> Scalar:
    """Returns the instant at which a date starts, and any other value as it is."""
    midnight = _read_time(f"{value}T00:00")
    if midnight is None:
        return value
    return _to_local("UTC", midnight.replace(tzinfo=find_zone(zone))).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Moment(NamedTuple):
    """What a date function has reached after its modifiers."""

    local: datetime
    is_calendar: bool
    """It began as a date or a local time, or a modifier has moved it by the calendar."""


@lru_cache(maxsize=65_536, typed=True)
def zoned_date_function(zone: str, name: str, reads_utc: bool, *arguments: Scalar) -> Scalar:
    """Calls one of SQLite's date functions by the study's calendar.

    A result that is a part of a time is local, and one that is a whole time stays in UTC. `reads_utc` says that an
    argument which names no zone is in UTC.
    """
    position = DATE_FUNCTIONS[name]
    layout = LAYOUTS.get(name) or str(arguments[0])
    value, *modifiers = arguments[position:]
    plain = call_date_function(name, *arguments)  # This also refuses what would read the machine's clock.
    is_count = is_count_format(layout)
    is_whole = is_count or is_time_format(layout)
    is_instant = _find_start(value, modifiers, reads_utc).instant is not None
    if not (is_instant or is_count or (is_whole and reads_utc)):
        return plain

    result = plain
    moves_by_months = any(_MONTHS_OR_MORE.search(str(modifier)) for modifier in modifiers)
    if not (is_whole and is_instant) or moves_by_months:
        by_calendar = _CALENDAR_MODIFIER if is_whole else _DAYS_OR_MORE
        moment = _find_moment(zone, value, modifiers, reads_utc, by_calendar)
        if moment is None:
            return plain
        shown = moment.local
        if is_whole:
            shown = _to_local("UTC", shown)
        precision = [modifier for modifier in modifiers if str(modifier).lower().startswith("subsec")]
        result = call_date_function(name, *arguments[:position], _without_zone(shown), *precision)
    if is_whole and not (is_count or reads_utc) and isinstance(result, str) and result[-1:].isdigit():
        return result + "Z"  # Without it, what reads this result would take it for a local time.
    return result


@lru_cache(maxsize=65_536, typed=True)
def _paired_count(zone: str, name: str, reads_utc: bool, *arguments: Scalar) -> str:
    """Returns a JSON list with a count of days or seconds and, for a date, its count with no zone."""
    position = DATE_FUNCTIONS[name]
    count = zoned_date_function(zone, name, reads_utc, *arguments)
    moment = _find_moment(zone, arguments[position], arguments[position + 1 :], reads_utc, _CALENDAR_MODIFIER)
    if moment is None or not moment.is_calendar or moment.local.time() != time():
        return json.dumps([count, None])
    return json.dumps([count, call_date_function(name, *arguments[:position], _without_zone(moment.local))])


def zoned_difference(left: str, right: str) -> Scalar:
    """Subtracts as `days_between` does: two dates are whole days apart, even across a change of the clocks."""
    left_count, left_day = json.loads(left)
    right_count, right_day = json.loads(right)
    if left_count is None or right_count is None:
        return None
    if left_day is None or right_day is None:
        return _number(left_count) - _number(right_count)
    return _number(left_day) - _number(right_day)


def _number(count: str | float) -> float:
    if isinstance(count, str):  # `strftime` gives its counts as texts.
        number: float = json.loads(count)
        return number
    return count


def _find_moment(
    zone: str, value: Scalar, modifiers: Sequence[Scalar], reads_utc: bool, by_calendar: re.Pattern[str]
) -> _Moment | None:
    """Applies the modifiers as elapsed time up to the first that matches `by_calendar`, and then by the local clock."""
    instant, modifiers = _find_start(value, modifiers, reads_utc)
    if instant is not None:
        local = _to_local(zone, instant)
        elapsed = list(takewhile(lambda modifier: not by_calendar.search(str(modifier)), modifiers))
        if elapsed:
            moved = _apply_modifiers(_without_zone(local), elapsed)
            if moved is None:
                return None
            local = _to_local(zone, _same_offset(moved, local))
        modifiers = modifiers[len(elapsed) :]
        if not modifiers:
            return _Moment(local, is_calendar=False)
        value = _without_zone(local)
    moved = _apply_modifiers(value, modifiers)
    if moved is None:
        return None
    return _Moment(moved.replace(tzinfo=find_zone(zone)), is_calendar=True)


class _Start(NamedTuple):
    """What a date function starts from."""

    instant: datetime | None
    """This is None if the function starts from a date, a local time or something unreadable."""
    modifiers: Sequence[Scalar]
    """The modifiers that are still to be applied."""


def _find_start(value: Scalar, modifiers: Sequence[Scalar], reads_utc: bool) -> _Start:
    is_iso_text = str(value)[4:5] == "-"
    if modifiers and str(modifiers[0]).lower() in ("unixepoch", "auto") and not is_iso_text:
        return _Start(_apply_modifiers(value, modifiers[:1]), modifiers[1:])
    if reads_utc and isinstance(value, float):
        return _Start(_apply_modifiers(value, ()), modifiers)
    parsed = _read_time(value)
    if parsed and (parsed.tzinfo or reads_utc):
        return _Start(parsed, modifiers)
    return _Start(None, modifiers)


def _apply_modifiers(value: Scalar, modifiers: Sequence[Scalar]) -> datetime | None:
    """Has SQLite apply the modifiers, so that each means what its manual says."""
    return _read_time(call_date_function("strftime", _FULL_LAYOUT, value, *modifiers))


def _read_time(value: Scalar) -> datetime | None:
    """Returns None for anything but a text with both a date and a time of day."""
    if not isinstance(value, str) or value[4:5] != "-" or len(value) <= DATE_LENGTH:
        return None
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        return None


def _to_local(zone: str, instant: datetime) -> datetime:
    """Converts an instant to the zone. A time that names no zone is taken to be in UTC."""
    try:
        return instant.replace(tzinfo=instant.tzinfo or UTC).astimezone(find_zone(zone))
    except OverflowError:  # Exports write the end of the year 9999 for "never".
        return instant.replace(tzinfo=find_zone(zone))


def _same_offset(moved: datetime, original: datetime) -> datetime:
    return moved.replace(tzinfo=timezone(original.utcoffset() or timedelta(0)))


def _without_zone(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds")
