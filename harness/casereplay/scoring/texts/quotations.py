"""Finds which of a list of values a text quotes, however it formats them."""

import re
from collections.abc import Collection
from datetime import date
from functools import cached_property

from casereplay.model.base import Scalar
from casereplay.model.words import plain
from casereplay.scoring.texts.amounts import find_amounts_in_tidied, find_other_numbers, read_money_values
from casereplay.scoring.texts.normal_form import tidy
from casereplay.scoring.texts.numbers import to_pence
from casereplay.scoring.texts.text_index import TextIndex, keep_alphanumerics

_SHORTEST = 4
"""A value with fewer letters and digits could be in a text by chance."""
_SHORTEST_IN_CJK = 2
_FIRST_CJK_CHARACTER = "\u2e80"
_BETWEEN_WORDS = " \n-_/(),.'"
_AMOUNT = re.compile(
    r"""
    -? (?: [$£€] [ ]? \d [\d,. ]{0,30}      # £1,204
         | \d [\d,. ]{0,30} [$£€]           # 1.204 €
         | \d [\d,]{0,30} \. \d{1,2} )      # 1,204.50
    """,
    re.VERBOSE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONTHS = "January February March April May June July August September October November December"


def quoted_values(text: str, values: Collection[Scalar]) -> list[str]:
    """Gives the values that the text quotes, once each and in order. It skips those short enough to match by chance."""
    finder = _QuotationFinder(text)
    return list(dict.fromkeys(plain(value) for value in values if finder.quotes(value)))


class _QuotationFinder:
    """Holds one text, indexed so that many values can be looked up in it."""

    def __init__(self, text: str) -> None:
        self._text = tidy(text)
        self._index = TextIndex(self._text)

    @cached_property
    def _figures(self) -> tuple[set[int], set[int]]:
        """Gives the text's amounts of money and its other numbers, both in pence."""
        amounts = find_amounts_in_tidied(self._text)
        money = {to_pence(value) for amount in amounts for value in amount.values}
        other_numbers = set(map(to_pence, find_other_numbers(self._text, amounts)))
        return money, other_numbers

    def quotes(self, value: Scalar) -> bool:
        """Says whether the text quotes the value."""
        if value is None or isinstance(value, bool):
            return False
        if not isinstance(value, str) or _AMOUNT.fullmatch(value):
            return self._has_number(value)
        key = keep_alphanumerics(value)
        if len(key) < _shortest_length(value):
            return False
        if key.isdigit() and not _ISO_DATE.fullmatch(value):
            could_be_a_number = value.isdigit() and not value.startswith("0")
            return self._index.has(value) or (could_be_a_number and self._has_number(value))
        return self._has_words(value)

    def _has_words(self, value: str) -> bool:
        if not any(self._index.has(form, _BETWEEN_WORDS) for form in _list_forms(tidy(value))):
            return False
        # Only the capital tells Will, Bill and Mark from everyday words.
        is_short_name = len(value) == _SHORTEST and value.isascii() and value.isalpha() and not value.islower()
        if is_short_name:
            return bool(re.search(rf"\b(?:{value.title()}|{value.upper()})\b", self._text))
        return True

    def _has_number(self, value: str | float) -> bool:
        money, other_numbers = self._figures
        for pence in map(to_pence, read_money_values(value)):
            digits = _count_digits(pence)
            # A currency beside the number makes up for one digit.
            if digits >= _SHORTEST - 1 and pence in money:
                return True
            if digits >= _SHORTEST and pence in other_numbers:
                return True
        could_be_an_id = isinstance(value, int) and len(str(abs(value))) > _SHORTEST
        return could_be_an_id and self._index.has(str(value))


def _shortest_length(value: str) -> int:
    if max(value, default="") >= _FIRST_CJK_CHARACTER:
        return _SHORTEST_IN_CJK
    return _SHORTEST


def _count_digits(pence: int) -> int:
    """Counts the digits of an amount, leaving out the ".00" of a whole one."""
    if pence % 100:
        return len(str(pence))
    return len(str(pence // 100))


def _list_forms(value: str) -> list[str]:
    """Lists the ways in which a value may be written. "Smith, Ann" may be written as "Ann Smith"."""
    if _ISO_DATE.fullmatch(value):
        return _list_date_forms(value)
    surname, comma, forenames = value.partition(", ")
    if comma and "," not in forenames:
        return [value, f"{forenames} {surname}"]
    return [value]


def _list_date_forms(iso_date: str) -> list[str]:
    try:
        day = date.fromisoformat(iso_date)
    except ValueError:
        return [iso_date]
    forms = [iso_date, f"{day:%d %m} {day.year}", f"{day:%m %d} {day.year}"]
    month_name = _MONTHS.split()[day.month - 1]
    for suffix in ("", "st", "nd", "rd", "th"):
        for month in (month_name, month_name[:3]):
            forms.append(f"{day.day}{suffix} {month} {day.year}")
            forms.append(f"{month} {day.day}{suffix} {day.year}")
    return forms
