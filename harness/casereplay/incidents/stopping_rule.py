"""When enough draws have been made to say whether a smaller case still fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import ceil, log, sqrt
from typing import NamedTuple, Self

from casereplay.scoring.evidence import Finding
from casereplay.scoring.statistics import wilson_bound

# Wrongly accepting a candidate loses a cause. Wrongly rejecting one only costs draws, so it takes less evidence.
_ACCEPT_ODDS, _REJECT_ODDS = 100, 20
_FALL = 4
_SPARE_UNRESOLVED = 3
_BATCHES = range(2, 11)
_FEWEST_TO_CONFIRM = 10


class CandidateCounts(NamedTuple):
    draws: int = 0
    failed: int = 0
    unresolved: int = 0

    def plus(self, findings: Sequence[Finding]) -> "CandidateCounts":
        failed, unresolved = findings.count(Finding.FAILED), findings.count(Finding.UNRESOLVED)
        return CandidateCounts(self.draws + len(findings), self.failed + failed, self.unresolved + unresolved)


class StoppingDecision(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNRESOLVED = "unresolved"
    """More of its draws could not be judged than the original's explain."""
    UNDECIDED = "undecided"
    """The draws ran out first."""


@dataclass(frozen=True)
class StoppingRule:
    """Wald's sequential probability ratio test. An unresolved draw counts as one that did not fail."""

    rate: float
    background: float
    most_unresolved: float

    @classmethod
    def after(cls, original: CandidateCounts) -> Self:
        """The rate is taken a standard error low, so a lucky measurement does not set the bar out of reach."""
        rate = wilson_bound(original.failed, original.draws, -1)
        return cls(rate, rate / _FALL, wilson_bound(original.unresolved, original.draws, 1.645))

    @property
    def batch(self) -> int:
        """About one failure's worth."""
        return min(max(round(1 / self.rate), _BATCHES[0]), _BATCHES[-1])

    @property
    def to_confirm(self) -> int:
        """A number fixed beforehand, at which a case that fails at the rate is confirmed about 19 times in 20."""
        drift = self._evidence(1, self.rate)
        spread = 1.645 * (self._evidence(1, 1) - self._evidence(1, 0)) * sqrt(self.rate * (1 - self.rate))
        root = (spread + sqrt(spread**2 + 4 * drift * log(_ACCEPT_ODDS))) / (2 * drift)
        return max(ceil(root**2), _FEWEST_TO_CONFIRM)

    @property
    def most_draws(self) -> int:
        return 2 * self.to_confirm

    def decide(self, counts: CandidateCounts) -> StoppingDecision:
        evidence = self._evidence(counts.draws, counts.failed)
        excess = counts.unresolved - self.most_unresolved * counts.draws
        if evidence >= log(_ACCEPT_ODDS) and excess <= 0:
            return StoppingDecision.ACCEPTED
        if evidence <= -log(_REJECT_ODDS) or excess >= _SPARE_UNRESOLVED:
            return StoppingDecision.UNRESOLVED if excess > 0 else StoppingDecision.REJECTED
        return StoppingDecision.UNDECIDED

    def _evidence(self, draws: int, failed: float) -> float:
        return failed * log(self.rate / self.background) + (draws - failed) * log(
            (1 - self.rate) / (1 - self.background)
        )

    def __str__(self) -> str:
        return (
            f"Each candidate is drawn {self.batch} at a time, up to {self.most_draws:,} times, until its failures are "
            f"{_ACCEPT_ODDS} times likelier at a rate of {self.rate:.1%} (a low estimate of the original's) than at "
            f"{self.background:.1%}, which accepts it, or {_REJECT_ODDS} times less likely, which rejects it; an "
            f"unresolved draw counts as not failing, and no candidate is accepted with over {self.most_unresolved:.0%} "
            "of them."
        )
