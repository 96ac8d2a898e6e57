"""Finds the ids in a text: references, account and card numbers, phone numbers and e-mail addresses."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casereplay.model.patterns import StudyPattern
from casereplay.scoring.texts.amounts import Amount
from casereplay.scoring.texts.normal_form import blank_out
from casereplay.scoring.texts.numbers import DATE_OR_TIME, UNIT_OF_MEASURE, YEAR

_PIECE = r"[A-Za-z\d]++"
_CANDIDATE = re.compile(
    rf"""
    (?<![A-Za-z\d\0])
    (?: (?P<email> (?<![\w.+-]) [\w.+-]{{1,64}}+ @ [\w-]{{1,63}}+ (?: \.[\w-]{{1,63}}+ ){{1,5}} )
      | (?P<iban> [A-Z]{{2}}\d\d (?: [ ][A-Z\d]{{4}}\b ){{2,7}} (?: [ ]\d{{1,3}}\b )? )
      | (?P<spaced>
          (?: (?: \+\d{{1,3}}(?:[ ]\d)? | \(\d{{2,5}}\) | 0\d{{1,4}} | \d{{3,4}} )
              (?: [ ]\d{{2,8}}\b ){{1,7}}                   # a phone or card number in groups
            | [A-Z]{{2,4}} [ ] \d{{3,}}+                    # LN 0042
          ) (?! \w | [-/.,]\d )
        )
      | {_PIECE} (?: [-_/]{_PIECE} | (?<=\d)[.,]\d{_PIECE} | (?<=\d)[.,]\d )*+    # any other word
    )
    """,
    re.VERBOSE,
)
_ENDING = re.compile(
    r"""
    (?: \b (?: (?<!year[ ]) (?<!period[ ]) (?<!quarter[ ]) end(?:ing|s) (?:[ ]in|[ ]with)?    # "ending in 1234"
             | endet[ ]auf | endziffern
             | last[ ] (?:\d|three|four|five|six) [ ]digits (?:[ ]are|[ ]of)?
           ) :? [ ]? [("']? (?: [x•.]{2,12} [ ]? )?
      | (?: • | (?<![a-z\d])xx ) [x•]{1,16} [ -]?                                             # "xxxx-1234"
    )
    (?P<digits>\d{3,8}) (?! \w | [-/.,]\d )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = re.compile(
    r"""
    (?: \#
      | \b (?: account|loan|policy|claim|order|ticket|case|invoice|booking|reservation|card|customer|flight
             | (?P<certain> ref|reference|id|number|no(?=\.)|nr|code ) (?:[ ]is)?
           ) [.:]{0,2} [ ]
    ) \Z
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches a word that introduces an id. After a `certain` one, even "QWERTY" or "300 days" is taken for an id."""
_LABEL_REACH = 20
_ORDINARY_WORD = re.compile(r"\d{1,4}(?:[.,]\d+)?(?:[a-z]{1,5}|[AP]M|[KMGT]B|kWh?)?|[A-Z]?[a-z]+")
"""Matches a short number with or without a unit, or a word in small letters."""
_COMMON_TERM = re.compile(
    rf"""
      (?i: covid-?19
         | (?:iso|iec|rfc|sha|aes|utf|base) [- ]? \d+                       # a standard
         | (?:fy|[qh][1-4]) [-/]? (?:{YEAR}|\d\d) (?:/\d\d)?                # a financial period
         | 24x7 )
    | P45 | P60 | P11D | SA302 | W-8BEN                                     # a tax form
    | [A-Z]{{2,4}}[ ]{YEAR} | {YEAR}(?:[ ]{YEAR})+ | {YEAR}-?[QH][1-4]      # years
    """,
    re.VERBOSE,
)
_SHORT_DATE = re.compile(r"(?:[0-2]\d|3[01])([-.])(?:0\d|1[0-2])\1\d\d")
_ROUND_RANGE = re.compile(r"[1-9]\d{0,2}0-[1-9]\d{0,2}0")

# These are the fewest digits, or characters, that make each kind of word an id.
_FEWEST_AFTER_A_LABEL = 3
_FEWEST_WITH_LEADING_ZERO = 4
_FEWEST_UNBROKEN = 5
_FEWEST_WITH_HYPHENS = 6
_FEWEST_WITH_SPACES = 7
_FEWEST_BEFORE_A_UNIT = 7
_FEWEST_WITH_POINTS = 8
_SHORTEST_CODE = 6
_SHORTEST_PUNCTUATED_CODE = 99


class Id(NamedTuple):
    """An id, with its position in the tidied text."""

    written: str
    start: int
    end: int
    is_ending: bool = False
    """It is true if the text gives only the last digits."""
    parts: tuple[str, ...] = ()
    """The ids that it holds if it is really several ids side by side, or one id and a word."""


def find_ids(text: str, amounts: Sequence[Amount], patterns: Sequence[StudyPattern]) -> Iterator[Id]:
    """Yields the ids in a tidied text, including those that match the study's own `patterns`."""
    rest = blank_out(text, [(amount.start, amount.end) for amount in amounts])
    endings = [Id(match["digits"], *match.span("digits"), is_ending=True) for match in _ENDING.finditer(rest)]
    yield from endings

    rest = blank_out(rest, [(ending.start, ending.end) for ending in endings])
    study_ids = [Id(match[0], *match.span()) for pattern in patterns for match in pattern.matches(text)]
    for id_ in study_ids:
        # A pattern such as \d{4} also matches inside an amount or an ending, which have checks of their own.
        is_unclaimed = any(map(str.isalnum, rest[id_.start : id_.end]))
        if is_unclaimed or _has_letters(id_.written):
            yield id_

    rest = DATE_OR_TIME.sub(lambda date: "\0" * len(date[0]), rest)
    for candidate in _CANDIDATE.finditer(rest):
        if _is_id(candidate, rest):
            yield Id(candidate[0], *candidate.span(), parts=_split_into_parts(candidate))


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _find_label(candidate: re.Match[str], text: str) -> re.Match[str] | None:
    start = candidate.start()
    return _LABEL.search(text, max(0, start - _LABEL_REACH), start)


def _is_certain(label: re.Match[str] | None) -> bool:
    return bool(label and label["certain"])


def _is_id(candidate: re.Match[str], text: str) -> bool:
    word = candidate[0]
    if word.isalpha():
        return len(word) >= _SHORTEST_CODE and word.isupper() and _is_certain(_find_label(candidate, text))
    if candidate["email"] or candidate["iban"]:
        return True
    digits = sum(map(str.isdigit, word))
    if not digits or _COMMON_TERM.fullmatch(word):
        return False
    if _has_letters(word):
        return _is_mixed_id(candidate, text, digits)
    return _is_numeric_id(candidate, text, digits)


def _is_numeric_id(candidate: re.Match[str], text: str, digits: int) -> bool:
    """Says whether a candidate with no letters is an id."""
    word = candidate[0]
    label = _find_label(candidate, text)
    if digits < _FEWEST_BEFORE_A_UNIT and UNIT_OF_MEASURE.match(text, candidate.end()) and not _is_certain(label):
        return False
    if "." in word or "," in word:
        return digits >= _FEWEST_WITH_POINTS and word.count(".") >= 2
    if label:
        return digits >= _FEWEST_AFTER_A_LABEL
    if word.isdigit():
        return digits >= _FEWEST_UNBROKEN or (digits >= _FEWEST_WITH_LEADING_ZERO and word.startswith("0"))
    if _SHORT_DATE.fullmatch(word) or _ROUND_RANGE.fullmatch(word):
        return False
    if candidate["spaced"]:
        return digits >= _FEWEST_WITH_SPACES
    return digits >= _FEWEST_WITH_HYPHENS


def _is_mixed_id(candidate: re.Match[str], text: str, digits: int) -> bool:
    """Says whether a candidate with both letters and digits is an id."""
    word = candidate[0]
    if "_" not in word and all(map(_ORDINARY_WORD.fullmatch, re.split("[-/]", word))):
        # 30-day and 9am-5pm are words. So is mid-2024, but ln-0042 is not.
        numbers = re.findall(r"(?<=[a-z]-)\d{3,}", word)
        return any(not re.fullmatch(YEAR, number) for number in numbers)
    if digits >= 2 or _find_label(candidate, text):
        return True
    if word.isalnum():
        return len(word) >= _SHORTEST_CODE
    return len(word) >= _SHORTEST_PUNCTUATED_CODE


def _split_into_parts(candidate: re.Match[str]) -> tuple[str, ...]:
    """Gives the shorter ids that a candidate may really be. See `Id.parts`."""
    word = candidate[0]
    if candidate["iban"]:
        # A word of four capitals after an IBAN looks like one more of its groups.
        return (re.sub(r"( [A-Z]{4})+\Z", "", word),)
    if candidate["spaced"]:
        numbers = tuple(part for part in word.split() if not part.isalpha())
        if all(len(number) >= 3 for number in numbers):
            return numbers
        return ()
    if "/" in word and all(len(part) >= 4 for part in word.split("/")):
        return tuple(word.split("/"))
    stem, _, suffix = word.rpartition("-")
    if stem and not candidate["email"] and re.fullmatch("[A-Za-z][a-z]{3,}", suffix):
        return (stem,)  # "LN-0042-related" holds the id LN-0042.
    return ()
