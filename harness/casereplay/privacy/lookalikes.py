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
    r"(?i)(?:\b(?:id|number|no|ref|customer|client|user|member|account|card|cvv|cvc|ending(?: in| with)?|zip|postcode)"
    r"s?(?: is)?[\s:#*./-]*|[*•x]{2}[ -]?)\Z"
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
LONG, SURE = 8, 5
"""How many digits make a number no amount at all, and how many make it no coincidence."""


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
    """The one that it stands under, if any."""
    is_whole: bool

    @classmethod
    def at(cls, text: str, start: int, end: int, key: str) -> Self:
        before, found, after = text[max(start - _NEAR, 0) : start], text[start:end], text[end : end + _NEAR]
        if not (before.strip() or after.strip()):
            return cls(before, found, after, key, True)
        label = _KEY.search(before)
        return cls(before, found, after, label[1] if label else "", bool(label) and after[:1] in "\"'")

    @property
    def is_in_a_figure(self) -> bool:
        """As 42 is in 10:42."""
        return bool(re.search(r"\d[.,:/-]\Z", self.before) or re.match(r"[:/-]\d", self.after))

    def is_personal(self, values: Collection[str], names: Collection[str]) -> bool:
        """`values` are as they were found. `names` are the folded words of names."""
        tokens, is_exact = tokens_of(self.text), self.text in values
        is_keyed = bool(self.key) and (kind_of((self.key,), self.text) is not None or self.key.lower() == "id")
        if "".join(tokens).isdigit():
            return (is_keyed and not re.match(r"[.:/-]\d", self.after)) or self._is_the_number()
        if len(tokens) > 1:
            return is_exact or not (self.text.islower() and " " in self.text and ALSO_WORDS.issuperset(tokens))
        if len(self.text) == 1:
            return (self.is_whole and is_keyed) or (not self.text.isascii() and bool(_HONORIFIC.match(self.after)))
        # Beside another name it is one too, unless that is an ordinary word in a sentence: "the price will rise".
        near = re.findall(r"[^\W\d_]+,?[ ._]\Z", self.before) + re.findall(r"\A,?[ ._][^\W\d_]+", self.after)
        beside = [word.strip(", ._") for word in near if word.strip(", ") not in ALSO_WORDS]
        return is_keyed or any(folded(word) in names for word in beside) or self._is_the_name(tokens[0], is_exact)

    def _is_the_number(self) -> bool:
        """The shorter it is, the more it takes to show that."""
        digits = sum(map(str.isdigit, self.text))
        if is_day_or_amount(self.text) or digits >= LONG:
            return not is_day_or_amount(self.text)
        if is_quantity(self.key) or is_amount(self.before, self.after):
            return False
        if digits >= SURE or self.is_in_a_figure:
            return digits >= SURE
        is_last_four = digits == 4 and not (self.before[-1:].isalpha() or _YEAR_OR_ROUND.fullmatch(self.text))
        return is_last_four or _ID_CUE.search(self.before) is not None

    def _is_the_name(self, word: str, is_exact: bool) -> bool:
        is_ordinary = word in ALSO_WORDS or word in NOT_NAMES
        if self.text.isupper() and not is_exact and (is_ordinary or len(word) <= 3):
            # MIA is an airport, LI a country and PASS a status.
            return not (self.is_whole or re.search(r"(\(|\b(from|to|via|at) )\Z", self.before))
        if is_month_or_verb(word, self.before, self.after):
            return False
        return not (is_ordinary and self.text.islower())
