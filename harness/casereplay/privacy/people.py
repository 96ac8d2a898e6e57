"""Finds the values of the protected columns in free text, in their usual spellings.

Among many customers, someone is called Price and someone was born on any given day. So a value that could be anything
else is found only in the texts of the person who has it. A full name or a street address is found in every text.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import pairwise, permutations
from typing import NamedTuple

from casereplay.privacy import cues
from casereplay.privacy.cues import follows_birth_cue
from casereplay.privacy.dates import LOOSE_FORMS, WrittenDate, dates_in
from casereplay.privacy.kinds import Kind
from casereplay.privacy.known import UNSPACED, Identifiers, is_identifier, matches, tokens_of
from casereplay.privacy.lookalikes import is_amount, is_month_or_verb
from casereplay.privacy.patterns import Span, is_day_or_amount
from casereplay.privacy.spellings import (
    WORD,
    address_parts,
    joined_surnames,
    name_words,
    phone_key,
    phrase_keys,
    word_key,
    word_spellings,
)
from casereplay.privacy.words import COMMON_WORDS, GENERIC_WORDS, TITLES

_BETWEEN_NAMES = re.compile(r"\s{1,3}|\s?,\s?|[._/-]")
_AFTER_INITIAL = re.compile(r"\.?\s?")
_AFTER_TITLE = re.compile(rf"(?i)\b({'|'.join(sorted(TITLES))}|dear)\.? \Z")
_DIGIT_GROUPS = re.compile(r"(?<![\w.-])(?:\+ ?)?\(?\d[\d \xa0()./-]{5,}\d|(?<=[a-z][.-])\d[\d ]{7,}\d")
_FEWEST_PHONE_DIGITS = 7
_MOST_PHONE_DIGITS = 17
_MOST_DIGITS_WITHOUT_PREFIX = 12
_MOST_NAME_WORDS = 12
_SHORTEST_LONE_WORD = 4
_SHORTEST_JOINED_NAME = 9
_LAST_DIGITS = 4


class ProtectedValue(NamedTuple):
    """A protected value. The parts of a name that are in several columns come as one value."""

    kind: Kind
    text: str


class ValuePart(NamedTuple):
    """A place in a protected value."""

    whole: str
    digits_before: int


class Spellings:
    """The keys by which some people's values are recognised."""

    def __init__(self, values: Iterable[ProtectedValue]) -> None:
        self.words: set[str] = set()
        self.pairs: set[str] = set()
        """Two words of one name, or an initial and a word, with a space between them."""
        self.dates: set[date] = set()
        self.phones: dict[str, list[str]] = {}
        self.in_columns: dict[str, tuple[str, ...]] = {}
        """How the columns spell a word of a name, by the key of each spelling that a text may have."""
        self.parts: dict[str, ValuePart] = {}
        """The parts of addresses and the last digits of cards and accounts, by their tokens joined together."""
        self.codes: set[str] = set()
        self.distinctive_phrases: set[str] = set()
        """These belong to one person, whichever text has them."""
        self.phrases: set[str] = set()
        """These could mean something else, so they are looked for only in their owner's texts."""
        for value in values:
            self._add(value)

    def _add(self, value: ProtectedValue) -> None:
        kind, text = value
        if kind == "names":
            self._add_name(text)
        elif kind == "addresses":
            self._add_address(text)
        elif kind == "birth dates":
            for written in dates_in(text):
                self.dates.update(written.readings)
        elif kind == "phones":
            key = phone_key(text)
            if len(key) >= _FEWEST_PHONE_DIGITS:
                self.phones.setdefault(key, []).append(text)
        elif is_identifier(text):
            self.codes.add(text)
            digits = re.sub(r"\D", "", text)
            if kind in ("cards", "accounts") and len(digits) > _LAST_DIGITS:
                self._add_part(digits[-_LAST_DIGITS:], ValuePart(text, len(digits) - _LAST_DIGITS))
        else:
            self._add_phrase(kind, text)

    def _add_phrase(self, kind: Kind, text: str) -> None:
        tokens = tokens_of(text)
        if COMMON_WORDS.issuperset(tokens) or text.isdigit():
            return
        if len(tokens) > 1 or kind == "ids":
            self.distinctive_phrases.add(" ".join(tokens))
        else:
            self.phrases.add(" ".join(tokens))

    def _add_part(self, key: str, part: ValuePart) -> None:
        """Of several values with this part, the shortest is kept, since a column may hold the part by itself."""
        self.parts[key] = min(part, self.parts.get(key, part), key=lambda candidate: (len(candidate.whole), candidate))

    def _add_name(self, name: str) -> None:
        if not name.isascii() and re.search(UNSPACED, name):
            parts = [name, "".join(reversed(name.split()))]
            self.distinctive_phrases.update(" ".join(tokens_of(part)) for part in parts if len(part) > 1)
            self.phrases.update(" ".join(tokens_of(part)) for part in name.split() if len(part) > 1)
            return
        words = name_words(name)[:_MOST_NAME_WORDS]
        self.words.update(word for word in words if len(word) > 1)
        if len(words) > 1 and len(words[0] + words[-1]) >= _SHORTEST_JOINED_NAME:
            self.words.add(words[0] + words[-1])
        self.words.update(joined_surnames(name))
        for key, piece in word_spellings(name):
            known = self.in_columns.get(key, ())
            if key in self.words and piece not in known:
                self.in_columns[key] = (*known, piece)
        for first, second in permutations(words, 2):
            self.pairs.update((f"{first} {second}", f"{first[0]} {second}"))

    def _add_address(self, address: str) -> None:
        whole = _join_tokens(address)
        for part in dict.fromkeys(address_parts(address)):
            tokens = tokens_of(part)
            keys = phrase_keys(part)
            before = whole[: whole.find(_join_tokens(part))]
            place = ValuePart(address, sum(map(str.isdigit, before)))
            for key in keys:
                self._add_part(key.replace(" ", ""), place)
            words = [token for token in tokens if not token.isdigit() and token not in GENERIC_WORDS]
            has_number = any(map(str.isdigit, tokens))
            if has_number and words and max(map(len, words)) <= 2 and len(tokens) > 2:  # This is a postcode.
                self.codes.add(part)
            elif has_number and words:
                self.distinctive_phrases.update(keys)
            elif len(tokens) > 1 or (len(part) >= _SHORTEST_LONE_WORD and tokens and tokens[0] not in COMMON_WORDS):
                self.phrases.update(keys)


class People:
    """Finds the protected values of everyone in a study."""

    def __init__(
        self, values: Iterable[ProtectedValue], *, spared: Iterable[str] = (), ordinary: Collection[str] = ()
    ) -> None:
        """`spared` words are never names. `ordinary` words are those that the study's texts often use in lower case."""
        self._everyone = Spellings(values)
        self._spared = {word_key(word) for text in spared for word in WORD.findall(text)}
        self._ordinary = COMMON_WORDS.union(ordinary)
        self._identifiers = Identifiers(self._everyone.codes)
        self._phrases = sorted(self._everyone.distinctive_phrases)
        self._owned_phrases = sorted(self._everyone.phrases)

    def find(self, text: str) -> Iterator[Span]:
        """Yields the values that are personal whoever the text is about."""
        yield from self._identifiers.find(text)
        yield from matches(text, self._phrases, " ")
        yield from self._find_names(text, self._everyone, is_own=False)
        if self._everyone.phones:
            yield from self._find_phones(text)
        for start, end in _find_dates(text, self._everyone.dates):
            if follows_birth_cue(text, start):
                yield start, end

    def depends_on_owner(self, text: str) -> bool:
        """Says whether more could be found in a text by knowing whom it is about."""
        return (
            not self._everyone.words.isdisjoint(map(word_key, WORD.findall(text)))
            or self._may_have_phrase(text)
            or any(_find_dates(text, self._everyone.dates))
            or self._has_a_part(text)
        )

    def _has_a_part(self, text: str) -> bool:
        """Neighbours share a postcode, and it has another stand-in in the address of each."""
        if not self._everyone.parts or not re.search(r"\d", text):
            return False
        spans = [*self._identifiers.find(text), *matches(text, self._phrases, " "), *_find_last_digits(text)]
        return any(_join_tokens(text[start:end]) in self._everyone.parts for start, end in spans)

    def part(self, written: str, own: Sequence[ProtectedValue]) -> ValuePart | None:
        """Returns the place that a piece of text has in a protected value. An owner's value comes first."""
        key = _join_tokens(written)
        if key not in self._everyone.parts:
            return None
        if part := _spellings(tuple(own)).parts.get(key):
            return part
        if key.isdigit():
            return None
        return self._everyone.parts[key]

    def name_in_columns(self, word: str, own: Sequence[ProtectedValue]) -> Sequence[str]:
        """Returns how the columns spell a word of a name. An owner's name comes first."""
        key = word_key(word)
        names = tuple(value for value in own if value.kind == "names")
        return _spellings(names).in_columns.get(key) or self._everyone.in_columns.get(key, ())

    def phone_in_columns(self, written: str) -> Sequence[str]:
        """Returns the protected phone numbers that end as this one does."""
        return self._everyone.phones.get(phone_key(written), ())

    def is_phrase(self, written: str) -> bool:
        """Says whether a piece of text is a protected value of several words, such as an employer."""
        return " ".join(tokens_of(written)) in self._everyone.distinctive_phrases

    def birth_date(self, written: WrittenDate, own: Sequence[ProtectedValue]) -> date | None:
        """Returns the reading of a date on which an owner was born, or else anyone if the text says "born"."""
        own_dates = _spellings(tuple(value for value in own if value.kind == "birth dates")).dates
        for day in written.readings:
            if day in own_dates:
                return day
        if follows_birth_cue(written.match.string, written.match.start()):
            return next((day for day in written.readings if day in self._everyone.dates), None)
        return None

    def _may_have_phrase(self, text: str) -> bool:
        return any(matches(text, self._owned_phrases, " "))

    def find_own(self, text: str, values: Iterable[ProtectedValue]) -> Iterator[Span]:
        """Yields the further places that have these values, which are those of the people whom the text is about."""
        if not self._may_have_phrase(text):  # An address takes long to spell out, and few texts have one.
            values = [value for value in values if value.kind != "addresses"]
        own = _spellings(tuple(values))
        if own.parts:
            yield from (span for span in _find_last_digits(text) if text[slice(*span)] in own.parts)
        yield from self._find_names(text, own, is_own=True)
        yield from _find_dates(text, own.dates)
        for start, end in matches(text, sorted(own.phrases), " "):
            if not (text[start:end].isdigit() and is_amount(text[:start], text[end:])):
                yield start, end

    def find_rare_words(self, text: str) -> Iterator[Span]:
        """Yields each word of anyone's name that is no ordinary word, for a text that could be about anyone."""
        for word in WORD.finditer(text):
            key = word_key(word[0])
            is_rare = key not in self._ordinary and key not in self._spared and len(key) >= _SHORTEST_LONE_WORD
            if is_rare and key in self._everyone.words:
                yield word.span()

    def _find_names(self, text: str, known: Spellings, *, is_own: bool) -> Iterator[Span]:
        if not known.words:
            return
        words = [word for word in WORD.finditer(text) if len(word[0]) == 1 or word_key(word[0]) in known.words]
        spans = [word.span() for word in words if self._is_name_alone(word, is_own=is_own)]
        for first, second in pairwise(words):
            if self._are_one_name(first, second, known, is_own=is_own):
                spans += [first.span(), second.span()]
        yield from (span for span in spans if word_key(text[slice(*span)]) not in self._spared)

    def _is_name_alone(self, word: re.Match[str], *, is_own: bool) -> bool:
        """Says whether a word of a known name is used as a name here, without help from its neighbours."""
        written = word[0]
        text = word.string
        if len(written) == 1:
            return False
        key = word_key(written)
        before = text[max(word.start() - 20, 0) : word.start()]
        if written.islower():
            if key in self._ordinary:
                return is_own and _AFTER_TITLE.search(before) is not None
            return is_own
        if _AFTER_TITLE.search(before):
            return is_own or key not in GENERIC_WORDS
        if is_own:
            return not is_month_or_verb(key, before, text[word.end() : word.end() + 20])
        # A cell of one word is a town, a shop or a status more often than it is a stranger's name.
        return key not in self._ordinary and len(key) >= _SHORTEST_LONE_WORD and written != text.strip()

    def _are_one_name(self, first: re.Match[str], second: re.Match[str], known: Spellings, *, is_own: bool) -> bool:
        """Says whether two neighbouring words, of which one may be an initial, are parts of one known name."""
        gap = first.string[first.end() : second.start()]
        if len(first[0]) == 1:
            return bool(_AFTER_INITIAL.fullmatch(gap)) and self._is_initial_of(first, second, known, is_own=is_own)
        if not _BETWEEN_NAMES.fullmatch(gap):
            return False
        if len(second[0]) == 1:
            return self._is_initial_of(second, first, known, is_own=is_own)
        keys = [word_key(first[0]), word_key(second[0])]
        if " ".join(keys) not in known.pairs:
            return False
        plain = [key in self._ordinary and word[0].islower() for key, word in zip(keys, (first, second), strict=True)]
        if first[0].islower() != second[0].islower():
            return not any(plain)  # "Smith will call" has no Will in it.
        return is_own or not all(plain)

    def _is_initial_of(self, initial: re.Match[str], word: re.Match[str], known: Spellings, *, is_own: bool) -> bool:
        """Says whether a letter is an initial of the name beside it. "A" and "I" need more evidence than others."""
        key = word_key(word[0])
        if f"{word_key(initial[0])} {key}" not in known.pairs or len(key) == 1:
            return False
        text = initial.string
        if text[max(initial.start() - 1, 0) : initial.start()] in ("'", "\u2019"):
            return False
        has_stop = text[initial.end() : initial.end() + 1] == "."
        if initial[0] in "AaIi" and not has_stop:
            return is_own and initial[0].isupper() and not word[0].islower() and initial.start() < word.start()
        if word[0].islower() or initial[0].islower():
            return is_own and key not in self._ordinary
        return is_own or has_stop or key not in self._ordinary

    def _find_phones(self, text: str) -> Iterator[Span]:
        """Another number may stand next to a phone number, so each group of digits may be its first or its last."""
        for run in _DIGIT_GROUPS.finditer(text):
            groups = list(re.compile(r"\+?\(?\d+").finditer(text, *run.span()))
            for index, first in enumerate(groups):
                for last in groups[index : index + _FEWEST_PHONE_DIGITS]:
                    written = text[first.start() : last.end()]
                    is_short = sum(map(str.isdigit, written)) <= _MOST_PHONE_DIGITS
                    has_prefix = written[0] in "+(0" or len(re.sub(r"\D", "", written)) <= _MOST_DIGITS_WITHOUT_PREFIX
                    is_known = is_short and has_prefix and phone_key(written) in self._everyone.phones
                    if is_known and not is_day_or_amount(written):
                        yield first.start(), last.end()


@lru_cache(maxsize=16)
def _spellings(values: tuple[ProtectedValue, ...]) -> Spellings:
    return Spellings(values)


def _join_tokens(text: str) -> str:
    return "".join(tokens_of(text))


def _find_last_digits(text: str) -> list[Span]:
    """Returns the places of four digits after words such as "ending in"."""
    return [(start, end) for _, start, end in cues.find(text, ["cards"], ())]


def _find_dates(text: str, days: set[date]) -> Iterator[Span]:
    if days:
        yield from (written.match.span() for written in _written_dates(text) if not days.isdisjoint(written.readings))


@lru_cache(maxsize=4)
def _written_dates(text: str) -> list[WrittenDate]:
    """Returns the dates of a text, which several searches read in turn."""
    return list(dates_in(text, LOOSE_FORMS))
