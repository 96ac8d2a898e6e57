"""The only code that updates or deletes what is stored."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from sqlalchemy import Connection, delete, update
from sqlmodel import col, or_, select

from casereplay.model.base import Digest, Json, compact
from casereplay.model.run import Census
from casereplay.store import casesets, log
from casereplay.store.casesets import Member, pages
from casereplay.store.database import Store
from casereplay.store.tables import (
    BlobRow,
    BuildRow,
    EventRow,
    ForgottenRow,
    GradeRow,
    IncidentRow,
    LinkRow,
    MemberRow,
    RulingRow,
    RunRow,
    TrialRow,
)


def every_member(store: Store) -> list[Member]:
    """Of every version, once each. Those that are forgotten already have no content, and are left out."""
    gone, query = casesets.forgotten(store), select(MemberRow.case_id, MemberRow.scene, MemberRow.answer).distinct()
    return sorted(Member(*row) for row in store.rows(query) if row[0] not in gone)


def versions_with(store: Store, cases: Sequence[str]) -> set[int]:
    query = select(MemberRow.version).distinct()
    return {n for page in pages(cases) for (n,) in store.rows(query.where(col(MemberRow.case_id).in_(page)))}


def quoting_entries(store: Store, is_affected: Callable[[dict[str, Json]], bool]) -> list[int]:
    """The log entries that have content to erase, among those whose details are affected."""
    return [n for n, body in log.bodies(store) if log.bare(body) != body and is_affected(json.loads(body)["details"])]


def erase_cases(store: Store, cases: Collection[str], entries: Sequence[int]) -> None:
    """A version keeps its list of ids and digests, so it still matches its own digest."""
    with store.unsealed() as connection:
        members = every_member(store)
        own = set(_blobs_of(store, [member for member in members if member.case in cases]))
        if own:
            own.difference_update(_blobs_of(store, [member for member in members if member.case not in cases]))
        for page in pages(sorted(own)):
            connection.execute(delete(BlobRow).where(col(BlobRow.digest).in_(page)))
        for page in pages(sorted(cases)):
            _erase_grades(connection, page)
            connection.execute(delete(TrialRow).where(col(TrialRow.case_id).in_(page)))
        _erase_rulings(connection, cases)
        _erase_censuses(connection)
        _erase_entries(connection, entries)
        store.insert(ForgottenRow, [{"case_id": case} for case in sorted({*cases} - casesets.forgotten(store))])


def erase_all(store: Store, entries: Sequence[int]) -> None:
    """Each version's number and digest stay, so that no later one takes a number that a certificate names."""
    with store.unsealed() as connection:
        for table in (GradeRow, TrialRow, RunRow, RulingRow, BuildRow, MemberRow, BlobRow, IncidentRow):
            connection.execute(delete(table))
        _erase_entries(connection, entries)


def erase_incident(store: Store, ticket: str) -> None:
    with store.unsealed() as connection:
        connection.execute(delete(IncidentRow).where(col(IncidentRow.ticket) == ticket))


def _blobs_of(store: Store, members: Sequence[Member]) -> Iterator[Digest]:
    for member, scene in zip(members, casesets.scenes(store, members), strict=True):
        yield from (member.scene, member.answer, *scene.tables.values())


def _erase_grades(connection: Connection, cases: Sequence[str]) -> None:
    """The answer stays: a grade may serve another case too, and to ask again would give it a second chance."""
    replayed = select(TrialRow.run).where(col(TrialRow.case_id).in_(cases))
    unnamed = (col(GradeRow.case_id) == "") & col(GradeRow.run).in_(replayed)
    query = select(GradeRow.run, GradeRow.asked, GradeRow.body).where(or_(col(GradeRow.case_id).in_(cases), unnamed))
    for run, asked, body in connection.execute(query).all():
        change = update(GradeRow).where(col(GradeRow.run) == run, col(GradeRow.asked) == asked)
        connection.execute(change.values(body=compact(json.loads(body) | {"reason": log.ERASED})))


def _erase_rulings(connection: Connection, cases: Collection[str]) -> None:
    for number, body in connection.execute(select(RulingRow.id, RulingRow.body)).all():
        if (ruling := json.loads(body))["case"] in cases:
            left = compact(ruling | {"reason": log.ERASED, "arguments": {}})
            connection.execute(update(RulingRow).where(col(RulingRow.id) == number).values(body=left))


def _erase_censuses(connection: Connection) -> None:
    """A warning or a document's name does not say whose it is, so all go. With no fingerprint, the next build runs."""
    for number, body in connection.execute(select(BuildRow.id, BuildRow.census)).all():
        census = Census.model_validate_json(body)
        leaks = tuple(leak.model_copy(update={"why": log.ERASED, "mend": ""}) for leak in census.leaks)
        left = census.model_copy(update={"warnings": (), "leaks": leaks, "documents": {}}).canonical()
        connection.execute(update(BuildRow).where(col(BuildRow.id) == number).values(census=left, fingerprint=""))


def _erase_entries(connection: Connection, entries: Iterable[int]) -> None:
    for number in entries:
        body = connection.execute(select(EventRow.body).where(EventRow.id == number)).scalar_one()
        connection.execute(update(EventRow).where(col(EventRow.id) == number).values(body=log.bare(body)))
        connection.execute(update(LinkRow).where(col(LinkRow.id) == number).values(salt=""))
