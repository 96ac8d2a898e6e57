"""Finds known values in free text, token by token, whatever their letter case, spacing and punctuation."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from casereplay.model.words import folded
from casereplay.privacy.patterns import Span, is_day_or_amount
from casereplay.privacy.standins import LETTER
from casereplay.privacy.words import NO_PART_OF_A_NAME

UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]"
"""Scripts in which a name need not end at a space."""
_TOKEN = re.compile(rf"\d+|{UNSPACED}|(?:(?!{UNSPACED}){LETTER})+")
_MOST_WORDS = 6
_WIDEST_GAP = 3
_UNMISTAKABLE = 8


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
        words = [word for word in words if folded(word) not in NO_PART_OF_A_NAME]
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
                yield (start - 1 if before.endswith("+") else start), end


def matches(text: str, keys: Sequence[str], between: str) -> Iterator[Span]:
    """Yields each run of tokens that spells one of the keys, which are sorted."""
    tokens = _placed_tokens(text) if keys else []
    for first, (start, opening_end, opening) in enumerate(tokens):
        end = opening_end
        spelled = opening
        following = first + 1
        while (at := bisect_left(keys, spelled)) < len(keys) and keys[at].startswith(spelled):
            if keys[at] == spelled:
                yield start, end
            if following == len(tokens) or tokens[following][0] - end > _WIDEST_GAP:
                break
            _, end, token = tokens[following]
            spelled += between + token
            following += 1


@lru_cache(maxsize=4)
def _placed_tokens(text: str) -> list[tuple[int, int, str]]:
    """Returns each token's start, end and folded form. Several searches read one text in turn."""
    return [(token.start(), token.end(), folded(token[0])) for token in _TOKEN.finditer(text)]
