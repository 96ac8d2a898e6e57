"""A scene's tables in SQLite. Each is loaded when some SQL first names it, into a database that is used again."""

import itertools
import math
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Protocol
from weakref import WeakKeyDictionary, finalize

from pydantic_core import from_json

from casereplay.model.base import Json, Row
from casereplay.model.scene import Chunk, Columns, Layout
from casereplay.sql.database import Database
from casereplay.sql.dialect import SqlError, parse

SHARED_FROM_ROWS = 1000
"""A table this large is loaded once for each process and attached, where a smaller one is copied."""
_SEES_HISTORY = re.compile(r"(changes|last_insert_rowid)\W*\(|sqlite_|dbstat|pragma_", re.IGNORECASE)
"""SQL that could tell a database that has been used from a new one."""
_MOST_ANSWERS = 100
_LATE_CHARACTERS = 100_000
"""For each second of a timeout, what loads in about a hundredth of it. A larger table is loaded before the trial."""

_shared: WeakKeyDictionary[Chunk, dict[str, tuple[Columns, str]]] = WeakKeyDictionary()
_numbers = itertools.count()
_lock = threading.Lock()


class Records(Protocol):
    """One trial's tables, in either sandbox. The SQL is SQLite's dialect, and a fault in it is a `SqlError`."""

    def query(self, sql: str, params: Mapping[str, Json], *, capped: bool = True) -> list[Row]: ...

    def apply(self, sql: str, params: Mapping[str, Json]) -> None: ...

    def close(self) -> None: ...


class QueryCache:
    """What queries gave on one scene's tables as they were at arrival. A case's repeats ask much the same.

    A study's SQL can reach neither the clock nor chance, so the answer is the one that SQLite would give again.
    """

    def __init__(self) -> None:
        self._of: object = None
        self._rows: dict[object, list[Row]] = {}

    def get(self, of: object, question: object, ask: Callable[[], list[Row]]) -> list[Row]:
        if of != self._of or len(self._rows) > _MOST_ANSWERS:
            self._of, self._rows = of, {}
        if (rows := self._rows.get(question)) is None:
            if len(rows := ask()) > _MOST_ANSWERS:
                return rows
            self._rows[question] = rows
        return list(map(dict.copy, rows))


class ReusableDatabase:
    """A database that knows what each of its tables holds, and so loads nothing twice in a row."""

    def __init__(self, zone: str, written: Collection[str] = ()) -> None:
        """The tables in `written` are always the database's own copies."""
        self.database, self._written = Database(zone), written
        self.holds: dict[str, Chunk | str] = {}
        self.answers = QueryCache()

    def put(self, table: str, chunk: Chunk) -> None:
        if self.holds.get(table) is chunk:
            return
        self.holds.pop(table, None)
        if table not in self._written and _is_large(chunk) and self.database.can_attach(table):
            self.database.attach(table, *_shared_copy(table, chunk))
        else:
            content = from_json(chunk.text)
            self.database.load(table, content["columns"], content["rows"])
        self.holds[table] = chunk

    def fill(self, table: str, columns: Columns, rows: list[list[Json]]) -> None:
        content = repr(rows)  # by ==, true would be 1.0
        if self.holds.get(table) != content or self.database.tables[table] is not columns:
            self.holds.pop(table, None)
            self.database.load(table, columns, rows)
            self.holds[table] = content


class SceneRecords:
    """SQL can reach only a table that it names, and that is first made to hold this scene's rows."""

    def __init__(
        self, shelf: ReusableDatabase, chunks: Mapping[str, Chunk], release: Callable[[ReusableDatabase], object]
    ) -> None:
        self._shelf: ReusableDatabase | None = shelf
        self._chunks, self._names, self._release = chunks, tuple(chunks), release
        self._exposed: set[str] = set()
        """The tables that an effect may have changed."""

    def query(self, sql: str, params: Mapping[str, Json], *, capped: bool = True) -> list[Row]:
        tables = named_in(sql, self._names)

        def ask() -> list[Row]:
            return self._with(tables).query(sql, params, capped=capped)

        if self._shelf and capped and self._exposed.isdisjoint(tables) and not sees_history(sql):
            question = sql, repr(params)  # by ==, true would be 1.0
            return self._shelf.answers.get(tuple(self._chunks.values()), question, ask)
        return ask()

    def apply(self, sql: str, params: Mapping[str, Json]) -> None:
        database = self._with(tables := named_in(sql, self._names))
        self._exposed.update(tables)
        database.apply(sql, params)

    def close(self) -> None:
        shelf, self._shelf, self._chunks = self._shelf, None, {}
        if shelf:
            for table in self._exposed:
                del shelf.holds[table]
            self._release(shelf)

    def _with(self, tables: Iterable[str]) -> Database:
        if self._shelf is None:
            raise SqlError("its trial is over")
        for table in tables:
            self._shelf.put(table, self._chunks[table])
        return self._shelf.database


class DatabasePool:
    """Lends each trial a database of its own. Making one, and compiling its SQL, would be most of a trial's cost."""

    def __init__(self, written: Collection[str], sql: Iterable[str] | None, timeout: float = math.inf) -> None:
        """`sql` is all that will be run. If that is not known, no database is used twice."""
        self._written = written
        self._reuses = sql is not None and not any(map(sees_history, sql))
        self._idle: dict[tuple[str, ...], list[ReusableDatabase]] = {}
        self._most_late = timeout * _LATE_CHARACTERS

    def open(self, zone: str, chunks: Mapping[str, Chunk]) -> Records:
        if not self._reuses:
            return SceneRecords(_filled(zone, chunks, self._written), chunks, lambda used: used.database.close())
        idle = self._idle.setdefault((zone, *chunks), [])
        try:
            shelf = idle.pop()
        except IndexError:
            shelf = ReusableDatabase(zone, self._written)
        for table, chunk in chunks.items():
            if len(chunk.text) > self._most_late:
                shelf.put(table, chunk)
        return SceneRecords(shelf, chunks, idle.append)


@lru_cache(maxsize=1024)
def sees_history(sql: str) -> bool:
    return any(map(_SEES_HISTORY.search, parse(sql).statements))


@lru_cache(maxsize=1024)
def named_in(sql: str, tables: tuple[str, ...]) -> tuple[str, ...]:
    """The tables that the SQL could reach, and perhaps more. A name with a quote in it has other spellings."""
    text, reaches_all = sql.casefold(), sees_history(sql)
    return tuple(name for name in tables if reaches_all or name.casefold() in text or re.search("['\"`]", name))


def open_records(zone: str, chunks: Mapping[str, Chunk], written: Collection[str] = ()) -> Database:
    """A new database with every table in it."""
    return _filled(zone, chunks, written).database


def empty_records(layout: Layout, zone: str = "UTC") -> Database:
    """A database to check SQL against."""
    database = Database(zone)
    for name, columns in layout.tables.items():
        database.load(name, columns)
    return database


def _filled(zone: str, chunks: Mapping[str, Chunk], written: Collection[str]) -> ReusableDatabase:
    shelf = ReusableDatabase(zone, written)
    for table, chunk in chunks.items():
        shelf.put(table, chunk)
    return shelf


def _is_large(chunk: Chunk) -> bool:
    text = chunk.text
    return len(text) > 3 * SHARED_FROM_ROWS and (chunk in _shared or text.count("],") >= SHARED_FROM_ROWS - 1)


def _shared_copy(table: str, chunk: Chunk) -> tuple[Columns, str]:
    with _lock:
        copies = _shared.setdefault(chunk, {})
        if table not in copies:
            content = from_json(chunk.text)  # not the chunk's own rows, which would stay in memory
            keeper = Database("UTC", uri := f"file:/casereplay-{next(_numbers)}?vfs=memdb")
            keeper.load(table, content["columns"], content["rows"])
            finalize(chunk, keeper.close)
            copies[table] = content["columns"], uri
        return copies[table]
