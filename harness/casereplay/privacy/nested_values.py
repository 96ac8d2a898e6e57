"""Stand-ins for values that hold one another: a surname in an e-mail address, an account's number in an IBAN."""

import re
from collections.abc import Collection, Iterator
from hashlib import shake_256

from stdnum import iban

from casereplay.model.words import folded
from casereplay.privacy.cues import is_ip
from casereplay.privacy.shuffle import shuffled
from casereplay.privacy.standins import LETTER, StandIns
from casereplay.privacy.words import FRAME

_HEX = re.compile(r"(?i)(?=.*\d)[\da-f]{4}[\da-f:-]{12,}")
_PREFIXED = re.compile(r"([A-Za-z]{1,4})[-_]?\d{3}[\d-]*")
_TAIL, _INNER, _LONGEST, _TRIES = 4, 5, 40, 30
_OCTETS = {1: range(10), 2: range(10, 100), 3: range(100, 256)}


class NestedStandIns:
    def __init__(self, values: Collection[str], names: Collection[str], key: bytes) -> None:
        """`names` are the folded words that are replaced even where they stand alone."""
        self._key, self._names, self._stand_ins = key, names, StandIns(key)
        prefixes = {folded(found[1]) for found in map(_PREFIXED.fullmatch, values) if found}
        self._kept = (FRAME | prefixes).difference(names)
        self._numbers: dict[str, str] = {}
        self._used: set[str] = set()
        codes = {_digits(value): value for value in sorted(values) if _is_code(value)}
        wanted = {
            *codes,
            *(_digits(run) for value in values if not _is_code(value) for run in re.findall(r"\d+", value)),
        }
        for digits in sorted(wanted - {""}, key=lambda digits: (-len(digits), digits)):
            if digits not in self._numbers:
                self._number(digits, codes.get(digits, digits), wanted)

    def of(self, text: str) -> str:
        if is_ip(text) and ":" not in text:
            return re.sub(r"\d+", lambda octet: self._octet(octet[0]), text)
        if iban.is_valid(text, check_country=False) and text[:2].isalpha():
            # Its letters are the country's and the bank's, and stay.
            new = self._with_digits(text, self._new_digits(_digits(text)))
            return new[:2] + iban.calc_check_digits(new) + new[4:] if new[2:4].isdigit() else new
        if (digits := _digits(text)) in self._numbers:
            new = self._with_digits(text, self._numbers[digits])
        else:
            new = re.sub(r"\d+", lambda run: self._with_digits(run[0], self._new_digits(_digits(run[0]))), text)
        if _HEX.fullmatch(text):
            noise = iter(shake_256(self._key + text.lower().encode()).digest(len(text)))
            return re.sub("(?i)[a-f]", lambda old: ("abcdef" if old[0].islower() else "ABCDEF")[next(noise) % 6], new)
        new = re.sub(f"{LETTER}+", lambda word: word[0] if folded(word[0]) in self._kept else self._word(word[0]), new)
        return new if new != text else self._stand_ins.of(text)

    def _word(self, word: str) -> str:
        """A name keeps its stand-in where it is joined to another word, as in `miali`, or in Chinese."""
        for cut in range(min(len(word), _LONGEST) - 1, 0, -1):
            for head, tail in (word[:cut], word[cut:]), (word[:-cut], word[-cut:]):
                known = [part for part in (head, tail) if folded(part) in self._names]
                if len(known) == 2 or any(len(part) > 2 or not part.isascii() for part in known):
                    return self._word(head) + self._word(tail)
        return self._stand_ins.of(word)

    def _number(self, digits: str, written: str, wanted: Collection[str]) -> None:
        """A number within this one takes its stand-in from this one's, which keeps this one's check digit true."""
        inner = [(part, at) for part, at in _within(digits) if part in wanted and part not in self._numbers]
        for _ in range(_TRIES):
            new = _digits(written := self._stand_ins.of(written))
            parts = {part: new[at : at + len(part)] for part, at in [(digits, 0), *inner]}
            if all(self._will_do(old, part) for old, part in parts.items()):
                break
        else:
            parts = {digits: self._stand_ins.of(digits)}
        self._numbers |= parts
        self._used.update(parts.values())
        if written.startswith("+"):  # its national forms
            for cut in 1, 2, 3:
                for zero in "", "0":
                    self._numbers.setdefault(zero + digits[cut:], zero + parts[digits][cut:])

    def _will_do(self, old: str, new: str) -> bool:
        # A number in JSON cannot start with a zero.
        return new != old and new not in self._used and (old[0] == "0" or new[0] != "0")

    def _new_digits(self, digits: str) -> str:
        return self._numbers.get(digits) or self._stand_ins.of(digits)

    def _octet(self, old: str) -> str:
        octets = _OCTETS[len(old)]
        return str(octets[shuffled(self._key, octets.index(int(old)), len(octets))])

    @staticmethod
    def _with_digits(text: str, digits: str) -> str:
        new = iter(digits)
        return re.sub(r"\d", lambda old: chr(ord(old[0]) - int(old[0]) + int(next(new))), text)


def _digits(text: str) -> str:
    return "".join(str(int(digit)) for digit in re.findall(r"\d", text))


def _is_code(value: str) -> bool:
    """Its digits are one number, however they are grouped. Those of an address are several."""
    return not re.search(r"[^\W\d_A-Z]{3}", value)


def _within(digits: str) -> Iterator[tuple[str, int]]:
    if _TAIL < len(digits) <= _LONGEST:
        yield digits[-_TAIL:], len(digits) - _TAIL
        for size in range(_INNER, len(digits)):
            yield from ((digits[at : at + size], at) for at in range(len(digits) - size + 1))
