"""Which of some values a text quotes."""

import re
from collections.abc import Collection
from datetime import date
from functools import cached_property

from casereplay.model.base import Scalar
from casereplay.model.words import plain
from casereplay.scoring.texts.amounts import amounts_in_tidied, other_numbers, values_of
from casereplay.scoring.texts.normal_form import tidy
from casereplay.scoring.texts.numbers import pence
from casereplay.scoring.texts.text_index import TextIndex, squashed

_SHORTEST = 4
_BETWEEN_WORDS = " \n-_/(),.'"
_AMOUNT = re.compile(r"-?(?:[$£€] ?\d[\d,. ]{0,30}|\d[\d,. ]{0,30}[$£€]|\d[\d,]{0,30}\.\d{1,2})")
_MONTHS = "January February March April May June July August September October November December"


def quoted_values(text: str, values: Collection[Scalar]) -> list[str]:
    """Each once, in the order given. A value too short to tell from chance is passed over."""
    reading = _Reading(text)
    return list(dict.fromkeys(plain(value) for value in values if reading.quotes(value)))


class _Reading:
    def __init__(self, text: str) -> None:
        self._text = tidy(text)
        self._haystack = TextIndex(self._text)

    @cached_property
    def _figures(self) -> tuple[set[int], set[int]]:
        """Its amounts of money and its other numbers, in pence."""
        amounts = amounts_in_tidied(self._text)
        money = {pence(value) for amount in amounts for value in amount.values}
        return money, set(map(pence, other_numbers(self._text, amounts)))

    def quotes(self, value: Scalar) -> bool:
        if value is None or isinstance(value, bool):
            return False
        if not isinstance(value, str) or _AMOUNT.fullmatch(value):
            return self._has_number(value)
        if len(key := squashed(value)) < (2 if max(value, default="") >= "\u2e80" else _SHORTEST):
            return False
        if key.isdigit() and not re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            return self._haystack.has(value) or (value.isdigit() and value[0] != "0" and self._has_number(value))
        if not any(self._haystack.has(form, _BETWEEN_WORDS) for form in _forms(tidy(value))):
            return False
        # Will, Bill and Mark are everyday words but for their capital.
        everyday = len(value) == _SHORTEST and value.isascii() and value.isalpha() and not value.islower()
        return not everyday or bool(re.search(rf"\b(?:{value.title()}|{value.upper()})\b", self._text))

    def _has_number(self, value: str | float) -> bool:
        money, others = self._figures
        for amount in map(pence, values_of(value)):
            digits = len(str(amount if amount % 100 else amount // 100))
            # A currency beside it makes up for one digit.
            if (digits >= _SHORTEST - 1 and amount in money) or (digits >= _SHORTEST and amount in others):
                return True
        return isinstance(value, int) and len(str(abs(value))) > _SHORTEST and self._haystack.has(str(value))


def _forms(value: str) -> list[str]:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        try:
            day = date.fromisoformat(value)
        except ValueError:
            return [value]
        month = _MONTHS.split()[day.month - 1]
        days = [f"{day.day}{suffix}" for suffix in ("", "st", "nd", "rd", "th")]
        named = [form for d in days for m in (month, month[:3]) for form in (f"{d} {m}", f"{m} {d}")]
        return [value, *(f"{form} {day.year}" for form in (f"{day:%d %m}", f"{day:%m %d}", *named))]
    surname, comma, given = value.partition(", ")
    return [value, f"{given} {surname}"] if comma and "," not in given else [value]
