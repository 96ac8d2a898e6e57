"""Raises a concern if the agent is shown to be under the outcome gate's threshold on some kind of case."""

from collections.abc import Iterator

from casereplay.model.words import percent
from casereplay.scoring.concerns.base import ConcernFinding, describe_errors
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.slices import sliced_rows, slices
from casereplay.scoring.statistics import Observation, estimate
from casereplay.scoring.verdicts import ROUNDING


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    threshold = evidence.policy.outcome
    if threshold is None:
        return
    overall = estimate(Observation(row.weight, row.group, not row.is_mishandled) for row in evidence.sampled_rows())
    if overall.rate + ROUNDING < threshold.at_least:
        return  # The gate itself cannot pass, and a concern for nearly every slice would only hide that.

    rows_by_key = sliced_rows(evidence)
    all_slices = slices(evidence)
    # Slices come in order of their values, so this keeps each table's newest version that has any case.
    newest = {part.name: part.value for part in all_slices if part.by == "policy"}
    for part in all_slices:
        is_old_policy = part.by == "policy" and part.value != newest[part.name]
        if not part.weak or is_old_policy:
            continue
        yield ConcernFinding(
            subject=part.key.subject,
            why=(
                f"{describe_errors(rows_by_key[part.key], part.key.description)}, so it is right on at most "
                f"{percent(part.upper_bound)} of such cases. The outcome gate asks for "
                f"{percent(threshold.at_least)}."
            ),
            fix="Fix the agent for these cases. The report shows the outcome gate for each kind of case.",
        )
