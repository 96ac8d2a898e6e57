"""Birth dates: one date has one stand-in, however it is written."""

import hmac
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?P<m>" + "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)]) + ")"
_DAY = r"(?P<d>\d\d?)(?P<th>st|nd|rd|th)?"
_YEAR = r"(?P<y>(?:19|20)\d\d)"
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",
        rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d)",
        r"(?<!\d[-/.])(?P<d>\d\d?)(?P<either>[-/.])(?P<m>\d\d?)(?P=either)(?P<y>(?:19|20)?\d\d)(?![-/.]\d)",
        rf"{_DAY}(?: of |[ -])?{_MONTH}\.?,?[ -]?(?P<y>(?:19|20)\d\d|(?<=-)\d\d)",
        rf"\b{_MONTH}\.? {_DAY},? {_YEAR}",
    )
]
LOOSE_FORMS = [
    *_FORMS,
    re.compile(rf"(?<!\d)(?P<d>\d\d?)(?P<either> )(?P<m>\d\d?) {_YEAR}(?!\d)", re.ASCII),
    re.compile(rf"(?<!\d)(?P<d>\d\d)(?P<either>)(?P<m>\d\d){_YEAR}(?!\d)", re.ASCII),
    re.compile(rf"(?i)(?<!\d){_DAY}(?: of | )?{_MONTH}\.?,? ?['\u2019]?(?P<y>\d\d)(?![\d:])", re.ASCII),
]
"""These add 03 06 1984, 03061984 and 3 Jun 84, which are taken for dates only where a known date is looked for."""
_YEAR_OF_DAYS = 365


class WrittenDate(NamedTuple):
    match: re.Match[str]
    readings: dict[date, bool]
    """The dates that it may be, and for each whether the month then comes first in place of the day."""

    def shown(self, old: date, new: date) -> str:
        """The new date, written as the old one is."""
        found = self.match
        day, month = (new.month, new.day) if self.readings[old] else (new.day, new.month)
        parts = {"y": str(new.year)[-len(found["y"]) :]}
        is_padded = found["m"].isdigit() and len(found["d"]) == len(found["m"]) == 2
        for group, number in ("d", day), ("m", month):
            parts[group] = str(number).zfill(2 if is_padded or found[group][0] == "0" else 1)
        if not found["m"].isdigit():
            name = _MONTHS[month - 1]
            short = name[: len(found["m"])] if name == "september" else name[:3]
            parts["m"] = _cased(name if found["m"].lower() in _MONTHS else short, found["m"])
        if suffix := found.groupdict().get("th"):
            parts["th"] = _cased(
                "th" if day in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th"), suffix
            )
        text = found[0]
        for group in sorted(parts, key=found.start, reverse=True):
            text = text[: found.start(group) - found.start()] + parts[group] + text[found.end(group) - found.start() :]
        return text


def dates_in(text: str, forms: Sequence[re.Pattern[str]] = _FORMS) -> Iterator[WrittenDate]:
    """Yields each date that a text has in one of these forms."""
    if not re.search(r"\d\d", text):
        return
    for found in (found for form in forms for found in form.finditer(text)):
        day = int(found["d"])
        year = int(found["y"])
        month = int(found["m"]) if found["m"].isdigit() else [m[:3] for m in _MONTHS].index(found["m"][:3].lower()) + 1
        readings: dict[date, bool] = {}
        for century in (1900, 2000) if year < 100 else (0,):
            with suppress(ValueError):
                readings.setdefault(date(century + year, month, day), False)
            if "either" in found.groupdict():
                with suppress(ValueError):
                    readings.setdefault(date(century + year, day, month), True)
        if readings:
            yield WrittenDate(found, readings)


def as_date(value: str) -> WrittenDate | None:
    return next((one for one in dates_in(value) if one.match[0] == value.rstrip("日일")), None)


class Birthdays:
    """Each moves by up to a year, so that an age stays about the same, to a date that is as long in every form seen."""

    def __init__(self, values: Collection[WrittenDate], texts: Iterable[str], key: bytes) -> None:
        forms: dict[date, dict[str, WrittenDate]] = {}
        for one in [*values, *(one for text in texts for one in dates_in(text))] if values else ():
            for day in one.readings:
                forms.setdefault(day, {})[one.match[0]] = one
        self._new: dict[date, date] = {}
        # 03/04/1990 is whichever date the texts also write in another way.
        olds = {max(one.readings, key=lambda day: len(forms[day])) for one in values}
        taken = set(forms)
        for old in sorted(olds):
            shifts = [n for n in range(-_YEAR_OF_DAYS, _YEAR_OF_DAYS + 1) if n]
            shifts.sort(key=lambda n: hmac.digest(key, f"{old}{n}".encode(), "sha256"))
            fitting = (new for n in shifts if _fits(forms[old].values(), old, new := old + timedelta(n)))
            first = next(fitting, old.replace(year=old.year - 4, day=min(old.day, 28)))
            self._new[old] = first if first not in taken else next((new for new in fitting if new not in taken), first)
            taken.add(self._new[old])

    def replacements(self, text: str) -> Iterator[tuple[int, str]]:
        for one in dates_in(text) if self._new else ():
            if old := next((day for day in one.readings if day in self._new), None):
                new = one.shown(old, self._new[old])
                if len(new) == len(one.match[0]):
                    yield one.match.start(), new


def _fits(forms: Collection[WrittenDate], old: date, new: date) -> bool:
    # What could be read day first or month first must still be, since nothing says which the agent will do.
    if old.day <= 12 < new.day and any("either" in one.match.groupdict() for one in forms):
        return False
    return all(_shape(one.shown(old, new)) == _shape(one.match[0]) for one in forms)


def _shape(text: str) -> list[tuple[bool, bool]]:
    return [(c.isdigit(), c.isalpha()) for c in text]


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() else word.title() if like.istitle() else word
