"""Sealed case set versions, the blobs that they are made of, and the rulings behind them."""

import hashlib
import json
import os
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from sys import intern
from typing import NamedTuple, TypeVar

from sqlalchemy import bindparam
from sqlmodel import col, func, select

from casereplay.model.base import Digest, digest
from casereplay.model.errors import InputError
from casereplay.model.recent import RecentChunks
from casereplay.model.run import CaseSet, Census
from casereplay.model.scene import Chunk, Scene
from casereplay.model.words import quoted
from casereplay.store.database import Store, expand, pack, unpack
from casereplay.store.tables import BlobRow, BuildRow, CaseSetRow, ForgottenRow, MemberRow, RulingRow

T = TypeVar("T")
_NAMED = col(BlobRow.digest).in_(bindparam("names", expanding=True))
_BLOBS, _HELD = select(BlobRow.digest, BlobRow.data).where(_NAMED), select(BlobRow.digest).where(_NAMED)
_SMALL = _BLOBS.where(func.length(BlobRow.data) < 20_000)


class Member(NamedTuple):
    case: str
    scene: Digest
    answer: Digest


_last_members: weakref.WeakKeyDictionary[Store, tuple[Digest, dict[str, Member]]] = weakref.WeakKeyDictionary()
"""One command asks for them many times."""


class UnsealedCaseSet:
    """A case set that is not sealed yet."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.blobs: dict[Digest, bytes] = {}

    def keep(self, content: bytes) -> Digest:
        name = digest(content)
        if name not in self.blobs:
            self.blobs[name] = pack(content)
        return name

    def chunk(self, name: Digest) -> Chunk:
        return Chunk(expand(self.blobs[name]).decode())

    def keep_all(self, contents: Sequence[bytes]) -> list[Digest]:
        """On several cores: hashing and compressing both let go of Python's lock."""
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as threads:
            kept = threads.map(lambda page: [self.keep(content) for content in page], pages(contents))
            return [name for page in kept for name in page]


def pages(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def caseset(store: Store, version: int | None = None) -> CaseSet | None:
    """A version, by default the latest, with what its last build found."""
    query = select(CaseSetRow.version, CaseSetRow.digest, CaseSetRow.cases, BuildRow.census).join(BuildRow)
    if version is not None:
        query = query.where(CaseSetRow.version == version)
    for number, name, cases, census in store.rows(query.order_by(col(BuildRow.id).desc()).limit(1)):
        return CaseSet(version=number, digest=name, cases=cases, census=Census.model_validate_json(census))
    return None


def last_version(store: Store) -> int:
    """The highest number that a version has had, though it may have been purged. 0 if there was none."""
    return next((number or 0 for (number,) in store.rows(select(func.max(CaseSetRow.version)))), 0)


def built_from(store: Store, fingerprint: Digest) -> CaseSet | None:
    """The latest version, if its last build had these same inputs."""
    query = select(BuildRow.version, BuildRow.fingerprint).order_by(col(BuildRow.id).desc()).limit(1)
    return next((caseset(store, version) for version, last in store.rows(query) if last == fingerprint != ""), None)


def censuses(store: Store) -> list[Census]:
    return [Census.model_validate_json(census) for (census,) in store.rows(select(BuildRow.census).distinct())]


def censuses_newest_first(store: Store) -> Iterator[Census]:
    query = select(BuildRow.census).order_by(col(BuildRow.id).desc())
    return (Census.model_validate_json(census) for (census,) in store.rows(query))


def audited_census(store: Store, since_version: int) -> Census | None:
    """Gives the census of the latest build that was audited, among those of this version or a later one."""
    query = select(BuildRow.census).where(BuildRow.version >= since_version).order_by(col(BuildRow.id).desc())
    found = (Census.model_validate_json(census) for (census,) in store.rows(query))
    return next((census for census in found if census.suspects is not None), None)


def seal(store: Store, draft: UnsealedCaseSet, census: Census, fingerprint: Digest) -> tuple[CaseSet, bool]:
    """Saves the draft, unless the latest version has the same content. Says whether it is a new version."""
    latest, content = caseset(store), _digest_of_members(sorted(draft.members))
    is_new = latest is None or latest.digest != content
    refuse_forgotten(store, (member.case for member in draft.members), "Run this command again.")
    version = last_version(store) + is_new
    if is_new:
        for page in pages(sorted(draft.blobs)):
            held = {name for (name,) in store.rows(_HELD, names=page)} if latest else set()
            store.insert(BlobRow, [{"digest": name, "data": draft.blobs[name]} for name in page if name not in held])
        sealed = {"version": version, "digest": content, "cases": len(draft.members), "rulings": _rulings_made(store)}
        store.insert(CaseSetRow, [sealed])
        store.insert(
            MemberRow,
            [{"version": version, "case_id": m.case, "scene": m.scene, "answer": m.answer} for m in draft.members],
        )
    store.insert(BuildRow, [{"version": version, "fingerprint": fingerprint, "census": census.canonical()}])
    return CaseSet(version=version, digest=content, cases=len(draft.members), census=census), is_new


def forgotten(store: Store) -> set[str]:
    return {case for (case,) in store.rows(select(ForgottenRow.case_id))} if store.has(ForgottenRow) else set()


def members(store: Store, version: int, *, with_forgotten: bool = False) -> Mapping[str, Member]:
    """In order of id. They are checked against the version's digest, as each blob is against its own."""
    sealed = store.rows(select(CaseSetRow.digest).where(CaseSetRow.version == version))
    last_digest, found = _last_members.get(store, ("", {}))
    if sealed != [(last_digest,)]:
        query = select(MemberRow.case_id, MemberRow.scene, MemberRow.answer).where(MemberRow.version == version)
        listed = sorted(Member(case, scene, intern(answer)) for case, scene, answer in store.rows(query))
        if not listed and caseset(store, version) is None:
            return {}  # it has been purged
        if sealed != [(_digest_of_members(listed),)]:
            raise store.damaged(f"case set version {version} does not match its digest")
        _last_members[store] = sealed[0][0], (found := {member.case: member for member in listed})
    gone = set() if with_forgotten else forgotten(store)
    return {case: member for case, member in found.items() if case not in gone} if gone else found


def _digest_of_members(listed: Sequence[Member]) -> Digest:
    """As `digest_of` gives, without holding all their JSON."""
    running = hashlib.sha256(b"[")
    for number, page in enumerate(pages(listed)):
        running.update(b"," * bool(number) + json.dumps(page, separators=(",", ":"))[1:-1].encode())
    running.update(b"]")
    return f"sha256:{running.hexdigest()}"


def blobs(store: Store, names: Collection[Digest]) -> dict[Digest, str]:
    found = {}
    for page in pages(list(set(names))):
        for name, data in store.rows(_BLOBS, names=page):
            if digest(content := unpack(store, data)) == name:
                found[name] = content.decode()
    for name in names:
        if name not in found:
            raise store.damaged(f"{name} is missing or has been changed")
    return found


def scenes(store: Store, chosen: Sequence[Member]) -> Iterator[Scene]:
    for page in pages([member.scene for member in chosen], 200):
        texts = blobs(store, page)
        found = [Scene.model_validate_json(texts[name]) for name in page]
        chunk_source(store).expect(found)
        yield from found


class Chunks:
    """A store's chunks. Asked for one table of a scene that it expects, it reads that table of the others too."""

    def __init__(self, store: Store) -> None:
        self._store: Store = weakref.proxy(store)
        self._recent = RecentChunks()
        self._beside: dict[Digest, list[Digest]] = {}
        self._packed: dict[Digest, bytes] = {}

    def expect(self, coming: Iterable[Scene]) -> None:
        """A page of scenes, in place of the last."""
        by_table: dict[str, list[Digest]] = {}
        for scene in coming:
            for table, name in scene.tables.items():
                by_table.setdefault(table, []).append(name)
        self._beside, self._packed = {name: names for names in by_table.values() for name in names}, {}

    def __call__(self, name: Digest) -> Chunk:
        if chunk := self._recent.get(name):
            return chunk
        if beside := self._beside.get(name):
            self._packed.update(map(tuple, self._store.rows(_SMALL, names=list(set(beside)))))
            for other in beside:
                self._beside.pop(other, None)
        content = unpack(self._store, self._packed[name]) if name in self._packed else b""
        chunk = Chunk(content.decode() if digest(content) == name else blobs(self._store, [name])[name])
        self._recent.add(name, chunk)
        return chunk


_chunks: weakref.WeakKeyDictionary[Store, Chunks] = weakref.WeakKeyDictionary()


def chunk_source(store: Store) -> Chunks:
    """One for each open store, so that a large table is read once in a command."""
    return _chunks.get(store) or _chunks.setdefault(store, Chunks(store))


def rulings(store: Store, after_version: int | None = None) -> list[str]:
    """Every ruling in order, or those made since a version was sealed."""
    query = select(RulingRow.body).order_by(col(RulingRow.id))
    if after_version is not None:
        sealed = select(CaseSetRow.rulings).where(CaseSetRow.version == after_version).scalar_subquery()
        query = query.where(RulingRow.id > sealed)
    return [body for (body,) in store.rows(query)]


def append_rulings(store: Store, bodies: Sequence[str], known: int) -> None:
    """A compare-and-swap: `known` is how many rulings the caller built on."""
    if _rulings_made(store) != known:
        raise InputError("Another command imported rulings while this one was building.", "Run this one again.")
    refuse_forgotten(store, (json.loads(body)["case"] for body in bodies), "Remove its row from the workbook.")
    store.insert(RulingRow, [{"id": number, "body": body} for number, body in enumerate(bodies, start=known + 1)])


def refuse_forgotten(store: Store, cases: Iterable[str], mend: str) -> None:
    """Inside a transaction, it also stops a command that read its input before `forget` ran."""
    for case in sorted(forgotten(store).intersection(cases)):
        raise InputError(f"Case {quoted(case)} has been forgotten, so nothing of it can be stored or shown.", mend)


def _rulings_made(store: Store) -> int:
    return int(store.rows(select(func.count(col(RulingRow.id))))[0][0])
