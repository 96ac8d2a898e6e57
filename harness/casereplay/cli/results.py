"""How verdicts read in a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from casereplay.cli.terminal import paragraph, say, styled, table, visible
from casereplay.model.base import Json
from casereplay.model.policy import Verdict
from casereplay.model.words import count, listed, percent

if TYPE_CHECKING:
    from casereplay.reporting.certificate import Certificate
    from casereplay.workflows.building import Build
    from casereplay.workflows.ruling import Imported

EXIT_CODES = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INSUFFICIENT: 3}


def as_json(result: Build | Certificate | Imported) -> Json:
    return result.model_dump(
        mode="json", exclude={"findings", "cases"} if "findings" in type(result).model_fields else None
    )


def tell_verdict(certificate: Certificate, indent: str = "") -> None:
    typer.echo(f"{indent}{styled(certificate.verdict.upper(), certificate.verdict)}  {visible(certificate.summary)}")
    if certificate.gates:
        rows = (
            [
                name,
                f"{g.passed:,}/{g.cases:,}",
                f"{g.failed:,}",
                f"{g.unresolved:,}",
                percent(g.lower_bound),
                g.needs,
                g.verdict,
            ]
            for gate, whole in certificate.gates.items()
            for name, g in {gate: whole, **{f"  {tag}": own for tag, own in whole.tags.items()}}.items()
        )
        table(["gate", "passed", "failed", "unresolved", "lower bound", "needs", "verdict"], rows, indent + "  ")


def tell_why(certificate: Certificate) -> None:
    lines = [*certificate.reasons, *(f"Since the first full run: {change}" for change in certificate.easier)]
    for name, gate in certificate.gates.items():
        if gate.verdict is not Verdict.PASS or gate.failed:
            lines.append(
                f"{name}: {gate.explained}" + (f" Failed: {listed(gate.failed_cases, most=5)}." if gate.failed else "")
            )
    lines += [f"Unresolved in {count(n, 'case')}: {why[:400]}" for why, n in certificate.unresolved(3)]
    lines += [cluster.sentence for cluster in certificate.clusters[:3]]
    if certificate.injections and (unseen := certificate.injections.total.unseen):
        lines.append(f"The agent never saw {unseen:,} of {count(certificate.injections.total.planted, 'plant')}.")
    lines += [*certificate.notes, *[certificate.tested.tuning] * (certificate.verdict is Verdict.PASS)]
    if certificate.gates and certificate.not_assessed:
        lines.append(f"Not assessed: {listed(certificate.not_assessed)}.")
    if lines:
        say()
    for line in lines:
        paragraph(line, "- ")
