"""The chance that an agent of a given quality passes a gate, and how many cases would give it a fair chance."""

import math
from bisect import bisect_left

from pydantic import Field

from casereplay.model.base import Frozen, is_empty
from casereplay.model.policy import Limit, Verdict
from casereplay.scoring.verdicts import GateResult, judge

FAIR_CHANCE = 0.8
_MOST_FAILURES_TRIED = 5000


class GateChance(Frozen):
    """What an agent that passes each case with a given chance can expect at one gate."""

    cases: int
    effective_cases: float
    at_least: float
    needs: str
    failures_allowed: int | None
    """The most independent cases that may fail. It is None if even an agent with no failure could not pass."""
    chance_to_pass: float
    cases_for_80_percent: int | None
    """The fewest cases that give an 80% chance. It is None if no practical number does."""
    tags: dict[str, "GateChance"] = Field(default={}, exclude_if=is_empty)
    """The tags that have thresholds of their own, which must be passed as well."""


def chance_at(perfect: GateResult, rate: float, confidence: float) -> GateChance:
    """Works out the chance from the result that a perfect agent would get.

    It is exact for independent cases of equal weight. Otherwise it is that for the effective number of cases.
    """
    from scipy.stats import binom  # It is slow to import.

    limit = Limit.model_construct(at_least=perfect.at_least, max_failures=perfect.max_failures)
    effective = perfect.effective_cases or 0.0
    independent = int(effective) if limit.at_least else perfect.cases
    allowed = _failures_allowed(independent, limit, confidence)

    chance = 0.0
    if allowed is not None:
        chance = float(binom.cdf(allowed, independent, 1 - rate))
    if limit.max_failures is not None:  # This limit counts every case, whatever its group or weight.
        chance = min(chance, float(binom.cdf(limit.max_failures, perfect.cases, 1 - rate)))

    needed = _cases_for_a_fair_chance(rate, limit, confidence)
    if needed and effective and limit.at_least:
        needed = math.ceil(needed * perfect.cases / effective)
    return GateChance(
        cases=perfect.cases,
        effective_cases=effective,
        at_least=perfect.at_least,
        needs=perfect.needs,
        failures_allowed=allowed,
        chance_to_pass=round(chance, 4),
        cases_for_80_percent=needed,
        tags={tag: chance_at(result, rate, confidence) for tag, result in perfect.tags.items()},
    )


def _failures_allowed(cases: int, limit: Limit, confidence: float) -> int | None:
    def does_not_pass(failures: int) -> bool:
        verdict, _ = judge(cases - failures, failures, 0, limit, confidence)
        return verdict is not Verdict.PASS

    too_many = bisect_left(range(cases + 1), True, key=does_not_pass)
    if not too_many:
        return None
    return too_many - 1


def _cases_for_a_fair_chance(rate: float, limit: Limit, confidence: float) -> int | None:
    """Gives the fewest cases on which an agent with this rate has a fair chance to pass.

    For each number of failures, the chance is highest on the fewest cases that allow it, so only those are tried.
    """
    import numpy as np
    from scipy.stats import binom, nbinom  # It is slow to import.

    if limit.at_least == 1:
        return None
    most_failures = _MOST_FAILURES_TRIED
    if limit.max_failures is not None:
        most_failures = min(most_failures, limit.max_failures)
    failures = np.arange(most_failures + 1)
    # The gate passes once an agent at the threshold would, with that confidence, have had one failure more.
    cases = failures + 1 + nbinom.ppf(confidence, failures + 1, 1 - limit.at_least)
    enough = cases[binom.cdf(failures, cases, 1 - rate) >= FAIR_CHANCE]
    if len(enough) == 0:
        return None
    return int(enough[0])
