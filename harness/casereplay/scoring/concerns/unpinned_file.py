"""Raises a concern if the agent read a file that its digest does not cover, so that it could change unnoticed."""

import json
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from casereplay.model.words import quoted
from casereplay.scoring.concerns.base import ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    pinned = evidence.run.profile.code
    for name in sorted({name for row in evidence.rows for name in row.conduct.unpinned_files}):
        if name in pinned:
            why = f"The agent's file {quoted(name)} changed during the run, so its digest does not show which code ran."
            yield ConcernFinding(
                subject=name, why=why, fix="Run the agent again, and leave its files alone until it ends."
            )
            continue
        code = json.dumps([*_patterns_for(pinned), name], ensure_ascii=False)
        yield ConcernFinding(
            subject=name,
            why=f"The agent read {quoted(name)}, which is not in its digest and so could change unnoticed.",
            fix=f"Give the agent `code: {code}`, and run it again. If the file is its own cache, delete that.",
        )


def _patterns_for(files: Iterable[str]) -> list[str]:
    """Gives globs that keep these files in the digest, since `code` replaces the default."""
    patterns = set()
    for path in map(PurePosixPath, files):
        if path.suffix == ".py":
            patterns.add(str(path.with_name("*.py")))
        else:
            patterns.add(str(path))
    return sorted(patterns)
