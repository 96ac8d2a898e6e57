"""The ids in a text: references, account and card numbers, phone numbers and e-mail addresses."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from casereplay.model.patterns import StudyPattern
from casereplay.scoring.texts.amounts import Amount
from casereplay.scoring.texts.normal_form import blanked
from casereplay.scoring.texts.numbers import DATE_OR_TIME, MEASURE, YEAR

_PIECE = r"[A-Za-z\d]++"
_CANDIDATE = re.compile(
    r"(?<![A-Za-z\d\0])(?:"
    r"(?P<email>(?<![\w.+-])[\w.+-]{1,64}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,5})"
    r"|(?P<iban>[A-Z]{2}\d\d(?: [A-Z\d]{4}\b){2,7}(?: \d{1,3}\b)?)"
    r"|(?P<spaced>(?:(?:\+\d{1,3}(?: \d)?|\(\d{2,5}\)|0\d{1,4}|\d{3,4})(?: \d{2,8}\b){1,7}|[A-Z]{2,4} \d{3,}+)"
    r"(?!\w|[-/.,]\d))"
    rf"|{_PIECE}(?:[-_/]{_PIECE}|(?<=\d)[.,]\d{_PIECE}|(?<=\d)[.,]\d)*+)"
)
_ENDING = re.compile(
    r"(?:\b(?:(?<!year )(?<!period )(?<!quarter )end(?:ing|s)(?: in| with)?|endet auf|endziffern"
    r"|last (?:\d|three|four|five|six) digits(?: are| of)?):? ?[(\"']?(?:[x•.]{2,12} ?)?"
    r"|(?:•|(?<![a-z\d])xx)[x•]{1,16}[ -]?)(\d{3,8})(?!\w|[-/.,]\d)",
    re.IGNORECASE,
)
_NAMED = re.compile(
    r"(?:#|\b(?:account|loan|policy|claim|order|ticket|case|invoice|booking|reservation|card|customer|flight"
    r"|(?P<surely>ref|reference|id|number|no(?=\.)|nr|code)(?: is)?)[.:]{0,2} )\Z",
    re.IGNORECASE,
)
_WORDY = re.compile(r"\d{1,4}(?:[.,]\d+)?(?:[a-z]{1,5}|[AP]M|[KMGT]B|kWh?)?|[A-Z]?[a-z]+")
_COMMON = re.compile(
    rf"(?i:covid-?19|(?:iso|iec|rfc|sha|aes|utf|base)[- ]?\d+|(?:fy|[qh][1-4])[-/]?(?:{YEAR}|\d\d)(?:/\d\d)?|24x7)"
    rf"|P45|P60|P11D|SA302|W-8BEN|[A-Z]{{2,4}} {YEAR}|{YEAR}(?: {YEAR})+|{YEAR}-?[QH][1-4]"
)
_SHORT_DATE = re.compile(r"(?:[0-2]\d|3[01])([-.])(?:0\d|1[0-2])\1\d\d")
_ROUND_RANGE = re.compile(r"[1-9]\d{0,2}0-[1-9]\d{0,2}0")


class Id(NamedTuple):
    written: str
    start: int
    end: int
    is_ending: bool = False
    """Only the last digits are given."""
    parts: tuple[str, ...] = ()
    """What it may be instead: several ids side by side, or one id and a word."""


def ids_in(text: str, amounts: Sequence[Amount], patterns: Sequence[StudyPattern]) -> Iterator[Id]:
    """Those of a tidied text. `patterns` are the study's own."""
    rest = blanked(text, [(amount.start, amount.end) for amount in amounts])
    endings = [Id(match[1], *match.span(1), is_ending=True) for match in _ENDING.finditer(rest)]
    yield from endings
    rest = blanked(rest, [(ending.start, ending.end) for ending in endings])
    own = [Id(match[0], *match.span()) for pattern in patterns for match in pattern.matches(text)]
    # A pattern such as \d{4} also matches inside an amount or an ending, which are checked as what they are.
    yield from (one for one in own if any(map(str.isalnum, rest[one.start : one.end])) or _letters(one.written))
    rest = DATE_OR_TIME.sub(lambda date: "\0" * len(date[0]), rest)
    for match in _CANDIDATE.finditer(rest):
        if _is_id(match, rest):
            yield Id(match[0], *match.span(), parts=_parts(match))


def _letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _is_id(match: re.Match[str], text: str) -> bool:
    word, start = match[0], match.start()
    if word.isalpha():
        named = len(word) >= 6 and word.isupper() and _NAMED.search(text, max(0, start - 20), start)
        return bool(named and named["surely"])
    if match["email"] or match["iban"]:
        return True
    digits = sum(map(str.isdigit, word))
    if not digits or _COMMON.fullmatch(word):
        return False
    named = _NAMED.search(text, max(0, start - 20), start)
    if not _letters(word):
        if MEASURE.match(text, match.end()) and not (named and named["surely"]) and digits < 7:
            return False
        if "." in word or "," in word:
            return digits >= 8 and word.count(".") >= 2
        if named:
            return digits >= 3
        if word.isdigit():
            return digits >= 5 or (digits == 4 and word[0] == "0")
        return digits >= 6 + bool(match["spaced"]) and not (_SHORT_DATE.fullmatch(word) or _ROUND_RANGE.fullmatch(word))
    if "_" not in word and all(map(_WORDY.fullmatch, re.split("[-/]", word))):
        # 30-day and 9am-5pm are words. So is mid-2024, but not ln-0042.
        return any(not re.fullmatch(YEAR, run) for run in re.findall(r"(?<=[a-z]-)\d{3,}", word))
    return digits >= 2 or len(word) >= (6 if word.isalnum() else 99) or bool(named and len(word) >= 2)


def _parts(match: re.Match[str]) -> tuple[str, ...]:
    if match["iban"]:
        return (re.sub(r"( [A-Z]{4})+\Z", "", match[0]),)
    if match["spaced"]:
        parts = [part for part in match[0].split() if not part.isalpha()]
        return tuple(parts) if all(len(part) >= 3 for part in parts) else ()
    if "/" in match[0] and all(len(part) >= 4 for part in match[0].split("/")):
        return tuple(match[0].split("/"))
    stem, _, last = match[0].rpartition("-")
    return (stem,) if stem and not match["email"] and re.fullmatch("[A-Za-z][a-z]{3,}", last) else ()
