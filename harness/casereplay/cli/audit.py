"""`audit`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, styled, table, warn
from casereplay.model.words import count, listed, visible, yaml_text

if TYPE_CHECKING:
    from casereplay.api.audit import Audit
    from casereplay.model.leaks import Leak, Predictor, RecordGap

_MOST_PREDICTORS = 5


def audit(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> NoReturn:
    """Look for leaks and gaps, and try trivial agents on the gates.

    It exits with 1 on a certain leak.
    """
    with progress_bar() as progress:
        found = casereplay.audit(casereplay.Study(study or ".", store), progress=progress)
    warn(found.warnings)
    certain = sum(leak.certainty == "certain" for leak in found.leaks)
    exit_code = 1 if certain else 0
    if as_json:
        emit(found.model_dump(mode="json"))
        raise typer.Exit(exit_code)

    _show_findings(found)
    _show_screen(found.screen)
    _show_not_checked(found.not_checked)
    _show_trivial_agents(found)
    suspects = len(found.leaks) - certain
    tally = listed([count(certain, "certain leak"), count(suspects, "suspect"), count(len(found.gaps), "gap")])
    say(f"Audited {count(found.cases, 'case')}: {tally}.")
    if found.leaks:
        say("`run` stops on a certain leak." if certain else "A suspect holds a pass back.")
        accept = f"`audit: {{accept: [{{where: {yaml_text(found.leaks[0].where)}, reason: WHY, by: NAME}}]}}`"
        say(f"Next: fix each, or answer for it with {accept}.")
    else:
        say(f"Next: {command('show', 'CASE', '--explain', study=study, store=store)} shows how one scene was cut.")
    raise typer.Exit(exit_code)


def _show_findings(found: "Audit") -> None:
    for leak in found.leaks:
        _show_finding(leak.certainty, leak)
    for gap in found.gaps:
        _show_finding("gap", gap)
    for accepted in found.accepted:
        say(f"ACCEPTED  {accepted.where}, by {accepted.by}: {accepted.reason}\n")
    for data in found.personal_data:
        typer.echo(f"{styled('PERSONAL DATA', 'insufficient')}  {visible(data.where)}")
        say(f"  It seems to hold {data.kind}, unprotected, in {count(data.values, 'value')} or more.")
        say(f"  {data.mend}\n")


def _show_finding(kind: str, finding: "Leak | RecordGap") -> None:
    heading = styled(kind.upper(), "fail" if kind == "certain" else "insufficient")
    typer.echo(f"{heading}  {visible(finding.where)}")
    examples = f" See {listed(finding.examples)}." if finding.examples else ""
    paragraph(finding.why + examples, "  ")
    say(f"  {finding.mend}\n")


def _show_screen(screen: Sequence["Predictor"]) -> None:
    strongest = [predictor for predictor in screen[:_MOST_PREDICTORS] if predictor.strength > 0]
    if not strongest:
        return
    say(f"The strongest of {len(screen):,} predictors. `--json` lists them all.")
    rows = ([one.where, f"{one.strength:.2f}", one.timing] for one in strongest)
    table(["shown", "strength", "timing"], rows, "  ")
    say()


def _show_not_checked(sentences: Sequence[str]) -> None:
    say("Not checked:")
    for sentence in sentences:
        paragraph(sentence, "  - ")
    say()


def _show_trivial_agents(found: "Audit") -> None:
    if gates := list(next(iter(found.trivial_gates.values()))):
        rows = ([name, *at.values(), found.trivial_agents[name]] for name, at in found.trivial_gates.items())
        table(["trivial agent", *gates, "verdict"], rows)
        say()
    if easy := [name for name, verdict in found.trivial_agents.items() if verdict == "pass"]:
        paragraph(f"The gates would let through: {listed(easy)}. No run can pass until they are stricter.")
