"""Finds the incidents that hold a case's records."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from casereplay.incidents.frozen_records import records_of_scene
from casereplay.model.checks import REQUEST
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident
from casereplay.store import casesets, erasure, incidents
from casereplay.store.database import Store


def find_case_incidents(store: Store, cases: Collection[str]) -> dict[str, str]:
    """Maps each ticket that was imported with one of these cases to that case. Some may be erased already."""
    logged_cases = incidents.source_cases(store)
    case_of_ticket = {}
    for ticket, own_cases in logged_cases.items():
        if shared := own_cases.intersection(cases):
            case_of_ticket[ticket] = min(shared)
    for ticket in incidents.revisions(store).keys() - logged_cases.keys():
        if case := _find_case_by_content(store, ticket, cases):
            case_of_ticket[ticket] = case
    return dict(sorted(case_of_ticket.items()))


def read_revisions(store: Store, ticket: str) -> Iterator[Incident]:
    """Yields an incident's revisions, newest first. It skips a damaged one, which must not stop an erasure."""
    latest = incidents.revisions(store).get(ticket, 0)
    for revision in range(latest, 0, -1):
        with suppress(InputError):
            yield incidents.incident(store, ticket, revision)


def _find_case_by_content(store: Store, ticket: str, cases: Collection[str]) -> str | None:
    """Recognises an incident's case by its records, since the first release did not log the case.

    If a case that is not being erased has the same records, they prove nothing.
    """
    all_tables = [incident.recording.tables for incident in read_revisions(store, ticket)]
    frozen_records = [tables for tables in all_tables if REQUEST in tables]
    if not frozen_records:
        return None
    requests = [tables[REQUEST].rows for tables in frozen_records]
    matching_cases = {
        scene.id
        for scene in casesets.scenes(store, erasure.every_member(store))
        if (scene.request,) in requests and records_of_scene(store, scene) in frozen_records
    }
    if matching_cases and matching_cases.issubset(cases):
        return min(matching_cases)
    return None
