"""Finds the conditions that hold more failures than chance would explain.

A set of cases is an integer with one bit for each case. During the search, a term is represented by the set of cases
that meet it, and a condition by a list of such sets.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from operator import and_

from casereplay.scoring.failure_groups.measures import SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

CHANCE = 0.05
"""The highest probability that random failures give a group."""
_MOST_GROUPS = 5
_MOST_TERMS = 3
_STARTING_TERMS = 10
_LEAST_LIFT = 1.5
"""A condition must be this much commoner among failures than passes. In a large run even a trifle is beyond chance."""
_LENGTH_PENALTY = 0.8
"""For the same reason, each further term must add a quarter to the evidence."""


def find_conditions(terms: Mapping[int, Term], failed: int, case_count: int) -> list[list[Term]]:
    """Finds the conditions, the best first.

    It stops at the first round that finds nothing, so random failures get only one chance to form a group.
    """
    all_cases = (1 << case_count) - 1
    remaining = all_cases
    conditions: list[list[Term]] = []
    while len(conditions) < _MOST_GROUPS:
        best = _SearchRound(terms, failed=failed, remaining=remaining, all_cases=all_cases).find_best()
        if not best:
            break
        conditions.append([terms[cases] for cases in best])
        remaining &= ~reduce(and_, best)
    return conditions


class _SearchRound:
    """Searches for one condition, among the cases that are in no earlier group."""

    def __init__(self, terms: Mapping[int, Term], *, failed: int, remaining: int, all_cases: int) -> None:
        self._terms = terms
        self._failed = failed
        self._remaining = remaining
        self._all_cases = all_cases
        self._useful_terms = [term for term in terms if self._is_useful(term)]

    def _is_useful(self, term: int) -> bool:
        """Says whether a term picks at least two of the remaining failures, and not every remaining case."""
        meeting = term & self._remaining
        return (meeting & self._failed).bit_count() > 1 and meeting != self._remaining

    def find_best(self) -> list[int]:
        """Gives the best condition, or an empty list if none is beyond chance."""
        significant = []
        for start in self._choose_starting_terms():
            for condition in self._grow(start):
                if self._margin(condition) > 0 and self._has_enough_lift(condition):
                    significant.append(condition)
        return max(significant, key=self._score, default=[])

    def _choose_starting_terms(self) -> list[int]:
        """Chooses the best terms, with only one for each number, or its many thresholds would take every place."""
        surprises = self._measure_surprises(self._useful_terms, self._remaining)
        surprise_by_term = dict(zip(self._useful_terms, surprises, strict=True))
        starts: dict[Term | tuple[SceneMeasure, ...], int] = {}
        for cases in sorted(surprise_by_term, key=lambda cases: -surprise_by_term[cases]):
            term = self._terms[cases]
            if term.test == "has":
                starts.setdefault(term, cases)
            else:
                starts.setdefault(term.measures, cases)
            if len(starts) == _STARTING_TERMS:
                break
        return list(starts.values())

    def _grow(self, start: int) -> list[list[int]]:
        """Adds the best further term, again and again, and gives each condition on the way."""
        condition = [start]
        conditions = [condition]
        while len(condition) < _MOST_TERMS:
            surprises = self._measure_surprises(self._useful_terms, self._select_remaining(condition))
            highest = max(surprises)
            if highest < self._threshold(1):
                break
            best_term = self._useful_terms[surprises.index(highest)]
            condition = self._drop_needless_terms([*condition, best_term])
            if condition in conditions:
                break
            conditions.append(condition)
        return conditions

    def _drop_needless_terms(self, condition: list[int]) -> list[int]:
        """Drops each earlier term that adds no more than chance, now that the last term has been added."""
        for term in condition[:-1]:
            others = [other for other in condition if other != term]
            [surprise] = self._measure_surprises([term], self._select_remaining(others))
            if surprise < self._threshold(1):
                condition = others
        return condition

    def _select_remaining(self, condition: Sequence[int]) -> int:
        return reduce(and_, condition, self._remaining)

    def _threshold(self, length: int) -> float:
        """Gives the surprise that a condition of this length must exceed.

        This is Bonferroni's correction over every condition of the length, tried or not. Each length is allowed half of
        the chance that the shorter ones leave.
        """
        possible_conditions = max(1, math.comb(len(self._terms), length))
        return math.log(possible_conditions * 2**length / CHANCE)

    def _margin(self, condition: Sequence[int]) -> float:
        [surprise] = self._measure_surprises([reduce(and_, condition)], self._remaining)
        return surprise - self._threshold(len(condition))

    def _score(self, condition: Sequence[int]) -> float:
        return self._margin(condition) * _LENGTH_PENALTY ** len(condition)

    def _has_enough_lift(self, condition: Sequence[int]) -> bool:
        """Checks the lift among the remaining cases, and also among all cases, which the group's sentence counts."""
        meeting = reduce(and_, condition)
        for among in (self._remaining, self._all_cases):
            share_of_failures = _share(meeting, among & self._failed)
            share_of_passes = _share(meeting, among & ~self._failed)
            if share_of_failures < _LEAST_LIFT * share_of_passes:
                return False
        return True

    def _measure_surprises(self, case_sets: Sequence[int], among: int) -> list[float]:
        failed = among & self._failed
        case_count = among.bit_count()
        failure_count = failed.bit_count()

        @cache
        def measure(hits: int, size: int) -> float:
            return measure_surprise(hits, size, failure_count, case_count)

        return [measure((cases & failed).bit_count(), (cases & among).bit_count()) for cases in case_sets]


def measure_surprise(hits: int, size: int, failures: int, cases: int) -> float:
    """Gives minus the log of the chance that `size` random cases hold `hits` failures or more (Fisher's test)."""
    if hits * cases <= size * failures:
        return 0.0
    passes = cases - failures
    log_chance_of_exactly = _log_choose(failures, hits) + _log_choose(passes, size - hits) - _log_choose(cases, size)
    # The tail falls faster than a geometric series with its first ratio, so this never overstates the surprise.
    ratio = (failures - hits) * (size - hits) / ((hits + 1) * (passes - size + hits + 1))
    return max(0.0, math.log1p(-ratio) - log_chance_of_exactly)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _share(meeting: int, among: int) -> float:
    return (meeting & among).bit_count() / among.bit_count()
