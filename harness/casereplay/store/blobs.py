"""Reads the scenes, answer keys and chunks that case sets are made of. Each is checked against its digest."""

import weakref
from collections.abc import Collection, Iterable

from sqlalchemy import bindparam
from sqlmodel import col, func, select

from casereplay.model.base import Digest, digest
from casereplay.model.recent import RecentChunks
from casereplay.model.scene import Chunk, Scene
from casereplay.store.database import Store, pages, unpack
from casereplay.store.tables import BlobRow

_SMALL_BLOB_BYTES = 20_000
_IS_NAMED = col(BlobRow.digest).in_(bindparam("names", expanding=True))
_SELECT_DIGESTS = select(BlobRow.digest).where(_IS_NAMED)
_SELECT_BLOBS = select(BlobRow.digest, BlobRow.data).where(_IS_NAMED)
_SELECT_SMALL_BLOBS = _SELECT_BLOBS.where(func.length(BlobRow.data) < _SMALL_BLOB_BYTES)


def read_blobs(store: Store, names: Collection[Digest]) -> dict[Digest, str]:
    """Reads the text of each blob, and refuses the store if one is missing or has been changed."""
    texts = {}
    for page in pages(list(set(names))):
        for name, data in store.rows(_SELECT_BLOBS, names=page):
            content = unpack(store, data)
            if digest(content) == name:
                texts[name] = content.decode()
    for name in names:
        if name not in texts:
            raise store.damaged(f"{name} is missing or has been changed")
    return texts


def add_blobs(store: Store, packed: dict[Digest, bytes]) -> None:
    """Stores those of the blobs that the store does not have yet."""
    for page in pages(sorted(packed)):
        stored = {name for (name,) in store.rows(_SELECT_DIGESTS, names=page)}
        store.insert(BlobRow, [{"digest": name, "data": packed[name]} for name in page if name not in stored])


class ChunkReader:
    """Reads a store's chunks by digest.

    It saves queries by reading ahead. When it is asked for one table of a scene that it expects, it also reads that
    table of the other expected scenes.
    """

    def __init__(self, store: Store) -> None:
        self._store: Store = weakref.proxy(store)
        self._recent = RecentChunks()
        self._same_table: dict[Digest, list[Digest]] = {}
        """For each expected chunk that has not been read, all the expected chunks of its table."""
        self._read_ahead: dict[Digest, bytes] = {}

    def expect(self, scenes: Iterable[Scene]) -> None:
        """Takes the page of scenes whose chunks will be asked for next, in place of the last page."""
        by_table: dict[str, list[Digest]] = {}
        for scene in scenes:
            for table, name in scene.tables.items():
                by_table.setdefault(table, []).append(name)
        self._read_ahead = {}
        self._same_table = {}
        for names in by_table.values():
            self._same_table.update(dict.fromkeys(names, names))

    def __call__(self, name: Digest) -> Chunk:
        chunk = self._recent.get(name)
        if chunk is None:
            chunk = Chunk(self._read_text(name))
            self._recent.add(name, chunk)
        return chunk

    def _read_text(self, name: Digest) -> str:
        if name in self._same_table:
            self._read_small_chunks(self._same_table[name])
        if name in self._read_ahead:
            content = unpack(self._store, self._read_ahead[name])
            if digest(content) == name:
                return content.decode()
        return read_blobs(self._store, [name])[name]

    def _read_small_chunks(self, names: list[Digest]) -> None:
        for name, data in self._store.rows(_SELECT_SMALL_BLOBS, names=list(set(names))):
            self._read_ahead[name] = data
        for name in names:
            self._same_table.pop(name, None)


_readers: weakref.WeakKeyDictionary[Store, ChunkReader] = weakref.WeakKeyDictionary()


def chunk_reader(store: Store) -> ChunkReader:
    """Gives the one reader of an open store, so that a large table is read once in a command."""
    if store not in _readers:
        _readers[store] = ChunkReader(store)
    return _readers[store]
