"""Finds the conditions that gather failures more than chance would. A set of cases is an integer's bits."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from operator import and_

from casereplay.scoring.failure_groups.measures import SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

CHANCE = 0.05
_MOST_CLUSTERS, _MOST_TERMS, _STARTS = 5, 3, 10
_LIFT = 1.5
"""How much commoner among failures than passes a condition must be. In a large run a trifle is beyond chance too."""
_BREVITY = 0.8
"""For the same reason, a further term must add a quarter to the evidence before the reader is troubled with it."""


def search(terms: Mapping[int, Term], failed: int, cases: int) -> list[list[Term]]:
    """It stops at the first round that finds nothing, so random failures get just one chance of a cluster."""
    everyone = left = (1 << cases) - 1
    found: list[list[Term]] = []
    while len(found) < _MOST_CLUSTERS and (best := _Round(terms, failed, left, everyone).best()):
        found.append([terms[met] for met in best])
        left &= ~reduce(and_, best)
    return found


class _Round:
    """One search, among the cases that earlier clusters left."""

    def __init__(self, terms: Mapping[int, Term], failed: int, left: int, everyone: int) -> None:
        self._terms, self._failed, self._left, self._everyone = terms, failed, left, everyone
        self._useful = [met for met in terms if (met & left & failed).bit_count() > 1 and met & left != left]

    def best(self) -> list[int]:
        grown = [condition for start in self._starts() for condition in self._grow(start)]
        sound = [condition for condition in grown if self._margin(condition) > 0 and self._stands_out(condition)]
        return max(sound, key=lambda condition: self._margin(condition) * _BREVITY ** len(condition), default=[])

    def _starts(self) -> list[int]:
        """The best terms, with one for each number, or else its neighbouring thresholds would take every place."""
        scores = dict(zip(self._useful, self._surprises(self._useful, self._left), strict=True))
        starts: dict[Term | tuple[SceneMeasure, ...], int] = {}
        for met in sorted(scores, key=lambda met: -scores[met]):
            term = self._terms[met]
            starts.setdefault(term if term.test == "has" else term.measures, met)
            if len(starts) == _STARTS:
                break
        return list(starts.values())

    def _grow(self, start: int) -> list[list[int]]:
        """The start, and each longer condition in which every term earns its place."""
        grown, condition = [[start]], [start]
        while len(condition) < _MOST_TERMS:
            scores = self._surprises(self._useful, reduce(and_, condition, self._left))
            if max(scores) < self._bar(1):
                break
            condition = [*condition, self._useful[scores.index(max(scores))]]
            for met in condition[:-1]:
                others = [other for other in condition if other != met]
                if self._surprises([met], reduce(and_, others, self._left))[0] < self._bar(1):
                    condition = others
            if condition in grown:
                break
            grown.append(condition)
        return grown

    def _bar(self, length: int) -> float:
        """Bonferroni's, over every condition of this length, tried or not. Each length has half the chance left."""
        return math.log(max(1, math.comb(len(self._terms), length)) * 2**length / CHANCE)

    def _margin(self, condition: Sequence[int]) -> float:
        return self._surprises([reduce(and_, condition)], self._left)[0] - self._bar(len(condition))

    def _stands_out(self, condition: Sequence[int]) -> bool:
        """Among all the cases too, since those are what the sentence counts."""
        met = reduce(and_, condition)
        return all(
            _share(met, among & self._failed) >= _LIFT * _share(met, among & ~self._failed)
            for among in (self._left, self._everyone)
        )

    def _surprises(self, sets: Sequence[int], among: int) -> list[float]:
        failed = among & self._failed
        cases, failures = among.bit_count(), failed.bit_count()
        score = cache(lambda hits, size: surprise(hits, size, failures, cases))
        return [score((met & failed).bit_count(), (met & among).bit_count()) for met in sets]


def surprise(hits: int, size: int, failures: int, cases: int) -> float:
    """Minus the log of the chance that `size` cases drawn at random hold `hits` failures or more (Fisher's test)."""
    if hits * cases <= size * failures:
        return 0.0
    exactly = _log_choose(failures, hits) + _log_choose(cases - failures, size - hits) - _log_choose(cases, size)
    # The tail falls faster than a geometric series with its first ratio, so this never overstates the surprise.
    ratio = (failures - hits) * (size - hits) / ((hits + 1) * (cases - failures - size + hits + 1))
    return max(0.0, math.log1p(-ratio) - exactly)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _share(met: int, among: int) -> float:
    return (met & among).bit_count() / among.bit_count()
