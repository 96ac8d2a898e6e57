"""Finds each place where a text has one of the values, and writes its stand-in there."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache

from phonenumbers import NumberParseException, parse

from casereplay.model.words import folded
from casereplay.privacy.dates import Birthdays, as_date
from casereplay.privacy.escapes import unescaped, with_letters
from casereplay.privacy.known import UNSPACED, matches, names_in, tokens_of
from casereplay.privacy.lookalikes import LONG, SURE, Occurrence
from casereplay.privacy.nested_values import NestedStandIns
from casereplay.privacy.words import FRAME, NOT_NAMES


class Replacer:
    def __init__(self, values: Collection[str], texts: Iterable[str], key: bytes, insisted: Collection[str]) -> None:
        """`texts` are all that it will be given. `insisted` values go even where they look like an amount or a word."""
        dates = {value: written for value in values if (written := as_date(value))}
        self._birthdays = Birthdays(dates.values(), (unescaped(text).text for text in texts), key)
        self._values = {value for value in values if value not in dates and tokens_of(value)}
        self._insisted = {_insistence(value) for value in insisted}
        spelled = {" ".join(tokens_of(form)) for value in self._values for form in _forms(value)}
        self._spaced = sorted(spelled)
        joined = {form.replace(" ", "") for form in spelled if re.search(r"\d", form)}
        self._joined = sorted(form for form in joined if len(form) >= LONG or form in self._insisted)
        # Their words lie too far apart to be found as words.
        self._verbatim = [value for value in self._values if re.search(r"[\W_]{4}", value)]
        words = {form.replace(" ", "") for form in spelled if " " not in form or re.match(UNSPACED, form)}
        self._names = {word for word in words if not word.isdigit()}
        self._stand_in = cache(NestedStandIns(self._values, self._names, key).of)

    def text(self, text: str, key: str = "") -> str:
        """`key` is the one that the text stands under, if any."""
        letters = dict(self._changes(text, key))
        if (plain := unescaped(text)).text != text:
            letters |= plain.changes(dict(self._changes(plain.text, key)))
        return with_letters(text, letters)

    def _changes(self, text: str, key: str) -> Iterator[tuple[int, str]]:
        """The longer value comes later, and so wins."""
        spans = {*matches(text, self._spaced, " "), *matches(text, self._joined, "")}
        spans = {span for span in spans if self._is_meant(Occurrence.at(text, *span, key))}
        for value in (value for value in self._verbatim if value in text):
            spans |= {found.span() for found in re.finditer(re.escape(value), text)}
        for start, end in sorted(spans, key=lambda span: (span[1] - span[0], span[0])):
            yield from enumerate(self._stand_in(text[start:end]), start)
        for start, new in self._birthdays.replacements(text):
            yield from enumerate(new, start)

    def _is_meant(self, seen: Occurrence) -> bool:
        if _insistence(seen.text) in self._insisted and not (seen.text.isdigit() and seen.is_in_a_figure):
            return True
        return seen.is_personal(self._values, self._names)


def _insistence(value: str) -> str:
    """A word is insisted on as it was written, and a figure however it is grouped."""
    return value if any(map(str.isalpha, value)) else "".join(tokens_of(value))


def _forms(value: str) -> Iterator[str]:
    """The value, and what of it would be known by itself."""
    yield value
    for name in names_in(value, headed_as_name=False):
        if " " in name or not (folded(name) in FRAME or folded(name) in NOT_NAMES):
            yield from (name, name.replace(" ", ""))
    if re.search(r"[^\W\d]", value):
        yield from re.findall(rf"\d{{{SURE},}}", value)
    elif value.startswith("+"):
        with suppress(NumberParseException):
            national = str(parse(value).national_number)
            yield from (national, f"0{national}")
