"""An in-memory SQLite database in which a study's SQL can do only what its place allows."""

import math
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from casereplay.model.base import Json, Row, Scalar, compact
from casereplay.model.errors import nearest
from casereplay.model.scene import Columns
from casereplay.model.words import listed
from casereplay.sandbox import times
from casereplay.sandbox.dialect import DATE_FUNCTIONS, SqlError, parse, quote

_BOOLEAN = "CASEREPLAY_BOOLEAN"
_DECLARED = {
    "text": "TEXT",
    "integer": "INTEGER",
    "number": "REAL",
    "money": "REAL",
    "boolean": _BOOLEAN,
    "date": "TEXT",
    "time": "TEXT COLLATE instant",
}
sqlite3.register_converter(_BOOLEAN, lambda stored: stored != b"0")

READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE, sqlite3.SQLITE_FUNCTION)
_WRITING = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_BARRED_FUNCTIONS = {"load_extension", "fts3_tokenizer", "random", "randomblob"}
_BARRED_FUNCTIONS |= {"current_date", "current_time", "current_timestamp"}


@dataclass
class Access:
    """What a piece of SQL touches."""

    reads: set[tuple[str, str]] = field(default_factory=set)
    """Tables and columns. The column is empty where only the rows are counted."""
    writes: set[str] = field(default_factory=set)


class Database:
    def __init__(self, zone: str, uri: str = ":memory:") -> None:
        self.tables: dict[str, Columns] = {}
        self._fault: SqlError | None = None
        self._access: Access | None = None
        self._may_write = False
        self._db = db = sqlite3.connect(
            uri, uri=True, isolation_level=None, check_same_thread=False, detect_types=sqlite3.PARSE_DECLTYPES
        )
        db.execute("pragma temp_store = memory")
        db.create_collation("instant", times.compare_times)
        db.create_function("days_between", 2, partial(self._call, times.days_between, zone), deterministic=True)
        for name in DATE_FUNCTIONS:
            db.create_function(name, -1, partial(self._call, times.date_function, name), deterministic=True)
        db.set_authorizer(self._authorise)

    def close(self) -> None:
        self._db.close()

    def load(self, table: str, columns: Columns, rows: Iterable[Sequence[Json]] = ()) -> None:
        """Makes a table, or replaces its rows."""
        # SQLite has no table without a column, and a rule may still count the rows of one.
        declared = ", ".join(f"{quote(name)} {_DECLARED[kind]}" for name, kind in columns.items()) or "_"
        slots = ",".join("?" * len(columns)) or "null"
        with self._unguarded() as db:
            if table in self.tables:
                db.execute(f"delete from {quote(table)}")
            else:
                db.execute(f"create table {quote(table)} ({declared})")
            db.execute("begin")
            db.executemany(f"insert into {quote(table)} values ({slots})", rows)
            db.execute("commit")
        self.tables[table] = columns

    def attach(self, table: str, columns: Columns, uri: str) -> None:
        """Reads a table from another in-memory database, without copying it."""
        with self._unguarded() as db:
            db.execute(f"attach ? as {quote('shared_' + table)}", (uri,))
        self.tables[table] = columns

    def query(self, sql: str, params: Mapping[str, Json], most: int | None = None) -> list[Row]:
        with self._explained():
            cursor = self._db.execute(self._only(sql), _bound(params))
            rows = cursor.fetchall() if most is None else cursor.fetchmany(most)
            names = _distinct([column[0] for column in cursor.description or ()])
            cursor.close()
        return [dict(zip(names, map(_json_value, row), strict=True)) for row in rows]

    def apply(self, sql: str, params: Mapping[str, Json]) -> None:
        with self._explained(), self._writing(True):
            for statement in parse(sql).statements:
                self._db.execute(statement, _bound(params)).fetchall()

    def inspect(self, sql: str, params: Collection[str], *, writes: bool = False) -> Access:
        """Compiles the SQL and runs none of it."""
        bindable = [f":{name}" for name in params]
        for param in sorted(parse(sql).params - set(bindable)):
            mend = nearest(param, bindable) if bindable else "No parameter has a value here."
            raise SqlError(f"{param} is no parameter here", mend)
        self._access = access = Access()
        try:
            with self._explained(), self._writing(writes):
                for statement in parse(sql).statements if writes else [self._only(sql)]:
                    self._db.execute(f"explain {statement}", dict.fromkeys(params)).close()
        finally:
            self._access = None
        return access

    @staticmethod
    def _only(sql: str) -> str:
        statements = parse(sql).statements
        if len(statements) != 1:
            raise SqlError(f"there are {len(statements)} statements", "Give one query.")
        if statements[0].lower().startswith("vacuum"):  # the one statement that compiles without asking
            raise SqlError("vacuum is not allowed", "Give one query.")
        return statements[0]

    def _authorise(self, action: int, table: str | None, name: str | None, schema: str | None, _: object) -> int:
        if action == sqlite3.SQLITE_FUNCTION and name in _BARRED_FUNCTIONS:
            self._fault = SqlError(f"{name}() is not allowed", "SQL must give the same result on every run.")
        elif action in READING:
            if self._access and action == sqlite3.SQLITE_READ and table:
                self._access.reads.add((table, name or ""))
            return sqlite3.SQLITE_OK
        elif action == sqlite3.SQLITE_UPDATE and table == "sqlite_master":
            # Asked when json_each is first used. SQLite itself refuses a real change to this table.
            return sqlite3.SQLITE_OK
        elif action in _WRITING and self._may_write and table in self.tables and schema == "main":
            if self._access:
                self._access.writes.add(table)
            return sqlite3.SQLITE_OK
        elif self._may_write:
            self._fault = SqlError("an effect can only insert, update or delete rows", "Remove the rest.")
        else:
            self._fault = SqlError("this SQL can only read", "Use a select; changes belong in an action's `effect`.")
        return sqlite3.SQLITE_DENY

    @contextmanager
    def _writing(self, allowed: bool) -> Iterator[None]:
        # SQLite asks only as it compiles. Setting the authoriser makes it compile cached statements again.
        self._may_write = allowed
        self._db.set_authorizer(self._authorise)
        try:
            yield
        finally:
            self._may_write = False
            self._db.set_authorizer(self._authorise)

    @contextmanager
    def _unguarded(self) -> Iterator[sqlite3.Connection]:
        self._db.set_authorizer(None)
        try:
            yield self._db
        finally:
            self._db.set_authorizer(self._authorise)

    def _call(self, function: Callable[..., Scalar], *arguments: Scalar) -> Scalar:
        try:
            return function(*arguments)
        except SqlError as fault:
            self._fault = fault  # sqlite3 would only say that a function raised
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        self._fault = None
        try:
            yield
        except sqlite3.Error as fault:
            raise self._fault or SqlError(str(fault), self._mend(str(fault))) from None

    def _mend(self, problem: str) -> str:
        kind, _, name = problem.partition(": ")
        if kind == "no such table":
            return nearest(name, self.tables)
        if kind == "no such column":
            columns = [column for table in self.tables.values() for column in table]
            return f"{nearest(name.rpartition('.')[2], columns)} A text takes single quotes."
        return f"Mend the SQL, in SQLite's dialect. It can see {listed(self.tables) or 'no table'}."


def bindable(value: Json) -> Scalar:
    if isinstance(value, list | dict):
        return compact(value)
    scalar: Scalar = float(value) if isinstance(value, int) and abs(value) >= 2**63 else value
    return scalar


def _distinct(names: Sequence[str]) -> list[str]:
    """A join can give two columns one name. The second becomes `name_2`, so that neither is lost."""
    return [name + (f"_{seen + 1}" if (seen := names[:n].count(name)) else "") for n, name in enumerate(names)]


def _bound(params: Mapping[str, Json]) -> dict[str, Scalar]:
    return {name: bindable(value) for name, value in params.items()}


def _json_value(value: Scalar | bytes) -> Scalar:
    if isinstance(value, float):
        # A float holds 15 digits exactly. Past them lies only noise, such as 0.1 + 0.2 leaves.
        return float(f"{value:.15g}") if math.isfinite(value) else None
    return value.hex() if isinstance(value, bytes) else value
