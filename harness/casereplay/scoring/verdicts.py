"""Works out a gate's verdict from its counts and its rate, and gives the reason for it."""

from bisect import bisect_left
from typing import NamedTuple

from pydantic import Field

from casereplay.model.base import Frozen, is_empty
from casereplay.model.policy import Limit, Verdict
from casereplay.model.words import count, percent, quoted
from casereplay.scoring.statistics import clean_cases_needed, lower_bound, share_of

ROUNDING = 1e-12
"""The allowance for floating-point error when a rate is compared with a threshold.

One passed case shows exactly 10% at 90% confidence, but a computer finds 1 - 0.9 to be slightly less than 0.1.
"""
_MOST_FURTHER_CASES = 10**9
"""If this many more cases would not settle a gate, then no number is given."""
_CASES_TOLERANCE = 1e-3
_RATE_TOLERANCE = 1e-6


class GateResult(Frozen):
    """One gate's counts, bound and verdict. The counts are of all its cases, whatever their weights."""

    cases: int
    passed: int
    failed: int
    unresolved: int
    rate: float | None = None
    """The weighted share that passed. There is none if no case has a weight."""
    effective_cases: float | None = None
    """How many independent cases of equal weight would be as much evidence."""
    lower_bound: float
    at_least: float
    max_failures: int | None
    verdict: Verdict
    why: str
    failed_cases: tuple[str, ...]
    unresolved_cases: tuple[str, ...]
    more_cases: int | None = Field(default=None, exclude_if=is_empty)
    """How many more cases, all passed, would settle an insufficient gate. There is none where no number would."""
    tags: dict[str, "GateResult"] = Field(default={}, exclude_if=is_empty)
    """The tags that have thresholds of their own. The gate's verdict is the worst of its own and theirs."""

    @property
    def explained(self) -> str:
        """Gives `why`, followed by what would settle the gate."""
        sentences = [self.why]
        if self.more_cases:
            subject = "the gate as a whole" if self.tags else "it"
            sentences.append(f"{count(self.more_cases, 'more clean case')} would settle {subject}.")
        for tag, result in self.tags.items():
            if result.more_cases:
                sentences.append(f"The tag {quoted(tag)} needs {result.more_cases:,} more.")
        return " ".join(sentences)

    @property
    def needs(self) -> str:
        """Gives the threshold in a few words."""
        parts = []
        if self.at_least or self.max_failures is None:
            parts.append(percent(self.at_least))
        if self.max_failures == 0:
            parts.append("no failure")
        elif self.max_failures is not None:
            parts.append(count(self.max_failures, "failure"))
        return ", ".join(parts)

    @property
    def is_corrected(self) -> bool:
        """Says whether groups, weights or spot checks make the rate or its bound differ from the plain counts'."""
        if self.rate is None or self.effective_cases is None:
            return False
        if abs(self.effective_cases - self.cases) > _CASES_TOLERANCE:
            return True
        return abs(self.rate - self.passed / self.cases) > _RATE_TOLERANCE

    @property
    def correction(self) -> str:
        """Gives the corrected rate and what the cases count as, in a few words."""
        return f"rate {percent(self.rate or 0)}, counts as {int(self.effective_cases or 0):,}"


class GateMeasure(NamedTuple):
    """What a gate's cases show, before it is held against a threshold."""

    passed: int
    failed: int
    unresolved: int
    rate: float
    best_rate: float
    """The rate if every unresolved case turned out to pass."""
    effective_cases: float
    lower_bound: float
    corrections: tuple[str, ...] = ()
    """What the rate and the bound allow for, such as "groups". With none, they are those of the plain counts."""

    @property
    def cases(self) -> int:
        return self.passed + self.failed + self.unresolved


def plain_measure(passed: int, failed: int, unresolved: int, confidence: float) -> GateMeasure:
    """Measures independent cases of equal weight."""
    cases = passed + failed + unresolved
    return GateMeasure(
        passed=passed,
        failed=failed,
        unresolved=unresolved,
        rate=share_of(passed, cases),
        best_rate=share_of(cases - failed, cases),
        effective_cases=cases,
        lower_bound=lower_bound(passed, cases, confidence),
    )


def judge(passed: int, failed: int, unresolved: int, threshold: Limit, confidence: float) -> tuple[Verdict, str]:
    """Gives the verdict on independent cases of equal weight, and the reason for it."""
    return verdict_on(plain_measure(passed, failed, unresolved, confidence), threshold, confidence)


def verdict_on(measure: GateMeasure, threshold: Limit, confidence: float) -> tuple[Verdict, str]:
    """Gives a gate's verdict, and the reason for it."""
    if not measure.cases:
        return Verdict.INSUFFICIENT, "No case counts for this gate, so it shows nothing."

    of_all = f"of {count(measure.cases, 'case')}"
    asks = f"the gate asks for {percent(threshold.at_least)}"
    allows = f"the gate allows {threshold.max_failures or 'none'}"
    allowing = ""
    if measure.corrections:
        allowing = f", allowing for {' and '.join(measure.corrections)}"

    if measure.effective_cases and measure.best_rate + ROUNDING < threshold.at_least:
        at_best = f"so at most {percent(measure.best_rate)} passed{allowing}"
        return Verdict.FAIL, f"{measure.failed:,} {of_all} failed, {at_best}; {asks}."
    if threshold.max_failures is not None and measure.failed > threshold.max_failures:
        return Verdict.FAIL, f"{measure.failed:,} {of_all} failed; {allows}."

    bound = percent(measure.lower_bound)
    shows = f"{measure.passed:,} {of_all} passed, which shows at least {bound}{allowing}; {asks}."
    if measure.lower_bound + ROUNDING < threshold.at_least or threshold.at_least == 1:
        return Verdict.INSUFFICIENT, " ".join([shows, *_shortfalls(measure, threshold.at_least, confidence)])
    not_passed = measure.failed + measure.unresolved
    if threshold.max_failures is not None and not_passed > threshold.max_failures:
        return Verdict.INSUFFICIENT, f"{not_passed:,} {of_all} failed or are unresolved; {allows}."
    if not threshold.at_least:
        return Verdict.PASS, f"{measure.passed:,} {of_all} passed."
    return Verdict.PASS, shows


def more_cases(measure: GateMeasure, threshold: Limit, confidence: float) -> int | None:
    """Gives the fewest further clean cases that would pass the gate, or None if that cannot be said."""
    if measure.corrections:
        return None  # It would depend on the weights and groups of the new cases.

    def passes(more: int) -> bool:
        verdict, _ = judge(measure.passed + more, measure.failed, measure.unresolved, threshold, confidence)
        return verdict is Verdict.PASS

    if not passes(_MOST_FURTHER_CASES):
        return None
    return bisect_left(range(_MOST_FURTHER_CASES), True, key=passes)


def _shortfalls(measure: GateMeasure, at_least: float, confidence: float) -> list[str]:
    """Gives the sentences that say why the evidence is not enough."""
    if at_least == 1:
        return ["No number of cases can show 100%: lower it, and add `max_failures: 0`."]
    sentences = []
    if measure.unresolved:
        sentences.append(f"{measure.unresolved:,} could not be judged.")
    if measure.effective_cases < measure.cases:
        sentences.append(f"They count as {count(int(measure.effective_cases), 'independent case')}.")
    needed = clean_cases_needed(at_least, confidence)
    if measure.effective_cases < needed:
        sentences.append(f"Even with no failure, that takes {needed:,} cases.")
    return sentences
