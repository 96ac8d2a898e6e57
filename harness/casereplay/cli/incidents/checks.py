"""`incident prove`, `check` and `sweep`."""

from typing import Annotated

import typer

import casereplay
from casereplay.cli.incidents import output
from casereplay.cli.incidents.options import Agent, Concurrency, Mode, Ticket
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, styled, table, warn
from casereplay.model.words import count

_HITS_SHOWN = 20


def prove(
    ticket: Ticket,
    old: Annotated[str, typer.Option(metavar="AGENT", help="The agent that failed.")],
    new: Annotated[str, typer.Option(metavar="AGENT", help="The agent with the fix.")],
    mode: Mode = None,
    draws: Annotated[int | None, typer.Option(metavar="N", help="Draws a side, if not as its rate needs.")] = None,
    max_draws: Annotated[int, typer.Option(metavar="N", help="The most draws a side.")] = 1000,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show that the old agent fails and the new one does not. It exits 0 only for PROVEN_FIX."""
    from casereplay import incident

    with progress_bar() as progress:
        done = incident.prove(
            casereplay.Study(study or ".", store),
            ticket,
            old=old,
            new=new,
            mode=mode,
            draws=draws,
            max_draws=max_draws,
            concurrency=concurrency,
            progress=progress,
        )
    warn(done.warnings)
    if as_json:
        emit(done.model_dump(mode="json"))
        raise typer.Exit(bool(done.reasons))
    typer.echo(
        f"{styled(done.status, 'fail' if done.reasons else 'pass')}  In {done.mode} mode, p = {done.p_value:.2g}."
    )
    say(f"Old: {output.failed(done.old)}, with {old}.\nNew: {output.failed(done.new)}, with {new}.")
    output.points(done.reasons)
    if done.minimal_guards is not None:
        say(
            "It is proven on the minimised recording too, so checks replay that first."
            if done.minimal_guards
            else "It is not proven on the minimised recording, so checks replay the whole alone."
        )
    output.points(done.unshown, "What this leaves unshown:")
    if not done.reasons and done.mode != done.guards_in != "action":
        switch = command("incident", "set", ticket, "--mode", done.mode, study=study, store=store)
        say(f"Next: checks still replay it in {done.guards_in} mode. {switch} changes that; then export it.")
    elif not done.reasons:
        say(f"Next: {command('incident', 'export', ticket, study=study, store=store)} writes it for the repository.")
    elif done.mode == "observation" and any("recording cannot answer" in why for why in done.new.unjudged):
        fresh = command("incident", "set", ticket, "--mode", "fresh", study=study, store=store)
        say(f"Next: a fix that makes new calls needs the study's tools to answer them: {fresh}.")
    raise typer.Exit(bool(done.reasons))


def check(
    agent: Agent,
    ticket: Annotated[list[str] | None, typer.Option(metavar="T", help="Only this one. It may be repeated.")] = None,
    max_draws: Annotated[int, typer.Option(metavar="N", help="The most draws for one incident.")] = 1000,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Replay every incident, as often as its rate needs. It exits 1 if one fails again, 3 if one is unresolved."""
    from casereplay import incident
    from casereplay.cli.results import EXIT_CODES

    place = casereplay.Study(study or ".", store)
    with progress_bar() as progress:
        done = incident.check(
            place, agent, tickets=ticket or (), max_draws=max_draws, concurrency=concurrency, progress=progress
        )
    if as_json:
        emit(done.model_dump(mode="json"))
        raise typer.Exit(EXIT_CODES[done.verdict])
    failed = sum(one.verdict == "fail" for one in done.incidents)
    total = count(len(done.incidents), "incident")
    typer.echo(f"{styled(done.verdict.upper(), done.verdict)}  Of {total}, {failed or 'none'} failed again.")
    rows = (
        [one.ticket, str(one.mode), *map(str, (one.draws, one.failed, one.unresolved)), one.verdict]
        for one in done.incidents
    )
    table(["ticket", "mode", "draws", "failed", "unresolved", "verdict"], rows, "  ")
    for one in done.incidents:
        if one.verdict != "pass" or one.why.count(". "):  # a pass with something to add
            paragraph(" ".join([f"{one.ticket}: {one.why}", *one.details]), "- ")
    raise typer.Exit(EXIT_CODES[done.verdict])


def sweep(
    rule: Annotated[str, typer.Argument(metavar="RULE", help="A name under `rules` in the study.")],
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Try a rule on every incident and every stored trial. It exits 1 if any breaks it, 3 if any is unresolved."""
    from casereplay import incident

    with progress_bar() as progress:
        done = incident.sweep(casereplay.Study(study or ".", store), rule, progress=progress)
    if as_json:
        emit(done.model_dump(mode="json"))
    else:
        tried = f"{count(done.incidents + len(done.unfit), 'incident')} and {count(done.trials, 'trial')}"
        say(f"Of {tried}, {len(done.failed):,} broke {rule}, and {len(done.unresolved):,} could not be judged.")
        places = {
            f"Incident {hit.incident}" if hit.incident else f"Run {hit.run} of {hit.agent}, case {hit.case}": hit.why
            for hit in (*done.failed, *done.unresolved)
        }
        output.points(f"{where}: {why}" for where, why in list(places.items())[:_HITS_SHOWN])
        if len(places) > _HITS_SHOWN:
            say(f"And {len(places) - _HITS_SHOWN:,} more. With --json, all are listed.")
    raise typer.Exit(1 if done.failed else 3 if done.unresolved else 0)
