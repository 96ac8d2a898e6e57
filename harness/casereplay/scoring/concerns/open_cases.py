"""Raises a concern if many arrivals are still open, and the cases that close quickly are usually the easy ones."""

from collections.abc import Iterator

from casereplay.model.words import percent
from casereplay.scoring.concerns.base import Circumstances, ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence

_SHARE_ALLOWED = 1 / 5


def find(evidence: RunEvidence, circumstances: Circumstances) -> Iterator[ConcernFinding]:
    arrivals = circumstances.census.arrivals
    if arrivals is None or not arrivals.open:
        return
    total = arrivals.open + arrivals.closed
    if arrivals.open / total <= _SHARE_ALLOWED:
        return
    yield ConcernFinding(
        why=(
            f"Of the {total:,} cases that arrived from {arrivals.first_day} to {arrivals.last_day}, {arrivals.open:,} "
            f"({percent(arrivals.open / total)}) are still open, and those that closed are usually the easy ones."
        ),
        fix="Export again once more have closed, or choose an earlier period with `cases.select.between`.",
    )
