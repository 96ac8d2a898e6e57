"""Stores and reads incidents, and the result of each run on them."""

from sqlmodel import col, func, select

from casereplay.model.base import digest
from casereplay.model.incident import Incident, IncidentResult
from casereplay.model.words import quoted
from casereplay.store import log
from casereplay.store.database import Store, pack, unpack
from casereplay.store.tables import IncidentRow


def revisions(store: Store) -> dict[str, int]:
    """Gives the latest revision of each ticket, in order of ticket."""
    if not store.has(IncidentRow):
        return {}
    query = select(IncidentRow.ticket, func.max(IncidentRow.revision)).group_by(col(IncidentRow.ticket))
    return dict(sorted(tuple(row) for row in store.rows(query)))


def incident(store: Store, ticket: str, revision: int) -> Incident:
    """Reads one revision of an incident, and checks it against its digest."""
    query = select(IncidentRow.digest, IncidentRow.body)
    row = store.first_row(query.where(IncidentRow.ticket == ticket, IncidentRow.revision == revision))
    if row is not None:
        content = unpack(store, row.body)
        if digest(content) == row.digest:
            return Incident.model_validate_json(content)
    raise store.damaged(f"the incident {quoted(ticket)} is missing or has been changed")


def add(store: Store, revised: Incident, revision: int) -> None:
    """Stores a new revision of an incident."""
    content = revised.canonical().encode()
    row = {"ticket": revised.ticket, "revision": revision, "digest": digest(content), "body": pack(content)}
    store.insert(IncidentRow, [row])


def source_cases(store: Store) -> dict[str, set[str]]:
    """Returns, for each ticket, the cases whose records the log says were frozen with it.

    A ticket that was erased keeps its cases, since its files may remain, until a new incident takes that ticket.
    """
    cases: dict[str, set[str]] = {}
    erased: set[str] = set()
    for entry in log.entries(store):
        details = entry.details
        if entry.kind == "purge":
            erased.update(cases)
        if entry.kind != "incident" or "ticket" not in details:
            continue
        ticket = details["ticket"]
        if "digest" not in details:
            erased.add(ticket)
        elif ticket in erased:
            erased.remove(ticket)
            cases.pop(ticket, None)
        if "case" in details:
            cases.setdefault(ticket, set()).add(details["case"])
    return cases


def add_guard(store: Store, run: str, result: IncidentResult) -> None:
    """Records in the log how a run's agent did on one incident."""
    summary = f"Run {run} on incident {result.ticket}: {result.verdict}"
    log.record(store, "incident", summary, {"run": run, "guard": result.model_dump(mode="json")})


def guards(store: Store, run: str) -> dict[str, IncidentResult]:
    """Gives a run's latest result on each incident, by ticket."""
    results = {}
    for entry in log.entries(store):
        if entry.kind == "incident" and entry.details.get("run") == run:
            result = IncidentResult(**entry.details["guard"])
            results[result.ticket] = result
    return results
