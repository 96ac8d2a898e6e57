"""The agent read a file that its digest does not cover, so the file could change without voiding the result."""

from collections.abc import Iterator

from casereplay.model.words import quoted
from casereplay.scoring.concerns.base import Seen
from casereplay.scoring.run_evidence import RunEvidence


def find(evidence: RunEvidence) -> Iterator[Seen]:
    for name in sorted({name for row in evidence.rows for name in row.conduct.unpinned_files}):
        yield Seen(
            subject=name,
            why=f"The agent read {quoted(name)}, which is not in its digest and so could change unnoticed.",
            mend="List the file under the agent's `code`, beside its Python files, and run the agent again.",
        )
