"""The agent is shown to be under the outcome gate's threshold on some kind of case."""

from collections.abc import Iterator

from casereplay.model.words import count, percent
from casereplay.scoring.concerns.base import Seen
from casereplay.scoring.gate_results import measure
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.slices import slices
from casereplay.scoring.verdicts import ROUNDING


def find(evidence: RunEvidence) -> Iterator[Seen]:
    threshold = evidence.policy.outcome
    if threshold is None:
        return
    overall = measure(evidence.sampled_rows(), "outcome", evidence.policy.confidence)
    if overall.best_rate + ROUNDING < threshold.at_least:
        return  # The gate itself has failed, and a concern for nearly every slice would only bury that.

    all_slices = slices(evidence)
    # Slices come in order of their values, so this keeps each table's newest version that has any case.
    newest = {one.name: one.value for one in all_slices if one.by == "policy"}
    for one in all_slices:
        is_old_policy = one.by == "policy" and one.value != newest[one.name]
        if not one.weak or is_old_policy:
            continue
        yield Seen(
            subject=one.key.subject,
            why=(
                f"The agent got {one.failed:,} of the {count(one.cases, 'case')} {one.key.description} wrong, so it "
                f"is right on at most {percent(one.upper_bound)} of such cases, where the outcome gate asks for "
                f"{percent(threshold.at_least)}."
            ),
            mend="Fix the agent for these cases. The workbook lists each one that it got wrong.",
        )
