"""Gives a part or another spelling of a protected value its share of that value's stand-in.

An agent that compares a letter with the record must find that they agree, if the real ones did.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from casereplay.privacy.dates import WrittenDate
from casereplay.privacy.patterns import Span
from casereplay.privacy.people import ValuePart
from casereplay.privacy.spellings import WORD, address_spellings, word_key
from casereplay.privacy.standins import LETTER, StandIns

Changes: TypeAlias = Iterator[tuple[int, str]]
"""Positions in a text, each with what is written there instead. That may be no character, or several."""
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(LETTER)
_DATE_FIELD = re.compile(r"\d+|[A-Za-z]+")


def as_part(text: str, span: Span, part: ValuePart, stand_ins: StandIns) -> Changes:
    """Yields the stand-in of a part of a value, such as a postcode or a card's last digits."""
    digits = _DIGIT.findall(stand_ins.of(part.whole))[part.digits_before :]
    yield from enumerate(stand_ins.of(text[slice(*span)]), span[0])
    yield from zip(_positions(_DIGIT, text, span), digits, strict=False)
    spellings = address_spellings(part.whole)
    for word in WORD.finditer(text, *span):
        yield from as_word(word, spellings.get(word_key(word[0]), ()), stand_ins)


def as_word(word: re.Match[str], in_columns: Iterable[str], stand_ins: StandIns) -> Changes:
    """Yields the stand-in of the word as a column spells it, in the letter case that the text has."""
    old = _LETTER.findall(word[0])
    spellings = sorted(in_columns)
    if not spellings or any(_same_letters(spelling, word[0]) for spelling in spellings):
        return
    new = []
    for n, letter in enumerate(_LETTER.findall(stand_ins.of(spellings[0]))):
        is_capital = old[min(n, len(old) - 1)].isupper()
        new.append(letter.upper() if is_capital else letter.lower())
    yield from _spread(_positions(_LETTER, word.string, word.span()), "".join(new))


def as_phone(text: str, span: Span, in_columns: Sequence[str], stand_ins: StandIns) -> Changes:
    """Yields the stand-in of a phone number's national digits. The code before them stays as the text has it."""
    positions = _positions(_DIGIT, text, span)
    backwards = [text[position] for position in reversed(positions)]
    shared = {phone: _shared_length(backwards, _DIGIT.findall(phone)[::-1]) for phone in sorted(in_columns)}
    phone = max(shared, key=shared.__getitem__)
    new = _DIGIT.findall(stand_ins.of(phone))[::-1][: shared[phone]]
    yield from zip(reversed(positions), [*new, *backwards[len(new) :]], strict=True)


def as_birth_date(written: WrittenDate, new: str) -> Changes:
    """Yields a new date field by field, so that what separates the fields stays where it is."""
    found = written.match
    yield from enumerate(found[0], found.start())
    fields = _DATE_FIELD.finditer(found.string, *found.span())
    for old_field, new_field in zip(fields, _DATE_FIELD.findall(new), strict=True):
        yield from _spread(range(*old_field.span()), new_field)


def _shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    differences = (n for n, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(differences, min(len(one), len(other)))


def _same_letters(one: str, other: str) -> bool:
    return re.findall(f"{LETTER}+", one.lower()) == re.findall(f"{LETTER}+", other.lower())


def _positions(pattern: re.Pattern[str], text: str, span: Span) -> list[int]:
    return [found.start() for found in pattern.finditer(text, *span)]


def _spread(positions: Sequence[int], new: str) -> Changes:
    """Yields one character for each position. The last position takes all that are left."""
    for n, position in enumerate(positions[:-1]):
        yield position, new[n : n + 1]
    yield positions[-1], new[len(positions) - 1 :]
