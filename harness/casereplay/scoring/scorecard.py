"""Scores a run, one case at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from casereplay.model.base import Frozen
from casereplay.model.policy import Verdict, worst
from casereplay.model.run import Run, Terms
from casereplay.model.usage import Usage
from casereplay.scoring.earned import ConstantAgents, eased, too_little_run
from casereplay.scoring.evidence import CaseFile, Finding, conclude
from casereplay.scoring.gates import make_gates
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.verdicts import GateResult, gate_result


class CaseFinding(Frozen):
    gate: str
    finding: Finding
    why: str


class Share(Frozen):
    cases: int
    passed: int


@dataclass(frozen=True)
class Scorecard:
    verdict: Verdict
    reasons: tuple[str, ...]
    gates: dict[str, GateResult]
    findings: dict[str, tuple[CaseFinding, ...]]
    """For each case that did not pass every gate, where and why."""
    tags: dict[str, dict[str, Share]]
    trials: dict[str, int]
    """How many ended with each status."""
    cases: int
    ruled: int
    left: int
    revised: tuple[str, ...]
    seconds: float
    usage: Usage | None
    whole_trials: int
    """Those that no outage ended."""


def score_run(files: Iterable[CaseFile], run: Run, terms: Terms, rulebook: Rulebook, planned: int) -> Scorecard:
    """`terms` are today's. `planned` is the number of cases that the run set out to replay."""
    policy = terms.policy
    thresholds = policy.thresholds()
    gates = {
        name: gate for name, gate in make_gates(rulebook.tools, rulebook, run.repeats).items() if name in thresholds
    }
    passed, seen, statuses = Counter[str](), Counter[str](), Counter[str]()
    tagged: defaultdict[str, Counter[tuple[str, Finding]]] = defaultdict(Counter)
    findings: dict[str, tuple[CaseFinding, ...]] = {}
    constants, revised, usage, seconds = ConstantAgents(), [], Usage(), 0.0
    for case in files:
        judged = {name: conclude(case, gate, run.repeats) for name, gate in gates.items() if gate.counts(case.key)}
        passed.update(name for name, (finding, _) in judged.items() if finding is Finding.PASSED)
        if short := [
            CaseFinding(gate=n, finding=f, why=why) for n, (f, why) in judged.items() if f is not Finding.PASSED
        ]:
            findings[case.scene.id] = tuple(short)
        for tag in case.key.tags:
            tagged[tag].update((name, finding) for name, (finding, _) in judged.items())
        seen.update(cases=1, ruled=case.key.ruling is not None, left=case.left)
        statuses.update(trial.status for trial in case.trials)
        seen.update(interrupted=sum(trial.interrupted for trial in case.trials))
        seconds += sum(trial.seconds for trial in case.trials)
        usage = sum((trial.usage for trial in case.trials if trial.usage), usage)
        constants.add(case.key)
        revised += [case.scene.id] * case.revised

    def cases_that(finding: Finding, gate: str) -> list[str]:
        return [case for case, short in findings.items() if any((f.gate, f.finding) == (gate, finding) for f in short)]

    results = {
        name: gate_result(
            passed[name],
            cases_that(Finding.FAILED, name),
            cases_that(Finding.UNRESOLVED, name),
            threshold,
            policy.confidence,
        )
        for name, threshold in thresholds.items()
    }
    reasons = (
        *too_little_run(run, policy, planned * run.repeats - statuses.total() + seen["interrupted"]),
        *eased(run.terms, terms),
        *(constants.would_pass(gates, policy) if run.only is None else ()),
    )
    verdicts = [Verdict.INSUFFICIENT if reasons else Verdict.PASS, *(result.verdict for result in results.values())]
    return Scorecard(
        verdict=worst(verdicts),
        reasons=reasons,
        gates=results,
        findings=findings,
        tags={
            tag: {g: Share(cases=sum(counts[g, f] for f in Finding), passed=counts[g, Finding.PASSED]) for g in gates}
            for tag, counts in sorted(tagged.items())
        },
        trials={status: statuses[status] for status in ("done", "error", "timeout")},
        cases=seen["cases"],
        ruled=seen["ruled"],
        left=seen["left"],
        revised=tuple(revised),
        seconds=round(seconds, 3),
        usage=usage if usage.answers or usage.retries else None,
        whole_trials=statuses.total() - seen["interrupted"],
    )
