"""Raises a concern if the cases with one value of an attribute get wrong decisions more often than the others."""

from collections.abc import Iterator, Sequence

from casereplay.model.words import percent
from casereplay.scoring.concerns.base import ConcernFinding, describe_errors
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from casereplay.scoring.slices import corrected_confidence, sliced_rows
from casereplay.scoring.statistics import Observation, estimate, fisher_p_value


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    all_rows = evidence.sampled_rows()
    all_errors = sum(row.is_mishandled for row in all_rows)
    if not all_errors:
        return
    rows_by_key = sliced_rows(evidence)
    allowed_chance = 1 - corrected_confidence(evidence.policy.confidence, len(rows_by_key))

    for key, rows in rows_by_key.items():
        errors = sum(row.is_mishandled for row in rows)
        if key.by != "attribute" or errors / len(rows) <= all_errors / len(all_rows):
            continue
        inside = {row.id for row in rows}
        others = [row for row in all_rows if row.id not in inside]
        if _p_value(rows, others) > allowed_chance:
            continue
        other_errors = all_errors - errors
        yield ConcernFinding(
            subject=key.subject,
            why=(
                f"{describe_errors(rows, key.description)} "
                f"({percent(errors / len(rows))}), and {other_errors:,} of the other {len(others):,} "
                f"({percent(other_errors / len(others))}), a difference that is too large to be chance."
            ),
            fix="Find what in these cases misleads the agent, and fix it.",
        )


def _p_value(rows: Sequence[CaseRow], others: Sequence[CaseRow]) -> float:
    errors, cases = _independent_counts(rows)
    other_errors, other_cases = _independent_counts(others)
    return fisher_p_value(errors=errors, cases=cases, other_errors=other_errors, other_cases=other_cases)


def _independent_counts(rows: Sequence[CaseRow]) -> tuple[int, int]:
    """Gives the errors and the cases, scaled down so that one customer's many errors do not pass for a pattern.

    Weights are left out: if errors owe nothing to the attribute, that shows in the sample whatever its weights are.
    """
    scaled = estimate(Observation(1, row.group, row.is_mishandled) for row in rows)
    return round(scaled.successes), round(scaled.effective_cases)
