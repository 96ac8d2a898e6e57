"""Finds anyone's personal data in free text. `protect`, incident redaction and bundles all ask here."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, TypeAlias

from casereplay.privacy import cues, patterns, prose
from casereplay.privacy.kinds import BY_FORM, IN_PROSE, Kind
from casereplay.privacy.patterns import FoundValue
from casereplay.privacy.words import NOT_NAMES

DETECTOR_VARIABLE = "CASEREPLAY_DETECTOR"
Method: TypeAlias = Literal["presidio", "patterns"]
_BATCH = 256
_CODE = re.compile(r"[a-z]*|\S*[\d_@]\S*|[\W\d]*", re.ASCII)
"""Matches a status, an id or a figure, in which the language model has nothing to read."""


def best_method() -> Method:
    """Returns the method for incidents and bundles: Presidio where it is installed, unless the user turned it off."""
    if os.environ.get(DETECTOR_VARIABLE) == "patterns" or not prose.is_installed():
        return "patterns"
    return "presidio"


class Detector:
    """Finds the values of some kinds by their form, by the words before them and, if asked, with Presidio."""

    def __init__(self, kinds: Collection[Kind], regions: Sequence[str], method: Method = "patterns") -> None:
        self.kinds = kinds
        self._regions = regions
        self._prose_kinds = [name for name, kind in IN_PROSE.items() if kind in kinds and method == "presidio"]
        self._in_prose: dict[str, list[FoundValue]] = {}

    def read_ahead(self, texts: Iterable[str]) -> None:
        """Gives Presidio the texts that it has not read yet, in batches."""
        if not self._prose_kinds:
            return
        unread = [text for text in dict.fromkeys(texts) if text not in self._in_prose and not _CODE.fullmatch(text)]
        for first in range(0, len(unread), _BATCH):
            batch = unread[first : first + _BATCH]
            for text, spans in zip(batch, prose.find_in_prose(batch, self._prose_kinds), strict=True):
                values: list[FoundValue] = []
                for kind, start, end in spans:
                    values.extend(_without_plain_words(FoundValue(IN_PROSE[kind], start, end), text))
                self._in_prose[text] = values

    def find(self, text: str, ordinary: Collection[str] = ()) -> list[FoundValue]:
        """Returns the values in a text, which may overlap. A weak cue does not make an `ordinary` word a name."""
        if not self.kinds:
            return []
        self.read_ahead([text])
        return [*cues.find(text, self.kinds, ordinary), *self._by_form(text), *self._in_prose.get(text, ())]

    def _by_form(self, text: str) -> Iterator[FoundValue]:
        if not re.search(patterns.MAY_HOLD_ONE, text):
            return
        for kind in BY_FORM:
            if kind in self.kinds:
                yield from (FoundValue(kind, start, end) for start, end in patterns.find(kind, text, self._regions))


def _without_plain_words(value: FoundValue, text: str) -> Iterator[FoundValue]:
    """Yields a value, less any last words that are no name. The model may take "Li here" for one."""
    words = text[value.start : value.end].split(" ")
    while value.kind == "names" and words and words[-1] in NOT_NAMES:
        words.pop()
    if words:
        yield value._replace(end=value.start + len(" ".join(words)))
