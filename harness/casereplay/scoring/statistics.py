"""The statistics behind the gates: exact bounds on a rate, and how many independent cases a sample is worth."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_DIGITS = 9
"""Rounding to this many places removes floating-point noise, so that plain counts stay whole numbers."""


class Observation(NamedTuple):
    """One case, as the statistics see it."""

    weight: float
    group: str | None
    """None if the case is a group of its own."""
    is_success: bool


class Estimate(NamedTuple):
    """A weighted rate, and the number of independent cases that would measure it as precisely."""

    rate: float
    effective_cases: float

    @property
    def successes(self) -> float:
        return round(self.rate * self.effective_cases, _DIGITS)

    def lower_bound(self, confidence: float) -> float:
        return lower_bound(self.successes, self.effective_cases, confidence)

    def upper_bound(self, confidence: float) -> float:
        return upper_bound(self.successes, self.effective_cases, confidence)


def estimate(observations: Iterable[Observation]) -> Estimate:
    """Estimates the population's rate. With no weight at all, the rate and the effective cases are both zero.

    The effective cases are the fewer of two numbers: Kish's effective number of groups, and the number of independent
    cases that would have the variance seen between the groups.
    """
    group_weights: defaultdict[str | int, float] = defaultdict(float)
    group_successes: defaultdict[str | int, float] = defaultdict(float)
    for number, observation in enumerate(observations):
        group = number if observation.group is None else observation.group
        group_weights[group] += observation.weight
        if observation.is_success:
            group_successes[group] += observation.weight

    total = math.fsum(group_weights.values())
    if total == 0:
        return Estimate(rate=0.0, effective_cases=0.0)
    rate = math.fsum(group_successes.values()) / total

    effective_cases = total**2 / math.fsum(weight**2 for weight in group_weights.values())
    residuals = (group_successes[group] - weight * rate for group, weight in group_weights.items())
    variance = math.fsum(residual**2 for residual in residuals) / total**2
    if variance > 0 and 0 < rate < 1:
        effective_cases = min(effective_cases, rate * (1 - rate) / variance)
    return Estimate(rate=rate, effective_cases=round(effective_cases, _DIGITS - 2))


def lower_bound(successes: float, cases: float, confidence: float) -> float:
    """Gives the one-sided Clopper-Pearson lower bound on successes / cases."""
    from scipy.special import betaincinv  # slow to import

    if successes <= 0:
        return 0.0
    return float(betaincinv(successes, cases - successes + 1, 1 - confidence))


def upper_bound(successes: float, cases: float, confidence: float) -> float:
    """Gives the one-sided Clopper-Pearson upper bound on successes / cases."""
    return 1 - lower_bound(cases - successes, cases, confidence)


def clean_cases_needed(at_least: float, confidence: float) -> int:
    """Gives the fewest independent cases that show this rate if none of them fails."""
    if not at_least:
        return 1
    return max(1, math.ceil(math.log(1 - confidence) / math.log(at_least) - 1e-9))


def chance_of_so_many_errors(*, errors: int, cases: int, other_errors: int, other_cases: int) -> float:
    """Gives Fisher's one-sided exact chance that a part has this many errors or more, if errors fall at random."""
    from scipy.stats import hypergeom  # slow to import

    return float(hypergeom.sf(errors - 1, cases + other_cases, errors + other_errors, cases))
