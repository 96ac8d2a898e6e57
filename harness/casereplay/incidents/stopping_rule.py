"""Decides when enough draws have been made to say whether a candidate, which is a smaller case, still fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import ceil, log, sqrt
from typing import NamedTuple, Self

from casereplay.scoring.evidence import Finding
from casereplay.scoring.statistics import wilson_bound

# Wrongly accepting a candidate loses a cause. Wrongly rejecting one only costs draws, so it takes less evidence.
_ACCEPT_ODDS = 100
_REJECT_ODDS = 20
_RATE_DROP = 4
"""A candidate that has lost a cause of the failure is assumed to fail this many times less often."""
_SPARE_UNRESOLVED = 3
"""A candidate is given up when it has this many more unresolved draws than the original's share explains."""
_SMALLEST_BATCH = 2
_LARGEST_BATCH = 10
_FEWEST_TO_CONFIRM = 10
_Z_95 = 1.645
"""The 95th percentile of the standard normal distribution."""


class CandidateCounts(NamedTuple):
    """The running totals of the draws on one candidate."""

    draws: int = 0
    failed: int = 0
    unresolved: int = 0

    def plus(self, findings: Sequence[Finding]) -> "CandidateCounts":
        return CandidateCounts(
            draws=self.draws + len(findings),
            failed=self.failed + findings.count(Finding.FAILED),
            unresolved=self.unresolved + findings.count(Finding.UNRESOLVED),
        )


class StoppingDecision(StrEnum):
    """What the draws so far say about a candidate. It is accepted if it still fails."""

    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNRESOLVED = "unresolved"
    """More of its draws could not be judged than the original's share explains."""
    UNDECIDED = "undecided"
    """There have not been enough draws to decide."""


@dataclass(frozen=True)
class StoppingRule:
    """Wald's sequential probability ratio test. An unresolved draw counts as one that did not fail."""

    rate: float
    """The failure rate of a candidate that keeps every cause."""
    background_rate: float
    """The failure rate of a candidate that has lost a cause."""
    most_unresolved: float
    """The largest share of unresolved draws that an accepted candidate may have."""

    @classmethod
    def from_original(cls, original: CandidateCounts) -> Self:
        """Returns the rule for a case whose whole recording gave these counts.

        The rate is taken one standard error low, so that a lucky measurement does not ask too much of candidates.
        """
        rate = wilson_bound(original.failed, original.draws, -1)
        most_unresolved = wilson_bound(original.unresolved, original.draws, _Z_95)
        return cls(rate, rate / _RATE_DROP, most_unresolved)

    @property
    def batch_size(self) -> int:
        """Returns how many draws to make between decisions, which is about enough for one failure."""
        return min(max(round(1 / self.rate), _SMALLEST_BATCH), _LARGEST_BATCH)

    @property
    def draws_to_confirm(self) -> int:
        """Returns a fixed number of draws that confirms a candidate about 19 times in 20, if it fails at `rate`."""
        mean_evidence = self._evidence(1, self.rate)
        failure_weight = self._evidence(1, 1) - self._evidence(1, 0)
        margin = _Z_95 * failure_weight * sqrt(self.rate * (1 - self.rate))
        # This solves n * mean_evidence - sqrt(n) * margin = log(_ACCEPT_ODDS) for sqrt(n).
        root = (margin + sqrt(margin**2 + 4 * mean_evidence * log(_ACCEPT_ODDS))) / (2 * mean_evidence)
        return max(ceil(root**2), _FEWEST_TO_CONFIRM)

    @property
    def most_draws(self) -> int:
        """Returns the most draws to spend on one candidate."""
        return 2 * self.draws_to_confirm

    def decide(self, counts: CandidateCounts) -> StoppingDecision:
        evidence = self._evidence(counts.draws, counts.failed)
        excess_unresolved = counts.unresolved - self.most_unresolved * counts.draws
        if evidence >= log(_ACCEPT_ODDS) and excess_unresolved <= 0:
            return StoppingDecision.ACCEPTED
        if evidence > -log(_REJECT_ODDS) and excess_unresolved < _SPARE_UNRESOLVED:
            return StoppingDecision.UNDECIDED
        if excess_unresolved > 0:
            return StoppingDecision.UNRESOLVED
        return StoppingDecision.REJECTED

    def _evidence(self, draws: int, failed: float) -> float:
        """Returns the log of how much likelier these counts are at `rate` than at `background_rate`."""
        per_failure = log(self.rate / self.background_rate)
        per_other_draw = log((1 - self.rate) / (1 - self.background_rate))
        return failed * per_failure + (draws - failed) * per_other_draw

    def __str__(self) -> str:
        return (
            f"Each candidate is drawn {self.batch_size} at a time, up to {self.most_draws:,} times. It is accepted "
            f"once its failures are {_ACCEPT_ODDS} times likelier at a rate of {self.rate:.1%} (a low estimate of the "
            f"original's) than at {self.background_rate:.1%}. It is rejected once they are {_REJECT_ODDS} times less "
            "likely. An unresolved draw counts as not failing, and a candidate is not accepted if over "
            f"{self.most_unresolved:.0%} of its draws are unresolved."
        )
