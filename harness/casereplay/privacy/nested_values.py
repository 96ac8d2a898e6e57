"""Stand-ins for values that hold one another: a surname in an e-mail address, an account's number in an IBAN."""

import re
from collections.abc import Collection, Iterator, Mapping
from hashlib import shake_256

from stdnum import iban

from casereplay.model.words import folded
from casereplay.privacy.cues import is_ip
from casereplay.privacy.shuffle import permute
from casereplay.privacy.standins import LETTER, StandIns, ascii_digits, replace_digits
from casereplay.privacy.words import GENERIC_WORDS

_HEX_ID = re.compile(r"(?i)(?=.*\d)[\da-f]{4}[\da-f:-]{12,}")
_PREFIXED_ID = re.compile(r"(?P<prefix>[A-Za-z]{1,4})[-_]?\d{3}[\d-]*")
_LAST_DIGITS = 4
_SHORTEST_INNER_NUMBER = 5
_LONGEST_SEARCHED = 40
"""Inner numbers and names are looked for in at most this many characters."""
_MOST_ATTEMPTS = 30
_COUNTRY_CODE_LENGTHS = (1, 2, 3)
_OCTETS_BY_LENGTH = {1: range(10), 2: range(10, 100), 3: range(100, 256)}


class NestedStandIns:
    """Gives stand-ins such that, if one value is part of another, its stand-in is part of the other's stand-in."""

    def __init__(self, values: Collection[str], names: Collection[str], key: bytes) -> None:
        """`names` are the folded words that are replaced even where they stand alone."""
        self._key = key
        self._names = names
        self._stand_ins = StandIns(key)
        prefixes = {folded(match["prefix"]) for match in map(_PREFIXED_ID.fullmatch, values) if match}
        self._kept_words = (GENERIC_WORDS | prefixes).difference(names)
        self._new_numbers: dict[str, str] = {}
        self._used_numbers: set[str] = set()
        numbers = _collect_numbers(values)
        # The longest come first, so that a number inside another takes its stand-in from that one's.
        for digits in sorted(numbers, key=lambda digits: (-len(digits), digits)):
            if digits not in self._new_numbers:
                self._assign_number(digits, numbers)

    def of(self, text: str) -> str:
        """Returns the stand-in of a value, or of a part of one."""
        if is_ip(text) and ":" not in text:
            return re.sub(r"\d+", self._replace_octet, text)
        if iban.is_valid(text, check_country=False) and text[:2].isalpha():
            return self._replace_iban(text)
        if ascii_digits(text) in self._new_numbers:
            new = self._replace_number(text)
        else:
            new = re.sub(r"\d+", lambda run: self._replace_number(run[0]), text)
        if _HEX_ID.fullmatch(text):
            return self._replace_hex_letters(new, original=text)
        new = re.sub(f"{LETTER}+", self._replace_unless_kept, new)
        if new == text:  # It has only words that are usually kept, but a value must not stand for itself.
            return self._stand_ins.of(text)
        return new

    def _replace_octet(self, octet: re.Match[str]) -> str:
        octets = _OCTETS_BY_LENGTH[len(octet[0])]
        index = permute(self._key, octets.index(int(octet[0])), len(octets))
        return str(octets[index])

    def _replace_iban(self, text: str) -> str:
        """The letters name the country and the bank, so they stay. The check digits are made valid again."""
        new = self._replace_number(text)
        if not new[2:4].isdigit():
            return new
        return new[:2] + iban.calc_check_digits(new) + new[4:]

    def _replace_number(self, text: str) -> str:
        digits = ascii_digits(text)
        new_digits = self._new_numbers.get(digits) or self._stand_ins.of(digits)
        return replace_digits(text, new_digits)

    def _replace_hex_letters(self, text: str, *, original: str) -> str:
        """Replaces a to f with others of those letters, so that a UUID is still a UUID."""
        random_bytes = iter(shake_256(self._key + original.lower().encode()).digest(len(original)))

        def next_letter(old: re.Match[str]) -> str:
            letter = "abcdef"[next(random_bytes) % 6]
            if old[0].islower():
                return letter
            return letter.upper()

        return re.sub("(?i)[a-f]", next_letter, text)

    def _replace_unless_kept(self, word: re.Match[str]) -> str:
        if folded(word[0]) in self._kept_words:
            return word[0]
        return self._replace_word(word[0])

    def _replace_word(self, word: str) -> str:
        """A name keeps its stand-in where it is joined to another word, as in `miali`, or in Chinese."""
        for length in range(min(len(word), _LONGEST_SEARCHED) - 1, 0, -1):
            for cut in (length, -length):
                head = word[:cut]
                tail = word[cut:]
                names = [part for part in (head, tail) if folded(part) in self._names]
                # One name of one or two Latin letters could be there by chance.
                if len(names) == 2 or any(len(name) > 2 or not name.isascii() for name in names):
                    return self._replace_word(head) + self._replace_word(tail)
        return self._stand_ins.of(word)

    def _assign_number(self, digits: str, numbers: Mapping[str, str]) -> None:
        """Chooses the stand-in of a number, and cuts from it the stand-ins of the numbers inside it.

        Working from the outside in keeps the outer number's check digit valid.
        """
        places = [(digits, 0)]
        for inner, start in _inner_numbers(digits):
            if inner in numbers and inner not in self._new_numbers:
                places.append((inner, start))
        candidate = numbers[digits]
        for _ in range(_MOST_ATTEMPTS):
            candidate = self._stand_ins.of(candidate)
            new_digits = ascii_digits(candidate)
            assigned = {old: new_digits[start : start + len(old)] for old, start in places}
            if all(self._is_usable(old, new) for old, new in assigned.items()):
                break
        else:
            assigned = {digits: self._stand_ins.of(digits)}
        self._new_numbers.update(assigned)
        self._used_numbers.update(assigned.values())
        if candidate.startswith("+"):
            self._assign_national_forms(digits, assigned[digits])

    def _assign_national_forms(self, old: str, new: str) -> None:
        """Gives a phone number the same stand-in without its country code, with or without a leading zero."""
        for length in _COUNTRY_CODE_LENGTHS:
            self._new_numbers.setdefault(old[length:], new[length:])
            self._new_numbers.setdefault("0" + old[length:], "0" + new[length:])

    def _is_usable(self, old: str, new: str) -> bool:
        if new == old or new in self._used_numbers:
            return False
        # A number in JSON cannot start with a zero.
        return old[0] == "0" or new[0] != "0"


def _collect_numbers(values: Collection[str]) -> dict[str, str]:
    """Maps the digits of each number in the values to the number as it is written."""
    numbers: dict[str, str] = {}
    for value in sorted(values):
        if _is_one_number(value):
            numbers[ascii_digits(value)] = value
            continue
        for run in re.findall(r"\d+", value):
            digits = ascii_digits(run)
            numbers.setdefault(digits, digits)
    numbers.pop("", None)
    return numbers


def _is_one_number(value: str) -> bool:
    """Says whether a value's digits are one number, however they are grouped. Those of an address are several."""
    return not re.search(r"[^\W\d_A-Z]{3}", value)


def _inner_numbers(digits: str) -> Iterator[tuple[str, int]]:
    """Yields a number's last four digits and each longer run of its digits, with where each starts."""
    if not _LAST_DIGITS < len(digits) <= _LONGEST_SEARCHED:
        return
    yield digits[-_LAST_DIGITS:], len(digits) - _LAST_DIGITS
    for length in range(_SHORTEST_INNER_NUMBER, len(digits)):
        for start in range(len(digits) - length + 1):
            yield digits[start : start + length], start
