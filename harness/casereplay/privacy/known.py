"""Finds, in free text, the values of the protected columns."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from casereplay.model.words import folded
from casereplay.privacy.patterns import Span, is_day_or_amount
from casereplay.privacy.standins import LETTER

UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]"
"""Scripts in which a name need not end at a space."""
_TOKEN = re.compile(rf"\d+|{UNSPACED}|(?:(?!{UNSPACED}){LETTER})+")
_TITLES = {"mr", "mrs", "ms", "miss", "mx", "dr", "sir", "the", "and", "of", "ltd", "plc", "inc", "llc"}
_MOST_WORDS, _WIDEST_GAP, _UNMISTAKABLE, _LONG_WORD = 6, 3, 8, 5


@lru_cache(maxsize=100_000)
def tokens_of(text: str) -> list[str]:
    return [folded(token) for token in _TOKEN.findall(text)]


def is_identifier(value: str) -> bool:
    """Whether text would hold it only on purpose. 42 and 1500 may be anything."""
    bare = "".join(tokens_of(value))
    if "@" in value or not re.search(r"\d", bare):
        return "@" in value
    return len(bare) >= (5 if bare.isdigit() and bare[0] != "0" else 3) and bool(bare.strip("0"))


def names_in(value: str, *, headed_as_name: bool) -> Iterator[str]:
    """The value; and its words, alone and in pairs, if it looks like a name and not like a remark."""
    if re.search(r"[\d@]", value) or not (words := re.findall(f"{LETTER}+", value)):
        return
    is_name = len(words) <= _MOST_WORDS and (headed_as_name or not (words[0].islower() or words[-1].islower()))
    if len(words) > 1:
        yield value
    if is_name:
        words = [word for word in words if folded(word) not in _TITLES]
        yield from (word for word in words if len(word) > 1)
        yield from map(" ".join, pairwise(words))


class Identifiers:
    """They are found whatever their letter case, spacing and punctuation."""

    def __init__(self, values: Iterable[str]) -> None:
        self._keys = sorted({"".join(tokens_of(value)) for value in values if is_identifier(value)})

    def find(self, text: str) -> Iterator[Span]:
        for start, end in matches(text, self._keys, ""):
            before, after = text[max(start - 2, 0) : start], text[end : end + 2]
            is_tail = re.search(r"(\w[-/.,:]?|[£$€¥₹])\Z", before) and not re.fullmatch(r"\D[.:,]", before)
            is_part = is_tail or re.match(r"[A-Za-z0-9]|[-/.,:]\d", after)
            if not is_day_or_amount(text[start:end]) and not (is_part and end - start < _UNMISTAKABLE):
                yield start - (before[-1:] == "+"), end


class Names:
    def __init__(self, names: Iterable[str], spared: Iterable[str]) -> None:
        self._keys = sorted(
            {" ".join(tokens_of(name)) for name in names} - {" ".join(tokens_of(word)) for word in spared}
        )

    def find(self, text: str) -> Iterator[Span]:
        # Will, May and Bill are words too.
        return ((a, b) for a, b in matches(text, self._keys, " ") if b - a >= _LONG_WORD or not text[a:b].islower())


def matches(text: str, keys: Sequence[str], between: str) -> Iterator[Span]:
    """Each run of tokens that spells one of the keys, which are sorted."""
    tokens = list(_TOKEN.finditer(text)) if keys else []
    for first, opening in enumerate(tokens):
        spelled, end = "", opening.start()
        for index in range(first, len(tokens)):
            token = tokens[index]
            spelled += between * bool(spelled) + folded(token[0])
            at = bisect_left(keys, spelled)
            if token.start() - end > _WIDEST_GAP or at == len(keys) or not keys[at].startswith(spelled):
                break
            end = token.end()
            if keys[at] == spelled:
                yield opening.start(), end
