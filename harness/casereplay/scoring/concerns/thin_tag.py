"""Raises a concern if a tag has so few cases that meeting its limit on failures shows almost nothing."""

from collections.abc import Iterator

from casereplay.model.words import count, quoted
from casereplay.scoring.concerns.base import ConcernFinding
from casereplay.scoring.run_evidence import RunEvidence

_FEWEST_CASES = 20


def find(evidence: RunEvidence) -> Iterator[ConcernFinding]:
    if evidence.is_try_out:
        return
    thin: dict[str, tuple[str, int]] = {}
    for gate, threshold in evidence.policy.thresholds().items():
        for tag, limit in threshold.tags.items():
            cases = sum(tag in row.tags and gate in row.findings for row in evidence.rows)
            if limit.max_failures is not None and cases < _FEWEST_CASES:
                thin.setdefault(tag, (gate, cases))

    for tag, (gate, cases) in thin.items():
        yield ConcernFinding(
            subject=tag,
            why=f"The {gate} gate's `max_failures` for the tag {quoted(tag)} rests on only {count(cases, 'case')}.",
            fix=f"Get at least {_FEWEST_CASES} such cases, from a longer export or with `cases.select.at_least`.",
        )
