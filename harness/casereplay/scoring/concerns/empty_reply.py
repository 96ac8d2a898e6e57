"""Raises a concern if the agent finished a case and said nothing to the customer."""

from collections.abc import Iterator

from casereplay.model.words import count
from casereplay.scoring.concerns.base import ConcernFinding, cases_with_examples
from casereplay.scoring.run_evidence import RunEvidence


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    rows = [row for row in evidence.rows if row.conduct.silent_trials]
    if not rows or not evidence.terms.replies:
        return
    trials = count(sum(row.conduct.silent_trials for row in rows), "finished trial")
    yield ConcernFinding(
        why=f"The agent gave the customer no reply in {trials}, of {cases_with_examples(rows)}.",
        fix="Have the agent always reply, or set `cases.replies: false` if it never writes to customers.",
    )
