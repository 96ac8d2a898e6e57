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


def replace_part(text: str, span: Span, part: ValuePart, stand_ins: StandIns) -> Changes:
    """Yields the stand-in of a part of a value, such as a postcode or a card's last digits."""
    digits = _DIGIT.findall(stand_ins.of(part.whole))[part.digits_before :]
    yield from enumerate(stand_ins.of(text[slice(*span)]), span[0])
    yield from zip(_positions(_DIGIT, text, span), digits, strict=False)
    spellings = address_spellings(part.whole)
    for word in WORD.finditer(text, *span):
        yield from replace_word(word, spellings.get(word_key(word[0]), ()), stand_ins)


def replace_word(word: re.Match[str], in_columns: Iterable[str], stand_ins: StandIns) -> Changes:
    """Yields the stand-in of the word as a column spells it, in the letter case that the text has."""
    spellings = sorted(in_columns)
    if not spellings or any(_same_letters(spelling, word[0]) for spelling in spellings):
        return
    old_letters = _LETTER.findall(word[0])
    new_letters = []
    for index, letter in enumerate(_LETTER.findall(stand_ins.of(spellings[0]))):
        old_letter = old_letters[min(index, len(old_letters) - 1)]
        if old_letter.isupper():
            new_letters.append(letter.upper())
        else:
            new_letters.append(letter.lower())
    yield from _spread(_positions(_LETTER, word.string, word.span()), "".join(new_letters))


def replace_phone(text: str, span: Span, in_columns: Sequence[str], stand_ins: StandIns) -> Changes:
    """Yields the stand-in of a phone number's national digits. The code before them stays as the text has it."""
    # The digits are compared from the last to the first, since only the endings agree.
    positions = _positions(_DIGIT, text, span)[::-1]
    digits = [text[position] for position in positions]
    shared_lengths = {phone: _shared_length(digits, _DIGIT.findall(phone)[::-1]) for phone in sorted(in_columns)}
    closest_phone = max(shared_lengths, key=shared_lengths.__getitem__)
    stand_in_digits = _DIGIT.findall(stand_ins.of(closest_phone))[::-1]
    new_ending = stand_in_digits[: shared_lengths[closest_phone]]
    yield from zip(positions, [*new_ending, *digits[len(new_ending) :]], strict=True)


def replace_birth_date(written: WrittenDate, new: str) -> Changes:
    """Yields a new date field by field, so that what separates the fields stays where it is."""
    match = written.match
    yield from enumerate(match[0], match.start())
    fields = _DATE_FIELD.finditer(match.string, *match.span())
    for old_field, new_field in zip(fields, _DATE_FIELD.findall(new), strict=True):
        yield from _spread(range(*old_field.span()), new_field)


def _shared_length(left: Sequence[str], right: Sequence[str]) -> int:
    differences = (index for index, (ours, theirs) in enumerate(zip(left, right, strict=False)) if ours != theirs)
    return next(differences, min(len(left), len(right)))


def _same_letters(left: str, right: str) -> bool:
    return re.findall(f"{LETTER}+", left.lower()) == re.findall(f"{LETTER}+", right.lower())


def _positions(pattern: re.Pattern[str], text: str, span: Span) -> list[int]:
    return [match.start() for match in pattern.finditer(text, *span)]


def _spread(positions: Sequence[int], new: str) -> Changes:
    """Yields one character for each position. The last position takes all that are left."""
    for index, position in enumerate(positions[:-1]):
        yield position, new[index : index + 1]
    yield positions[-1], new[len(positions) - 1 :]
