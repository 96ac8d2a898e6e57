"""Checks the stored rulings and incidents against what the log says of them."""

from collections.abc import Sequence

from sqlmodel import select

from casereplay.answers.rulings import Ruling
from casereplay.model.base import Digest
from casereplay.model.words import quoted
from casereplay.retention.integrity.findings import IntegrityFindings
from casereplay.store import incidents
from casereplay.store.database import Store
from casereplay.store.log import LogEntry
from casereplay.store.tables import IncidentRow, RulingRow


def entries_since_purge(entries: Sequence[LogEntry]) -> Sequence[LogEntry]:
    """Gives the entries after the last purge. Only their records should still be stored."""
    start = 0
    for position, entry in enumerate(entries):
        if entry.kind == "purge":
            start = position + 1
    return entries[start:]


def check_rulings(store: Store, entries: Sequence[LogEntry], findings: IntegrityFindings) -> None:
    """Compares each ruling with its copy in the log, where the rulings stand in the same order."""
    in_log = [Ruling.model_validate(entry.details) for entry in entries_since_purge(entries) if entry.kind == "ruling"]
    logged = dict(enumerate(in_log, start=1))
    stored = {row.id: row.body for row in store.rows(select(RulingRow.id, RulingRow.body))}
    findings.checked["ruling"] += len(stored)
    for number in sorted({*stored, *logged}):
        where = f"ruling {number}"
        if number in logged:
            where += f", on {logged[number].case}"
        if number not in stored:
            findings.add("ruling", where, "It is missing.")
            continue
        with findings.reading("ruling", where):
            ruling = Ruling.model_validate_json(stored[number])
            if number not in logged:
                findings.add("ruling", where, "The log does not have it.")
            elif ruling != logged[number]:
                findings.add("ruling", where, "It is not the one in the log.")


def check_incidents(store: Store, entries: Sequence[LogEntry], findings: IntegrityFindings) -> None:
    """Reads every revision of every incident, and compares the latest with its digest in the log."""
    logged_digests = _find_logged_digests(entries)
    rows = []
    if store.has(IncidentRow):
        rows = sorted(store.rows(select(IncidentRow.ticket, IncidentRow.revision)))
    latest_revision = {row.ticket: row.revision for row in rows}
    findings.checked["incident"] += len(latest_revision)

    for ticket in sorted(logged_digests.keys() - latest_revision.keys()):
        findings.add("incident", f"incident {quoted(ticket)}", "It is missing.")
    for ticket, revision in rows:
        where = f"incident {quoted(ticket)}, revision {revision}"
        with findings.reading("incident", where):
            incident = incidents.incident(store, ticket, revision)
            is_latest = revision == latest_revision[ticket]
            if incident.ticket != ticket or (is_latest and incident.digest != logged_digests.get(ticket)):
                findings.add("incident", where, "It is not the one in the log.")


def _find_logged_digests(entries: Sequence[LogEntry]) -> dict[str, Digest]:
    """Gives the last digest that the log has for each ticket. An entry without a digest records an erasure."""
    digests = {}
    for entry in entries_since_purge(entries):
        if entry.kind == "incident" and "ticket" in entry.details:
            digests[entry.details["ticket"]] = entry.details.get("digest")
    return {ticket: digest for ticket, digest in digests.items() if digest}
