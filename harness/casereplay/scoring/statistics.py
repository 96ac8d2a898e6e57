"""The statistics that casereplay uses: bounds on a rate, exact tests, and how many independent cases a sample is worth.

scipy is slow to import, so each function imports it only when it is called.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_DIGITS = 9
"""Rounding to this many places removes floating-point noise, so that plain counts stay whole numbers."""
_SIGNIFICANT_DIGITS = 12
"""A p-value is rounded to this many, so that one of exactly 1 in 20 is not taken to be just over or under 0.05."""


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


def share_of(part: float, whole: float) -> float:
    """Gives part / whole, or zero if the whole is zero."""
    if not whole:
        return 0.0
    return part / whole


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
    from scipy.special import betaincinv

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


def wilson_bound(successes: int, cases: int, standard_errors: float) -> float:
    """Gives one end of Wilson's interval for successes / cases: the lower end if `standard_errors` is negative."""
    from scipy.stats import binomtest, norm

    confidence = 1 - 2 * float(norm.sf(abs(standard_errors)))
    interval = binomtest(successes, cases).proportion_ci(confidence, method="wilson")
    if standard_errors < 0:
        return float(interval.low)
    return float(interval.high)


def fisher_p_value(*, errors: int, cases: int, other_errors: int, other_cases: int) -> float:
    """Gives Fisher's one-sided exact chance that the first sample has so many errors, if both err as often."""
    if not errors:
        return 1.0
    from scipy.stats import hypergeom

    chance = hypergeom.sf(errors - 1, cases + other_cases, errors + other_errors, cases)
    return float(f"{chance:.{_SIGNIFICANT_DIGITS}g}")


def mcnemar_p_value(fixed: int, broken: int) -> float:
    """Gives McNemar's two-sided exact chance of so uneven a split, if a changed case is as likely fixed as broken."""
    from scipy.special import bdtr

    changed = fixed + broken
    if not changed:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(fixed, broken), changed, 0.5)))
