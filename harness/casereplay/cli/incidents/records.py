"""`incident import`, `show`, `list`, `set`, `export` and `forget`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import casereplay
from casereplay.cli.incidents import output
from casereplay.cli.incidents.options import FromStep, Minimal, Mode, Rules, Ticket
from casereplay.cli.options import AsJson, StoreAt, StudyAt
from casereplay.cli.terminal import command, emit, progress_bar, say, shown, table, warn
from casereplay.model.words import count, listed, quoted

if TYPE_CHECKING:
    from casereplay.incidents.commands.show import IncidentView


def import_(
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="The recorded session. Its format is detected.")],
    ticket: Annotated[str, typer.Option(metavar="T", help="The ticket's id, which names the incident.")],
    rule: Rules = None,
    from_step: FromStep = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="The session, in a log of many.")] = None,
    mode: Mode = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When it began, if the trace does not say.")] = None,
    link: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Whose records to freeze, if the trace does not say.")
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Freeze this case's records with it.")] = None,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a recorded session as an incident."""
    from casereplay import incident

    for given in (given for given in link or () if not all(given.partition("="))):
        raise casereplay.InputError(f"--link is {quoted(given)}.", "Write NAME=VALUE, as in loan_id=0042.")
    try:
        began = None if at is None else datetime.fromisoformat(at)
    except ValueError:
        raise casereplay.InputError(f"--at is {quoted(at)}.", "Write it as 2025-03-05T10:30, or with a zone.") from None
    with progress_bar() as progress:
        view = incident.import_trace(
            casereplay.Study(study or ".", store),
            trace,
            ticket=ticket,
            rules=rule or (),
            from_step=from_step,
            mode=mode,
            session=session,
            at=began,
            links=dict(given.split("=", 1) for given in link or ()),
            case=case,
            progress=progress,
        )
    _conclude(f"Imported incident {ticket}.", view, study, store, as_json)


def set_(
    ticket: Ticket,
    rule: Rules = None,
    from_step: FromStep = None,
    mode: Mode = None,
    reset_rate: Annotated[bool, typer.Option("--reset-rate", help="Drop its measured rates.")] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Change an incident's rules, starting step or mode."""
    from casereplay import incident

    view = incident.amend(
        casereplay.Study(study or ".", store),
        ticket,
        rules=rule or (),
        from_step=from_step,
        mode=mode,
        reset_rate=reset_rate,
    )
    _conclude(f"Incident {ticket} now stands as follows.", view, study, store, as_json)


def _conclude(title: str, view: "IncidentView", study: Path | None, store: str | None, as_json: bool) -> None:
    warn(view.warnings)
    if as_json:
        return emit(view.model_dump(mode="json"))
    say(title)
    output.tell_frozen(view)
    output.tell_breaks(view)
    return _next(view, study, store)


def _next(view: "IncidentView", study: Path | None, store: str | None) -> None:
    def step(verb: str, *words: str) -> str:
        return command("incident", verb, view.incident, *words, study=study, store=store)

    if not (view.breaks or view.measure):
        say(f"Next: write a rule that catches the mistake, and name it with {step('set', '--rule', 'NAME')}.")
    elif not view.measure:
        say(f"Next: {step('reproduce', 'AGENT')} sees whether it fails again.")
    elif view.privacy == "unredacted":
        say(f"Next: {step('redact', 'AGENT')} makes it safe to keep.")
    elif not view.proof:
        say(f"Next: once there is a fix, {step('prove', '--old', 'AGENT', '--new', 'AGENT')}.")
    elif view.file_is_behind or not view.file:
        say(f"Next: {step('export')} writes it for the repository.")


def show(
    ticket: Ticket,
    full: Annotated[bool, typer.Option("--full", help="Show every text whole.")] = False,
    minimal: Minimal = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Show an incident's steps, and mark the first at which a rule breaks."""
    from casereplay import incident

    view = incident.show(casereplay.Study(study or ".", store), ticket, minimal=minimal)
    warn(view.warnings)
    if as_json:
        return emit(view.model_dump(mode="json"))
    say(f"Incident {ticket}: {view.state}, {view.privacy}.")
    output.tell_frozen(view)
    say()
    output.tell_conversation(view, in_full=full)
    say()
    output.tell_breaks(view)
    starts = [one.from_step for one in view.breaks]
    if not minimal and None not in starts and (start := min(filter(None, starts), default=0)) > view.from_step:
        later = command("incident", "set", ticket, "--from-step", str(start), study=study, store=store)
        say(f"To start the agent there: {later}.")
    if view.measure:
        say(f"Rate: {output.failed(view.measure)}" + f", with {view.measure.agent}" * bool(view.measure.agent) + ".")
    for cause in view.causes:
        counts = f"{output.failed(cause.before)}; with {cause.change}, {output.failed(cause.after)}"
        say(f"Cause: {cause.kind}. As recorded, {counts}.")
    if view.history:
        rows = (
            [listed(one.removed, most=3) or "nothing", f"{one.failed}/{one.draws}", "yes" if one.accepted else "no"]
            for one in view.history
        )
        table(["removed", "failed", "accepted"], rows, "  ")
    return _next(view, study, store)


def list_(study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """List the incidents, each with its state."""
    from casereplay import incident

    known = incident.summaries(casereplay.Study(study or ".", store))
    for one in known if as_json else ():
        emit(one.model_dump(mode="json"))
    rows = [
        [
            one.incident,
            one.state,
            one.privacy,
            one.mode,
            f"{one.measure.failed}/{one.measure.draws}" if one.measure else "",
            ", ".join(one.rules),
            (one.file or "") + " (export it again)" * one.file_is_behind,
        ]
        for one in known
    ]
    if rows and not as_json:
        table(["ticket", "state", "personal data", "mode", "failed", "rules", "file"], rows)
    if not as_json:
        step = ["check", "AGENT"] if known else ["import", "TRACE", "--ticket", "T"]
        say(f"{count(len(known), 'incident')}.\nNext: {command('incident', *step, study=study, store=store)}.")


def export(
    ticket: Ticket,
    out: Annotated[Path | None, typer.Option(metavar="FILE|DIR", help="Where, if not under incidents/.")] = None,
    failure_mode: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its folder, if not the rule that it breaks.")
    ] = None,
    no_personal_data: Annotated[
        bool, typer.Option("--no-personal-data", help="Declare that it needs no redaction.")
    ] = False,
    study: StudyAt = None,
    store: StoreAt = None,
    as_json: AsJson = False,
) -> None:
    """Write a redacted incident as a file for the repository."""
    from casereplay import incident

    place = casereplay.Study(study or ".", store)
    done = incident.export(place, ticket, out=out, failure_mode=failure_mode, no_personal_data=no_personal_data)
    warn(done.warnings)
    if as_json:
        return emit(done.model_dump(mode="json"))
    say(f"Wrote {shown(done.file)}.")
    named = "" if done.is_loaded else "name it under `incidents` in the study, "
    return say(f"Next: read it for anything personal, {named}and commit it. `incident check` and `run` replay it.")


def forget(ticket: Ticket, study: StudyAt = None, store: StoreAt = None, as_json: AsJson = False) -> None:
    """Erase an incident from the store, for good."""
    from casereplay import incident

    incident.forget(casereplay.Study(study or ".", store), ticket)
    if as_json:
        return emit({"incident": ticket, "forgotten": True})
    return say(f"Erased incident {ticket}. Its trace, and any bundle or backup, are as they were.")
