"""From a gate's counts to its bound, its verdict and the reason for it."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from pydantic import Field

from casereplay.model.base import Frozen, is_empty
from casereplay.model.policy import Limit, Verdict
from casereplay.model.words import count, percent, quoted

_ROUNDING = 1e-12
"""One clean case shows exactly 10% at 90% confidence, though 1 - 0.9 is a hair less than 0.1."""
_MOST_MORE = 10**9


class GateResult(Frozen):
    cases: int
    passed: int
    failed: int
    unresolved: int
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
        """`why`, and what would settle it."""
        more = self.more_cases
        mends = [
            f" {count(more, 'more clean case')} would settle {'the whole' if self.tags else 'it'}." if more else ""
        ]
        mends += [
            f" The tag {quoted(tag)} needs {one.more_cases:,} more." for tag, one in self.tags.items() if one.more_cases
        ]
        return self.why + "".join(mends)

    @property
    def needs(self) -> str:
        """The threshold in a few words."""
        most = (
            None
            if self.max_failures is None
            else count(self.max_failures, "failure")
            if self.max_failures
            else "no failure"
        )
        return ", ".join(filter(None, [percent(self.at_least) if self.at_least or not most else None, most]))


def lower_bound(passed: int, cases: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson bound on passed / cases."""
    from scipy.special import betaincinv  # slow to import

    return float(betaincinv(passed, cases - passed + 1, 1 - confidence)) if passed else 0.0


def clean_cases_needed(at_least: float, confidence: float) -> int:
    return max(1, math.ceil(math.log(1 - confidence) / math.log(at_least) - 1e-9)) if at_least else 1


def judge(passed: int, failed: int, unresolved: int, threshold: Limit, confidence: float) -> tuple[Verdict, str]:
    cases, wanted, most = passed + failed + unresolved, percent(threshold.at_least), threshold.max_failures
    if not cases:
        return Verdict.INSUFFICIENT, "No case counts for this gate, so it shows nothing."
    of_all = f"of {count(cases, 'case')}"
    if (cases - failed) / cases < threshold.at_least:
        best = percent((cases - failed) / cases)
        return Verdict.FAIL, f"{failed:,} {of_all} failed, which leaves {best}; the gate asks for {wanted}."
    if most is not None and failed > most:
        return Verdict.FAIL, f"{failed:,} {of_all} failed; the gate allows {most or 'none'}."
    bound = lower_bound(passed, cases, confidence)
    shown = f"{passed:,} {of_all} passed, which shows at least {percent(bound)}; the gate asks for {wanted}."
    if bound + _ROUNDING < threshold.at_least or threshold.at_least == 1:
        return Verdict.INSUFFICIENT, shown + _shortfall(cases, unresolved, threshold.at_least, confidence)
    if most is not None and failed + unresolved > most:
        return (
            Verdict.INSUFFICIENT,
            f"{failed + unresolved:,} {of_all} failed or are unresolved; the gate allows {most or 'none'}.",
        )
    return Verdict.PASS, shown if threshold.at_least else f"{passed:,} {of_all} passed."


def more_cases(passed: int, failed: int, unresolved: int, threshold: Limit, confidence: float) -> int | None:
    def passes(more: int) -> bool:
        return judge(passed + more, failed, unresolved, threshold, confidence)[0] is Verdict.PASS

    return bisect_left(range(_MOST_MORE), True, key=passes) if passes(_MOST_MORE) else None


def _shortfall(cases: int, unresolved: int, at_least: float, confidence: float) -> str:
    if at_least == 1:
        return " No number of cases can show 100%: lower it, and add `max_failures: 0`."
    needed = clean_cases_needed(at_least, confidence)
    too_few = f" Even with no failure, that takes {needed:,} cases." if cases < needed else ""
    return (f" {unresolved:,} could not be judged." if unresolved else "") + too_few


def gate_result(
    passed: int, failed: Sequence[str], unresolved: Sequence[str], threshold: Limit, confidence: float
) -> GateResult:
    cases = passed + len(failed) + len(unresolved)
    verdict, why = judge(passed, len(failed), len(unresolved), threshold, confidence)
    more = (
        more_cases(passed, len(failed), len(unresolved), threshold, confidence)
        if verdict is Verdict.INSUFFICIENT
        else None
    )
    return GateResult(
        more_cases=more,
        cases=cases,
        passed=passed,
        failed=len(failed),
        unresolved=len(unresolved),
        lower_bound=round(lower_bound(passed, cases, confidence), 6),
        at_least=threshold.at_least,
        max_failures=threshold.max_failures,
        verdict=verdict,
        why=why,
        failed_cases=tuple(failed),
        unresolved_cases=tuple(unresolved),
    )
