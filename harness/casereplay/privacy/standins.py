"""Stand-ins that keep a value's shape. Each step is one-to-one, so different values never share one."""

import hmac
import re
import unicodedata
from bisect import bisect
from collections.abc import Collection
from datetime import date, timedelta
from functools import cache, lru_cache
from itertools import count
from math import prod
from string import ascii_lowercase

from phonenumbers import COUNTRY_CODE_TO_REGION_CODE
from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from casereplay.privacy.shuffle import shuffled

_MARKS = "".join(c for c in map(chr, range(0x300, 0x1000)) if unicodedata.category(c).startswith("M"))
LETTER = rf"(?:[^\W\d_]|[{_MARKS}])"
_WORD = re.compile(f"{LETTER}{{1,60}}")
_DIGIT = re.compile(r"\d")
_IBAN = re.compile(r"([A-Z]{2})([0-9]{2})((?: ?[A-Z0-9]){11,30})")
_CARD_LENGTHS = range(12, 20)
_MOST_DIGITS = 60
_DAYS_IN_A_YEAR = 365
_MONTHS_IN_A_YEAR = 12
_EDGES = (0x80, 0x100, 0x180, 0x3AC, 0x3CF, 0x430, 0x460, 0x64B, 0x1E00, 0x4E00, 0xA000)
"""Where a script's everyday letters part from its rare ones."""


class StandIns:
    """Words are replaced one by one, whatever their letter case, and digits together, whatever their spacing.

    So a surname alone matches the full name's stand-in, and a card matches however it is grouped.
    """

    def __init__(self, key: bytes, prefixes: Collection[str] = ()) -> None:
        """`prefixes` are words such as the LN of LN-0042. They tell of nobody, and tools and patterns expect them."""
        self._key, self._prefixes = key, prefixes
        self._word = lru_cache(maxsize=100_000)(self._new_word)

    def of(self, value: str) -> str:
        if iban := _IBAN.fullmatch(value.strip()):
            return value.replace(iban[0], self._iban(*iban.groups()))
        return self._plain(value)

    def of_date(self, old: date) -> date:
        """Returns another date within a year. Its day could be read as a month only if the old one's could."""
        # The century is left out, since a text may leave it out too.
        digests = (hmac.digest(self._key, f"{old:%y%m%d}:{n}".encode(), "sha256") for n in count())
        shifts = (int.from_bytes(digest) % (2 * _DAYS_IN_A_YEAR + 1) - _DAYS_IN_A_YEAR for digest in digests)
        days = (old + timedelta(shift) for shift in shifts if shift)
        return next(new for new in days if (new.day <= _MONTHS_IN_A_YEAR) == (old.day <= _MONTHS_IN_A_YEAR))

    def _plain(self, value: str) -> str:
        digits = "".join(str(int(digit)) for digit in _DIGIT.findall(value))
        kept = country_code(digits) if value.lstrip().startswith("+") else ""
        rest = (digits[n : n + _MOST_DIGITS] for n in range(len(kept), len(digits), _MOST_DIGITS))
        new = iter(kept + "".join(map(self._number, rest)))
        value = _DIGIT.sub(lambda old: chr(ord(old[0]) - int(old[0]) + int(next(new))), value)
        return _WORD.sub(lambda old: self._word(old[0]), value)

    def _number(self, digits: str) -> str:
        """Leading zeros stay, so that 42 and 0042 still agree, as do a phone's national and international forms."""
        if not (figures := digits.lstrip("0")):
            return digits
        is_card = len(figures) in _CARD_LENGTHS
        body = figures[:-1] if is_card else figures
        least = 10 ** (len(body) - 1)
        new = str(least + shuffled(self._key, int(body) - least, 9 * least))
        if is_card:
            new += str((luhn.checksum(figures) - luhn.checksum(new + "0")) % 10)
        return new.zfill(len(digits))

    def _iban(self, country: str, check: str, account: str) -> str:
        new = self._plain(account)
        if 2 <= int(check) <= 98:
            before, after = (mod_97_10.checksum(one.replace(" ", "") + country + check) for one in (account, new))
            check = f"{(int(check) + before - after - 2) % 97 + 2:02}"
        return country + check + new

    def _new_word(self, word: str) -> str:
        if word in self._prefixes:
            return word
        while (word := self._next_word(word)) in self._prefixes:
            pass
        return word

    def _next_word(self, word: str) -> str:
        small = [c.lower() if _has_two_cases(c) else c for c in word]
        alphabets, number = [_alphabet(c) for c in small], 0
        for letter, alphabet in zip(small, alphabets, strict=True):
            number = number * len(alphabet) + alphabet.index(letter)
        number, letters = shuffled(self._key, number, prod(map(len, alphabets))), []
        for old, lower, alphabet in zip(word[::-1], small[::-1], alphabets[::-1], strict=True):
            number, index = divmod(number, len(alphabet))
            letters.append(alphabet[index] if old == lower else alphabet[index].upper())
        return "".join(reversed(letters))


def country_code(digits: str) -> str:
    """Returns the country code that the digits of an international phone number start with."""
    return next((digits[:n] for n in (1, 2) if int(digits[:n] or 0) in COUNTRY_CODE_TO_REGION_CODE), digits[:3])


def _has_two_cases(letter: str) -> bool:
    other = letter.swapcase()
    return other != letter and len(other) == 1 and other.swapcase() == letter


def _family(letter: str) -> tuple[str, str, bool, int]:
    # Unicode 3.2 is the same in every Python, so an upgrade changes no stand-in of the letters that it has.
    script = unicodedata.ucd_3_2_0.name(letter, "").partition(" ")[0]
    return script, unicodedata.category(letter), _has_two_cases(letter), bisect(_EDGES, ord(letter))


@cache
def _alphabet(letter: str) -> str:
    return ascii_lowercase if letter.isascii() else _alphabets(ord(letter) >> 16)[_family(letter)]


@cache
def _alphabets(plane: int) -> dict[tuple[str, str, bool, int], str]:
    found: dict[tuple[str, str, bool, int], list[str]] = {}
    for letter in filter(_WORD.match, map(chr, range(plane << 16, plane + 1 << 16))):
        found.setdefault(_family(letter), []).append(letter)
    return {family: "".join(letters) for family, letters in found.items()}
