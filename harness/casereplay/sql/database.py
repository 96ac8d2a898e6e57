"""An in-memory SQLite database in which a study's SQL can do only what its place allows."""

import math
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice

from casereplay.model.base import Json, Row, Scalar, compact
from casereplay.model.errors import nearest
from casereplay.model.limits import SizeLimit
from casereplay.model.names import unique_names
from casereplay.model.scene import Columns
from casereplay.model.words import listed
from casereplay.sql import times
from casereplay.sql.dialect import DATE_FUNCTIONS, SqlError, parse, quote
from casereplay.sql.results import LimitError, shown_rows
from casereplay.sql.zones import functions as zoned
from casereplay.sql.zones.kinds import ExpressionKind, kind_of_value
from casereplay.sql.zones.rewrite import CLOCK_KINDS, Rewritten, Schema, may_be_rewritten, rewrite, schema_of
from casereplay.user_code.watchdog import ResourceWatch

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
# SQLite asks the authoriser only as it compiles, and compiled statements are kept by their text. So those that may do
# more than read end in a comment, which a study's SQL never has once it is parsed.
_EFFECT, _OWN = "\n-- effect", "\n-- own"
_INDEXES_LOSE_TIMES = (3, 38) <= sqlite3.sqlite_version_info < (3, 42)
"""There an automatic index takes texts of different lengths to differ, whatever their collation says."""
_STEPS = 50_000
"""How much SQLite does between two chances for Python to notice Ctrl-C."""
_MOST_SLOTS, _MOST_ROWS = 999, 50


@dataclass
class SqlAccess:
    """What a piece of SQL touches."""

    reads: set[tuple[str, str]] = field(default_factory=set)
    """Tables and columns. The column is empty where only the rows are counted."""
    writes: set[str] = field(default_factory=set)


class Database:
    def __init__(self, zone: str, uri: str = ":memory:") -> None:
        self.tables: dict[str, Columns] = {}
        self._zone = zone
        self._is_utc = zoned.is_utc(zone)
        self._schema: Schema | None = None
        self._fault: SqlError | None = None
        self._access: SqlAccess | None = None
        self._may_write = self._is_own = False
        self._attached: set[str] = set()
        self._planned: set[str] = set()
        self._room = SizeLimit.RESULT.most
        self._db = db = sqlite3.connect(
            uri,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            detect_types=sqlite3.PARSE_DECLTYPES,
            cached_statements=512,
        )
        # One value is made whole before anything can count it. A row may hold a document.
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(max(4 * self._room, 2 * SizeLimit.DOCUMENT.most), 2**31 - 1))
        db.set_progress_handler(lambda: None, _STEPS)
        self._watch = ResourceWatch(db.interrupt, SizeLimit.QUERY_TIME, SizeLimit.QUERY_MEMORY)
        # A sort stays in memory, where it is watched, and so can neither fill the disk nor leave records on it.
        db.execute("pragma temp_store = memory")
        db.create_collation("instant", times.compare_times if self._is_utc else partial(zoned.compare, zone))
        db.create_function("days_between", 2, partial(self._call, times.days_between, zone), deterministic=True)
        for name in DATE_FUNCTIONS:
            db.create_function(name, -1, partial(self._call, times.date_function, name), deterministic=True)
        if not self._is_utc:
            for name, function in zoned.sql_functions(zone):
                db.create_function(name, -1, partial(self._call, function), deterministic=True)
        db.set_authorizer(self._authorise)

    def close(self) -> None:
        self._db.close()

    def load(self, table: str, columns: Columns, rows: Iterable[Sequence[Json]] = ()) -> None:
        """Makes a table, or replaces it."""
        name, width = quote(table), len(columns)
        if table in self._attached or _order(self.tables.get(table)) != _order(columns):
            self._remove(table)
            # SQLite has no table without a column, and a rule may still count the rows of one.
            declared = ", ".join(f"{quote(column)} {_DECLARED[kind]}" for column, kind in columns.items()) or "_"
            self._own(f"create table {name} ({declared})")
        else:
            self._own(f"delete from {name}")
        self.tables[table] = columns
        left, at_once = iter(rows), max(1, min(_MOST_ROWS, _MOST_SLOTS // (width or 1)))
        while some := list(islice(left, at_once)):
            self._own(_insertion(name, width, len(some)), list(chain.from_iterable(some)))

    def attach(self, table: str, columns: Columns, uri: str) -> None:
        """Reads a table from another in-memory database, without copying it."""
        self._remove(table)
        self._own(f"attach ? as {quote('shared_' + table)}", (uri,))
        self.tables[table] = columns
        self._attached.add(table)

    def can_attach(self, table: str) -> bool:
        return table in self._attached or len(self._attached) < 10  # SQLite's limit

    def query(self, sql: str, params: Mapping[str, Json], most: int | None = None, *, capped: bool = True) -> list[Row]:
        """Not `capped` is for reading a table whole, whose size has a limit of its own."""
        self._fault = None
        self._watch.counts_memory = capped
        cursor = self._db.cursor()
        try:
            statement = self.in_zone(one_query(sql), params).sql
            with self._watch:
                self._avoid_faulty_index(statement, params)
                cursor.execute(statement, _bound(params))
                rows = cursor if most is None else islice(cursor, most)
                return shown_rows(_names(cursor.description), rows, self._room if capped else math.inf)
        except (sqlite3.Error, MemoryError) as fault:
            raise self._explanation(fault) from None
        finally:
            cursor.close()

    def _avoid_faulty_index(self, statement: str, params: Mapping[str, Json]) -> None:
        """Stops SQLite from making an index of times for a join, in the versions where that loses rows."""
        if not _INDEXES_LOSE_TIMES or statement in self._planned:
            return
        program = self._db.execute(f"explain {statement}", _bound(params)).fetchall()
        self._planned.add(statement)
        if any(step[1] == "OpenAutoindex" and "instant" in str(step[5]) for step in program):
            self._own("pragma automatic_index = off")

    def apply(self, sql: str, params: Mapping[str, Json]) -> None:
        self._fault = None
        self._may_write = True
        self._watch.counts_memory = True
        try:
            for statement in parse(sql).statements:
                effect = self.in_zone(statement, params).sql + _EFFECT
                with self._watch:
                    self._avoid_faulty_index(effect, params)
                    self._db.execute(effect, _bound(params)).fetchall()
        except (sqlite3.Error, MemoryError) as fault:
            raise self._explanation(fault) from None
        finally:
            self._may_write = False

    def inspect(self, sql: str, params: Collection[str], *, writes: bool = False) -> SqlAccess:
        """Compiles the SQL and runs none of it."""
        bindable = [f":{name}" for name in params]
        for param in sorted(parse(sql).params - set(bindable)):
            mend = nearest(param, bindable) if bindable else "No parameter has a value here."
            raise SqlError(f"{param} is no parameter here", mend)
        self._access = access = SqlAccess()
        try:
            with self._explained(), self._writing(writes):
                for statement in parse(sql).statements if writes else [one_query(sql)]:
                    self._db.execute(f"explain {statement}", dict.fromkeys(params)).close()
                    self.in_zone(statement, dict.fromkeys(params))
        finally:
            self._access = None
        return access

    def in_zone(self, statement: str, params: Mapping[str, Json]) -> Rewritten:
        """Returns the statement as it must be run for its dates to be read in the study's zone."""
        if not may_be_rewritten(statement, self._zone):
            return Rewritten(statement, ExpressionKind.NULL)
        if self._schema is None:
            self._schema = schema_of(self.tables)
        kinds = tuple(
            (name, kind_of_value(value) or CLOCK_KINDS.get(name, ExpressionKind.NULL)) for name, value in params.items()
        )
        return rewrite(statement, self._zone, self._schema, kinds)

    def _own(self, sql: str, values: Sequence[Json] = ()) -> None:
        self._is_own = True
        try:
            self._db.execute(sql + _OWN, values)
        finally:
            self._is_own = False

    def _remove(self, table: str) -> None:
        if table in self._attached:
            self._own(f"detach {quote('shared_' + table)}")
            self._attached.remove(table)
        elif table in self.tables:
            self._own(f"drop table {quote(table)}")
        self.tables.pop(table, None)
        self._schema = None

    def _authorise(self, action: int, table: str | None, name: str | None, schema: str | None, _: object) -> int:
        if self._is_own:
            return sqlite3.SQLITE_OK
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
        # Setting the authoriser makes SQLite compile the statements that it has kept again.
        self._may_write = allowed
        self._db.set_authorizer(self._authorise)
        try:
            yield
        finally:
            self._may_write = False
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
            with self._watch:
                yield
        except (sqlite3.Error, MemoryError) as fault:
            raise self._explanation(fault) from None

    def _explanation(self, fault: Exception) -> BaseException:
        if self._fault:
            return self._fault
        if isinstance(fault, MemoryError):
            return LimitError(SizeLimit.QUERY_MEMORY, "it ran out of memory")
        code = getattr(fault, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:  # sqlite3 drops a Ctrl-C that comes during its progress handler
            return LimitError(self._watch.exceeded) if self._watch.exceeded else KeyboardInterrupt()
        return (
            LimitError(SizeLimit.RESULT)
            if code == sqlite3.SQLITE_TOOBIG
            else SqlError(str(fault), self._mend(str(fault)))
        )

    def _mend(self, problem: str) -> str:
        kind, _, name = problem.partition(": ")
        if kind == "no such table":
            return nearest(name, self.tables)
        if kind == "no such column":
            columns = [column for table in self.tables.values() for column in table]
            return f"{nearest(name.rpartition('.')[2], columns)} A text takes single quotes."
        return f"Mend the SQL, in SQLite's dialect. It can see {listed(self.tables) or 'no table'}."


def bindable(value: Json) -> Scalar:
    if isinstance(value, (list, dict)):
        return compact(value)
    scalar: Scalar = float(value) if isinstance(value, int) and abs(value) >= 2**63 else value
    return scalar


def _bound(params: Mapping[str, Json]) -> dict[str, Scalar]:
    return {name: value if type(value) is str else bindable(value) for name, value in params.items()}


def _order(columns: Columns | None) -> object:
    return None if columns is None else list(columns.items())


@lru_cache(maxsize=1024)
def one_query(sql: str) -> str:
    statements = parse(sql).statements
    if len(statements) != 1:
        raise SqlError(f"there are {len(statements)} statements", "Give one query.")
    if statements[0].lower().startswith("vacuum"):  # the one statement that compiles without asking
        raise SqlError("vacuum is not allowed", "Give one query.")
    return statements[0]


@lru_cache(maxsize=1024)
def _names(description: tuple[tuple[Json, ...], ...] | None) -> list[str]:
    return unique_names([column[0] for column in description or ()])


@lru_cache(maxsize=1024)
def _insertion(table: str, width: int, rows: int) -> str:
    return f"insert into {table} values " + ",".join([f"({','.join('?' * width) or 'null'})"] * rows)
