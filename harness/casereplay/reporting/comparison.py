"""What a second run fixed and what it broke, and whether the difference is more than chance."""

from collections.abc import Iterator
from difflib import unified_diff

from casereplay.model.base import Frozen
from casereplay.model.policy import Verdict
from casereplay.model.words import count, listed, plain
from casereplay.reporting.certificate import Certificate, Version
from casereplay.scoring.evidence import Finding
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.statistics import mcnemar_p_value


class Side(Frozen):
    run: str
    agent: str
    verdict: Verdict
    summary: str


class GateChange(Frozen):
    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    p_value: float
    """The exact two-sided McNemar test."""
    compared: int
    """The cases that both runs settled."""
    unsettled: int
    """Those that only one did."""
    before: Verdict
    after: Verdict
    why: str


class Comparison(Frozen):
    study: str
    caseset: Version
    first: Side
    second: Side
    changes: tuple[str, ...]
    """How the two agents, and their runs, differ."""
    brief_diff: tuple[str, ...]
    """A unified diff."""
    gates: dict[str, GateChange]
    findings: dict[str, dict[str, tuple[str, ...]]]
    """Under `fixed`, what failed before in each such case; under `broken`, what fails now."""


def compared(first: Certificate, before: RunEvidence, second: Certificate, after: RunEvidence) -> Comparison:
    gates = {name: _gate(name, first, before, second, after) for name in first.gates}
    briefs = [(one.tested.profile.brief or "").splitlines() for one in (first, second)]
    return Comparison(
        study=first.study,
        caseset=first.caseset,
        first=Side(**first.model_dump(include=set(Side.model_fields))),
        second=Side(**second.model_dump(include=set(Side.model_fields))),
        changes=tuple(_changes(first, second)),
        brief_diff=tuple(unified_diff(briefs[0], briefs[1], first.run, second.run, lineterm="")),
        gates=gates,
        findings={
            "fixed": _whys(first, {n: g.fixed for n, g in gates.items()}),
            "broken": _whys(second, {n: g.broken for n, g in gates.items()}),
        },
    )


def _whys(certificate: Certificate, by_gate: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    moved = {(gate, case) for gate, cases in by_gate.items() for case in cases}
    whys = {case: [f.why for f in found if (f.gate, case) in moved] for case, found in certificate.findings.items()}
    return {case: tuple(dict.fromkeys(own)) for case, own in whys.items() if own}


def _gate(name: str, first: Certificate, before: RunEvidence, second: Certificate, after: RunEvidence) -> GateChange:
    passed, failed, now_passed, now_failed = (
        set(side.cases(name, finding)) for side in (before, after) for finding in (Finding.PASSED, Finding.FAILED)
    )
    fixed, broken = sorted(failed & now_passed), sorted(passed & now_failed)
    p_value, direction = mcnemar_p_value(len(fixed), len(broken)), "better" if len(fixed) > len(broken) else "worse"
    unsettled = len((passed | failed) ^ (now_passed | now_failed))
    both = len((passed | failed) & (now_passed | now_failed))
    why = "No case changed." if both else "No case could be compared."
    if fixed or broken:
        is_real = p_value <= round(1 - first.tested.confidence, 9)
        why = f"The second is {direction} by more than chance." if is_real else "The difference could be chance."
    return GateChange(
        fixed=tuple(fixed),
        broken=tuple(broken),
        p_value=float(f"{p_value:.6g}"),
        compared=both,
        unsettled=unsettled,
        before=first.gates[name].verdict,
        after=second.gates[name].verdict,
        why=why + f" That leaves out {count(unsettled, 'case')} that only one run settled." * bool(unsettled),
    )


def _changes(first: Certificate, second: Certificate) -> Iterator[str]:
    def facts(certificate: Certificate) -> dict[str, object]:
        tested, profile, usage = certificate.tested, certificate.tested.profile, certificate.spending.usage
        return {
            "The agent": profile.target or None,
            "Its version": tested.agent_version,
            "Its endpoint": profile.endpoint,
            "Its image": profile.image_digest,
            "The model that answered": listed(usage.models) if usage else None,
            **{f"The setting {name}": value for name, value in profile.settings.items()},
            "The sandbox": tested.sandbox,
            "The number of repeats": tested.repeats,
        }

    was, now = facts(first), facts(second)
    for name in (name for name in was | now if was.get(name) != now.get(name)):
        yield f"{name} was {plain(was.get(name)) or 'not set'}, and is {plain(now.get(name)) or 'not set'}."
    old, new = first.tested.profile.code, second.tested.profile.code
    if files := sorted(name for name in old | new if old and new and old.get(name) != new.get(name)):
        yield f"These files differ: {listed(files)}."
    if first.tested.tools_digest != second.tested.tools_digest:
        yield "The tools differ, so no case of one run can pass. Run its agent again."
    if first.tested.agent_digest == second.tested.agent_digest:
        yield "The two agents have the same digest."
