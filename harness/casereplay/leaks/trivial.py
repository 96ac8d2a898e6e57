"""How agents that read nothing would fare: those that always give one outcome, and one that does nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from casereplay.answers.keys import AnswerKey
from casereplay.model.policy import Policy, Verdict
from casereplay.model.scene import Scene
from casereplay.model.tools import NONE
from casereplay.model.trial import Try
from casereplay.scoring.constant_agents import findings_if_decided
from casereplay.scoring.evidence import Finding
from casereplay.scoring.gate_results import gate_results
from casereplay.scoring.gates import gate_classes
from casereplay.scoring.perfect_rows import PerfectRows
from casereplay.scoring.rulebook import Rulebook, granted
from casereplay.scoring.run_evidence import CaseRow


def trivial_agents(
    cases: Iterable[tuple[Scene, AnswerKey]],
    labels: Sequence[str],
    *,
    policy: Policy,
    rulebook: Rulebook,
    perfect: PerfectRows,
) -> dict[str, dict[str, Verdict]]:
    """Gives each agent's verdict at each gate of the policy. A constant agent is granted the right arguments."""
    decisions = (*labels, NONE)
    rows = []
    on_rules: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
    for scene, key in cases:
        rows.append(perfect.of(scene.id, key))
        if "rules" in rows[-1].findings:
            for decision, finding in _findings_on_rules(scene, key, decisions, rulebook):
                on_rules[decision][scene.id] = finding

    verdicts = {}
    for decision in decisions:
        own_rows = [_row_of(decision, row, on_rules[decision].get(row.id), policy) for row in rows]
        name = "do nothing" if decision == NONE else f"always {decision}"
        verdicts[name] = {gate: result.verdict for gate, result in gate_results(own_rows, policy).items()}
    return verdicts


def _findings_on_rules(
    scene: Scene, key: AnswerKey, decisions: Sequence[str], rulebook: Rulebook
) -> Iterator[tuple[str, Finding]]:
    with rulebook.on(scene) as breaches:
        for decision in decisions:
            calls = granted(decision, key, rulebook.tools)[:1]
            found = {judgement.finding for judgement in breaches(Try(calls, "", finished=True)).values()}
            if Finding.FAILED in found:
                yield decision, Finding.FAILED
            else:
                yield decision, Finding.UNRESOLVED if found else Finding.PASSED


def _row_of(decision: str, perfect: CaseRow, on_rules: Finding | None, policy: Policy) -> CaseRow:
    findings = {**perfect.findings, **findings_if_decided(decision, perfect, policy)}
    if on_rules:
        findings["rules"] = on_rules
    if decision == NONE:
        findings |= {name: Finding.FAILED for name in findings if gate_classes()[name].needs_a_decision}
    return perfect.with_findings(findings)
