"""Finds a whole id or name in a text, however it is spaced."""

import re
from collections.abc import Iterator
from itertools import accumulate

from casereplay.model.words import folded

_PIECE = re.compile(r"([^\W_\u2e80-\ud7ff]+|[^\W_])")
"""Matches a run of letters and digits, or one character of a script that puts no spaces between words."""
_SEPARATORS_IN_AN_ID = " -_/()"
_LONGEST_GAP = 3


def keep_alphanumerics(text: str) -> str:
    """Gives only the letters and digits of a text, folded for comparison."""
    return "".join(_PIECE.findall(folded(text)))


class TextIndex:
    """Holds a tidied text as one string of letters and digits, and remembers the gaps between its pieces.

    Pieces are numbered from 0, and gap number n comes directly before piece number n.
    """

    def __init__(self, text: str) -> None:
        gaps_and_pieces = _PIECE.split(folded(text))
        self._gaps = gaps_and_pieces[::2]
        self._pieces = gaps_and_pieces[1::2]
        self._text = "".join(self._pieces)
        offsets = accumulate(map(len, self._pieces), initial=0)
        self._piece_at_offset = {offset: piece for piece, offset in enumerate(offsets)}

    def has(self, sought: str, separators: str = _SEPARATORS_IN_AN_ID) -> bool:
        """Says whether the text holds `sought` whole. Its own punctuation and `separators` may stand inside it."""
        key = keep_alphanumerics(sought)
        for offset, first_piece, end_piece in self._find_ending_at_a_gap(key):
            if offset in self._piece_at_offset:
                starts_here = not self._continues_a_number(first_piece)
            else:
                # People quote L0042 as 0042.
                prefix = self._pieces[first_piece][: offset - self._find_piece_start(offset)]
                starts_here = key.isdigit() and prefix.isalpha()
            if starts_here and self._are_joined(first_piece, end_piece, separators + sought):
                return True
        return False

    def has_ending(self, digits: str) -> bool:
        """Says whether a number in the text ends with these digits. The decimal places of a number do not count."""
        for _, first_piece, end_piece in self._find_ending_at_a_gap(keep_alphanumerics(digits)):
            is_fraction = self._gaps[first_piece] == "." and self._continues_a_number(first_piece)
            if not is_fraction and self._are_joined(first_piece, end_piece, " -"):
                return True
        return False

    def _find_ending_at_a_gap(self, key: str) -> Iterator[tuple[int, int, int]]:
        """Yields the offset, the first piece and the piece after the last, of each match that ends at a gap."""
        if not key:
            return
        offset = self._text.find(key)
        while offset >= 0:
            end_piece = self._piece_at_offset.get(offset + len(key))
            if end_piece is not None and not self._continues_a_number(end_piece):
                first_piece = self._piece_at_offset[self._find_piece_start(offset)]
                yield offset, first_piece, end_piece
            offset = self._text.find(key, offset + 1)

    def _find_piece_start(self, offset: int) -> int:
        while offset not in self._piece_at_offset:
            offset -= 1
        return offset

    def _are_joined(self, first_piece: int, end_piece: int, separators: str) -> bool:
        """Says whether the gaps between these pieces are short and hold only the separators."""
        gaps = self._gaps[first_piece + 1 : end_piece]
        return all(len(gap) <= _LONGEST_GAP and not gap.strip(separators) for gap in gaps)

    def _continues_a_number(self, piece: int) -> bool:
        """Says whether a number goes on across the gap before this piece, so that each side is only a part of it."""
        if not 0 < piece < len(self._pieces):
            return False
        left = self._pieces[piece - 1]
        right = self._pieces[piece]
        if not (left[-1].isdigit() and right[0].isdigit()):
            return False
        gap = self._gaps[piece]
        if gap == ",":
            return len(right) <= 3  # Before a longer number, the comma separates the items of a list.
        if gap == ".":
            return right != "0"  # A spreadsheet writes 12345 as 12345.0.
        if gap == " ":
            return len(left) == len(right) == 4  # A card number has groups of four.
        return gap in ("-", "/")
