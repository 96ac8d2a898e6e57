"""Finds each place where a text has one of the values, and writes its stand-in there."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache

from phonenumbers import NumberParseException, parse

from casereplay.model.words import folded
from casereplay.privacy.dates import BirthDateStandIns, as_date
from casereplay.privacy.escapes import apply_changes, unescaped
from casereplay.privacy.known import UNSPACED, matches, names_in, tokens_of
from casereplay.privacy.lookalikes import TOO_LONG_FOR_AN_AMOUNT, TOO_LONG_FOR_CHANCE, Occurrence
from casereplay.privacy.nested_values import NestedStandIns
from casereplay.privacy.words import GENERIC_WORDS, NOT_NAMES

_WIDE_GAP = re.compile(r"[\W_]{4}")
"""Matches a gap so wide that a search token by token would not cross it."""


class Replacer:
    """Replaces a fixed set of personal values, in their usual spellings, with stand-ins of the same length."""

    def __init__(self, values: Collection[str], texts: Iterable[str], key: bytes, insisted: Collection[str]) -> None:
        """Prepares the search and the stand-ins.

        `texts` are all the texts that will be redacted. The user named the `insisted` values, so those are replaced
        even where they look like an amount or an ordinary word.
        """
        dates = []
        self._values: set[str] = set()
        for value in values:
            if written := as_date(value):
                dates.append(written)
            elif tokens_of(value):
                self._values.add(value)
        self._birth_dates = BirthDateStandIns(dates, (unescaped(text).text for text in texts), key)
        self._insisted_keys = {_insisted_key(value) for value in insisted}
        self._spaced_keys = _spaced_keys(self._values)
        self._joined_keys = _joined_keys(self._spaced_keys, self._insisted_keys)
        self._verbatim_values = [value for value in self._values if _WIDE_GAP.search(value)]
        self._names = _single_words(self._spaced_keys)
        self._stand_in = cache(NestedStandIns(self._values, self._names, key).of)

    def text(self, text: str, key: str = "") -> str:
        """Returns the text with stand-ins. `key` is the JSON key whose value the text is, if any."""
        changes = dict(self._changes(text, key))
        plain = unescaped(text)
        if plain.text != text:
            plain_changes = dict(self._changes(plain.text, key))
            changes.update(plain.changes_in_source(plain_changes))
        return apply_changes(text, changes)

    def _changes(self, text: str, key: str) -> Iterator[tuple[int, str]]:
        """Yields each position with its new character. A longer value comes later, so it overwrites a shorter one."""
        spans = self._find_spans(text, key)
        for start, end in sorted(spans, key=lambda span: (span[1] - span[0], span[0])):
            yield from enumerate(self._stand_in(text[start:end]), start)
        for start, new_date in self._birth_dates.replacements(text):
            yield from enumerate(new_date, start)

    def _find_spans(self, text: str, key: str) -> set[tuple[int, int]]:
        candidates = {*matches(text, self._spaced_keys, " "), *matches(text, self._joined_keys, "")}
        spans = {span for span in candidates if self._should_replace(Occurrence.at(text, *span, key))}
        for value in self._verbatim_values:
            if value in text:
                spans.update(match.span() for match in re.finditer(re.escape(value), text))
        return spans

    def _should_replace(self, occurrence: Occurrence) -> bool:
        if _insisted_key(occurrence.text) in self._insisted_keys:
            is_part_of_a_figure = occurrence.text.isdigit() and occurrence.is_in_a_figure
            if not is_part_of_a_figure:
                return True
        return occurrence.is_personal(self._values, self._names)


def _insisted_key(value: str) -> str:
    """Returns the key of a value that the user named. A word must match exactly, and a number in any grouping."""
    if any(map(str.isalpha, value)):
        return value
    return "".join(tokens_of(value))


def _spaced_keys(values: Iterable[str]) -> list[str]:
    """Returns every form of the values, as tokens with spaces between them, in sorted order."""
    keys: set[str] = set()
    for value in values:
        keys.update(" ".join(tokens_of(form)) for form in _forms(value))
    return sorted(keys)


def _joined_keys(spaced_keys: Iterable[str], insisted_keys: Collection[str]) -> list[str]:
    """Returns the keys that are found however their digits are grouped. A short one would match by chance."""
    keys = {key.replace(" ", "") for key in spaced_keys if re.search(r"\d", key)}
    return sorted(key for key in keys if len(key) >= TOO_LONG_FOR_AN_AMOUNT or key in insisted_keys)


def _single_words(spaced_keys: Iterable[str]) -> set[str]:
    """Returns the keys that are one word, counting a name in a script without spaces as one."""
    words = {key.replace(" ", "") for key in spaced_keys if " " not in key or re.match(UNSPACED, key)}
    return {word for word in words if not word.isdigit()}


def _forms(value: str) -> Iterator[str]:
    """Yields the value, and each part of it that would identify someone by itself."""
    yield value
    for name in names_in(value, headed_as_name=False):
        is_ordinary_word = folded(name) in GENERIC_WORDS or folded(name) in NOT_NAMES
        if " " in name or not is_ordinary_word:
            yield name
            yield name.replace(" ", "")
    has_letters = re.search(r"[^\W\d]", value)
    if has_letters:
        yield from re.findall(rf"\d{{{TOO_LONG_FOR_CHANCE},}}", value)
    elif value.startswith("+"):
        with suppress(NumberParseException):
            national_number = str(parse(value).national_number)
            yield national_number
            yield f"0{national_number}"
