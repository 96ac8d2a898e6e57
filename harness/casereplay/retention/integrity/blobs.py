"""Checks every blob against its digest, and finds those that a case needs and the store lacks."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel import col, select

from casereplay.model.base import Digest, digest
from casereplay.model.words import listed
from casereplay.retention.integrity.findings import IntegrityFindings
from casereplay.store.backend import DamageError
from casereplay.store.casesets import Member
from casereplay.store.database import Store, pages, unpack
from casereplay.store.tables import BlobRow

_BLOBS_AT_ONCE = 100


class _BlobUse(NamedTuple):
    """One case's need for one blob."""

    case: str
    role: str
    """What the blob is to the case, such as "scene"."""
    name: Digest


class _BlobChecker:
    """Reads blobs, and remembers which of them match their digests. A missing one has no entry in `is_whole`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.is_whole: dict[Digest, bool] = {}

    def read(self, names: Sequence[Digest]) -> Iterator[tuple[Digest, bytes]]:
        """Checks these blobs, and yields the content of those that are whole."""
        for page in pages(names, _BLOBS_AT_ONCE):
            query = select(BlobRow.digest, BlobRow.data).where(col(BlobRow.digest).in_(page))
            for name, data in self._store.rows(query):
                try:
                    content = unpack(self._store, data)
                except DamageError:
                    self.is_whole[name] = False
                    continue
                self.is_whole[name] = digest(content) == name
                if self.is_whole[name]:
                    yield name, content

    def check(self, names: Sequence[Digest]) -> None:
        """Checks those of the blobs that have not been read yet."""
        for _ in self.read([name for name in names if name not in self.is_whole]):
            pass


def check_blobs(store: Store, members: Sequence[Member], findings: IntegrityFindings) -> None:
    """Checks all blobs. One that is damaged or missing is reported with the cases that need it."""
    checker = _BlobChecker(store)
    failed_uses: dict[Digest, list[_BlobUse]] = {}
    for page in pages(members):
        uses = _find_uses(checker, page)
        checker.check(sorted({use.name for use in uses}))
        for use in uses:
            if not checker.is_whole.get(use.name):
                failed_uses.setdefault(use.name, []).append(use)
    checker.check([name for (name,) in store.rows(select(BlobRow.digest))])
    findings.checked["blob"] += len(checker.is_whole)

    for name, uses in failed_uses.items():
        cases = dict.fromkeys(use.case for use in uses)
        where = f"the {uses[0].role} of {listed(cases, most=5)} ({name})"
        if name in checker.is_whole:
            findings.add("blob", where, "It does not match its digest.")
        else:
            findings.add("blob", where, "It is missing.")
    for name, is_whole in checker.is_whole.items():
        if not is_whole and name not in failed_uses:
            findings.add("blob", str(name), "It does not match its digest.")


def _find_uses(checker: _BlobChecker, members: Sequence[Member]) -> list[_BlobUse]:
    """Lists the blobs that these cases need. A scene names its tables, so a damaged scene hides them."""
    scenes = dict(checker.read(sorted({member.scene for member in members})))
    uses = []
    for member in members:
        uses.append(_BlobUse(member.case, "scene", member.scene))
        uses.append(_BlobUse(member.case, "answer key", member.answer))
        if member.scene in scenes:
            for table, chunk in json.loads(scenes[member.scene])["tables"].items():
                uses.append(_BlobUse(member.case, f"table {table}", chunk))
    return uses
