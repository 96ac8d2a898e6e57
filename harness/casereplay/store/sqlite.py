"""A store in one SQLite file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from casereplay.model.errors import InputError
from casereplay.store.backend import WAIT_SECONDS, busy, damaged


class Sqlite:
    begin: tuple[str, ...] = ("begin immediate",)

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)

    def exists(self) -> bool:
        return self._path.exists()

    def connect(self) -> Connection:
        try:
            if not self.exists():
                make_private_folder(self._path.parent)
                self._path.touch(mode=0o600)
        except OSError as fault:
            raise InputError(
                f"{self.name} cannot be made: {fault.strerror}.", "Name another place with --store."
            ) from None
        url = URL.create("sqlite", database=self.name)
        engine = create_engine(
            url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args={"timeout": WAIT_SECONDS}
        )
        event.listen(engine, "handle_error", self._explain)
        event.listen(engine, "connect", lambda driver, _: driver.execute("pragma foreign_keys = on"))
        return engine.connect()

    @contextmanager
    def lock(self, connection: Connection, name: str) -> Iterator[bool]:
        from filelock import FileLock, Timeout  # slow to import, and few commands need it

        make_private_folder(folder := self._path.parent / "locks")
        lock = FileLock(folder / name, blocking=False, mode=0o600)
        try:
            lock.acquire()
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def compact(self, connection: Connection, tables: list[str]) -> None:
        connection.exec_driver_sql("vacuum")
        # casereplay never turns on the write-ahead log, but another program that opened the file may have.
        if connection.exec_driver_sql("pragma wal_checkpoint(truncate)").scalar():
            raise busy(self.name)

    def _explain(self, context: ExceptionContext) -> None:
        fault = context.original_exception
        code = getattr(fault, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise damaged(self.name, str(fault))
        if code.startswith("SQLITE_BUSY"):
            raise busy(self.name)
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            mend = "Check the disk's free space and the folder's permissions. What was saved before is intact."
            raise InputError(f"{self.name} cannot be used: {fault}.", mend)


def make_private_folder(folder: Path) -> None:
    """A new folder is for its owner alone. Git passes over it, unless it already held someone's files."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").touch(mode=0o600)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
