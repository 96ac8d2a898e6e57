"""Finds the incidents that hold a case's records."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from casereplay.incidents.frozen_records import records_of_scene
from casereplay.model.checks import REQUEST
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident
from casereplay.store import casesets, erasure, incidents
from casereplay.store.database import Store


def incidents_of(store: Store, cases: Collection[str]) -> dict[str, str]:
    """Returns each ticket that was imported with one of these cases, and that case. Some may be erased already."""
    sources = incidents.source_cases(store)
    found = {ticket: min(own.intersection(cases)) for ticket, own in sources.items() if not own.isdisjoint(cases)}
    for ticket in incidents.revisions(store).keys() - sources.keys():
        if case := _case_by_content(store, ticket, cases):
            found[ticket] = case
    return dict(sorted(found.items()))


def stored_revisions(store: Store, ticket: str) -> Iterator[Incident]:
    """Yields the revisions that can be read, newest first. A damaged one must not stop an erasure."""
    for revision in range(incidents.revisions(store).get(ticket, 0), 0, -1):
        with suppress(InputError):
            yield incidents.incident(store, ticket, revision)


def _case_by_content(store: Store, ticket: str, cases: Collection[str]) -> str | None:
    """Earlier releases did not log the case. Records that a remaining case has too prove nothing."""
    frozen = [one.recording.tables for one in stored_revisions(store, ticket) if REQUEST in one.recording.tables]
    if not frozen:
        return None
    requests = [tables[REQUEST].rows for tables in frozen]
    owners = {
        scene.id
        for scene in casesets.scenes(store, erasure.every_member(store))
        if (scene.request,) in requests and records_of_scene(store, scene) in frozen
    }
    return min(owners) if owners and owners.issubset(cases) else None
