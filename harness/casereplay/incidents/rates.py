"""What a number of draws shows of a failure's rate, and how many more are needed."""

import math
from itertools import count

from casereplay.model.incident import DrawCounts, FailureRate
from casereplay.scoring.statistics import fisher_p_value, lower_bound

LEVEL = 0.01
"""Fisher's test must reach it, and a check may miss a failure that often."""
USUAL_DRAWS = 50
LEAST_DRAWS = 10
MOST_DRAWS = 1000


def interval(counts: DrawCounts) -> tuple[float, float]:
    """Clopper-Pearson, two-sided, at 95%. An unresolved draw counts as whichever widens it."""
    low, high = (lower_bound(n, counts.draws, 0.975) for n in (counts.failed, counts.passed))
    return round(low, 6), round(1 - high, 6)


def draws_to_catch(counts: DrawCounts) -> int | None:
    """For a 99% chance of seeing the failure, even if its rate is as low as these counts allow at 95%."""
    least = lower_bound(counts.failed, counts.draws, 0.95)
    return math.ceil(math.log(LEVEL) / math.log1p(-least)) if least else None


def draws_to_check(counts: DrawCounts | None) -> int:
    return max(LEAST_DRAWS, (counts and draws_to_catch(counts)) or USUAL_DRAWS)


def fisher(more: DrawCounts, less: DrawCounts) -> float:
    """The exact one-sided chance that the first would have so many of the failures, if both failed as often."""
    return fisher_p_value(errors=more.failed, cases=more.draws, other_errors=less.failed, other_cases=less.draws)


def draws_to_prove(counts: DrawCounts | None, most: int) -> int:
    """A side, for 99% power against an agent that never fails."""
    from scipy.special import bdtr  # slow to import

    if not (counts and counts.failed):
        return min(USUAL_DRAWS, most)
    for draws in range(USUAL_DRAWS, most):
        enough = next(n for n in count(1) if math.comb(draws, n) <= LEVEL * math.comb(2 * draws, n))
        if bdtr(enough - 1, draws, counts.failed / counts.draws) <= LEVEL:
            return draws
    return most


def rarest(last: FailureRate | None, new: FailureRate) -> FailureRate | None:
    """One agent's draws add up. Of two agents, the rarer failure stands, or a worse agent would weaken the check."""
    if last is None or not (new.failed or new.agent_digest == last.agent_digest):
        return new if new.failed else last
    # An edit to a file that it shares with its fix changes an agent's digest, and need not change its rate.
    is_alike = last.agent_digest == new.agent_digest or min(fisher(last, new), fisher(new, last)) > 0.05
    if last.agent == new.agent and is_alike:
        return last.model_copy(update={key: getattr(last, key) + getattr(new, key) for key in DrawCounts.model_fields})
    return max(filter(lambda one: one.failed, [new, last]), key=draws_to_check)
