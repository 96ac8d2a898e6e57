"""The values in a study file that have a spelling of their own."""

import codecs
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from casereplay.model.errors import nearest
from casereplay.model.words import quoted

EPOCHS = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1, "epoch_ns": 0.001}
"""The formats that count from 1970 in UTC, each with its unit in microseconds."""
DAY_COUNTS = {"epoch_days": 0, "excel_days": 25_569, "sas_days": 3653}
"""The formats that count days, each with its number for 1 January 1970."""


def checked_zone(name: str) -> str:
    try:
        # `localtime` is a valid key on some machines, and means another zone on each.
        if name != "localtime":
            return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    mend = nearest(name, sorted(available_timezones() - {"localtime"}))
    hint = mend if mend.startswith("Did") else "Use a name such as Europe/London, America/New_York or UTC."
    raise ValueError(f"{quoted(name)} is no time zone.\n{hint}")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{quoted(name)} is no encoding.\nUse a name such as utf-8 or cp1250.") from None
    return codecs.lookup(name).name


def _url(url: str) -> str:
    if re.search(r"://[^/@]*?:(?!\$\{\w+\}@).*@|(?i:password|pwd)(=|%3[dD])(?!\$\{\w+\})", url):
        raise ValueError("this holds a password.\nRemove it, and set PGPASSWORD; or write ${VARIABLE} in its place.")
    return url


def _time_format(pattern: str) -> str:
    if pattern in EPOCHS or pattern in DAY_COUNTS:
        return pattern
    sample = datetime(2025, 11, 23, 21, 45, tzinfo=UTC)
    try:
        read = datetime.strptime(sample.strftime(pattern), pattern).replace(tzinfo=UTC)
    except (ValueError, re.error):
        read = None
    # A year, or an hour, would be taken for its first day or minute, and be known too early.
    day = sample.replace(hour=0, minute=0)
    if read not in (sample, day, day.replace(day=1)):
        raise ValueError(
            f"{quoted(pattern)} is no format of a month, of a date, or of a date and a time.\n"
            'Give the year, month and day once each, and the minute with any hour, as in "%d%m%Y %H:%M".'
        )
    return pattern


def is_month_format(pattern: str | None) -> bool:
    """Whether a valid format has a year and a month, but no day."""
    if pattern is None or "%" not in pattern:
        return False
    return datetime(2025, 11, 1, tzinfo=UTC).strftime(pattern) == datetime(2025, 11, 23, tzinfo=UTC).strftime(pattern)


def _duration(given: object) -> timedelta:
    if match := re.fullmatch(r"(\d{1,5}) ?([hdw])", str(given)):
        return timedelta(hours=int(match[1]) * {"h": 1, "d": 24, "w": 168}[match[2]])
    raise ValueError(f"{quoted(given)} is no length of time.\nGive hours, days or weeks: 12h, 90d or 4w.")


Encoding: TypeAlias = Annotated[str, AfterValidator(_encoding)]
TimeFormat: TypeAlias = Annotated[str, AfterValidator(_time_format)]
Url: TypeAlias = Annotated[str, AfterValidator(_url)]
Duration: TypeAlias = Annotated[timedelta, BeforeValidator(_duration), WithJsonSchema({"type": "string"})]
Zone: TypeAlias = Annotated[str, AfterValidator(checked_zone)]
Precision: TypeAlias = Literal["day", "minute", "second"]
