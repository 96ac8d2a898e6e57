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
_UNMISTAKABLE_LENGTH = 8
_SHORTEST_NUMBER = 5
_SHORTEST_CODE = 3


@lru_cache(maxsize=100_000)
def tokens_of(text: str) -> list[str]:
    """Splits a text into folded tokens: runs of digits, words, and single characters of scripts without spaces."""
    return [folded(token) for token in _TOKEN.findall(text)]


def is_identifier(value: str) -> bool:
    """Says whether a value is so distinctive that a text would not have it by chance. 42 and 1500 may be anything."""
    if "@" in value:
        return True
    joined = "".join(tokens_of(value))
    if not re.search(r"\d", joined) or not joined.strip("0"):
        return False
    if joined.isdigit() and not joined.startswith("0"):
        return len(joined) >= _SHORTEST_NUMBER
    return len(joined) >= _SHORTEST_CODE


def names_in(value: str, *, headed_as_name: bool) -> Iterator[str]:
    """Yields a value of several words. If it looks like a name and not a remark, also yields its words and pairs."""
    if re.search(r"[\d@]", value):
        return
    words = re.findall(f"{LETTER}+", value)
    if len(words) > 1:
        yield value
    if not words or len(words) > _MOST_WORDS:
        return
    if not headed_as_name and (words[0].islower() or words[-1].islower()):
        return
    words = [word for word in words if folded(word) not in NO_PART_OF_A_NAME]
    yield from (word for word in words if len(word) > 1)
    yield from map(" ".join, pairwise(words))


class Identifiers:
    """Finds known ids and e-mail addresses, whatever their letter case, spacing and punctuation."""

    def __init__(self, values: Iterable[str]) -> None:
        self._keys = sorted({"".join(tokens_of(value)) for value in values if is_identifier(value)})

    def find(self, text: str) -> Iterator[Span]:
        """Yields the place of each identifier. A short one does not count inside a longer value."""
        for start, end in matches(text, self._keys, ""):
            if is_day_or_amount(text[start:end]):
                continue
            before = text[max(start - 2, 0) : start]
            after = text[end : end + 2]
            continues_a_value = re.search(r"(\w[-/.,:]?|[£$€¥₹])\Z", before) and not re.fullmatch(r"\D[.:,]", before)
            is_inside_a_value = continues_a_value or re.match(r"[A-Za-z0-9]|[-/.,:]\d", after)
            if is_inside_a_value and end - start < _UNMISTAKABLE_LENGTH:
                continue
            if before.endswith("+"):
                start -= 1
            yield start, end


def matches(text: str, keys: Sequence[str], between: str) -> Iterator[Span]:
    """Yields each run of tokens that spells one of the sorted keys, when its tokens are joined by `between`."""
    tokens = _placed_tokens(text) if keys else []
    for first, (start, opening_end, opening) in enumerate(tokens):
        end = opening_end
        spelled = opening
        following = first + 1
        while True:
            index = bisect_left(keys, spelled)
            if index == len(keys) or not keys[index].startswith(spelled):
                break
            if keys[index] == spelled:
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
