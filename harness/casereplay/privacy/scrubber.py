"""Replaces the personal data in free text with the stand-ins that a study's key gives."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from casereplay.privacy.counterparts import Changes, as_birth_date, as_part, as_phone, as_word
from casereplay.privacy.dates import LOOSE_FORMS, dates_in
from casereplay.privacy.detector import Detector
from casereplay.privacy.escapes import unescaped, with_letters
from casereplay.privacy.patterns import Span
from casereplay.privacy.people import People, ProtectedValue
from casereplay.privacy.spellings import WORD
from casereplay.privacy.standins import StandIns

_JSON_LITERAL = re.compile(r"[:,\[]\s*(true|false|null|-?[\d.]+[eE][-+]?\d+)(?=\s*[,\]}])")
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"|[:,\[]\s*(?P<number>[1-9]\d+)(?=\s*[,\]}])')


@dataclass(frozen=True)
class Scrubber:
    """Replaces the protected columns' values, and whatever else its detector finds."""

    stand_ins: StandIns
    people: People
    detector: Detector
    spared: Collection[str] = ()
    """Ids and numbers that scenes show unprotected. A stand-in for one would lead the agent nowhere."""
    shown_dates: Collection[str] = ()
    """Dates in pseudonymised columns of text. They keep the stand-in that the column shows, which is no date."""
    is_strict: bool = False
    """Whether a text could be about anyone, so that a rare word of any name is replaced in any letter case."""

    def read_ahead(self, texts: Iterable[str]) -> None:
        """Lets the detector read many texts at once."""
        self.detector.read_ahead(unescaped(text).text for text in texts if text.strip() not in self.spared)

    def depends_on_owner(self, text: str) -> bool:
        """Says whether `scrub` could replace more if it were told whom the text is about."""
        if text.strip() in self.spared:
            return False
        return any(map(self.people.depends_on_owner, {text, unescaped(text).text}))

    def scrub(self, text: str, own: Sequence[ProtectedValue] = ()) -> str:
        """Returns the text with stand-ins. `own` are the values of the people whom it is about. JSON stays valid."""
        plain = unescaped(text)
        letters: dict[int, str] = {}
        # Outside quotes, a backslash may be no escape: DOMAIN\tom has no tab.
        if plain.text != text and '"' not in text:
            letters.update(self._letters(text, own))
        letters.update(plain.changes(dict(self._letters(plain.text, own))))
        if letters and text.lstrip().startswith(("{", "[")):
            for literal in _JSON_LITERAL.finditer(text):
                for position in range(*literal.span(1)):
                    letters.pop(position, None)
            letters.update(dict.fromkeys(list(_leading_zeros(text, letters)), ""))
        return with_letters(text, letters)

    def spans(self, text: str, own: Sequence[ProtectedValue] = ()) -> list[Span]:
        """Returns the places that it replaces, which may overlap."""
        if text.strip() in self.spared:
            return []
        spans = list(self.people.find(text))
        if own:
            spans += self.people.find_own(text, own)
        if self.is_strict:
            spans += self.people.find_rare_words(text)
        for kind, start, end in self.detector.find(text):
            value = text[start:end]
            if value in self.spared:
                continue
            spans.append((start, end))
            if kind == "names" and len(value) > 1:  # A name may be recognised at only one of its mentions.
                spans += [again.span() for again in re.finditer(rf"\b{re.escape(value)}\b", text)]
        return spans

    def _letters(self, text: str, own: Sequence[ProtectedValue]) -> Changes:
        """Yields each position that changes, with what is written there. A later change replaces an earlier one."""
        spans = sorted(self.spans(text, own), key=lambda span: (span[0], -span[1]))
        parts = []
        done = 0
        piece = ""
        for start, end in spans:
            if end > done:
                first = max(start, done)
                piece = text[first:end]
                yield from enumerate(self.stand_ins.of(piece), first)
                yield from self._respelled(text, (first, end), own)
                done = end
            # An e-mail address is one value, whatever it is made of.
            if "@" not in piece and (part := self.people.part(text[start:end], own)):
                parts.append((end - start, (start, end), part))
        for _, span, part in sorted(parts):
            yield from as_part(text, span, part, self.stand_ins)
        if spans:
            yield from self._birth_dates(text, spans, own)

    def _respelled(self, text: str, span: Span, own: Sequence[ProtectedValue]) -> Changes:
        """Yields the stand-in of a name or a phone number that a column has in another spelling."""
        piece = text[slice(*span)]
        if not re.search(r"[\d@]", piece) and not self.people.is_phrase(piece):
            for word in WORD.finditer(text, *span):
                yield from as_word(word, self.people.name_in_columns(word[0], own), self.stand_ins)
        elif not any(map(str.isalpha, piece)) and (phones := self.people.phone_in_columns(piece)):
            yield from as_phone(text, span, phones, self.stand_ins)

    def _birth_dates(self, text: str, spans: Sequence[Span], own: Sequence[ProtectedValue]) -> Changes:
        """Yields another date for each birth date. A sort code or an id may look like one, and is not."""
        for written in dates_in(text, LOOSE_FORMS):
            first, last = written.match.span()
            is_replaced = any(start < last and first < end for start, end in spans)
            if not is_replaced or written.match[0] in self.shown_dates:
                continue
            old = self.people.birth_date(written, own)
            if old is None and self._is_called_a_birth_date(text, first, last):
                old = next(iter(written.readings))
            if old is not None:
                yield from as_birth_date(written, written.shown(old, self.stand_ins.of_date(old)))

    def _is_called_a_birth_date(self, text: str, first: int, last: int) -> bool:
        found = self.detector.find(text)
        return any(kind == "birth dates" and start < last and first < end for kind, start, end in found)


def _leading_zeros(text: str, letters: Mapping[int, str]) -> Iterator[int]:
    """Yields the positions at which a number would now start with a zero, which JSON does not allow."""
    for found in _STRING_OR_NUMBER.finditer(text):
        if found["number"]:
            positions = range(found.start("number"), found.end("number") - 1)
            yield from takewhile(lambda position: letters.get(position) == "0", positions)
