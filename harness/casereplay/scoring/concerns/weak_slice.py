"""The agent is shown to be under the outcome gate's threshold on some kind of case."""

from collections.abc import Iterator

from casereplay.model.words import percent
from casereplay.scoring.concerns.base import ConcernFinding, mishandled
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
        return  # The gate itself cannot pass, and a concern for nearly every slice would only bury that.

    rows_by_key = sliced_rows(evidence)
    all_slices = slices(evidence)
    # Slices come in order of their values, so this keeps each table's newest version that has any case.
    newest = {one.name: one.value for one in all_slices if one.by == "policy"}
    for one in all_slices:
        is_old_policy = one.by == "policy" and one.value != newest[one.name]
        if not one.weak or is_old_policy:
            continue
        yield ConcernFinding(
            subject=one.key.subject,
            why=(
                f"{mishandled(rows_by_key[one.key], one.key.description)}, so it is right on at most "
                f"{percent(one.upper_bound)} of such cases, where the outcome gate asks for "
                f"{percent(threshold.at_least)}."
            ),
            mend="Fix the agent for these cases. The report lists each one.",
        )
