"""Loads chunks into tables, and shares the large ones between trials and between processes."""

import hashlib
from weakref import WeakKeyDictionary

from casereplay.model.base import Scalar
from casereplay.model.scene import Chunk
from casereplay.sandbox.postgres.connections import Connection
from casereplay.sandbox.postgres.values import AFFINITIES, Affinity, encoded


def definition(table: str, chunk: Chunk) -> str:
    types = ["bytea" if AFFINITIES[declared] == "text" else "numeric" for declared in chunk.columns.values()]
    return f"create table {table} (n bigint{''.join(f', c{n} {each}' for n, each in enumerate(types))})"


def fill(admin: Connection, table: str, chunk: Chunk) -> None:
    if not chunk.rows:
        return
    affinities = [AFFINITIES[declared] for declared in chunk.columns.values()]
    with admin.cursor() as cursor, cursor.copy(f"copy {table} from stdin") as copy:
        for n, row in enumerate(chunk.rows, start=1):
            copy.write_row([n, *map(_cell, row, affinities)])


def _cell(given: Scalar, affinity: Affinity) -> bytes | str | None:
    if affinity == "real" and isinstance(given, int | float):
        given = float(given) + 0.0  # a column keeps -0.0 as 0.0
    return encoded(given)


class SharedTables:
    """Each is named for its content, and has a role of the same name that alone can read it.

    A process holds a shared advisory lock on a table for as long as it keeps the chunk, and the last to let go drops
    the table. Otherwise a large table that differs in each scene would fill the server's memory.
    """

    def __init__(self, admin: Connection) -> None:
        self._admin = admin
        self._names: WeakKeyDictionary[Chunk, str] = WeakKeyDictionary()
        self._held: set[str] = set()

    def hold(self, chunk: Chunk) -> str:
        if chunk not in self._names:
            self._names[chunk] = "rows_" + hashlib.sha256(chunk.text.encode()).hexdigest()[:48]
        name = self._names[chunk]
        if name not in self._held:
            self._admin.execute(f"select pg_advisory_lock_shared({_lock(name)})")
            with self._admin.transaction():
                self._admin.execute(f"select pg_advisory_xact_lock(-{_lock(name)})")  # one process loads, others wait
                if not self._admin.execute("select from pg_roles where rolname = %s", [name]).rowcount:
                    self._admin.execute(f"{definition(f'shared.{name}', chunk)}; create role {name}")
                    fill(self._admin, f"shared.{name}", chunk)
                    self._admin.execute(f"grant select on shared.{name} to {name}; analyze shared.{name}")
            self._held.add(name)
        return name

    def release_unused(self) -> None:
        for name in self._held - set(self._names.values()):
            self._held.remove(name)
            self._admin.execute(f"select pg_advisory_unlock_shared({_lock(name)})")
            with self._admin.transaction():
                if self._admin.execute(f"select where pg_try_advisory_xact_lock({_lock(name)})").rowcount:
                    self._admin.execute(f"drop table if exists shared.{name}; drop role if exists {name}")


def _lock(name: str) -> int:
    return int(name[-15:], 16)
