"""The cases with one value of an attribute get wrong decisions more often than the others."""

from collections.abc import Iterator, Sequence

from casereplay.model.words import percent
from casereplay.scoring.concerns.base import ConcernFinding, mishandled
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from casereplay.scoring.slices import corrected_confidence, sliced_rows
from casereplay.scoring.statistics import Observation, chance_of_so_many_errors, estimate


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
        if _chance(rows, others) > allowed_chance:
            continue
        other_errors = all_errors - errors
        yield ConcernFinding(
            subject=key.subject,
            why=(
                f"{mishandled(rows, key.description)} "
                f"({percent(errors / len(rows))}), and {other_errors:,} of the other {len(others):,} "
                f"({percent(other_errors / len(others))}), which is too far apart to be chance."
            ),
            mend="Find what in these cases misleads the agent, and fix it.",
        )


def _chance(rows: Sequence[CaseRow], others: Sequence[CaseRow]) -> float:
    errors, cases = _independent_counts(rows)
    other_errors, other_cases = _independent_counts(others)
    return chance_of_so_many_errors(errors=errors, cases=cases, other_errors=other_errors, other_cases=other_cases)


def _independent_counts(rows: Sequence[CaseRow]) -> tuple[int, int]:
    """Gives the errors and the cases, scaled down so that one customer's many errors do not pass for a pattern.

    Weights are left out: if errors owe nothing to the attribute, that shows in the sample whatever its weights are.
    """
    found = estimate(Observation(1, row.group, row.is_mishandled) for row in rows)
    return round(found.successes), round(found.effective_cases)
