"""Loads a scene's tables into a database of their own."""

import itertools
import threading
from collections.abc import Collection, Mapping
from typing import Protocol
from weakref import WeakKeyDictionary, finalize

from casereplay.model.base import Json, Row
from casereplay.model.scene import Chunk, Layout
from casereplay.sandbox.database import Database

SHARED_FROM_ROWS = 1000
"""A table this large is loaded once for each process and attached, where a smaller one is copied."""
_MOST_ATTACHED = 10  # SQLite's limit

_shared: WeakKeyDictionary[Chunk, dict[str, str]] = WeakKeyDictionary()
_numbers = itertools.count()
_lock = threading.Lock()


class Records(Protocol):
    """One trial's tables, in either sandbox. The SQL is SQLite's dialect, and a fault in it is a `SqlError`."""

    def query(self, sql: str, params: Mapping[str, Json]) -> list[Row]: ...

    def apply(self, sql: str, params: Mapping[str, Json]) -> None: ...

    def close(self) -> None: ...


def open_records(zone: str, chunks: Mapping[str, Chunk], written: Collection[str] = ()) -> Database:
    """The tables in `written` are always the database's own copies."""
    database = Database(zone)
    large = [name for name, chunk in chunks.items() if len(chunk.rows) >= SHARED_FROM_ROWS and name not in written]
    attached = sorted(large, key=lambda name: -len(chunks[name].rows))[:_MOST_ATTACHED]
    for name, chunk in chunks.items():
        if name in attached:
            database.attach(name, chunk.columns, _shared_copy(name, chunk))
        else:
            database.load(name, chunk.columns, chunk.rows)
    return database


def empty_records(layout: Layout) -> Database:
    """A database to check SQL against."""
    database = Database("UTC")
    for name, columns in layout.tables.items():
        database.load(name, columns)
    return database


def _shared_copy(table: str, chunk: Chunk) -> str:
    with _lock:
        uris = _shared.setdefault(chunk, {})
        if table not in uris:
            uris[table] = f"file:/casereplay-{next(_numbers)}?vfs=memdb"
            keeper = Database("UTC", uris[table])
            keeper.load(table, chunk.columns, chunk.rows)
            finalize(chunk, keeper.close)
        return uris[table]
