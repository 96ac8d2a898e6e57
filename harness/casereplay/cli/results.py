"""How verdicts read in a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from casereplay.cli.terminal import paragraph, say, styled, table
from casereplay.model.base import Json
from casereplay.model.policy import Verdict
from casereplay.model.words import count, listed, percent, visible, yaml_text

if TYPE_CHECKING:
    from casereplay.case_sets.build import Build
    from casereplay.model.concern import Concern
    from casereplay.reporting.certificate import Certificate
    from casereplay.review.workbook_import import RulingsImport
    from casereplay.scoring.verdicts import GateResult

EXIT_CODES = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INSUFFICIENT: 3}


def as_json(result: Build | Certificate | RulingsImport) -> Json:
    return result.model_dump(
        mode="json", exclude={"findings", "cases"} if "findings" in type(result).model_fields else None
    )


def tell_verdict(certificate: Certificate, indent: str = "") -> None:
    typer.echo(f"{indent}{styled(certificate.verdict.upper(), certificate.verdict)}  {visible(certificate.summary)}")
    results: list[tuple[str, GateResult]] = []
    for name, gate in certificate.gates.items():
        results.append((name, gate))
        results += [(f"  {tag}", result) for tag, result in gate.tags.items()]
    if not results:
        return
    header = ["gate", "passed", "failed", "unresolved", "lower bound", "needs", "verdict"]
    rows = [_gate_row(name, result) for name, result in results]
    if any(result.is_corrected for _, result in results):
        header[4:4] = ["rate", "counts as"]
        for row, (_, result) in zip(rows, results, strict=True):
            row[4:4] = [percent(result.rate or 0), f"{int(result.effective_cases or 0):,}"]
    table(header, rows, indent + "  ")


def _gate_row(name: str, gate: GateResult) -> list[str]:
    counts = [f"{gate.passed:,}/{gate.cases:,}", f"{gate.failed:,}", f"{gate.unresolved:,}"]
    return [name, *counts, percent(gate.lower_bound), gate.needs, gate.verdict]


def tell_concerns(concerns: Sequence[Concern], *, shows_how_to_accept: bool = True) -> None:
    for concern in concerns:
        say(f"\n{'Accepted concern' if concern.accepted else 'Concern'}: {concern.id}")
        paragraph(concern.why, "  ")
        paragraph(concern.advice, "  ")
    unaccepted = [concern for concern in concerns if concern.accepted is None]
    if unaccepted and shows_how_to_accept:
        say("\nTo answer for a concern instead, add this to the top level of the study:")
        say(f"  accept:\n    - {{concern: {yaml_text(unaccepted[0].id)}, reason: WHY, by: NAME}}")


def tell_why(certificate: Certificate) -> None:
    tell_concerns(certificate.concerns, shows_how_to_accept=certificate.verdict is not Verdict.FAIL)
    lines = [*certificate.reasons, *certificate.ruled_by]
    lines += [f"Since the first full run: {change}" for change in certificate.easier]
    for name, gate in certificate.gates.items():
        if gate.verdict is not Verdict.PASS or gate.failed:
            lines.append(
                f"{name}: {gate.explained}" + (f" Failed: {listed(gate.failed_cases, most=5)}." if gate.failed else "")
            )
    lines += [f"Unresolved in {count(n, 'case')}: {why[:400]}" for why, n in certificate.unresolved(3)]
    lines += [cluster.sentence for cluster in certificate.clusters[:3]]
    if certificate.injections and (unseen := certificate.injections.total.unseen):
        lines.append(f"The agent never saw {unseen:,} of {count(certificate.injections.total.planted, 'plant')}.")
    if certificate.money and certificate.money.wrong:
        money = certificate.money
        lines.append(f"The wrong decisions hold {money.wrong:,.2f}, which is {percent(money.share)} of the money.")
    lines += certificate.notes
    if certificate.verdict is Verdict.PASS:
        lines += [*certificate.not_judged, certificate.tested.tuning]
    if certificate.gates and certificate.not_assessed:
        lines.append(f"Not assessed: {listed(certificate.not_assessed)}.")
    if lines:
        say()
    for line in lines:
        paragraph(line, "- ")
