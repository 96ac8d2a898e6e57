"""Raises a concern if something that the agent is shown may give the outcome away."""

from collections.abc import Iterator

from casereplay.scoring.concerns.base import Circumstances, ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence


def find(evidence: RunEvidence, circumstances: Circumstances) -> Iterator[ConcernFinding]:
    suspects = circumstances.census.suspects
    if suspects is None:
        yield ConcernFinding(
            why="Leaks could not be looked for, because this case set has not been audited.",
            fix="Score the run again with its exports in place, which audits the case set.",
            computed=False,
        )
        return
    for leak in suspects:
        yield ConcernFinding(subject=leak.where, why=f"The audit suspects {leak.where}. {leak.why}", fix=leak.mend)
