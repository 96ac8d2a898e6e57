"""Raises a concern if the agent often called tools that it was not offered."""

from collections.abc import Iterator

from casereplay.model.words import count, listed, quoted
from casereplay.scoring.concerns.base import ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence

_PERCENT_ALLOWED = 1


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    trials = sum(row.conduct.trials for row in evidence.rows)
    offending = sum(row.conduct.unknown_tool_trials for row in evidence.rows)
    if offending * 100 <= trials * _PERCENT_ALLOWED:
        return
    names = sorted({name for row in evidence.rows for name in row.conduct.unknown_tools})
    yield ConcernFinding(
        why=(
            f"In {offending:,} of {count(trials, 'trial')} the agent called a tool that does not exist: "
            f"{listed((quoted(name, most=40) for name in names), most=5)}."
        ),
        fix="Keep the agent to the tools that it is offered, or add these to the study if it has them in live use.",
    )
