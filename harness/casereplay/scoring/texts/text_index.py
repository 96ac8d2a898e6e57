"""Finds an id or a name in a text, whole, however it is spaced."""

import re
from collections.abc import Iterator
from itertools import accumulate

from casereplay.model.words import folded

# Scripts that put no space between words are cut at every character.
_PIECES = re.compile(r"([^\W_\u2e80-\ud7ff]+|[^\W_])")
_IN_AN_ID = " -_/()"
_IN_A_NUMBER = ("-", "/", ".", ",")


def squashed(text: str) -> str:
    """Its letters and digits alone."""
    return "".join(_PIECES.findall(folded(text)))


class TextIndex:
    """A tidied text as one string of letters and digits, which remembers where the gaps were."""

    def __init__(self, text: str) -> None:
        split = _PIECES.split(folded(text))
        self._gaps, self._pieces = split[::2], split[1::2]
        self._text = "".join(self._pieces)
        self._piece_at = {at: n for n, at in enumerate(accumulate(map(len, self._pieces), initial=0))}

    def has(self, sought: str, gaps: str = _IN_AN_ID) -> bool:
        """`gaps` may stand inside it, as well as its own punctuation."""
        key = squashed(sought)
        for start, first, last in self._ending_on_a_gap(key):
            if start in self._piece_at:
                begins = not self._runs_on(first)
            else:  # 0042 is how people quote L0042
                lead = self._pieces[first][: start - self._start_of(start)]
                begins = key.isdigit() and lead.isalpha()
            if begins and self._is_one(first, last, gaps + sought):
                return True
        return False

    def has_ending(self, digits: str) -> bool:
        return any(
            self._is_one(first, last, " -") and not (self._gaps[first] == "." and self._runs_on(first))
            for _, first, last in self._ending_on_a_gap(squashed(digits))
        )

    def _ending_on_a_gap(self, key: str) -> Iterator[tuple[int, int, int]]:
        """Where each match starts, its first piece, and the piece after its last."""
        start = self._text.find(key) if key else -1
        while start >= 0:
            last = self._piece_at.get(start + len(key))
            if last is not None and not self._runs_on(last):
                yield start, self._piece_at[self._start_of(start)], last
            start = self._text.find(key, start + 1)

    def _start_of(self, at: int) -> int:
        while at not in self._piece_at:
            at -= 1
        return at

    def _is_one(self, first: int, last: int, allowed: str) -> bool:
        return all(len(gap) <= 3 and not gap.strip(allowed) for gap in self._gaps[first + 1 : last])

    def _runs_on(self, piece: int) -> bool:
        """Whether a number goes on across the gap before this piece, so that either side is only part of it."""
        if not 0 < piece < len(self._pieces):
            return False
        left, gap, right = self._pieces[piece - 1], self._gaps[piece], self._pieces[piece]
        if not (left[-1].isdigit() and right[0].isdigit()):
            return False
        if gap == ",":  # or else it is a list
            return len(right) <= 3
        if gap == ".":  # a spreadsheet's 12345.0 is 12345
            return right != "0"
        return gap in _IN_A_NUMBER or (gap == " " and len(left) == len(right) == 4)
