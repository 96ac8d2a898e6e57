"""Reads dates and times as people write them."""

import re
from datetime import datetime, timedelta

import polars as pl

from casereplay.records.bulk import in_batches
from casereplay.study.spellings import DAY_COUNTS, EPOCHS

SECOND = 1_000_000
"""Instants and lengths of time are whole microseconds."""
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
MICROSECOND = timedelta(microseconds=1)

_READING = ("day_first", "month_first", "offset", "bare", "short", "code", "serial", "no_century")
_FIRST, _LAST = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND
"""The first and the last second of the years 1 to 9999."""
OPEN_END = _LAST + SECOND - DAY
"""31 December 9999, which stands for "still open"."""
_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.]|\.? )"
    r"(?P<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.]|[.,]? )(?P<c>[0-9]{1,4})"
    r"(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,:](?P<fraction>[0-9]+))?)?(?:\s?(?P<half>[ap]m))?"
    r" ?(?P<offset>Z|UTC|GMT|[-+](?:[01][0-9])(?::?[0-5][0-9])?)?(?: UTC)?)?$"
)
_USUAL = r"^[0-9]{1,4}[-/][0-9]{1,2}[-/][0-9]{1,4}([ T][0-9]{1,2}:|$)"
_COMPACT = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])"
_RESPELLINGS = {
    _COMPACT + "$": "$1-$2-$3",
    _COMPACT + "[T ]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})": "$1-$2-$3 $4:$5:$6",
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})-([0-9]{2}\.)": "$1 $2",  # DB2: 2025-03-05-12.00.00
    r"^([0-9]{2})([A-Za-z]{3})([0-9]{4}|[0-9]{2})\b": "$1-$2-$3",  # SAS: 05MAR2025
    r"^([0-9]{2}[-/][A-Za-z]{3}[-/][0-9]{2,4}):": "$1 ",  # SAS and web servers: 05/Mar/2025:12:00:00
    r"^([A-Za-z]{3})  ": "$1 ",  # SQL Server: Mar  5 2025
    r"^[A-Za-z]{3} ([A-Za-z]{3}) +([0-9]{1,2}) ([0-9:]{8}(?: UTC| GMT)?) ([0-9]{4})$": "$1 $2 $4 $3",  # Java and Unix
    r" ([0-9]{2})\.([0-9]{2})\.([0-9]{2})([.,][0-9]+)?( |$)": " $1:$2:$3$4$5",  # Oracle: 12.00.00.000000 PM
    r" ([-+])([0-9]:[0-9]{2})$": " ${1}0$2",  # Oracle: -8:00
    "(?i)^infinity$": "9999-12-31",  # PostgreSQL
    "(?i)^-infinity$": "0001-01-01",
}
_DAYS = {
    "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}": ["%Y-%m-%d"],
    "[0-9]{2}/[0-9]{2}/[1-9][0-9]{3}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"[0-9]{2}\.[0-9]{2}\.[1-9][0-9]{3}": ["%d.%m.%Y", "%m.%d.%Y"],
}
_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_ZONE = "(?:Z|[-+][01][0-9](?::?[0-5][0-9])?)?"
_CLOCKS = {"": ""}
_CLOCKS |= {f"{mark}{_MINUTE}{_ZONE}": f"{mark}%H:%M" for mark in " T"}
_CLOCKS |= {rf"{mark}{_MINUTE}:[0-5][0-9](?:\.[0-9]+)?{_ZONE}": f"{mark}%H:%M:%S" for mark in " T"}
_LAYOUTS = {f"^{day}{clock}$": [form + _CLOCKS[clock] for form in _DAYS[day]] for day in _DAYS for clock in _CLOCKS}
"""How programs write stamps, each with its format if the day comes first and any other if the month does."""
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}


def read_stamps(texts: pl.Series) -> pl.DataFrame:
    """For each text: its wall time if the day comes first, and if the month does; and its offset, if written.

    A wall time is null where the text cannot be read that way. `bare` marks a date with no time.
    `short` marks a two-digit year with a month
    in figures, and `code` one that may as well be a sort code or a version, such as 20-11-22.
    `no_century` marks any two-digit year, which is given as one of 1969 to 2068.
    """
    return in_batches(_read, texts)


def _read(texts: pl.Series) -> pl.DataFrame:
    """Those in the first text's layout are read the quick way, which gives the same as the general pattern."""
    layout = next((layout for layout in _LAYOUTS if len(texts) and re.match(layout, texts[0] or "")), None)
    if layout is None:
        return _read_any(texts)
    if (fits := texts.str.contains(layout).fill_null(False)).all():
        return _read_laid_out(texts, _LAYOUTS[layout])
    both = pl.concat([_read_laid_out(texts.filter(fits), _LAYOUTS[layout]), _read_any(texts.filter(~fits))])
    return both[pl.concat([fits.arg_true(), (~fits).arg_true()]).arg_sort()]


def _read_laid_out(texts: pl.Series, formats: list[str]) -> pl.DataFrame:
    width = len(formats[0]) + len("YY")
    late, offset = pl.lit(0, pl.Int64), pl.lit(None, pl.Int64)
    if (texts.str.len_bytes() > width).any():
        texts, tails = texts.str.head(width), texts.str.slice(width)
        zones = tails.str.strip_chars_start(".0123456789")
        figures = tails.str.head(tails.str.len_bytes() - zones.str.len_bytes()).str.slice(1)
        late = _microseconds(pl.lit(figures))
        written = zones.unique().replace("", None).drop_nulls().to_frame("offset")
        sizes = dict(written.with_columns(size=_offset()).iter_rows())
        offset = pl.lit(zones).replace_strict(sizes, default=None, return_dtype=pl.Int64) if sizes else offset
    walls = [texts.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64) for form in formats]
    frame = pl.DataFrame({"day_first": walls[0], "month_first": walls[-1]}).with_columns(pl.all() + late)
    flags = {"short": False, "bare": "%H" not in formats[0], "serial": False, "code": False, "no_century": False}
    return frame.with_columns(offset=offset, **flags).select(_READING)


def _read_any(texts: pl.Series) -> pl.DataFrame:
    if not texts.str.contains(_USUAL).all():
        for spelling, usual in _RESPELLINGS.items():
            texts = texts.str.replace(spelling, usual)
    parts = texts.str.extract_groups(_STAMP).struct.unnest().with_columns(serial=_excel_days(texts))
    a, b, c = (pl.col(name).cast(pl.Int64, strict=False) for name in "abc")
    named_a, named_b = (
        pl.col(n).str.to_lowercase().replace_strict(_MONTHS, default=None, return_dtype=pl.Int64) for n in "ab"
    )
    year_first = pl.col("a").str.contains("^[0-9]{4}$")
    digits = pl.col("c").str.len_chars()
    # As in POSIX: 69 to 99 are in the last century.
    year = (
        pl.when(year_first)
        .then(None)
        .when(digits == 4)
        .then(c)
        .when(digits == 2)
        .then(c + pl.when(c < 69).then(2000).otherwise(1900))
    )
    parts = parts.with_columns(
        time=_time_of_day(),
        offset=_offset(),
        fixed=pl.when(year_first)
        .then(_day(a, pl.coalesce(b, named_b), c))
        .otherwise(pl.coalesce(_day(year, named_a, b), _day(year, named_b, a))),
        short=~year_first & (digits == 2) & a.is_not_null() & b.is_not_null(),
    )
    return parts.select(
        "offset",
        "short",
        bare=pl.col("hour").is_null() & (pl.col("serial").fill_null(0) % DAY == 0),
        serial=pl.col("serial").is_not_null(),
        no_century=~year_first & (digits == 2),
        day_first=pl.coalesce("serial", pl.coalesce("fixed", _day(year, b, a)) + pl.col("time")),
        month_first=pl.coalesce("serial", pl.coalesce("fixed", _day(year, a, b)) + pl.col("time")),
        code=pl.col("short") & (pl.col("mark") != "/") & pl.col("hour").is_null(),
    ).select(_READING)


def iso_texts(times: pl.Series, kind: str) -> pl.Series:
    """As JSON has a `date`, or a `time` in UTC."""
    # In UTC, the end of 9999 in New York is in the year +10000, which as a text sorts before every other.
    times = times.clip(_FIRST).set((times >= _LAST + SECOND).fill_null(False), _LAST)
    stamps = times.cast(pl.Datetime("us"))
    if kind == "date":
        return stamps.dt.to_string("%Y-%m-%d")
    if (times % SECOND == 0).all():
        return stamps.dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    return stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ").str.replace(".000000", "", literal=True)


def _excel_days(texts: pl.Series) -> pl.Series:
    """Only Excel's day numbers from 1954 to 2091, and its last, may be dates."""
    return _counted_days(texts.str.extract(r"^([2-6][0-9]{4}(?:[.,][0-9]+)?|2958465)$"), "excel_days")


def _counted_days(texts: pl.Series, pattern: str) -> pl.Series:
    days = texts.str.replace(",", ".").cast(pl.Float64, strict=False) - DAY_COUNTS[pattern]
    return (_within_calendar(days * DAY) + SECOND // 2) // SECOND * SECOND


def _within_calendar(times: pl.Series) -> pl.Series:
    is_valid = times.is_between(_FIRST, _LAST + SECOND).fill_null(False)
    return times.set(~is_valid, None).round().cast(pl.Int64)


def read_formatted(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """The wall time and offset of each text, by a `strptime` format or as a count of days or seconds."""
    if pattern in DAY_COUNTS:
        days = _counted_days(texts, pattern).to_frame("wall")
        return days.with_columns(offset=pl.lit(None, pl.Int64), bare=pl.col("wall") % DAY == 0, no_century=False)
    if pattern in EPOCHS:
        wall = _within_calendar(texts.cast(pl.Float64, strict=False) * EPOCHS[pattern])
        return wall.to_frame("wall").with_columns(offset=pl.lit(0, pl.Int64), bare=False, no_century=False)
    if "%f" in pattern:
        texts = texts.str.replace(r"([.,][0-9]{6})[0-9]{1,3}\b", "$1")  # Python reads no more than six decimals.

    def read(text: str) -> tuple[int | None, int | None]:
        if text and text.lower() in ("infinity", "-infinity"):
            return _FIRST if text.startswith("-") else OPEN_END, None
        try:
            parsed = datetime.strptime(text, pattern)  # noqa: DTZ007 - the source's zone is applied later
        except ValueError:
            return None, None
        wall, offset = parsed.replace(tzinfo=None) - datetime(1970, 1, 1), parsed.utcoffset()  # noqa: DTZ001
        if offset is None and pattern.endswith(("Z", "UTC", "GMT")):
            offset = timedelta() if text.upper().endswith(("Z", "UTC", "GMT")) else None
        return wall // MICROSECOND, None if offset is None else offset // MICROSECOND

    schema = {"wall": pl.Int64, "offset": pl.Int64}
    stamps = in_batches(lambda batch: pl.DataFrame(list(map(read, batch)), schema, orient="row"), texts)
    no_century = pl.col("wall").is_between(_FIRST, OPEN_END, closed="none") & ("%y" in pattern)
    return stamps.with_columns(bare=not re.search("%[HIXc]", pattern), no_century=no_century)


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    figures = pl.when((year > 0) & (month < 100) & (day < 100)).then(year * 10_000 + month * 100 + day)
    text = figures.cast(pl.String).str.zfill(8)
    return text.str.to_date("%Y%m%d", strict=False).cast(pl.Int64) * DAY


def _time_of_day() -> pl.Expr:
    hour, minute, second = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second"))
    half = pl.col("half").str.to_lowercase()
    fraction = _microseconds(pl.col("fraction"))
    valid = (hour < pl.when(half.is_null()).then(24).otherwise(13)) & (minute < 60) & (second < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "pm").cast(pl.Int64) * 12)
    return pl.when(valid).then((hour * 60 + minute) * MINUTE + second * SECOND + fraction)


def _microseconds(fraction: pl.Expr) -> pl.Expr:
    return fraction.str.slice(0, 6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)


def _offset() -> pl.Expr:
    written = pl.col("offset")
    figures = written.str.replace_all("[^0-9]", "").str.pad_end(4, "0").cast(pl.Int64)
    size = (figures // 100 * 60 + figures % 100) * MINUTE
    return pl.when(written.str.starts_with("-")).then(-size).otherwise(size)
