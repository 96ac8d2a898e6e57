"""Makes stand-ins that keep a value's format. Each step is one-to-one, so different values never share a stand-in.

The one exception is a birth date in text. It is moved by up to a year, and may land on the same day as another.

The stand-in that a key gives a value is a stored format: the digests of case sets depend on it.
"""

import hmac
import re
import unicodedata
from bisect import bisect
from collections.abc import Collection
from datetime import date, timedelta
from functools import cache, lru_cache
from math import prod
from string import ascii_lowercase

from phonenumbers import COUNTRY_CODE_TO_REGION_CODE
from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from casereplay.privacy.shuffle import permute

_MARKS = "".join(c for c in map(chr, range(0x300, 0x1000)) if unicodedata.category(c).startswith("M"))
LETTER = rf"(?:[^\W\d_]|[{_MARKS}])"
_WORD = re.compile(f"{LETTER}{{1,60}}")
_DIGIT = re.compile(r"\d")
_IBAN = re.compile(r"([A-Z]{2})([0-9]{2})((?: ?[A-Z0-9]){11,30})")
_CARD_LENGTHS = range(12, 20)
_MOST_DIGITS = 60
_PLANE_SIZE = 0x10000
_DAYS_IN_A_YEAR = 365
_MONTHS_IN_A_YEAR = 12
_EDGES = (0x80, 0x100, 0x180, 0x3AC, 0x3CF, 0x430, 0x460, 0x64B, 0x1E00, 0x4E00, 0xA000)
"""These code points divide each script's everyday letters from its rare ones."""


class StandIns:
    """Gives the stand-in of any value under one key.

    Words are replaced one by one, whatever their letter case, and digits together, whatever their spacing. So a surname
    alone matches the full name's stand-in, and a card matches however it is grouped.
    """

    def __init__(self, key: bytes, prefixes: Collection[str] = ()) -> None:
        """Words in `prefixes`, such as the LN of LN-0042, are kept. They identify nobody, and tools expect them."""
        self._key = key
        self._prefixes = prefixes
        self._cached_word = lru_cache(maxsize=100_000)(self._replace_word)

    def of(self, value: str) -> str:
        """Returns the stand-in of a value. A card or an IBAN is valid afterwards only if it was valid before."""
        if iban := _IBAN.fullmatch(value.strip()):
            return value.replace(iban[0], self._replace_iban(*iban.groups()))
        return self._replace_characters(value)

    def of_date(self, old: date) -> date:
        """Returns another date within a year. Its day could be read as a month only if the old one's could."""
        is_ambiguous = old.day <= _MONTHS_IN_A_YEAR
        attempt = 0
        while True:
            # The century is left out, since a text may leave it out too.
            digest = hmac.digest(self._key, f"{old:%y%m%d}:{attempt}".encode(), "sha256")
            shift = int.from_bytes(digest) % (2 * _DAYS_IN_A_YEAR + 1) - _DAYS_IN_A_YEAR
            new = old + timedelta(shift)
            if shift and (new.day <= _MONTHS_IN_A_YEAR) == is_ambiguous:
                return new
            attempt += 1

    def _replace_characters(self, value: str) -> str:
        digits = ascii_digits(value)
        new_digits = ""
        if value.lstrip().startswith("+"):
            new_digits = country_code(digits)
        for start in range(len(new_digits), len(digits), _MOST_DIGITS):
            new_digits += self._replace_number(digits[start : start + _MOST_DIGITS])
        value = replace_digits(value, new_digits)
        return _WORD.sub(lambda word: self._cached_word(word[0]), value)

    def _replace_number(self, digits: str) -> str:
        """Leading zeros stay, so that 42 and 0042 still agree, as do a phone's national and international forms."""
        significant = digits.lstrip("0")
        if not significant:
            return digits
        if len(significant) in _CARD_LENGTHS:
            body = self._permute_digits(significant[:-1])
            check_digit = (luhn.checksum(significant) - luhn.checksum(body + "0")) % 10
            new = body + str(check_digit)
        else:
            new = self._permute_digits(significant)
        return new.zfill(len(digits))

    def _permute_digits(self, digits: str) -> str:
        """Returns another number of the same length, which does not start with a zero."""
        smallest = 10 ** (len(digits) - 1)
        return str(smallest + permute(self._key, int(digits) - smallest, 9 * smallest))

    def _replace_iban(self, country: str, check: str, account: str) -> str:
        new_account = self._replace_characters(account)
        # Check digits run from 02 to 98. They are moved so that the checksum stays what it was.
        if 2 <= int(check) <= 98:
            old_checksum = mod_97_10.checksum(account.replace(" ", "") + country + check)
            new_checksum = mod_97_10.checksum(new_account.replace(" ", "") + country + check)
            check = f"{(int(check) + old_checksum - new_checksum - 2) % 97 + 2:02}"
        return country + check + new_account

    def _replace_word(self, word: str) -> str:
        if word in self._prefixes:
            return word
        new = self._permute_word(word)
        while new in self._prefixes:
            new = self._permute_word(new)
        return new

    def _permute_word(self, word: str) -> str:
        """Reads the word as a number with one digit for each letter, permutes that, and writes it as letters again."""
        lower_letters = [_lower(letter) for letter in word]
        alphabets = [_alphabet(letter) for letter in lower_letters]
        number = 0
        for letter, alphabet in zip(lower_letters, alphabets, strict=True):
            number = number * len(alphabet) + alphabet.index(letter)
        number = permute(self._key, number, prod(map(len, alphabets)))
        new_letters = []
        for old, lower, alphabet in zip(word[::-1], lower_letters[::-1], alphabets[::-1], strict=True):
            number, index = divmod(number, len(alphabet))
            letter = alphabet[index]
            if old != lower:
                letter = letter.upper()
            new_letters.append(letter)
        return "".join(reversed(new_letters))


def ascii_digits(text: str) -> str:
    """Returns the digits of a text as 0 to 9, whatever script they are written in."""
    return "".join(str(int(digit)) for digit in _DIGIT.findall(text))


def replace_digits(text: str, digits: str) -> str:
    """Writes these digits over those of the text, each in the script of the digit that it replaces."""
    remaining = iter(digits)

    def next_digit(old: re.Match[str]) -> str:
        zero_of_script = ord(old[0]) - int(old[0])
        return chr(zero_of_script + int(next(remaining)))

    return _DIGIT.sub(next_digit, text)


def country_code(digits: str) -> str:
    """Returns the country code that the digits of an international phone number start with."""
    for length in (1, 2):
        if int(digits[:length] or 0) in COUNTRY_CODE_TO_REGION_CODE:
            return digits[:length]
    return digits[:3]


def _has_two_cases(letter: str) -> bool:
    other = letter.swapcase()
    return other != letter and len(other) == 1 and other.swapcase() == letter


def _lower(letter: str) -> str:
    if _has_two_cases(letter):
        return letter.lower()
    return letter


def _alphabet_key(letter: str) -> tuple[str, str, bool, int]:
    """Returns what a letter must share with its stand-in: script, category, having two cases, and range."""
    # Unicode 3.2 is the same in every Python, so an upgrade changes no stand-in of the letters that it has.
    script = unicodedata.ucd_3_2_0.name(letter, "").partition(" ")[0]
    return script, unicodedata.category(letter), _has_two_cases(letter), bisect(_EDGES, ord(letter))


@cache
def _alphabet(letter: str) -> str:
    """Returns the letters that may stand in for this one."""
    if letter.isascii():
        return ascii_lowercase
    return _alphabets(ord(letter) // _PLANE_SIZE)[_alphabet_key(letter)]


@cache
def _alphabets(plane: int) -> dict[tuple[str, str, bool, int], str]:
    """Sorts the letters of one Unicode plane into alphabets."""
    alphabets: dict[tuple[str, str, bool, int], list[str]] = {}
    characters = map(chr, range(plane * _PLANE_SIZE, (plane + 1) * _PLANE_SIZE))
    for letter in filter(_WORD.match, characters):
        alphabets.setdefault(_alphabet_key(letter), []).append(letter)
    return {key: "".join(letters) for key, letters in alphabets.items()}
