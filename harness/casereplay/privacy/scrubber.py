"""Replaces the personal data in free text with the stand-ins that a study's key gives."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from casereplay.privacy.detector import Detector
from casereplay.privacy.escapes import unescaped, with_letters
from casereplay.privacy.patterns import Span
from casereplay.privacy.people import People, Value
from casereplay.privacy.standins import StandIns

_JSON_LITERAL = re.compile(r"[:,\[]\s*(true|false|null|-?[\d.]+[eE][-+]?\d+)(?=\s*[,\]}])")


@dataclass(frozen=True)
class Scrubber:
    """Replaces the protected columns' values, and whatever else its detector finds."""

    stand_ins: StandIns
    people: People
    detector: Detector
    spared: Collection[str] = ()
    """Ids and numbers that scenes show unprotected. A stand-in for one would lead the agent nowhere."""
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

    def scrub(self, text: str, own: Sequence[Value] = ()) -> str:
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
        return with_letters(text, letters)

    def spans(self, text: str, own: Sequence[Value] = ()) -> list[Span]:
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

    def _letters(self, text: str, own: Sequence[Value]) -> Iterator[tuple[int, str]]:
        """Yields each position that changes, with its new character. A stand-in is as long as its value."""
        done = 0
        for start, end in sorted(self.spans(text, own), key=lambda span: (span[0], -span[1])):
            if end > done:
                first = max(start, done)
                yield from enumerate(self.stand_ins.of(text[first:end]), first)
                done = end
