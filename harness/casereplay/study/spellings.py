"""Checks the values in a study file that have a syntax of their own, such as time zones, formats and durations."""

import codecs
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from typing import Annotated, Literal, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from casereplay.model.errors import nearest
from casereplay.model.words import quoted

EPOCHS = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1, "epoch_ns": 0.001}
"""The formats that count from 1970 in UTC, each with its unit in microseconds."""
DAY_COUNTS = {"epoch_days": 0, "excel_days": 25_569, "sas_days": 3653}
"""The formats that count days, each with its number for 1 January 1970."""

_HOURS_IN_UNIT = {"h": 1, "d": 24, "w": 168}
_PASSWORD_IN_URL = re.compile(
    r"""
    ://[^/@]*?: (?!\$\{\w+\}@) .*@                  # After the user's name.
    | (?i:password|pwd) (=|%3[dD]) (?!\$\{\w+\})    # In a parameter.
    """,
    re.VERBOSE,
)
"""Matches a password that is written out, and not given as ${VARIABLE}."""


def checked_zone(name: str) -> str:
    """Returns the name of a time zone, or raises `ValueError` if there is no such zone."""
    # `localtime` is a valid key on some machines, and means another zone on each.
    if name != "localtime":
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name).key
    zones = sorted(available_timezones() - {"localtime"})
    fix = "Use a name such as Europe/London, America/New_York or UTC."
    # The list of all zones is too long to help, so a name is suggested only if one is close.
    if get_close_matches(name.casefold(), [zone.casefold() for zone in zones]):
        fix = nearest(name, zones)
    raise ValueError(f"{quoted(name)} is not a time zone.\n{fix}")


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{quoted(name)} is not an encoding.\nUse a name such as utf-8 or cp1250.") from None
    return codecs.lookup(name).name


def _check_url(url: str) -> str:
    if _PASSWORD_IN_URL.search(url):
        raise ValueError("this holds a password.\nRemove it, and set PGPASSWORD; or write ${VARIABLE} in its place.")
    return url


def _check_time_format(pattern: str) -> str:
    """Accepts a format if a time that is written in it reads back to the minute, the day or the month."""
    if pattern in EPOCHS or pattern in DAY_COUNTS:
        return pattern
    minute = datetime(2025, 11, 23, 21, 45, tzinfo=UTC)
    day = minute.replace(hour=0, minute=0)
    month = day.replace(day=1)
    try:
        read_back = datetime.strptime(minute.strftime(pattern), pattern).replace(tzinfo=UTC)
    except (ValueError, re.error):
        read_back = None
    # A year, or an hour, would be taken for its first day or minute, and be known too early.
    if read_back not in (minute, day, month):
        raise ValueError(
            f"{quoted(pattern)} is not a format of a month, of a date, or of a date and a time.\n"
            'Give the year, month and day once each, and the minute with any hour, as in "%d%m%Y %H:%M".'
        )
    return pattern


def is_month_format(pattern: str | None) -> bool:
    """Says whether a valid format has a year and a month, but no day."""
    if pattern is None or "%" not in pattern:
        return False
    first_day = datetime(2025, 11, 1, tzinfo=UTC)
    later_day = datetime(2025, 11, 23, tzinfo=UTC)
    return first_day.strftime(pattern) == later_day.strftime(pattern)


def _parse_duration(value: object) -> timedelta:
    match = re.fullmatch(r"(?P<number>\d{1,5}) ?(?P<unit>[hdw])", str(value))
    if match is None:
        raise ValueError(f"{quoted(value)} is not a length of time.\nGive hours, days or weeks: 12h, 90d or 4w.")
    return timedelta(hours=int(match["number"]) * _HOURS_IN_UNIT[match["unit"]])


Encoding: TypeAlias = Annotated[str, AfterValidator(_check_encoding)]
TimeFormat: TypeAlias = Annotated[str, AfterValidator(_check_time_format)]
Url: TypeAlias = Annotated[str, AfterValidator(_check_url)]
Duration: TypeAlias = Annotated[timedelta, BeforeValidator(_parse_duration), WithJsonSchema({"type": "string"})]
Zone: TypeAlias = Annotated[str, AfterValidator(checked_zone)]
Precision: TypeAlias = Literal["day", "minute", "second"]
