"""`audit`."""

from typing import NoReturn

import typer

import casereplay
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, styled, table, visible, warn
from casereplay.model.words import count, listed, yaml_text


def audit(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> NoReturn:
    """Look for leaks and gaps, and try trivial agents on the gates.

    It exits with 1 on a certain leak.
    """
    with progress_bar() as progress:
        found = casereplay.audit(casereplay.Study(study or ".", store), progress=progress)
    warn(found.warnings)
    certain = sum(leak.certainty == "certain" for leak in found.leaks)
    if as_json:
        emit(found.model_dump(mode="json"))
        raise typer.Exit(bool(certain))
    entries = [(leak.certainty, leak.where, leak.why, leak.examples, leak.mend) for leak in found.leaks]
    for kind, where, why, examples, mend in [
        *entries,
        *(("gap", g.table, g.why, g.examples, g.mend) for g in found.gaps),
    ]:
        typer.echo(f"{styled(kind.upper(), 'fail' if kind == 'certain' else 'insufficient')}  {visible(where)}")
        paragraph(why + (f" See {listed(examples)}." if examples else ""), "  ")
        say(f"  {mend}\n")
    for leak in found.accepted:
        say(f"ACCEPTED  {leak.where}, by {leak.by}: {leak.reason}\n")
    for one in found.personal_data:
        typer.echo(f"{styled('PERSONAL DATA', 'insufficient')}  {visible(one.where)}")
        say(f"  It seems to hold {one.kind}, unprotected, in {count(one.values, 'value')} or more.\n  {one.mend}\n")
    if gates := list(next(iter(found.trivial_gates.values()))):
        rows = ([name, *at.values(), found.trivial_agents[name]] for name, at in found.trivial_gates.items())
        table(["trivial agent", *gates, "verdict"], rows)
        say()
    if easy := [name for name, verdict in found.trivial_agents.items() if verdict == "pass"]:
        paragraph(f"The gates would let through: {listed(easy)}. No run can pass until they are stricter.")
    suspect = count(len(found.leaks) - certain, "suspect")
    tally = listed([count(certain, "certain leak"), suspect, count(len(found.gaps), "gap")])
    say(f"Audited {count(found.cases, 'case')}: {tally}.")
    if found.leaks:
        accept = f"`audit: {{accept: [{{where: {yaml_text(found.leaks[0].where)}, reason: WHY, by: NAME}}]}}`"
        say(f"Next: mend each, or answer for it with {accept}." + " `run` stops on a certain leak." * bool(certain))
    else:
        say(f"Next: {command('show', 'CASE', '--explain', study=study, store=store)} shows how one scene was cut.")
    raise typer.Exit(bool(certain))
