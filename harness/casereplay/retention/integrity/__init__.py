"""`check`: whether all that was stored is there, as it was written. It reads no export and writes nothing."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError
from sqlmodel import select

from casereplay.case_sets.workspace import Study
from casereplay.model.base import Digest, Frozen
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, silent
from casereplay.model.words import listed, quoted
from casereplay.retention.integrity.findings import Damage, IntegrityFindings, Part
from casereplay.retention.integrity.runs import check_runs
from casereplay.retention.integrity.versions import check_rulings, check_versions, since_purge
from casereplay.store import chain, incidents, log
from casereplay.store.database import Store
from casereplay.store.tables import IncidentRow

_TRIES = 3


class StoreCheck(Frozen):
    store: str
    valid: bool
    checked: dict[Part, int]
    damaged: dict[Part, int]
    damage: tuple[Damage, ...]
    """The first hundred of each part."""
    notes: tuple[str, ...]
    """What is no damage, and is worth knowing."""
    head: Digest | None
    """Of the log."""


def check(study: Study, *, progress: Progress = silent) -> StoreCheck:
    """Verifies every digest and reference in the store, and names what is damaged."""
    with study.open_any_store() as store:
        if not store.exists():
            raise InputError(f"There is no store at {store.name}.", "Check --study and --store, or build first.")
        # It takes no lock, so a command that writes meanwhile can make two parts seem to disagree.
        for _ in range(_TRIES):
            head, found = _head(store), _look(store, progress)
            if not found.damage or head == _head(store):
                break
        else:
            raise InputError(f"{store.name} kept changing while it was checked.", "Try again when it is quieter.")
        return StoreCheck(
            store=store.name,
            valid=not found.damage,
            checked=found.checked,
            damaged=found.damaged,
            damage=tuple(found.damage),
            notes=tuple(found.notes),
            head=head,
        )


def _head(store: Store) -> Digest | None:
    with IntegrityFindings().reading("log", ""):
        return head if isinstance(head := log.head(store), str) else None
    return None


def _look(store: Store, progress: Progress) -> IntegrityFindings:
    found, entries = IntegrityFindings(), list[log.LogEntry]()
    with found.reading("database", "the database"):
        store.has(IncidentRow)
    if found.damage:  # it will not even open
        return found
    with found.reading("database", "the database"):
        for fault in store.faults():
            found.add("database", "the database", fault)
        if unsealed := store.unsealed_tables():
            found.add("database", listed(unsealed, most=20), "A trigger that refuses updates and deletes is gone.")
        found.notes += [f"A copy from before a migration holds the same records: {copy}" for copy in store.copies()]
    with found.reading("log", "the log"):
        for _, body in log.bodies(store):
            with suppress(ValidationError):  # the chain names it
                entries.append(log.LogEntry.model_validate_json(body))
        links = chain.check(store)
        found.checked["log"] = links.entries
        for problem in links.problems:
            found.add("log", "the log", problem)
    steps = {"version": check_versions, "ruling": check_rulings, "run": check_runs, "incident": _check_incidents}
    parts: list[Part] = ["version", "ruling", "run", "incident"]
    for done, part in enumerate(parts):
        progress("Checking the store", done, len(parts))
        with found.reading(part, f"the {part}s"):
            steps[part](store, entries, found)
    return found


def _check_incidents(store: Store, entries: Sequence[log.LogEntry], found: IntegrityFindings) -> None:
    own = (entry.details for entry in since_purge(entries) if entry.kind == "incident")
    last = {one["ticket"]: one.get("digest") for one in own if "ticket" in one}
    logged = {ticket: name for ticket, name in last.items() if name}  # An entry with no digest tells of an erasure.
    rows = sorted(store.rows(select(IncidentRow.ticket, IncidentRow.revision))) if store.has(IncidentRow) else []
    latest = dict(map(tuple, rows))
    found.checked["incident"] += len(latest)
    for ticket in sorted(logged.keys() - latest.keys()):
        found.add("incident", f"incident {quoted(ticket)}", "It is missing.")
    for ticket, revision in rows:
        with found.reading("incident", where := f"incident {quoted(ticket)}, revision {revision}"):
            one = incidents.incident(store, ticket, revision)
            if one.ticket != ticket or (revision == latest[ticket] and one.digest != logged.get(ticket)):
                found.add("incident", where, "It is not the one in the log.")
