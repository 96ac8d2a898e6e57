"""A store that a team shares on a PostgreSQL server."""

import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, NullPool, create_engine, event, inspect
from sqlalchemy.engine import ExceptionContext

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.store import holder
from casereplay.store.address import POSTGRES_URL, without_password
from casereplay.store.backend import WAIT_SECONDS, DamageError, StoreOutageError, busy

# The first half of each advisory lock's key, so that another program's locks are not mistaken for ours.
_WRITER, _RUNS = 0x43520001, 0x43520002
_CONNECT = "Check the URL and that the server is up. The password may be in the URL, PGPASSWORD or ~/.pgpass."
_PROBES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
"""Each end notices in two minutes, and not in the usual two hours, that the other has gone. That frees a run's lock."""
_COPY = re.compile(r"schema_[0-9]{4}_[a-z_]+")
_HOLDERS = """select application_name from pg_locks join pg_stat_activity using (pid)
where locktype = 'advisory' and granted and datname = current_database() and classid = %s::int and objid = %s::int"""
_MENDS = {
    "42501": "Connect as the role that owns the store's tables, or as a member of it.",
    "3F000": "Connect as a role that may create tables in this database.",
    "22P05": "Use a database whose encoding is UTF8.",
}


class Postgres:
    # Read committed, whatever the server's default: an older snapshot would miss the writer that was waited for.
    begin: tuple[str, ...] = ("begin isolation level read committed", f"select pg_advisory_xact_lock({_WRITER}, 0)")

    def __init__(self, url: str) -> None:
        self._url, self.name = POSTGRES_URL.sub("postgresql://", url, count=1), without_password(url)
        if not _is_well_formed(self._url):
            mend = "Write postgresql://USER@HOST:PORT/NAME. In a password, write @ as %40, / as %2F and % as %25."
            raise InputError("The store's URL cannot be read.", mend)

    def exists(self) -> bool:
        with self.connect() as connection:
            return bool(inspect(connection).get_table_names())

    def connect(self) -> Connection:
        # The URL goes to libpq alone, so SQLAlchemy has no password to put in an error.
        engine = create_engine(
            "postgresql+psycopg://", creator=self._driver, poolclass=NullPool, isolation_level="AUTOCOMMIT"
        )
        event.listen(engine, "handle_error", self._explain)
        return engine.connect()

    def wait_for_ever(self, connection: Connection) -> None:
        connection.exec_driver_sql("set lock_timeout = 0")

    def announcing(self) -> AbstractContextManager[None]:
        return nullcontext()  # the session's name does that

    @contextmanager
    def lock(self, connection: Connection, name: str) -> Iterator[str | None]:
        number = zlib.crc32(name.encode()) >> 1
        key = f"{_RUNS}, {number}"
        got = bool(connection.exec_driver_sql(f"select pg_try_advisory_lock({key})").scalar())
        try:
            yield None if got else next(iter(self._holders(_RUNS, number)), "another command")
        finally:
            if got and not (connection.closed or connection.invalidated):
                with suppress(InputError):  # a lost connection has let go of it already
                    connection.exec_driver_sql(f"select pg_advisory_unlock({key})")

    def compact(self, connection: Connection, tables: list[str]) -> None:
        # `analyze`, because the planner's statistics quote values.
        connection.exec_driver_sql(f"vacuum (full, analyze) {', '.join(tables)}")

    def keep_copy(self, connection: Connection, schema: str, tables: list[str]) -> None:
        """As tables beside the store's own, which needs no right that the migration does not."""
        for table in {*tables, "alembic_version"}.intersection(inspect(connection).get_table_names()):
            connection.exec_driver_sql(f"drop table if exists schema_{schema}_{table}")
            connection.exec_driver_sql(f"create table schema_{schema}_{table} as table {table}")

    def copies(self, connection: Connection) -> list[str]:
        starts = {table[: len("schema_0000_")] for table in _copied(connection)}
        return [f"the tables {start}* of {self.name}" for start in sorted(starts)]

    def remove_copies(self, connection: Connection) -> None:
        for table in _copied(connection):
            connection.exec_driver_sql(f"drop table {table}")

    def faults(self, connection: Connection) -> list[str]:
        return []  # that takes an extension, and is the server's keeper's job

    def _holders(self, *key: int) -> list[str]:
        """Over a connection of its own, since the one that was kept waiting is in a failed transaction."""
        with suppress(InputError, psycopg.Error), self._driver() as driver:
            return [name for (name,) in driver.execute(_HOLDERS, key) if name]
        return []

    def _driver(self) -> psycopg.Connection:
        given = conninfo_to_dict(self._url)
        patience: Json = {name: given.get(name, usual) for name, usual in {"connect_timeout": 20, **_PROBES}.items()}
        try:
            driver = psycopg.connect(self._url, autocommit=True, client_encoding="utf8", **patience)
        except psycopg.Error as fault:
            raise StoreOutageError(f"{self.name} cannot be reached: {_first_line(fault)}", _CONNECT) from None
        driver.execute(f"set lock_timeout = '{WAIT_SECONDS}s'")
        driver.execute(";".join(f"set tcp_{name} = {usual}" for name, usual in _PROBES.items()))
        name = holder.this_process().encode("ascii", "replace").decode()[:63]
        driver.execute("select set_config('application_name', %s, false)", [name])
        return driver

    def _explain(self, context: ExceptionContext) -> None:
        if not isinstance(fault := context.original_exception, psycopg.Error):
            return
        code = fault.sqlstate or ""
        if code in ("55P03", "40P01"):
            raise busy(self.name, self._holders(_WRITER, 0))
        if code in ("XX001", "XX002", "42P01", "42703"):
            raise DamageError(self.name, _first_line(fault))
        mend = _MENDS.get(code, "Check the server. What was saved before is intact.")
        raise StoreOutageError(f"{self.name} cannot be used: {_first_line(fault)}", mend)


def _copied(connection: Connection) -> list[str]:
    return [table for table in inspect(connection).get_table_names() if _COPY.fullmatch(table)]


def _is_well_formed(url: str) -> bool:
    """In any other URL, libpq may take part of the password for a host or a port, and quote it in an error."""
    try:
        port = conninfo_to_dict(url).get("port", "")
    except (psycopg.Error, UnicodeError):
        return False
    return bool(re.fullmatch(r"postgresql://([^/@]*@)?[^@]*", url) and re.fullmatch(r"[\d,]*", str(port)))


def _first_line(fault: psycopg.Error) -> str:
    """Later lines may quote a row."""
    return str(fault).partition("\n")[0]
