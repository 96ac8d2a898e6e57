"""Replaces the personal data in free text with the stand-ins that a study's key gives."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from casereplay.privacy.counterparts import Changes, replace_birth_date, replace_part, replace_phone, replace_word
from casereplay.privacy.dates import LOOSE_FORMS, dates_in
from casereplay.privacy.detector import Detector
from casereplay.privacy.escapes import apply_changes, unescaped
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
        changes: dict[int, str] = {}
        # Outside quotes, a backslash may be no escape: DOMAIN\tom has no tab.
        if plain.text != text and '"' not in text:
            changes.update(self._changes(text, own))
        plain_changes = dict(self._changes(plain.text, own))
        changes.update(plain.changes_in_source(plain_changes))
        if changes and text.lstrip().startswith(("{", "[")):
            _keep_json_valid(text, changes)
        return apply_changes(text, changes)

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

    def _changes(self, text: str, own: Sequence[ProtectedValue]) -> Changes:
        """Yields each position that changes, with what is written there. A later change replaces an earlier one."""
        spans = sorted(self.spans(text, own), key=lambda span: (span[0], -span[1]))
        parts = []
        replaced_up_to = 0
        piece = ""
        for start, end in spans:
            if end > replaced_up_to:
                first = max(start, replaced_up_to)
                piece = text[first:end]
                yield from enumerate(self.stand_ins.of(piece), first)
                yield from self._respelling_changes(text, (first, end), own)
                replaced_up_to = end
            # An e-mail address is one value, whatever it is made of.
            if "@" not in piece and (part := self.people.part(text[start:end], own)):
                parts.append((end - start, (start, end), part))
        for _, span, part in sorted(parts):
            yield from replace_part(text, span, part, self.stand_ins)
        if spans:
            yield from self._birth_date_changes(text, spans, own)

    def _respelling_changes(self, text: str, span: Span, own: Sequence[ProtectedValue]) -> Changes:
        """Yields the stand-in of a name or a phone number that a column has in another spelling."""
        piece = text[slice(*span)]
        if not re.search(r"[\d@]", piece) and not self.people.is_phrase(piece):
            for word in WORD.finditer(text, *span):
                yield from replace_word(word, self.people.name_in_columns(word[0], own), self.stand_ins)
        elif not any(map(str.isalpha, piece)) and (phones := self.people.phone_in_columns(piece)):
            yield from replace_phone(text, span, phones, self.stand_ins)

    def _birth_date_changes(self, text: str, spans: Sequence[Span], own: Sequence[ProtectedValue]) -> Changes:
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
                yield from replace_birth_date(written, written.format_replacement(old, self.stand_ins.of_date(old)))

    def _is_called_a_birth_date(self, text: str, first: int, last: int) -> bool:
        values = self.detector.find(text)
        return any(kind == "birth dates" and start < last and first < end for kind, start, end in values)


def _keep_json_valid(text: str, changes: dict[int, str]) -> None:
    """Drops the changes to literals such as `true`, and removes the zeros that a number would now start with."""
    for literal in _JSON_LITERAL.finditer(text):
        for position in range(*literal.span(1)):
            changes.pop(position, None)
    for match in _STRING_OR_NUMBER.finditer(text):
        if not match["number"]:
            continue
        for position in range(match.start("number"), match.end("number") - 1):
            if changes.get(position) != "0":
                break
            changes[position] = ""
