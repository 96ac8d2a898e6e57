"""Computes digests of a run and its trials. The log keeps them, so that its chain covers the trials too."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel import col, select

from casereplay.model.base import Digest, Json, digest
from casereplay.store import runs
from casereplay.store.database import Store, pages
from casereplay.store.log import LogEntry
from casereplay.store.tables import RunRow, TrialRow

_CASES_IN_A_PAGE = 200


class StoredTrial(NamedTuple):
    """One row of the trials table, with its body still packed."""

    case: str
    planted: str
    repeat: int
    revision: int
    body: bytes


class TrialsDigest:
    """A digest of a run's trials up to one revision. It is a sum, so the order of the rows does not matter."""

    def __init__(self, revision: int) -> None:
        self._revision = revision
        self._rows = 0
        self._sum = 0

    def add(self, row: StoredTrial) -> None:
        if row.revision <= self._revision:
            self._rows += 1
            row_hash = hashlib.sha256(b"%d:%b" % (row.revision, row.body))
            self._sum += int.from_bytes(row_hash.digest())

    def as_json(self) -> dict[str, Json]:
        return {"revision": self._revision, "rows": self._rows, "sum": f"{self._sum % 2**256:064x}"}


def run_digest(store: Store, run: str) -> Digest:
    """Gives the digest of a run's stored settings, which include the thresholds that it began with."""
    return digest(store.value(select(RunRow.body).where(RunRow.id == run)))


def stored_trials(store: Store, run: str) -> Iterator[list[StoredTrial]]:
    """Reads every revision of every trial, a page of cases at a time, so that no read keeps a writer waiting."""
    is_in_run = col(TrialRow.run) == select(RunRow.number).where(RunRow.id == run).scalar_subquery()
    cases = [case for (case,) in store.rows(select(TrialRow.case_id).where(is_in_run).distinct())]
    key_columns = select(TrialRow.case_id, TrialRow.planted, TrialRow.repeat, TrialRow.revision)
    query = key_columns.add_columns(col(TrialRow.body)).where(is_in_run)
    for page in pages(cases, _CASES_IN_A_PAGE):
        rows = store.rows(query.where(col(TrialRow.case_id).in_(page)))
        yield [StoredTrial(*row) for row in rows]


def logged_trials_digests(entries: Sequence[LogEntry], run: str) -> list[dict[str, Json]]:
    """Gives the logged digests of a run's trials. `forget` deletes trials, so only those logged after it count."""
    digests: list[dict[str, Json]] = []
    for entry in entries:
        if entry.kind == "forget" and run in entry.details["runs"]:
            digests.clear()
        elif entry.details.get("run") == run and "stored" in entry.details:
            digests.append(entry.details["stored"])
    return digests


def new_trials_digest(store: Store, entries: Sequence[LogEntry], run: str) -> dict[str, Json]:
    """Gives the details that put the trials' digest in the run's next log entry. There are none if no trial is new."""
    revision = runs.last_revision(store, run)
    if any(logged["revision"] >= revision for logged in logged_trials_digests(entries, run)):
        return {}
    trials_digest = TrialsDigest(revision)
    for rows in stored_trials(store, run):
        for row in rows:
            trials_digest.add(row)
    return {"stored": trials_digest.as_json()}
