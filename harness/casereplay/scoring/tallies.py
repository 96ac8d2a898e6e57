"""Counts cases gate by gate, in all and for each tag, and turns the counts into verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from casereplay.model.base import Frozen
from casereplay.model.policy import Limit, Policy, Verdict, worst
from casereplay.model.words import quoted
from casereplay.scoring.evidence import Finding, Judgement
from casereplay.scoring.verdicts import GateResult, gate_result


class Share(Frozen):
    cases: int
    passed: int


class Tallies:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cases: defaultdict[tuple[str, str | None, Finding], list[str]] = defaultdict(list)
        self._groups: set[str] = set()

    def add(self, case: str, groups: Iterable[str], judged: Mapping[str, Judgement]) -> None:
        for group in (None, *groups):
            self._groups |= set() if group is None else {group}
            for gate, (finding, _) in judged.items():
                self._cases[gate, group, finding].append(case)

    def cases(self, gate: str, finding: Finding) -> list[str]:
        return self._cases[gate, None, finding]

    def shares(self) -> dict[str, dict[str, Share]]:
        def share(gate: str, group: str) -> Share:
            counts = {finding: len(self._cases[gate, group, finding]) for finding in Finding}
            return Share(cases=sum(counts.values()), passed=counts[Finding.PASSED])

        return {
            group: {gate: share(gate, group) for gate in self._policy.thresholds()} for group in sorted(self._groups)
        }

    def results(self) -> dict[str, GateResult]:
        results = {}
        for gate, threshold in self._policy.thresholds().items():
            whole = self._result(gate, None, threshold)
            tags = {tag: self._result(gate, tag, limit) for tag, limit in threshold.tags.items()}
            short = [
                f" For the tag {quoted(tag)}: {one.why}" for tag, one in tags.items() if one.verdict is not Verdict.PASS
            ]
            verdict = worst(result.verdict for result in (whole, *tags.values()))
            changes = {"tags": tags, "verdict": verdict, "why": whole.why + "".join(short)}
            results[gate] = whole.model_copy(update=changes | ({"more_cases": None} if verdict is Verdict.FAIL else {}))
        return results

    def _result(self, gate: str, tag: str | None, limit: Limit) -> GateResult:
        passed, failed, unresolved = (self._cases[gate, tag, finding] for finding in Finding)
        return gate_result(len(passed), failed, unresolved, limit, self._policy.confidence)
