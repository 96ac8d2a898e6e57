"""`incident import`, `incident set` and `incident forget`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.incidents.commands.show import IncidentView, view_of
from casereplay.incidents.context import IncidentContext, check_mode, desk_of
from casereplay.incidents.frozen_records import NoRecordsError, records_at_the_time, records_of_case
from casereplay.incidents.rule_evaluator import broken
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident, Mode
from casereplay.model.run import Progress, silent
from casereplay.model.words import count, quoted
from casereplay.runs.incident_repository import IncidentRepository
from casereplay.store import casesets, erasure, incidents, log
from casereplay.traces import read_trace
from casereplay.traces.recordings import NO_TIME

_LONGEST_TICKET = 200
_LINK_NEEDS_TIME = "--link froze no records, because the trace has no time. Import it again with --at TIME."


def import_trace(
    study: Study,
    trace: PathLike,
    *,
    ticket: str,
    rules: Sequence[str] = (),
    from_step: int | None = None,
    mode: Mode | None = None,
    session: str | None = None,
    at: datetime | None = None,
    links: Mapping[str, str] | None = None,
    case: str | None = None,
    progress: Progress = silent,
) -> IncidentView:
    """Freezes a recorded session. With no `rules`, it is held to those that the recording breaks.

    The same trace can be imported again under its ticket, to change any of the rest.
    """
    if not (ticket.strip() and ticket.isprintable()) or len(ticket) > _LONGEST_TICKET:
        raise InputError(f"{quoted(ticket)} cannot name an incident.", "Give the ticket's id, such as SUP-1042.")
    if case and links:
        raise InputError("--case and --link both say whose records the incident has.", "Give one.")
    with desk_of(study) as desk:
        recording, now = read_trace(Path(trace), session), datetime.now(UTC).replace(microsecond=0)
        if desk.study.settings.protect.is_on:
            from casereplay.incidents.protection import protected_recording  # It brings in polars.

            recording = protected_recording(desk.study, recording, case, progress)
        known = desk.shelf.get(ticket) if ticket in desk.shelf.tickets() else None
        if known and (known.privacy == "redacted" or known.recording.messages != recording.messages):
            problem = f"The incident {quoted(ticket)} exists, with another recording or a redacted one."
            raise InputError(problem, "Choose another ticket, change it with `incident set`, or `incident forget` it.")
        if at is not None:
            at = at if at.tzinfo else at.replace(tzinfo=ZoneInfo(desk.study.settings.timezone))
        incident = known or Incident(
            format=1,
            ticket=ticket,
            mode="observation",
            rules=(),
            from_step=1,
            prompt_hash=recording.prompt_hash,
            imported_at=now,
            privacy="unredacted",
            recording=recording,
        )
        if known is None or at or links or case:
            at = at or incident.recording.at
            gaps = tuple(gap for gap in recording.gaps if not (at and gap == NO_TIME))
            recording = recording.model_copy(update={"at": at, "gaps": gaps})
            incident = _with_records(desk, incident.model_copy(update={"recording": recording}), links, case, progress)
        view = _keep(desk, known, _amended(desk, incident, rules, from_step, mode), case)
        if links and incident.recording.at is None and not desk.study.settings.protect.is_on:
            return view.model_copy(update={"warnings": (*view.warnings, _LINK_NEEDS_TIME)})
        return view


def amend(
    study: Study,
    ticket: str,
    *,
    rules: Sequence[str] = (),
    from_step: int | None = None,
    mode: Mode | None = None,
    reset_rate: bool = False,
) -> IncidentView:
    """Changes an incident's rules, starting step or mode. What was measured on the old terms is dropped."""
    with desk_of(study) as desk:
        known = desk.shelf.get(ticket)
        incident = known.model_copy(update={"measures": {}}) if reset_rate else known
        return _keep(desk, known, _amended(desk, incident, rules, from_step, mode))


def forget(study: Study, ticket: str) -> None:
    """Erases an incident from the store for good. The log keeps its ticket, and later certificates tell of it."""
    file = study.load(needs_cases=False)
    with study.open_store() as store:
        shelf = IncidentRepository(file, store)
        if ticket in shelf.files:
            problem = f"The incident {quoted(ticket)} is also in {shelf.name_of(shelf.files[ticket][0])}."
            raise InputError(problem, "Remove that file first, and from the repository's history if need be.")
        if ticket not in incidents.revisions(store):  # a damaged one can still be erased
            shelf.get(ticket)
        with store.writing():
            erasure.erase_incident(store, ticket)
            log.record(store, "incident", f"Forgot incident {ticket}", {"ticket": ticket})
        store.compact()


def _with_records(
    desk: IncidentContext, incident: Incident, links: Mapping[str, str] | None, case: str | None, progress: Progress
) -> Incident:
    forgotten = casesets.forgotten(desk.store)
    try:
        tables = (
            records_of_case(desk.store, case)
            if case
            else records_at_the_time(desk.study, desk.script(incident), links or {}, forgotten, progress)
        )
        change: dict[str, object] = {"tables": tables}
    except NoRecordsError as why:
        change = {"gaps": (*incident.recording.gaps, f"None of the study's records are frozen with it: {why}.")}
    return incident.model_copy(update={"recording": incident.recording.model_copy(update=change)})


def _amended(
    desk: IncidentContext, incident: Incident, rules: Sequence[str], from_step: int | None, mode: Mode | None
) -> Incident:
    check_mode(mode)
    desk.check_names(rules := [rules] if isinstance(rules, str) else rules)
    calls, start = incident.recording.calls, incident.from_step if from_step is None else from_step
    if not 0 <= start <= len(calls) + 1:
        problem = f"--from-step is {start}, and the recording has {count(len(calls), 'step')}."
        raise InputError(
            problem, f"Give one from 0, the customer's first message, to {len(calls) + 1}, after the last."
        )
    for step in (step for step, call in enumerate(calls, start=1) if step < start and not call.answered):
        raise InputError(f"Step {step} has no result, so it cannot be context.", f"Start at step {step} or before.")
    change = {"rules": tuple(dict.fromkeys(rules)) or incident.rules, "from_step": start, "mode": mode or incident.mode}
    incident = incident.model_copy(update=change)
    with desk.referee(incident) as referee:
        return incident.model_copy(update={"rules": incident.rules or tuple(broken(referee.on_recording()))})


def _keep(desk: IncidentContext, known: Incident | None, incident: Incident, case: str | None = None) -> IncidentView:
    if known and (known.recording, known.from_step, known.rules) != (
        incident.recording,
        incident.from_step,
        incident.rules,
    ):
        incident = incident.model_copy(update={"measures": {}, "minimal": None, "proof": None})
    elif known and known.mode != incident.mode:
        incident = incident.model_copy(update={"minimal": None})
    if known and known.recording != incident.recording:  # no one has looked at the new records
        incident = incident.model_copy(update={"privacy": "unredacted", "privacy_note": ""})
    view = view_of(desk, incident)
    if known:
        desk.shelf.change(known, lambda _: incident, f"Changed incident {incident.ticket}", case=case)
        return view
    with desk.store.writing():
        if incident.ticket in desk.shelf.tickets():
            raise InputError(f"Another command has just imported {quoted(incident.ticket)}.", "Run this one again.")
        desk.shelf.put(incident, f"Imported incident {incident.ticket}", case=case)
    return view
