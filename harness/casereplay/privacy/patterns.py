"""Finds personal data by how it is written."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from phonenumbers import Leniency, PhoneNumberMatcher, is_valid_number
from stdnum import iban, luhn

from casereplay.privacy.kinds import Kind

Span: TypeAlias = tuple[int, int]

MAY_HOLD_ONE = r"@|(?:\d[^\w\n]{0,3}){6}"
"""A quick test that spares most texts the search."""
_EMAIL = re.compile(r"\w[\w.%+'-]{0,63}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}")
_CARD = re.compile(r"(?<!\d)(?=(\d{13,19}|\d{4}(?:[^\w,]{1,2}\d{3,6}){2,4})(?!\d))")
_IBAN = re.compile(r"\b[A-Za-z]{2}[0-9]{2}(?=((?:[ \xa0-]?[A-Za-z0-9]){11,30}))")
_ACCOUNT = re.compile(
    r"""
      (?<!\d) (?<![£$€¥₹]) (?<!\d\.)                                   # A long number that is not an amount,
      (?!(?:19|20)\d\d (?:0[1-9]|1[0-2]) (?:0[1-9]|[12]\d|3[01]) \b)   # nor a date such as 20240131.
      \d{8,18} (?!\d|[.,]\d\d\b)
    | \b\d\d-\d\d-\d\d (?=\D{1,20}\d{8}\b)                             # A sort code before an account number.
    | (?:sort\ code|account|acct|a/c) (?:\ number|\ no|\ is)* [\s.:#-]*   # A shorter number after a label.
      (\d\d[ -]\d\d[ -]\d\d | \d{4}[ -]\d{4} | \d{6,18}) \b
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DIGEST = re.compile(r"(?i)(?<![\da-f])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=[a-f]*\d+[a-f])[\da-f]{16,})")
"""Matches a UUID or a hash. Some run of its digits often looks like a card's or an account's."""
_ID_PREFIX = re.compile(r"[A-Za-z]+(?=[-_]?\Z)")
_PERSONAL_PREFIX = re.compile(r"(?i)acc|acct|account|c|call|card|code|fax|is|m|mob|mobile|no|number|on|ph|phone|t|tel")
_AFTER_ID_WORD = re.compile(
    r"(?i)\b(?:order|invoice|ticket|booking|receipt|transaction|tracking)(?: (?:id|number|no|ref|reference))?[ .:#]+\Z"
)
_YEAR_AND_SERIAL = re.compile(r"(?:19|20)\d\d[-/]\d{5,}")
_DAY_OR_AMOUNT = re.compile(
    r"""
      (?:19|20)\d\d ([-/.]) \d\d? \1 \d\d? (?:[ T]\d\d)?      # 2024-01-31, perhaps with the hour
    | \d\d? ([-/.]) \d\d? \2 (?:19|20)\d\d (?:\ \d\d)?        # 31/01/2024, perhaps with the hour
    | \d+ [.,] \d\d                                           # 1234.50
    | \d{1,3} ([ ,.]) \d{3} (?:\3\d{3})* (?!\3) [.,] \d\d     # 1.234,50
    | \d{1,3} (?:,\d{3})+                                     # 1,234
    """,
    re.VERBOSE,
)
_DIGEST_REACH = 130
"""How far on each side of a number a hash is looked for. A SHA-512 has 128 characters."""
_CARD_LENGTHS = range(13, 20)
_DIGITS_OF_ANY_PHONE = 9
_NATIONAL_PHONE = re.compile(
    r"""
    (?<! [\w+.-] )
    (?: \(? 0 \d{1,4} \)? (?P<gap>[ -]) \d{2,8} (?: (?P=gap) \d{2,4} ){0,3}    # 020 7946 0456, or 01 23 45 67 89
      | (?: \( [2-9]\d\d \) [ ]? | [2-9]\d\d [.-] ) \d{3} [.-] \d{4} )        # (415) 555-0132
    (?! [\w:] | [.-]\d )
    """,
    re.VERBOSE,
)
_NATIONAL_PHONE_LENGTHS = (10, 11)
_DIGITS_OF_A_VALID_PHONE = 7


class FoundValue(NamedTuple):
    """A personal value's kind, and its place in a text."""

    kind: Kind
    start: int
    end: int


def is_day_or_amount(text: str) -> bool:
    """Says whether a text is a date or an amount. Replacing one would change what the case is about."""
    return _DAY_OR_AMOUNT.fullmatch(text) is not None


def find(kind: Kind, text: str, regions: Sequence[str]) -> Iterator[Span]:
    """Yields the values of a kind that is known by its form. Digits that are part of something else are left out."""
    for start, end in _find_candidates(kind, text, regions):
        if kind == "emails" or not _is_part_of_another_value(kind, text, start, end):
            yield start, end


def _is_part_of_another_value(kind: Kind, text: str, start: int, end: int) -> bool:
    """Says whether the digits belong to a hash, to an id such as ORD-12345678, or to a fraction."""
    for digest in _DIGEST.finditer(text, max(start - _DIGEST_REACH, 0), end + _DIGEST_REACH):
        if digest.start() < end and start < digest.end():
            return True
    if re.fullmatch(r"(?s).{0,2}\d+\.\d+", text[max(start - 2, 0) : end]):
        return True
    if kind == "cards" or not text[start].isdigit() or " " in text[start:end]:
        return False
    may_be_dialled = kind == "phones" and text[start] == "0"
    if not may_be_dialled and _AFTER_ID_WORD.search(text[max(start - 30, 0) : start]):
        return True
    if _YEAR_AND_SERIAL.fullmatch(text, start, end):
        return True
    prefix = _ID_PREFIX.search(text[max(start - 20, 0) : start])
    return prefix is not None and not _PERSONAL_PREFIX.fullmatch(prefix[0])


def _find_candidates(kind: Kind, text: str, regions: Sequence[str]) -> Iterator[Span]:
    match kind:
        case "emails" if "@" in text:
            yield from (match.span() for match in _EMAIL.finditer(text))
        case "cards":
            yield from _find_cards(text)
        case "accounts":
            yield from _find_ibans(text)
            yield from (match.span(match.lastindex or 0) for match in _ACCOUNT.finditer(text))
        case "phones":
            yield from _find_phones(text, regions)


def _find_cards(text: str) -> Iterator[Span]:
    for match in _CARD.finditer(text):
        # An expiry date or a security code may follow, so each group may be the last.
        for end in (group.end() for group in re.finditer(r"\d+", match[1])):
            digits = "".join(str(int(digit)) for digit in re.findall(r"\d", match[1][:end]))
            if len(digits) in _CARD_LENGTHS and luhn.is_valid(digits):
                yield match.start(), match.start() + end
                break


def _find_ibans(text: str) -> Iterator[Span]:
    for match in _IBAN.finditer(text):
        for end in (match.end() + group.end() for group in re.finditer(r"\w+", match[1])):
            if iban.is_valid(text[match.start() : end], check_country=False):
                yield match.start(), end
                break


def _find_national_phones(text: str) -> Iterator[Span]:
    """Finds phone numbers by their layout alone, for a study whose time zone, such as UTC, names no country."""
    for match in _NATIONAL_PHONE.finditer(text):
        if sum(map(str.isdigit, match[0])) in _NATIONAL_PHONE_LENGTHS:
            yield match.span()


def _find_phones(text: str, regions: Sequence[str]) -> Iterator[Span]:
    if not regions:
        yield from _find_national_phones(text)
    # ZZ is the library's name for no region. It finds only the numbers that start with +.
    for region in regions or ["ZZ"]:
        for match in PhoneNumberMatcher(text, region, Leniency.POSSIBLE):
            digit_count = sum(map(str.isdigit, match.raw_string))
            if digit_count < _DIGITS_OF_A_VALID_PHONE or is_day_or_amount(match.raw_string):
                continue
            # A range that is newer than the library is still a phone, so a long number needs only the right length.
            if digit_count >= _DIGITS_OF_ANY_PHONE or is_valid_number(match.number):
                yield match.start, match.end
