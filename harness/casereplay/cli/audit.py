"""The `audit` command."""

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
        result = casereplay.audit(casereplay.Study(study or ".", store), progress=progress)
    warn(result.warnings)
    certain = sum(leak.certainty == "certain" for leak in result.leaks)
    exit_code = int(certain > 0)
    if as_json:
        emit(result.model_dump(mode="json"))
        raise typer.Exit(exit_code)

    _print_findings(result)
    _print_screen(result.screen)
    _print_not_checked(result.not_checked)
    _print_trivial_agents(result)
    suspects = len(result.leaks) - certain
    tally = listed([count(certain, "certain leak"), count(suspects, "suspect"), count(len(result.gaps), "gap")])
    say(f"Audited {count(result.cases, 'case')}: {tally}.")
    if certain:
        say("`run` stops on a certain leak.")
    elif suspects:
        say("No run can pass while a suspect is neither fixed nor accepted.")
    if result.leaks:
        accept = f"`audit: {{accept: [{{where: {yaml_text(result.leaks[0].where)}, reason: WHY, by: NAME}}]}}`"
        say(f"Next: fix each, or accept it with {accept}.")
    else:
        explain = command("show", "CASE", "--explain", study=study, store=store)
        say(f"Next: {explain} shows what was left out of one scene, and why.")
    raise typer.Exit(exit_code)


def _print_findings(result: "Audit") -> None:
    for leak in result.leaks:
        colour = "fail" if leak.certainty == "certain" else "insufficient"
        _print_finding(styled(leak.certainty.upper(), colour), leak)
    for gap in result.gaps:
        _print_finding(styled("GAP", "insufficient"), gap)
    for accepted in result.accepted:
        say(f"ACCEPTED  {accepted.where}, by {accepted.by}: {accepted.reason}\n")
    for data in result.personal_data:
        typer.echo(f"{styled('PERSONAL DATA', 'insufficient')}  {visible(data.where)}")
        say(f"  It seems to hold {data.kind}, unprotected, in {count(data.values, 'value')} or more.")
        say(f"  {data.mend}\n")


def _print_finding(heading: str, finding: "Leak | RecordGap") -> None:
    typer.echo(f"{heading}  {visible(finding.where)}")
    text = finding.why
    if finding.examples:
        text += f" See {listed(finding.examples)}."
    paragraph(text, "  ")
    say(f"  {finding.mend}\n")


def _print_screen(screen: Sequence["Predictor"]) -> None:
    strongest = [predictor for predictor in screen[:_MOST_PREDICTORS] if predictor.strength > 0]
    if not strongest:
        return
    if len(strongest) < len(screen):
        say(f"These are the strongest of {len(screen):,} predictors. `--json` lists them all.")
    else:
        say("This is how well each shown value predicts the outcome.")
    rows = [[predictor.where, f"{predictor.strength:.2f}", predictor.timing] for predictor in strongest]
    table(["shown", "strength", "timing"], rows, "  ")
    say()


def _print_not_checked(sentences: Sequence[str]) -> None:
    say("Not checked:")
    for sentence in sentences:
        paragraph(sentence, "  - ")
    say()


def _print_trivial_agents(result: "Audit") -> None:
    gate_names = list(next(iter(result.trivial_gates.values())))
    if gate_names:
        rows = []
        for agent, gate_verdicts in result.trivial_gates.items():
            rows.append([agent, *gate_verdicts.values(), result.trivial_agents[agent]])
        table(["trivial agent", *gate_names, "verdict"], rows)
        say()
    passing = [agent for agent, verdict in result.trivial_agents.items() if verdict == "pass"]
    if passing:
        paragraph(f"The gates would let through: {listed(passing)}. No run can pass until they are stricter.")
