"""Matches the regular expressions that a study gives. Each search has a time limit."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from casereplay.model.limits import MOST_OVERRUNS, SizeLimit
from casereplay.model.words import quoted

if TYPE_CHECKING:
    from regex import Match

T = TypeVar("T")
_MOST_COPIES = 1_000_000


class PatternLimitError(Exception):
    """A search was given up, so it is not known whether the pattern matches."""


class StudyPattern:
    """A regular expression from a study. After several searches have run out of time, it is not tried again."""

    def __init__(self, pattern: str, name: str | None = None) -> None:
        """`name` is what a message calls the pattern, if that is not its own text."""
        import regex  # Python's own `re` cannot be stopped. Most studies have no pattern, and never import this.

        self._name = name or f"the pattern {quoted(pattern)}"
        if _count_copies(pattern) > _MOST_COPIES:
            raise PatternLimitError(f"{self._name} has counts that multiply to more than {_MOST_COPIES:,}")
        self._compiled = regex.compile(pattern)
        self._seconds = SizeLimit.PATTERN_TIME.most
        self._overruns = 0

    def search(self, text: str, start: int = 0) -> "Match[str] | None":
        return self._run_with_limit(lambda: self._compiled.search(text, start, timeout=self._seconds))

    def matches(self, text: str) -> "list[Match[str]]":
        return self._run_with_limit(lambda: list(self._compiled.finditer(text, timeout=self._seconds)))

    def _run_with_limit(self, search: Callable[[], T]) -> T:
        if self._overruns >= MOST_OVERRUNS:
            earlier = f"on {MOST_OVERRUNS} other texts it {SizeLimit.PATTERN_TIME.overrun}"
            raise PatternLimitError(f"{self._name} was not tried, since {earlier}")
        try:
            return search()
        except TimeoutError:
            self._overruns += 1
            raise PatternLimitError(f"{self._name} {SizeLimit.PATTERN_TIME.overrun}") from None
        except MemoryError:
            raise PatternLimitError(f"{self._name} ran out of memory") from None


def _count_copies(pattern: str) -> int:
    """Compiling writes out every repeat that is required. This bounds how often any part is written out."""
    of_groups = [max(1, int(least)) for least in re.findall(r"\)\{(\d+)", pattern)]
    of_characters = [int(least) for least in re.findall(r"(?<!\))\{(\d+)", pattern)]
    return math.prod(of_groups) * max([1, *of_characters])
