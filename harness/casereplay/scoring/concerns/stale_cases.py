"""Raises a concern if too few of the cases arrived under today's policy to show that the agent follows it."""

from collections.abc import Iterator

from casereplay.scoring.concerns.base import ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.statistics import Observation, clean_cases_needed, estimate

_SMALL_STUDY = 20


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    threshold = evidence.policy.outcome
    if threshold is None or threshold.at_least == 1 or evidence.is_try_out:
        return
    needed = clean_cases_needed(threshold.at_least, evidence.policy.confidence)
    all_rows = evidence.sampled_rows()

    for table, version in evidence.newest_policy:
        rows = [row for row in all_rows if (table, version) in row.policy_versions]
        independent = estimate(Observation(row.weight, row.group, True) for row in rows).effective_cases
        if independent >= needed or len(rows) == len(all_rows):
            continue  # If they are all the cases, the outcome gate itself says that they are too few.
        if len(all_rows) < _SMALL_STUDY and len(rows) * 3 >= len(all_rows):
            continue  # So small a study needs nearly all of its cases to pass any gate, however recent they are.
        arrived = f"only {len(rows):,} of the {len(all_rows):,} cases arrived since then"
        if independent < len(rows):
            arrived += f" (which count as {int(independent):,})"
        yield ConcernFinding(
            subject=table,
            why=f"The table {table} last changed on {version}, and {arrived}. The outcome gate needs {needed:,}.",
            fix="Get more cases from after that date, with a larger or later sample or with newer exports.",
        )
