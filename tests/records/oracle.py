"""A slow, obvious reading of docs/reference/time.md: one case and one row at a time, with nothing from casereplay."""

from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)


class Span(NamedTuple):
    start: datetime
    end: datetime


def instant(written, zone, pick):
    if written.tzinfo:
        return written.astimezone(UTC)
    return pick(written.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1))


def midnight(date, zone):
    return instant(datetime.combine(date, time()), zone, max)


def span(written, zone, precision=None):
    start = instant(written, zone, max)
    local = start.astimezone(ZoneInfo(zone)) if written.tzinfo else written
    if precision == "minute":
        start = start.replace(second=0, microsecond=0)
        return Span(start, start + timedelta(minutes=1))
    if precision == "second":
        start = start.replace(microsecond=0)
        return Span(start, start + timedelta(seconds=1))
    if local.time() == time():
        return Span(start, midnight(local.date() + DAY, zone))
    if written.time() == time():
        return Span(start, max(start + DAY, midnight(written.date() + DAY, zone)))
    if precision == "day":
        return Span(midnight(local.date(), zone), midnight(local.date() + DAY, zone))
    if written.microsecond:
        return Span(start, start)
    return Span(start, start + timedelta(seconds=1 if written.second else 60))


def written_span(text, zone, precision):
    return span(datetime.fromisoformat(text), zone, precision if ":" in text else None)


def known(stamp, arrival, ties="hide"):
    return stamp.start <= arrival if ties == "show" else stamp.end <= arrival and stamp.start != arrival


def scene(rows, table, zone, written_arrival, link):
    """The rows that a case sees, each as its number `n` and its back-filled value."""
    arrival = instant(datetime.fromisoformat(written_arrival), zone, min)
    history, ties, precision = table["history"], table.get("ties", "hide"), table.get("precision")
    zone = table.get("timezone", zone)

    def at(row, column):
        return written_span(row[column], zone, precision)

    def is_known(row, column):
        return bool(row[column]) and known(at(row, column), arrival)

    def has_ended(row):
        if "valid_to" not in history or not row["until"] or row["until"].startswith("9999"):
            return False
        if "valid_to_recorded_at" in history:
            if not is_known(row, "until_recorded"):
                return False
        elif "recorded_at" in history:
            return False
        same_way = datetime.fromisoformat(row["until"]).tzinfo or ZoneInfo(zone)
        following = at(row, "until").end.astimezone(same_way)
        return known(span(following, zone, precision if ":" in row["until"] else None), arrival, ties)

    if history["shape"] != "static":
        rows = [row for row in rows if known(at(row, "at"), arrival, ties)]
        if "recorded_at" in history:
            rows = [row for row in rows if is_known(row, "recorded")]
    if history["shape"] == "events":
        rows = sorted(rows, key=lambda row: at(row, "at").start)
    if history["shape"] == "versions":
        order = ["at", "recorded"] if "recorded_at" in history else ["at"]
        ranked = sorted(rows, key=lambda row: [at(row, column).start for column in order])
        latest = {row["key"]: row for row in ranked}
        rows = [latest[key] for key in sorted(latest) if not has_ended(latest[key])]
    if "known_at" in table:
        rows = [row if is_known(row, "filled_at") else row | {"filled": ""} for row in rows]
    if "link" in table:
        rows = [row for row in rows if link and row["k"] == link]
    if "within" in table:
        rows = [row for row in rows if arrival - at(row, "at").start <= int(table["within"][:-1]) * DAY]
    if "where" in table:
        rows = [row for row in rows if WHERES[table["where"]](row, arrival.astimezone(ZoneInfo(zone)))]
    return [(row["n"], row["filled"] or None) for row in rows]


WHERES = {
    "n % 3 != 0": lambda row, _: row["n"] % 3 != 0,
    "filled is null": lambda row, _: not row["filled"],
    "(n + strftime('%H', :now)) % 2 = 0": lambda row, arrival: (row["n"] + arrival.hour) % 2 == 0,
}
