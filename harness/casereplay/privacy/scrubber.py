"""Replaces the personal data in free text."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from casereplay.privacy.kinds import Kind
from casereplay.privacy.known import Identifiers, Names
from casereplay.privacy.patterns import MAY_HOLD_ONE, Span, find
from casereplay.privacy.standins import StandIns


@dataclass(frozen=True)
class Scrubber:
    stand_ins: StandIns
    identifiers: Identifiers
    names: Names
    kinds: Collection[Kind]
    regions: Sequence[str]
    spared: Collection[str]
    """Ids and numbers that scenes show unprotected. A stand-in for one would lead the agent nowhere."""

    def scrub(self, text: str) -> str:
        parts, done = [], 0
        for start, end in sorted(self.spans(text), key=lambda span: (span[0], -span[1])):
            if end > done:
                parts += [text[done:start], self.stand_ins.of(text[max(start, done) : end])]
                done = end
        return "".join([*parts, text[done:]])

    def spans(self, text: str) -> list[Span]:
        """What it replaces. They may overlap."""
        if text.strip() in self.spared:
            return []
        found = [(start, end) for start, end in self._by_pattern(text) if text[start:end] not in self.spared]
        return [*found, *self.identifiers.find(text), *(self.names.find(text) if "names" in self.kinds else ())]

    def _by_pattern(self, text: str) -> Iterator[Span]:
        for kind in self.kinds if re.search(MAY_HOLD_ONE, text) else ():
            yield from find(kind, text, self.regions)
