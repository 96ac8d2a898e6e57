"""Times in SQL: how they compare, and the functions that take them."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from casereplay.model.base import Scalar, utc_text
from casereplay.model.words import quoted
from casereplay.sql.dialect import CLOCK_MEND, CLOCK_WORDS, DATE_FUNCTIONS, SqlError

_DATE_LENGTH = len("2025-01-31")


@lru_cache(maxsize=64)
def clock(now: datetime, zone: str) -> dict[str, Scalar]:
    """The values of :now and :today. The dictionary is shared, and not to be changed."""
    return {"now": utc_text(now), "today": now.astimezone(ZoneInfo(zone)).date().isoformat()}


@lru_cache(maxsize=65_536)
def _instant(text: str, zone: str = "UTC") -> datetime | None:
    """A date starts at midnight in `zone`. A time with no offset, as `datetime()` gives, is in UTC."""
    try:
        parsed = datetime.fromisoformat(text) if text[4:5] == "-" else None
    except ValueError:
        return None
    if parsed is None or parsed.tzinfo:
        return parsed
    return parsed.replace(tzinfo=ZoneInfo(zone) if len(text) == _DATE_LENGTH else UTC)


def compare_times(left: str, right: str) -> int:
    """The collation of time columns. As texts, 09:00:00Z would sort after both 09:00:00.5Z and ` 10:00`."""
    a = _instant(left) or _start_of_period(left)
    b = _instant(right) or _start_of_period(right)
    if a and b:
        return (a > b) - (a < b)
    return (a is None) - (b is None) or (left > right) - (left < right)


def _start_of_period(text: str) -> datetime | None:
    """Reads a year or a month, as in `paid_at >= strftime('%Y-%m', :now)`."""
    if re.fullmatch(r"[0-9]{4}(-[0-9]{2})?", text):
        return _instant(f"{text}-01-01"[:_DATE_LENGTH])
    return None


def days_between(zone: str, earlier: Scalar, later: Scalar) -> float | None:
    if earlier is None or later is None:
        return None
    start, end = _instant(str(earlier), zone), _instant(str(later), zone)
    if start is None or end is None:
        raise SqlError(
            f"days_between cannot read {quoted(later if start else earlier)} as a time",
            "Give its column a type under `types`, or a format under `formats`.",
        )
    # Two dates share a tzinfo, so Python counts whole calendar days even across a change of the clocks.
    return (end - start).total_seconds() / 86_400


@lru_cache(maxsize=65_536, typed=True)
def date_function(name: str, *arguments: Scalar) -> Scalar:
    """SQLite's own function, unless a value from a record or an agent would have it read the real clock."""
    words = [(a.decode(errors="replace") if isinstance(a, bytes) else str(a)) for a in arguments]
    time, *modifiers = [word.partition("\0")[0].lower() for word in words[DATE_FUNCTIONS[name] :]] or ["now"]
    if time in ("now", "subsec", "subsecond") or any(word in CLOCK_WORDS for word in modifiers):
        raise SqlError(f"{name}() was given a value that reads this machine's clock or zone", CLOCK_MEND)
    with closing(sqlite3.connect(":memory:")) as plain:
        result: Scalar = plain.execute(f"select {name}({','.join('?' * len(words))})", arguments).fetchone()[0]
    return result
