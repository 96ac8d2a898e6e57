"""Raises a concern if the agent that the study names today is not the one that was tested."""

from collections.abc import Iterator

from casereplay.model.words import listed, quoted
from casereplay.scoring.concerns.base import Circumstances, ConcernFinding, Unknown
from casereplay.scoring.run_evidence import RunEvidence


def find(evidence: RunEvidence, circumstances: Circumstances) -> Iterator[ConcernFinding]:
    today = circumstances.agent_digest
    agent = quoted(evidence.run.agent)
    fix = "Put the agent back as it was, or run it again."
    if isinstance(today, Unknown):
        why = f"It is not known whether the agent {agent} has changed since the run: {today.why}"
        yield ConcernFinding(why=why, fix=fix, computed=False)
    elif today != evidence.run.agent_digest:
        changed = listed(circumstances.changed_files, most=5) or "its settings"
        yield ConcernFinding(
            why=f"The agent {agent} is not the one that was run: there is a change to {changed}.", fix=fix
        )
