"""Opens the store, keeps its schema current, and gives transactions on it."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, insert, inspect, text
from sqlmodel import SQLModel

from casereplay.model.errors import InputError, missing_extra
from casereplay.store import triggers
from casereplay.store.backend import Backend, DamageError
from casereplay.store.owner import StudyIdentity
from casereplay.store.sqlite import Sqlite
from casereplay.store.sqlite import make_private_folder as make_private_folder
from casereplay.store.tables import TABLES

STORE_FILE = "store.sqlite"
SCHEMA = "0003"
_READABLE = ("0001", "0002", SCHEMA)
"""These are read as they are, and migrated by the first write, so that a copy in a read-only archive still opens."""
MIGRATIONS = Path(__file__).parent / "migrations"
_SHORT = 800


class Store:
    """A store that does not exist reads as empty, and is made by the first write: bad input leaves none behind."""

    def __init__(self, place: Path | str) -> None:
        """`place` is a SQLite file's path, or a PostgreSQL URL."""
        self._backend: Backend = Sqlite(place) if isinstance(place, Path) else _on_server(place)
        self.name = self._backend.name
        self._connection: Connection | None = None
        self._is_writing = False
        self.before_writing: Callable[[], None] = lambda: None
        """Is called under the write lock at the start of each transaction, which it refuses by raising an error."""
        self.newcomer: StudyIdentity | None = None
        """The study that is writing, if the log does not have it yet. The next entry then records it."""

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def rows(self, query: Executable, **params: object) -> Sequence[Any]:
        return self._connect().execute(query, params).all() if self.exists() else []

    def insert(self, table: type[SQLModel], rows: Sequence[dict[str, object]]) -> None:
        if rows:
            connection = self._connect()
            statement = insert(table).compile(connection, column_keys=list(rows[0]))
            if order := statement.positiontup:
                # SQLite takes plain values straight, which halves the time of sealing a large case set.
                connection.exec_driver_sql(str(statement), [tuple(row[name] for name in order) for row in rows])
            else:
                connection.execute(insert(table), rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, or part of the one that is open. It takes the write lock, so what it reads cannot change."""
        if self._is_writing:
            yield
            return
        self._migrate(self._connect(), [SCHEMA])
        with self._transaction(self._connect()):
            self.before_writing()
            yield

    @contextmanager
    def unsealed(self) -> Iterator[Connection]:
        """A transaction that may update and delete. It is for `store.erasing` alone.

        A copy from before a migration holds what is being erased, so it goes too.
        """
        with self.writing(), triggers.lifted(self._connect(), TABLES):
            yield self._connect()
            self._backend.remove_copies(self._connect())

    def wait_for_ever(self) -> None:
        """From now on it waits for whoever holds the store, however long that takes."""
        self._backend.wait_for_ever(self._connect())

    def copies(self) -> list[str]:
        """Where the store was copied to, before each migration."""
        return self._backend.copies(self._connect()) if self.exists() else []

    def faults(self) -> list[str]:
        return self._backend.faults(self._connect())

    def unsealed_tables(self) -> list[str]:
        present = inspect(self._connect()).get_table_names()
        is_current = _revision(self._connect()) == SCHEMA
        return triggers.unsealed(self._connect(), [table for table in TABLES if is_current or table in present])

    def compact(self) -> None:
        """Leaves no deleted row in the database's free space."""
        self._backend.compact(self._connect(), TABLES)

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """One process adds trials to the run of this id. The lock dies with it."""
        with self._backend.lock(self._connect(), name) as holder:
            if holder:
                raise InputError(f"Run {name} is still going, in {holder}.", "Wait for that, or stop it.")
            yield

    def has(self, table: type[SQLModel]) -> bool:
        return self.exists() and inspect(self._connect()).has_table(str(table.__tablename__))

    def damaged(self, what: str) -> InputError:
        return DamageError(self.name, what)

    def exists(self) -> bool:
        return self._connection is not None or self._backend.exists()

    def _connect(self) -> Connection:
        # Ctrl-C or the server has ended the connection, and a run that is on its way out still has trials to save.
        if self._connection is not None and self._connection.invalidated and not self._is_writing:
            self.close()
        if self._connection is None:
            connection = self._backend.connect()
            try:
                self._migrate(connection, _READABLE)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _migrate(self, connection: Connection, unless: Sequence[str]) -> None:
        # A store that is refused is never locked for writing, so it is left as it is, byte for byte.
        if self._known_revision(connection) in unless:
            return
        from alembic import command, config  # slow to import, and seldom needed

        with self._transaction(connection):
            if (found := self._known_revision(connection)) not in (None, SCHEMA):
                self._backend.keep_copy(connection, str(found), TABLES)
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")

    def _known_revision(self, connection: Connection) -> str | None:
        """None for an empty database."""
        # In this order, since another command may make the tables between the two questions.
        found = _revision(connection) if (tables := inspect(connection).get_table_names()) else None
        if found in _READABLE or not tables:
            return found
        if found is not None and re.fullmatch("[0-9]{4}", str(found)) and found > SCHEMA:
            raise InputError(f"{self.name} was written by a newer casereplay.", "Upgrade casereplay to open it.")
        raise InputError(f"{self.name} is not a casereplay store.", "Name another place with --store.")

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        try:
            for statement in self._backend.begin:
                connection.exec_driver_sql(statement)
            self._is_writing = True
            with self._backend.announcing():
                yield
                connection.exec_driver_sql("commit")
        except BaseException:
            # On Ctrl-C inside a statement SQLAlchemy drops the connection, and the database rolls back with it.
            if not connection.invalidated:
                connection.connection.rollback()
            connection.rollback()
            raise
        finally:
            self._is_writing = False


def pack(content: bytes) -> bytes:
    """A JSON object, compressed unless it is too short to gain. No zlib stream starts with a brace."""
    if len(content) < _SHORT:
        return content
    # zlib's usual tables take far longer to set up than a few kilobytes take to compress.
    packer = zlib.compressobj(1, wbits=12, memLevel=4) if len(content) < 8192 else zlib.compressobj(1)
    return packer.compress(content) + packer.flush()


def expand(data: bytes) -> bytes:
    return data if data[:1] == b"{" else zlib.decompress(data)


def unpack(store: Store, data: bytes) -> bytes:
    try:
        return expand(data)
    except (zlib.error, TypeError):
        raise store.damaged("a record cannot be unpacked") from None


def _on_server(url: str) -> Backend:
    try:
        from casereplay.store.postgres import Postgres
    except ImportError:
        raise missing_extra("A store on PostgreSQL", "postgres") from None
    return Postgres(url)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.execute(text("select version_num from alembic_version")).scalar()
    return revision
