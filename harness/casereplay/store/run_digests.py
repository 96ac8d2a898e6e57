"""Digests of a run and of its stored trials. They are kept in the log, whose chain then covers those too."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel import col, select

from casereplay.model.base import Digest, Json, digest
from casereplay.store import runs
from casereplay.store.casesets import pages
from casereplay.store.database import Store
from casereplay.store.log import LogEntry
from casereplay.store.tables import RunRow, TrialRow

_PAGE = 200


class StoredTrial(NamedTuple):
    case: str
    planted: str
    repeat: int
    revision: int
    body: bytes


class TrialsDigest:
    """Of the rows up to one revision. It is a sum, so that it does not depend on how a database sorts ids."""

    def __init__(self, revision: int) -> None:
        self._revision, self._rows, self._sum = revision, 0, 0

    def add(self, row: StoredTrial) -> None:
        if row.revision <= self._revision:
            self._rows += 1
            self._sum += int.from_bytes(hashlib.sha256(b"%d:%b" % (row.revision, row.body)).digest())

    def as_json(self) -> dict[str, Json]:
        return {"revision": self._revision, "rows": self._rows, "sum": f"{self._sum % 2**256:064x}"}


def run_digest(store: Store, run: str) -> Digest:
    """Of its settings as they are stored, among them the thresholds that it began with."""
    return digest(store.rows(select(RunRow.body).where(RunRow.id == run))[0][0])


def stored_trials(store: Store, run: str) -> Iterator[list[StoredTrial]]:
    """Every revision, a page of cases at a time, so that no read keeps a writer waiting."""
    own = col(TrialRow.run) == select(RunRow.number).where(RunRow.id == run).scalar_subquery()
    columns = select(TrialRow.case_id, TrialRow.planted, TrialRow.repeat, TrialRow.revision)
    for page in pages([case for (case,) in store.rows(select(TrialRow.case_id).where(own).distinct())], _PAGE):
        query = columns.add_columns(col(TrialRow.body)).where(own, col(TrialRow.case_id).in_(page))
        yield list(map(StoredTrial._make, store.rows(query)))


def logged_seals(entries: Sequence[LogEntry], run: str) -> list[dict[str, Json]]:
    """Those that still stand: `forget` deletes trials, and the next score seals what is left."""
    seals: list[dict[str, Json]] = []
    for entry in entries:
        if entry.kind == "forget" and run in entry.details["runs"]:
            seals.clear()
        elif entry.details.get("run") == run and "stored" in entry.details:
            seals.append(entry.details["stored"])
    return seals


def new_seal(store: Store, entries: Sequence[LogEntry], run: str) -> dict[str, Json]:
    """What to add to the details of the run's next log entry. Nothing, if no trial has been stored since the last."""
    revision = runs.last_revision(store, run)
    if any(seal["revision"] >= revision for seal in logged_seals(entries, run)):
        return {}
    seal = TrialsDigest(revision)
    for rows in stored_trials(store, run):
        for row in rows:
            seal.add(row)
    return {"stored": seal.as_json()}
