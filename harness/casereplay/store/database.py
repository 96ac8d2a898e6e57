"""Opens the store, keeps its schema current, and gives transactions on it."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Executable, NullPool, create_engine, event, insert, inspect, text
from sqlalchemy.engine import ExceptionContext
from sqlmodel import SQLModel

from casereplay.model.errors import InputError

STORE_FILE = "store.sqlite"
SCHEMA = "0002"
_READABLE = ("0001", SCHEMA)
"""These are read as they are, and migrated by the first write, so that a copy in a read-only archive still opens."""
MIGRATIONS = Path(__file__).parent / "migrations"
_WAIT_SECONDS = 60
_SHORT = 800


class Store:
    """A store that does not exist reads as empty, and is made by the first write: bad input leaves none behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: Connection | None = None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def rows(self, query: Executable, **params: object) -> Sequence[Any]:
        if self._connection is None and not self.path.exists():
            return []
        return self._connect().execute(query, params).all()

    def insert(self, table: type[SQLModel], rows: Sequence[dict[str, object]]) -> None:
        if rows:
            connection = self._connect()
            statement = insert(table).compile(connection, column_keys=list(rows[0]))
            # Plain values go straight to the driver, which halves the time of sealing a large case set.
            order = statement.positiontup or ()
            connection.exec_driver_sql(str(statement), [tuple(row[name] for name in order) for row in rows])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. It takes the write lock at once, so what it reads cannot change under it."""
        self._migrate(self._connect(), [SCHEMA])
        with _transaction(self._connect()):
            yield

    def has(self, table: type[SQLModel]) -> bool:
        return self.path.exists() and inspect(self._connect()).has_table(str(table.__tablename__))

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """One process adds trials to the run of this id. The lock dies with it."""
        from filelock import FileLock, Timeout

        make_private_folder(self.path.parent)
        lock = FileLock(self.path.parent / "locks" / name, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Run {name} is still going, in another command.", "Wait for that, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def damaged(self, what: str) -> InputError:
        return InputError(f"{self.path} is damaged: {what}.", "Restore it from a backup, or name another with --store.")

    def _connect(self) -> Connection:
        if self._connection is None:
            self._create()
            url = URL.create("sqlite", database=str(self.path))
            engine = create_engine(
                url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args={"timeout": _WAIT_SECONDS}
            )
            event.listen(engine, "handle_error", self._explain)
            connection = engine.connect()
            try:
                connection.exec_driver_sql("pragma foreign_keys = on")
                self._migrate(connection, _READABLE)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _create(self) -> None:
        try:
            make_private_folder(self.path.parent)
            if not self.path.exists():
                self.path.touch(mode=0o600)
        except OSError as fault:
            raise InputError(
                f"{self.path} cannot be made: {fault.strerror}.", "Name another place with --store."
            ) from None

    def _migrate(self, connection: Connection, unless: Sequence[str]) -> None:
        if _revision(connection) in unless:
            return
        from alembic import command, config  # slow to import, and seldom needed

        with _transaction(connection):
            found = _revision(connection)
            if found is not None and found > SCHEMA:
                raise InputError(f"{self.path} was written by a newer casereplay.", "Upgrade casereplay to open it.")
            if found is None and inspect(connection).get_table_names():
                raise InputError(f"{self.path} is not a casereplay store.", "Name another place with --store.")
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")

    def _explain(self, context: ExceptionContext) -> None:
        fault = context.original_exception
        code = getattr(fault, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise self.damaged(str(fault))
        if code.startswith("SQLITE_BUSY"):
            raise InputError(f"{self.path} is held by another command.", "Try again when that one has finished.")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            mend = "Check the disk's free space and the folder's permissions. What was saved before is intact."
            raise InputError(f"{self.path} cannot be used: {fault}.", mend)


def make_private_folder(folder: Path) -> None:
    """A new folder is for its owner alone, and git passes over it. One that exists is left as it is."""
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def pack(content: bytes) -> bytes:
    """A JSON object, compressed unless it is too short to gain. No zlib stream starts with a brace."""
    return content if len(content) < _SHORT else zlib.compress(content, 1)


def expand(data: bytes) -> bytes:
    return data if data[:1] == b"{" else zlib.decompress(data)


def unpack(store: Store, data: bytes) -> bytes:
    try:
        return expand(data)
    except (zlib.error, TypeError):
        raise store.damaged("a record cannot be unpacked") from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.execute(text("select version_num from alembic_version")).scalar()
    return revision


@contextmanager
def _transaction(connection: Connection) -> Iterator[None]:
    connection.exec_driver_sql("begin immediate")
    try:
        yield
        connection.exec_driver_sql("commit")
    except BaseException:
        # On Ctrl-C inside a statement SQLAlchemy drops the connection, and SQLite rolls back with it.
        if not connection.invalidated:
            connection.connection.rollback()
        connection.rollback()
        raise
