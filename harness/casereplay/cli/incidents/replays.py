"""`incident reproduce`, `redact`, `minimise` and `whatif`."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

import casereplay
from casereplay.cli.incidents import output
from casereplay.cli.incidents.options import Agent, AnyAgent, Concurrency, Minimal, Mode, Ticket
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, paragraph, progress_bar, say, warn
from casereplay.model.words import count, listed, quoted
from casereplay.system.text_files import decode_text


def reproduce(
    ticket: Ticket,
    agent: AnyAgent = None,
    draws: Annotated[int, typer.Option(metavar="N", help="How often to replay it.")] = 10,
    mode: Mode = None,
    minimal: Minimal = False,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Replay an incident. It exits 0 if the failure showed, 1 if it never did, and 3 if that is unresolved."""
    from casereplay import incident

    place = casereplay.Study(study or ".", store)
    with progress_bar() as progress:
        found = incident.reproduce(
            place, ticket, agent, draws=draws, mode=mode, minimal=minimal, concurrency=concurrency, progress=progress
        )
    if as_json:
        emit(found.model_dump(mode="json"))
    else:
        paragraph(f"In {found.mode} mode, {output.rate(found)}.", f"{found.finding.upper()}  ")
        output.points([*found.failures, *(f"Unresolved: {why}" for why in found.unjudged)])
        output.points(found.effects, "Effects on the records:")
        output.points(found.differences, "What differs from the recording:")
        if found.draws_needed:
            say(f"To catch it again, 99 times in 100, takes {count(found.draws_needed, 'draw')}.")
            again = command("incident", "redact", ticket, *filter(None, [agent]), study=study, store=store)
            say(f"Next: if it is not redacted yet, {again}; then minimise it, and prove a fix.")
        elif found.unresolved:
            say("Next: start nearer the mistake with `incident set --from-step`, or try --mode fresh.")
        else:
            say("Next: unless this agent is the fix, bring it closer to the recording, or make more --draws.")
    raise typer.Exit(0 if found.failed else 3 if found.unresolved else 1)


def redact(
    ticket: Ticket,
    agent: AnyAgent = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A key whose values are personal too.")
    ] = None,
    text: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="A value that is personal too.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A field that is not personal.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the values that would be replaced.")] = False,
    no_replay: Annotated[
        bool, typer.Option("--no-replay", help="With no agent: see only that the recording still breaks its rule.")
    ] = False,
    draws: Annotated[int | None, typer.Option(metavar="N", help="Draws a side, if not as its rate needs.")] = None,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Replace personal values, and see that the failure survives. It exits 1 if that has gone, 3 if it never showed."""
    from casereplay import incident

    place, fields, texts = casereplay.Study(study or ".", store), field or (), text or ()
    if dry_run:
        found = incident.found_in(place, ticket, fields=fields, texts=texts, keep=keep or ())
        if as_json:
            return emit({"incident": ticket, "fields": found})
        output.points(f"{name}: {listed(map(quoted, values), most=1000)}" for name, values in found.items())
        return say("Next: add what it misses with --field or --text, and run the same command without --dry-run.")
    with progress_bar() as progress:
        done = incident.redact(
            place,
            ticket,
            agent,
            fields=fields,
            texts=texts,
            keep=keep or (),
            no_replay=no_replay,
            draws=draws,
            concurrency=concurrency,
            progress=progress,
        )
    warn(done.warnings)
    if as_json:
        emit(done.model_dump(mode="json"))
        raise typer.Exit(0 if done.redacted else 1 if done.after else 3)
    paragraph(listed((f"{name} ({n})" for name, n in done.fields.items()), most=100) or "none found", "Personal: ")
    if done.detector == "presidio":
        say("Free text was searched with Presidio and patterns.")
    else:
        say("Free text was searched with patterns alone. The extra `privacy` finds more names and addresses.")
    say(f"In {done.mode} mode, as recorded, {output.failed(done.before)}.")
    if done.after is None:
        output.points(done.before.unjudged)
        say("It is left unredacted, since nothing could show that the failure survives.")
        say("Next: name the agent that failed; or, if that is gone, use --no-replay.")
        raise typer.Exit(3)
    say(f"With stand-ins, {output.failed(done.after)}.")
    if not done.redacted:
        output.points(done.after.unjudged)
        say(f"GONE  The failure depends on {listed(done.needed)}. The incident stays unredacted, and is marked so.")
        say("Next: look for the cause there. If that field is not personal, spare it with --keep.")
        raise typer.Exit(1)
    say("REDACTED  The failure survives, and the real values are erased from the store.")
    again = command("incident", "minimise", ticket, *filter(None, [agent]), study=study, store=store)
    return say(f"Next: {again} finds the part that matters.")


def minimise(
    ticket: Ticket,
    agent: AnyAgent = None,
    max_draws: Annotated[int, typer.Option(metavar="N", help="The most draws, in all.")] = 5000,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Find the least of an incident that still fails. It exits 1 if it never fails, 3 if nothing is confirmed."""
    from casereplay import incident

    place = casereplay.Study(study or ".", store)
    with progress_bar() as progress:
        done = incident.minimise(place, ticket, agent, max_draws=max_draws, concurrency=concurrency, progress=progress)
    code = 0 if done.confirmed else 3 if done.original.failed or done.original.unresolved else 1
    if as_json:
        emit(done.model_dump(mode="json"))
        raise typer.Exit(code)
    say(f"In {done.mode} mode, with all {count(done.parts_before, 'part')}, {output.failed(done.original)}.")
    if not done.confirmed:
        output.points(done.unjudged)
        more = "raise --max-draws" if done.original.failed else "name the agent that failed"
        say(f"Nothing smaller was confirmed, in {count(done.draws, 'draw')}.\nNext: {more}.")
        raise typer.Exit(code)
    left = listed(done.parts, most=20) or "none"
    paragraph(f"{count(done.parts_after, 'part')} left: {left}.")
    say(f"On fresh draws of those, {output.failed(done.confirmation)}. It took {count(done.draws, 'draw')} in all.")
    why = "the draws ran out" if done.out_of_draws else "draws without them were unresolved or undecided"
    doubt = f"It is not shown that these must stay, since {why}: {listed(done.unsettled, most=5)}."
    paragraph("No single part can go." if done.one_minimal else doubt)
    paragraph(done.stopping_rule, "Stopping rule: ")
    say(f"Next: {command('incident', 'show', ticket, '--minimal', study=study, store=store)}.")


def whatif(
    ticket: Ticket,
    agent: Agent,
    step: Annotated[int | None, typer.Option(metavar="N", help="The call whose result is to change.")] = None,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="Its new result: JSON, or a plain text.")] = None,
    result_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, in a file.")] = None,
    prompt: Annotated[Path | None, typer.Option(metavar="FILE", help="Another system prompt.")] = None,
    cause: Annotated[
        Literal["environment", "policy", "grader", "instrumentation"] | None,
        typer.Option(help="Record this cause, with the comparison as its evidence."),
    ] = None,
    draws: Annotated[int, typer.Option(metavar="N", help="Draws a side.")] = 50,
    concurrency: Concurrency = 4,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Change one tool result, or the prompt, and compare the rates."""
    from casereplay import incident

    if (step is not None) != (given := [result, result_file].count(None) == 1) or (result and result_file):
        raise casereplay.InputError("--step goes with one new result.", "Give --step N with --result or --result-file.")
    with progress_bar() as progress:
        done = incident.whatif(
            casereplay.Study(study or ".", store),
            ticket,
            agent,
            step=step,
            result=_value(_text(result_file) if result_file else result or "") if given else None,
            prompt=_text(prompt) if prompt else None,
            cause=cause,
            draws=draws,
            concurrency=concurrency,
            progress=progress,
        )
    warn(done.warnings)
    if as_json:
        return emit(done.model_dump(mode="json"))
    paragraph(f"In {done.mode} mode, as recorded, {output.rate(done.before)}.")
    paragraph(f"With {done.change}, {output.rate(done.after)}.")
    output.points(f"Unresolved: {why}" for why in dict.fromkeys([*done.before.unjudged, *done.after.unjudged]))
    say(f"The change {'matters' if done.matters else 'is not shown to matter'} (p = {done.p_value:.2g}).")
    if done.cause:
        return say(f"The cause is recorded as {done.cause}.")
    return say("Next: " + ("record what that shows with --cause." if done.matters else "try another change."))


def _text(path: Path) -> str:
    text = decode_text(path.read_bytes(), str(path)).replace("\r\n", "\n")
    if not text.strip() or "\0" in text:
        raise casereplay.InputError(f"{path} is empty, or is not plain text.", "Save it as UTF-8.")
    return text


def _value(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as fault:
        if re.search(r"^\s*[{\[]", text, re.MULTILINE):
            problem = f"The new result, {quoted(text)}, is not JSON: {fault}."
            raise casereplay.InputError(problem, "Give the JSON alone, with double quotes.") from None
        return text
