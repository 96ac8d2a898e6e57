"""Tells a personal value from an amount, a date or a word that is only spelled like it."""

import re
from collections.abc import Collection
from typing import NamedTuple, Self

from casereplay.model.words import folded
from casereplay.privacy.headings import is_quantity, kind_of
from casereplay.privacy.known import tokens_of
from casereplay.privacy.patterns import is_day_or_amount
from casereplay.privacy.words import ALSO_WORDS, NOT_NAMES

_KEY = re.compile(r"""(\w+)["']?\s*[:=][\s"'\[]*\Z""")
_ID_CUE = re.compile(
    r"""
    (?: \b (?:id|number|no|ref|customer|client|user|member|account|card|cvv|cvc|ending(?:\ in|\ with)?|zip|postcode)
        s? (?:\ is)? [\s:#*./-]*      # a label that announces an id
      | [*•x]{2} [ -]?                # the hidden digits of a card
    ) \Z
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MONEY = "[£$€¥₹]|GBP|USD|EUR"
_BEFORE_AMOUNT = re.compile(rf"(?:(?:{_MONEY}) ?|\d\.)\Z")
_AFTER_AMOUNT = re.compile(rf"\.\d\d?(?!\d)|,\d{{3}}(?!\d)| ?(?:{_MONEY}|%|pounds|dollars|euros)")
_YEAR_OR_ROUND = re.compile(r"(19|20)\d\d|\d\d[05]0")
_HONORIFIC = re.compile("先生|女士|小姐|様|さん|씨|님")
_MONTHS = ("march", "april", "may", "june", "august")
_VERBS = ("will", "may", "can", "do")
_BEFORE_MONTH = re.compile(r"(\d\w* (of )?|\b(?i:in|since|until|last|next) )\Z")
_NEAR = 40
TOO_LONG_FOR_AN_AMOUNT = 8
"""A known number with this many digits is replaced even beside a currency sign."""
TOO_LONG_FOR_CHANCE = 5
"""A known number with this many digits is not taken for a coincidence."""


def is_amount(before: str, after: str) -> bool:
    """Says whether the text on either side of a number makes it an amount."""
    return bool(_BEFORE_AMOUNT.search(before[-_NEAR:]) or _AFTER_AMOUNT.match(after))


def is_month_or_verb(word: str, before: str, after: str) -> bool:
    """Says whether a name in lower case, such as may or will, is used here as a month or as a verb."""
    if word in _MONTHS and (_BEFORE_MONTH.search(before) or re.match(r" \d", after)):
        return True
    return word in _VERBS and re.match(r" (I|you|we|it|the|this|my|be)\b", after) is not None


class Occurrence(NamedTuple):
    """A place where a text has a value, with the text around it."""

    before: str
    text: str
    after: str
    key: str
    """The JSON key or the label whose value this is, if any."""
    is_whole: bool
    """Whether the value fills its field, and is not part of a longer text."""

    @classmethod
    def at(cls, text: str, start: int, end: int, key: str) -> Self:
        """Returns the occurrence at a place in a text. `key` counts only if nothing else is near the value."""
        before = text[max(start - _NEAR, 0) : start]
        value = text[start:end]
        after = text[end : end + _NEAR]
        if not (before.strip() or after.strip()):
            return cls(before, value, after, key, is_whole=True)
        if label := _KEY.search(before):
            return cls(before, value, after, label[1], is_whole=after[:1] in "\"'")
        return cls(before, value, after, "", is_whole=False)

    @property
    def is_in_a_figure(self) -> bool:
        """Says whether the value is part of a longer figure, as 42 is in 10:42."""
        return bool(re.search(r"\d[.,:/-]\Z", self.before) or re.match(r"[:/-]\d", self.after))

    def is_personal(self, values: Collection[str], names: Collection[str]) -> bool:
        """Says whether the text means the personal value here.

        `values` are the personal values as they were found. `names` are the folded words of the names among them.
        """
        tokens = tokens_of(self.text)
        is_exact = self.text in values
        has_personal_key = self._has_personal_key()
        if "".join(tokens).isdigit():
            if has_personal_key and not re.match(r"[.:/-]\d", self.after):
                return True
            return self._is_the_number()
        if len(tokens) > 1:
            is_ordinary_phrase = self.text.islower() and " " in self.text and ALSO_WORDS.issuperset(tokens)
            return is_exact or not is_ordinary_phrase
        if len(self.text) == 1:
            if self.is_whole and has_personal_key:
                return True
            return not self.text.isascii() and _HONORIFIC.match(self.after) is not None
        return has_personal_key or self._is_beside_a_name(names) or self._is_the_name(tokens[0], is_exact=is_exact)

    def _has_personal_key(self) -> bool:
        if not self.key:
            return False
        return kind_of((self.key,), self.text) is not None or self.key.lower() == "id"

    def _is_beside_a_name(self, names: Collection[str]) -> bool:
        """A neighbour does not count if it is an ordinary word in a sentence, as in "the price will rise"."""
        previous_words = re.findall(r"[^\W\d_]+,?[ ._]\Z", self.before)
        next_words = re.findall(r"\A,?[ ._][^\W\d_]+", self.after)
        neighbours = [word.strip(", ._") for word in previous_words + next_words if word.strip(", ") not in ALSO_WORDS]
        return any(folded(word) in names for word in neighbours)

    def _is_the_number(self) -> bool:
        """Says whether digits are the personal number. The fewer they are, the more evidence that takes."""
        if is_day_or_amount(self.text):
            return False
        digit_count = sum(map(str.isdigit, self.text))
        if digit_count >= TOO_LONG_FOR_AN_AMOUNT:
            return True
        if is_quantity(self.key) or is_amount(self.before, self.after):
            return False
        if digit_count >= TOO_LONG_FOR_CHANCE:
            return True
        if self.is_in_a_figure:
            return False
        is_last_four = digit_count == 4 and not (self.before[-1:].isalpha() or _YEAR_OR_ROUND.fullmatch(self.text))
        return is_last_four or _ID_CUE.search(self.before) is not None

    def _is_the_name(self, word: str, *, is_exact: bool) -> bool:
        is_ordinary = word in ALSO_WORDS or word in NOT_NAMES
        if self.text.isupper() and not is_exact and (is_ordinary or len(word) <= 3):
            # MIA is an airport, LI a country and PASS a status.
            return not (self.is_whole or re.search(r"(\(|\b(from|to|via|at) )\Z", self.before))
        if is_month_or_verb(word, self.before, self.after):
            return False
        return not (is_ordinary and self.text.islower())
