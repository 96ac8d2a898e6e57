"""Counts cases gate by gate, in all and for each tag, and turns the counts into verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import compress, product

from casereplay.model.base import Frozen
from casereplay.model.policy import Limit, Policy, Verdict, worst
from casereplay.model.words import quoted
from casereplay.scoring.evidence import Finding, Judgement
from casereplay.scoring.verdicts import GateResult, gate_result


class Share(Frozen):
    cases: int
    passed: int


Kind = tuple[tuple[str, ...], tuple[str, ...], tuple[Finding, ...]]
"""A case's groups, the gates that count it, and what each of them found."""


class Tallies:
    """Most cases are of a few kinds, so each takes two pointers, however many gates and groups there are."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._cases: list[str] = []
        self._kinds: list[int] = []
        self._numbers: dict[Kind, int] = {}

    def add(self, case: str, groups: Iterable[str], judged: Mapping[str, Judgement]) -> None:
        kind = tuple(groups), tuple(judged), tuple([finding for finding, _ in judged.values()])
        self._cases.append(case)
        self._kinds.append(self._numbers.setdefault(kind, len(self._numbers)))

    def cases(self, gate: str, finding: Finding, group: str | None = None) -> list[str]:
        wanted = {
            number
            for (groups, gates, findings), number in self._numbers.items()
            if group in (None, *groups) and (gate, finding) in zip(gates, findings, strict=True)
        }
        return list(compress(self._cases, map(wanted.__contains__, self._kinds))) if wanted else []

    def shares(self) -> dict[str, dict[str, Share]]:
        sizes, cases, passed = Counter(self._kinds), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for (groups, gates, findings), number in self._numbers.items():
            for group, (gate, finding) in product(groups, zip(gates, findings, strict=True)):
                cases[gate, group] += sizes[number]
                passed[gate, group] += sizes[number] * (finding is Finding.PASSED)

        def share(gate: str, group: str) -> Share:
            return Share(cases=cases[gate, group], passed=passed[gate, group])

        named = sorted({group for groups, _, _ in self._numbers for group in groups})
        return {group: {gate: share(gate, group) for gate in self._policy.thresholds()} for group in named}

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
        passed, failed, unresolved = (self.cases(gate, finding, tag) for finding in Finding)
        return gate_result(len(passed), failed, unresolved, limit, self._policy.confidence)
