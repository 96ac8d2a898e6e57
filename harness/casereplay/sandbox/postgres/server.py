"""Gives each trial its own schema and its own role in one PostgreSQL server."""

import math
import secrets
import threading
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from typing import cast

import psycopg

from casereplay.model.base import Json, Row, Scalar
from casereplay.model.errors import OutageError
from casereplay.model.limits import SizeLimit
from casereplay.model.scene import Chunk
from casereplay.model.tools import Toolset
from casereplay.sandbox.postgres.check import refuse_local_dates
from casereplay.sandbox.postgres.compiler import Carried, carried, shape_of
from casereplay.sandbox.postgres.connections import DATABASE, Connection, connect, outages, sql_faults, verifier
from casereplay.sandbox.postgres.setup import prepare
from casereplay.sandbox.postgres.tables import SharedTables, definition, fill
from casereplay.sandbox.postgres.values import decoded, encoded, kind_of
from casereplay.sql.database import bindable
from casereplay.sql.dialect import parse
from casereplay.sql.records import SHARED_FROM_ROWS, Records
from casereplay.sql.results import json_value, shown_rows
from casereplay.sql.zones.kinds import kind_of_value

__all__ = ["Server", "prepare"]


class Server:
    """One process's way to the server. Its threads take turns on the one superuser connection."""

    def __init__(self, url: str, tools: Toolset, written: Collection[str]) -> None:
        self._url = url
        self._written = written
        self._lock = threading.Lock()
        self._admin = connect(url, dbname=DATABASE)
        self._shared = SharedTables(self._admin)

    def open(self, zone: str, chunks: Mapping[str, Chunk]) -> Records:
        role, password = f"trial_{secrets.token_hex(12)}", secrets.token_hex(24)
        with self._lock, outages():
            tables = self._create(role, password, chunks)
        try:
            connection = connect(self._url, SizeLimit.QUERY_TIME.most, dbname=DATABASE, user=role, password=password)
        except OutageError:
            self._drop(role)
            raise
        return TrialRecords(connection, zone, chunks, tables, partial(self._drop, role))

    def close(self) -> None:
        with self._lock:
            self._admin.close()

    def _create(self, role: str, password: str, chunks: Mapping[str, Chunk]) -> list[str]:
        # The role owns nothing, so it can change only the rows of the tables that effects write.
        steps = [f"create role {role} login password '{verifier(password)}'", f"create schema {role}"]
        steps.append(f"grant usage on schema {role} to {role}")
        tables, own = [], {}
        for n, (name, chunk) in enumerate(chunks.items()):
            if len(chunk.rows) >= SHARED_FROM_ROWS and name not in self._written:
                shared = self._shared.hold(chunk)
                tables.append(f"shared.{shared}")
                steps.append(f"grant {shared} to {role}")
            else:
                tables.append(table := f"{role}.t{n}")
                rights = "select, insert, update, delete" if name in self._written else "select"
                steps += [definition(table, chunk), f"grant {rights} on {table} to {role}"]
                own[table] = chunk
        self._shared.release_unused()
        with self._admin.transaction():
            self._admin.execute("; ".join(steps))
            for table, chunk in own.items():
                fill(self._admin, table, chunk)
        return tables

    def _drop(self, role: str) -> None:
        with self._lock, suppress(psycopg.Error):  # what a lost server held has gone with it
            self._admin.execute(f"drop schema if exists {role} cascade; drop role if exists {role}")


class TrialRecords:
    def __init__(
        self,
        connection: Connection,
        zone: str,
        chunks: Mapping[str, Chunk],
        tables: list[str],
        drop: Callable[[], None],
    ) -> None:
        self.connection = connection
        self.tables = tables
        self._zone = zone
        self._chunks = list(chunks.values())  # a shared table lasts as long as its chunk
        self._columns = {name: chunk.columns for name, chunk in chunks.items()}
        self._shape = shape_of(self._columns)
        self._drop = drop

    def query(self, sql: str, params: Mapping[str, Json], *, capped: bool = True) -> list[Row]:
        [statement], bound = self._carried(sql, params, writes=False)
        with sql_faults(self.connection), self.connection.cursor() as cursor:
            # Row by row, so that a result past the limit is never held. Closing the stream cancels the query.
            stream = cast(Generator[Json, None, None], cursor.stream(statement.sql.format(*self.tables), bound))
            with closing(stream):
                rows = (list(map(_shown, row, statement.booleans)) for row in stream)
                return shown_rows(statement.names, rows, SizeLimit.RESULT.most if capped else math.inf)

    def apply(self, sql: str, params: Mapping[str, Json]) -> None:
        statements, bound = self._carried(sql, params, writes=True)
        with sql_faults(self.connection):
            for statement in statements:
                self.connection.execute(statement.sql.format(*self.tables), bound)

    def close(self) -> None:
        self.connection.close()
        self._drop()
        self._chunks = []

    def _carried(
        self, sql: str, params: Mapping[str, Json], *, writes: bool
    ) -> tuple[tuple[Carried, ...], dict[str, bytes | str | None]]:
        used = {name: bindable(params[name]) for name in sorted(params) if f":{name}" in parse(sql).params}
        refuse_local_dates(sql, self._zone, self._columns, {name: kind_of_value(used[name]) for name in used})
        kinds = tuple((name, kind_of(given)) for name, given in used.items())
        bound = {f"p{n}": encoded(given) for n, given in enumerate(used.values())}
        return carried(sql, self._shape, kinds, self._zone, writes=writes), bound


def _shown(stored: bytes | Decimal | None, boolean: bool) -> Scalar:
    return stored != 0 if boolean and stored is not None else json_value(decoded(stored))
