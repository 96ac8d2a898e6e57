"""Reads dates in their usual forms, and gives each birth date one stand-in, however it is written."""

import hmac
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SHORT_MONTHS = [month[:3] for month in _MONTHS]
# The groups d, m and y are the day, month and year, and th is the day's ordinal suffix.
# A form with the group `either` can be read with the day first or with the month first.
_MONTH = "(?P<m>" + "|".join([*_MONTHS, "sept", *_SHORT_MONTHS]) + ")"
_DAY = r"(?P<d>\d\d?)(?P<th>st|nd|rd|th)?"
_YEAR = r"(?P<y>(?:19|20)\d\d)"
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}[-/.年년] ?(?P<m>\d\d?)[-/.月월] ?(?P<d>\d\d?)",  # 1984-06-03
        rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d)",  # 19840603
        r"(?<!\d[-/.])(?P<d>\d\d?)(?P<either>[-/.])(?P<m>\d\d?)(?P=either)(?P<y>(?:19|20)?\d\d)(?![-/.]\d)",  # 3/6/84
        rf"{_DAY}(?: of |[ -])?{_MONTH}\.?,?[ -]?(?P<y>(?:19|20)\d\d|(?<=-)\d\d)",  # 3rd of June 1984
        rf"\b{_MONTH}\.? {_DAY},? {_YEAR}",  # June 3, 1984
    )
]
LOOSE_FORMS = [
    *_FORMS,
    re.compile(rf"(?<!\d)(?P<d>\d\d?)(?P<either> )(?P<m>\d\d?) {_YEAR}(?!\d)", re.ASCII),
    re.compile(rf"(?<!\d)(?P<d>\d\d)(?P<either>)(?P<m>\d\d){_YEAR}(?!\d)", re.ASCII),
    re.compile(rf"(?i)(?<!\d){_DAY}(?: of | )?{_MONTH}\.?,? ?['\u2019]?(?P<y>\d\d)(?![\d:])", re.ASCII),
]
"""These add 03 06 1984, 03061984 and 3 Jun 84, which are taken for dates only where a known date is looked for."""
_DAYS_IN_A_YEAR = 365


class WrittenDate(NamedTuple):
    """A date as a text writes it."""

    match: re.Match[str]
    readings: dict[date, bool]
    """Maps each date that it may mean to whether that reading swaps the day and the month."""

    def format_replacement(self, old: date, new: date) -> str:
        """Returns the new date, written in the way that the old one is."""
        match = self.match
        text = match[0]
        fields = self._new_fields(old, new)
        for group in sorted(fields, key=match.start, reverse=True):
            start = match.start(group) - match.start()
            end = match.end(group) - match.start()
            text = text[:start] + fields[group] + text[end:]
        return text

    def _new_fields(self, old: date, new: date) -> dict[str, str]:
        """Returns the new text of each group of the match."""
        match = self.match
        numbers = {"d": new.day, "m": new.month}
        if self.readings[old]:
            numbers = {"d": new.month, "m": new.day}
        fields = {"y": str(new.year)[-len(match["y"]) :]}
        is_padded = match["m"].isdigit() and len(match["d"]) == len(match["m"]) == 2
        for group, number in numbers.items():
            fields[group] = str(number)
            if is_padded or match[group].startswith("0"):
                fields[group] = f"{number:02}"
        if not match["m"].isdigit():
            fields["m"] = _month_name(numbers["m"], like=match["m"])
        if suffix := match.groupdict().get("th"):
            fields["th"] = _copy_case(_ordinal_suffix(numbers["d"]), like=suffix)
        return fields


def dates_in(text: str, forms: Sequence[re.Pattern[str]] = _FORMS) -> Iterator[WrittenDate]:
    """Yields each date that a text has in one of these forms."""
    if not re.search(r"\d\d", text):
        return
    for form in forms:
        for match in form.finditer(text):
            if readings := _readings(match):
                yield WrittenDate(match, readings)


def _readings(match: re.Match[str]) -> dict[date, bool]:
    day = int(match["d"])
    if match["m"].isdigit():
        month = int(match["m"])
    else:
        month = _SHORT_MONTHS.index(match["m"][:3].lower()) + 1
    written_year = int(match["y"])
    years = [written_year]
    if written_year < 100:
        years = [1900 + written_year, 2000 + written_year]
    readings: dict[date, bool] = {}
    for year in years:
        with suppress(ValueError):
            readings.setdefault(date(year, month, day), False)
        if "either" in match.groupdict():
            with suppress(ValueError):
                readings.setdefault(date(year, day, month), True)
    return readings


def as_date(value: str) -> WrittenDate | None:
    """Returns the date that the whole value is, if it is one."""
    for written in dates_in(value):
        if written.match[0] == value.rstrip("日일"):
            return written
    return None


class BirthDateStandIns:
    """Gives stand-ins to the birth dates of an incident or a bundle.

    Each date moves by up to a year, so that an age stays about the same. The new date is as long as the old one in
    every form that the texts use.
    """

    def __init__(self, values: Collection[WrittenDate], texts: Iterable[str], key: bytes) -> None:
        self._stand_ins: dict[date, date] = {}
        if not values:
            return
        mentions = list(values)
        for text in texts:
            mentions.extend(dates_in(text))
        forms: dict[date, dict[str, WrittenDate]] = {}
        for written in mentions:
            for day in written.readings:
                forms.setdefault(day, {})[written.match[0]] = written
        # 03/04/1990 is whichever date the texts also write in another way.
        birth_dates = {max(written.readings, key=lambda day: len(forms[day])) for written in values}
        taken = set(forms)
        for old in sorted(birth_dates):
            new = _choose_stand_in(old, forms[old].values(), taken, key)
            self._stand_ins[old] = new
            taken.add(new)

    def replacements(self, text: str) -> Iterator[tuple[int, str]]:
        """Yields the position of each birth date in a text, with what is written there instead."""
        if not self._stand_ins:
            return
        for written in dates_in(text):
            old = next((day for day in written.readings if day in self._stand_ins), None)
            if old is None:
                continue
            new = written.format_replacement(old, self._stand_ins[old])
            if len(new) == len(written.match[0]):
                yield written.match.start(), new


def _choose_stand_in(old: date, forms: Collection[WrittenDate], taken: Collection[date], key: bytes) -> date:
    """Tries the dates within a year in a keyed order. Returns the first that fits, preferring one that is not taken."""
    shifts = [shift for shift in range(-_DAYS_IN_A_YEAR, _DAYS_IN_A_YEAR + 1) if shift]
    shifts.sort(key=lambda shift: hmac.digest(key, f"{old}{shift}".encode(), "sha256"))
    first_fitting = None
    for shift in shifts:
        new = old + timedelta(shift)
        if not _fits(forms, old, new):
            continue
        if new not in taken:
            return new
        first_fitting = first_fitting or new
    return first_fitting or old.replace(year=old.year - 4, day=min(old.day, 28))


def _fits(forms: Collection[WrittenDate], old: date, new: date) -> bool:
    # What could be read day first or month first must still be, since nothing says which the agent will do.
    if old.day <= len(_MONTHS) < new.day and any("either" in form.match.groupdict() for form in forms):
        return False
    return all(_layout(form.format_replacement(old, new)) == _layout(form.match[0]) for form in forms)


def _layout(text: str) -> list[tuple[bool, bool]]:
    return [(character.isdigit(), character.isalpha()) for character in text]


def _month_name(month: int, *, like: str) -> str:
    """Returns a month's name, shortened and capitalised as the example is."""
    name = _MONTHS[month - 1]
    if like.lower() in _MONTHS:
        return _copy_case(name, like=like)
    if name == "september":  # It is shortened to Sep or to Sept.
        return _copy_case(name[: len(like)], like=like)
    return _copy_case(name[:3], like=like)


def _ordinal_suffix(day: int) -> str:
    if day in (11, 12, 13):
        return "th"
    return {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")


def _copy_case(word: str, *, like: str) -> str:
    if like.isupper():
        return word.upper()
    if like.istitle():
        return word.title()
    return word
