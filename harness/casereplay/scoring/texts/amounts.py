"""The amounts of money in a text."""

import math
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import NamedTuple

from casereplay.model.base import Scalar
from casereplay.scoring.texts.normal_form import blanked, tidy
from casereplay.scoring.texts.numbers import DATE_OR_TIME, MEASURE, NUMBER, SPELLED, exact, pence, readings, spelled

_SIGN = r"[$£€¥₹₩₽₺₪₦₱฿]"
_CODE = (
    r"gbp|usd|eur|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|zar|brl|mxn|sgd|hkd|aed|krw|ngn|kr|zł|kč"
    r"|(?-i:RON|TRY|SAR|ILS|Rs)"
)
_NAME = r"pounds?|quid|(?:us )?dollars?|dólares|euros?|francs?|franken|pfund|yen|yuan|rupees?|pesos?|kron(?:or|er)"
_MINOR = r"pence|cents?|centimes?"
_SCALES = {"k": 3, "thousand": 3, "m": 6, "million": 6, "mio": 6, "bn": 9, "billion": 9}
_END = r"(?![a-zà-ž\d])"
_FIGURE = re.compile(rf"(?:{NUMBER}|(?<=[$£€])\.\d\d(?!\d))")
_BEFORE = re.compile(rf"(?:{_SIGN}|(?<![a-z\d])(?:{_CODE}|euros?(?= ))\.?) ?-?\Z", re.IGNORECASE)
_SCALE = re.compile(rf"(?:k|m|bn| (?:thousand|million|mio|billion|bn)){_END}", re.IGNORECASE)
# A sign with a number hard on its heels belongs to that number: "3 £20 vouchers".
_AFTER = re.compile(
    rf"(?:[.,]-)? ?(?:{_SIGN}(?!\d)|[円元원]|(?:{_CODE}|{_NAME}){_END})|(?P<minor>(?:(?-i:p)|¢| (?:{_MINOR})){_END})",
    re.IGNORECASE,
)
_OPENS_AN_AMOUNT = re.compile(rf" (?:{_SIGN}|{_CODE}) ?\d", re.IGNORECASE)
_AND_PENCE = re.compile(rf" (?:and )?(\d\d?)(?:p| (?:{_MINOR})){_END}", re.IGNORECASE)
_CURRENCY_NAME = re.compile(rf" (?:{_NAME}|({_MINOR}))\b", re.IGNORECASE)
_IN_WORDS = re.compile(rf"\b{SPELLED}\Z", re.IGNORECASE)
_JOINED_BEFORE = re.compile(r"(?:[a-z_#/:]|\w[-.])\Z", re.IGNORECASE)
_JOINED_AFTER = re.compile(r"[a-z_]|[-/:]\d|-[a-z]", re.IGNORECASE)
_TWO_PLACES = re.compile(r"[.,]\d\d\Z")
_NO_MONEY_BEFORE = re.compile(
    r"(?:§|\b(?:section|clause|paragraph|para|rule|article|condition|version|v|step|rate|score|ratio|apr)"
    r"\.?(?: is| of|:)?) ?\Z",
    re.IGNORECASE,
)
_HOUR = re.compile(r"\b(?:at|by|until|before|after|between|um|am|bis) (?:[01]?\d|2[0-3])\.[0-5]\d\Z", re.IGNORECASE)
_MONEY_BEFORE = re.compile(
    r"\b(?:(?:balance|amount|refund|fee|charge|payment|price|cost|total|premium|excess|arrears|instal?lment|credit"
    r"|compensation|redress|sum)s?(?: (?:is|was|are|of|will be|comes to)(?: now)?| ?[:=])"
    r"|(?:refunded|credited|charged|paid|owes?|pay|refund|costs)(?: you)?) -?\Z",
    re.IGNORECASE,
)
_NO_NOUN_AFTER = re.compile(
    r" ?(?:[^\w ]|\Z)| (?:and|or|to|on|in|for|from|as|at|by|per|a|each|which|that|has|is|was|will|but|so|back)\b"
    r"| [a-z]{3,12}ed\b",
    re.IGNORECASE,
)
_LAST_DAY = 31


class Amount(NamedTuple):
    written: str
    values: tuple[Decimal, ...]
    """Without a sign. There are two where `1.204` can be read either way, and none where it is no number."""
    start: int
    end: int
    """Its place in the tidied text."""


def amounts_in(text: str) -> list[Amount]:
    """Numbers with a currency, with two decimal places, or introduced as money: "a refund of 300"."""
    return amounts_in_tidied(tidy(text))


def amounts_in_tidied(text: str) -> list[Amount]:
    found: list[Amount] = []
    for amount in sorted([*_in_figures(text), *_in_words(text)], key=lambda amount: amount.start):
        if not found or amount.start >= found[-1].end:
            found.append(amount)
    return found


def other_numbers(text: str, amounts: list[Amount]) -> Iterator[Decimal]:
    """The numbers of a tidied text that may be money though nothing says so: no date, measure or part of an id."""
    rest = DATE_OR_TIME.sub("\0", blanked(text, [(amount.start, amount.end) for amount in amounts]))
    for figure in _FIGURE.finditer(rest):
        if _stands_alone(rest, figure) and not re.match(r"0\d", figure[0]):
            yield from readings(figure[0])


def wrong_amounts(reply: str, right: Collection[Scalar]) -> list[str]:
    """The amounts that the reply quotes and that equal none of `right`, to the penny."""
    quoted = amounts_in(reply)
    allowed = {pence(value) for given in right for value in values_of(given)} if quoted else set()
    return list(dict.fromkeys(one.written for one in quoted if allowed.isdisjoint(map(pence, one.values))))


def values_of(given: Scalar) -> list[Decimal]:
    """A query may give an amount as a number or as text."""
    if isinstance(given, str):
        text = tidy(given).strip()
        if re.fullmatch(r"-?\d{1,20}\.\d{1,20}", text):
            return [abs(Decimal(text))]
        amounts = amounts_in_tidied(text)
        return [*(value for amount in amounts for value in amount.values), *other_numbers(text, amounts)]
    if given is None or isinstance(given, bool) or (isinstance(given, float) and not math.isfinite(given)):
        return []
    return [exact(given)]


def _in_figures(text: str) -> Iterator[Amount]:
    taken = 0
    for figure in _FIGURE.finditer(text):
        start, end = figure.span()
        before = _BEFORE.search(text, max(taken, start - 8), start)
        scale = _SCALE.match(text, end)
        after = _AFTER.match(text, scale.end() if scale else end)
        if after and figure[0].isdigit() and _OPENS_AN_AMOUNT.match(text, end):
            after = None  # LN-0042 GBP 12
        if before and before[0][0].isalpha() and _JOINED_AFTER.match(text, end) and not scale:
            continue  # EUR-2024-001
        if not before and after and text[start - 1 : start].isascii() and text[start - 1 : start].isalpha():
            continue  # AB12p
        # The currency of £60-90 is that of both ends.
        ends_a_range = 0 < taken == start - 1 and text[taken] in "-\u2013" and not _JOINED_AFTER.match(text, end)
        if not (before or after or ends_a_range or _looks_like_money(text, figure)):
            continue
        values = readings(figure[0] if figure[0][0] != "." else f"0{figure[0]}")
        if scale and (before or after):
            values, end = tuple(value.scaleb(_SCALES[scale[0].strip().lower()]) for value in values), scale.end()
        if after and not (before and after[0].startswith(" ") and not after[0][-1].isalpha()):
            end = after.end()
            if after["minor"] and not before:
                values = tuple(value / 100 for value in values)
            elif small := _AND_PENCE.match(text, end):
                values, end = tuple(value + Decimal(small[1]) / 100 for value in values), small.end()
        start, taken = before.start() if before else start, end
        yield Amount(text[start:end], values, start, end)


def _in_words(text: str) -> Iterator[Amount]:
    for name in _CURRENCY_NAME.finditer(text):
        if words := _IN_WORDS.search(text, max(0, name.start() - 80), name.start()):
            if words[0].lower() == "thousand" and text[words.start() - 2 : words.start() - 1].isdigit():
                continue
            value = spelled(words[0]) / (100 if name[1] else 1)
            yield Amount(text[words.start() : name.end()], (value,), words.start(), name.end())


def _stands_alone(text: str, figure: re.Match[str]) -> bool:
    start, end = figure.span()
    joined = _JOINED_BEFORE.search(text, max(0, start - 2), start) or _JOINED_AFTER.match(text, end)
    return not (joined or MEASURE.match(text, end))


def _looks_like_money(text: str, figure: re.Match[str]) -> bool:
    (start, end), values = figure.span(), readings(figure[0])
    if not values or (figure[0].isdigit() and (values[0] <= _LAST_DAY or figure[0][0] == "0")):
        return False
    if not _stands_alone(text, figure):
        return False
    near = max(0, start - 30)
    if _TWO_PLACES.search(figure[0]):
        heading = text[start - 1 : start] in ("", "\n") and re.match(r"\d\d?\.\d\d\.? [A-Z]", text[start : end + 3])
        return not (heading or _NO_MONEY_BEFORE.search(text, near, start) or _HOUR.search(text, near, end))
    grouped = "," in figure[0] and values[0] >= 1000
    return bool(_NO_NOUN_AFTER.match(text, end) and (grouped or _MONEY_BEFORE.search(text, near, start)))
