"""Incidents, and how each run fared on them."""

from sqlmodel import col, func, select

from casereplay.model.base import digest
from casereplay.model.incident import Incident, IncidentResult
from casereplay.model.words import quoted
from casereplay.store import log
from casereplay.store.database import Store, pack, unpack
from casereplay.store.tables import IncidentRow


def revisions(store: Store) -> dict[str, int]:
    """The latest of each ticket."""
    query = select(IncidentRow.ticket, func.max(IncidentRow.revision)).group_by(col(IncidentRow.ticket))
    return dict(sorted(map(tuple, store.rows(query)))) if store.has(IncidentRow) else {}


def incident(store: Store, ticket: str, revision: int) -> Incident:
    query = select(IncidentRow.digest, IncidentRow.body)
    for name, body in store.rows(query.where(IncidentRow.ticket == ticket, IncidentRow.revision == revision)):
        if digest(content := unpack(store, body)) == name:
            return Incident.model_validate_json(content)
    raise store.damaged(f"the incident {quoted(ticket)} is missing or has been changed")


def add(store: Store, one: Incident, revision: int) -> None:
    content = one.canonical().encode()
    row = {"ticket": one.ticket, "revision": revision, "digest": digest(content), "body": pack(content)}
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


def add_guard(store: Store, run: str, guard: IncidentResult) -> None:
    summary = f"Run {run} on incident {guard.ticket}: {guard.verdict}"
    log.record(store, "incident", summary, {"run": run, "guard": guard.model_dump(mode="json")})


def guards(store: Store, run: str) -> dict[str, IncidentResult]:
    own = (entry.details for entry in log.entries(store) if entry.kind == "incident")
    return {one["guard"]["ticket"]: IncidentResult(**one["guard"]) for one in own if one.get("run") == run}
