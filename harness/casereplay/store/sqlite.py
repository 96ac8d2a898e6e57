"""A store in one SQLite file."""

import logging
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from casereplay.model.errors import InputError
from casereplay.store import holder
from casereplay.store.backend import WAIT_SECONDS, DamageError, StoreOutageError, busy, held

_TRY_SECONDS = 0.25
"""SQLite waits this long at a time. It hears no Ctrl-C meanwhile, so the longer wait is Python's."""
_QUIET_SECONDS = 10
_GONE = ("no such table", "no such column", "Could not decode")
_NO_ROOM = "Check the disk's free space and the folder's permissions. What was saved before is intact."


class Sqlite:
    begin: tuple[str, ...] = ("begin immediate",)

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        self._patience: float = WAIT_SECONDS
        self._note = path.with_name(f"{path.name}-holder-{os.getpid()}-{threading.get_native_id()}")

    def exists(self) -> bool:
        """An empty file is what a first command leaves if it is killed at once."""
        return self._path.exists() and self._path.stat().st_size > 0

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
            url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args={"timeout": _TRY_SECONDS}
        )
        event.listen(engine, "handle_error", self._explain)
        event.listen(engine, "do_execute", self._execute)
        event.listen(engine, "connect", lambda driver, _: driver.execute("pragma foreign_keys = on"))
        return engine.connect()

    def wait_for_ever(self, connection: Connection) -> None:
        self._patience = math.inf

    @contextmanager
    def announcing(self) -> Iterator[None]:
        with suppress(OSError):
            for stale in self._beside("-holder-"):
                stale.unlink(missing_ok=True)
        with _noted(self._note):
            yield

    @contextmanager
    def lock(self, connection: Connection, name: str) -> Iterator[str | None]:
        from filelock import FileLock, Timeout  # slow to import, and few commands need it

        make_private_folder(folder := self._path.parent / "locks")
        lock, note = FileLock(folder / name, blocking=False, mode=0o600), folder / f"{name}-holder"
        try:
            lock.acquire()
        except Timeout:
            yield _read(note) or "another command"
            return
        try:
            with _noted(note):
                yield None
        finally:
            lock.release()

    def compact(self, connection: Connection, tables: list[str]) -> None:
        connection.exec_driver_sql("vacuum")
        # casereplay never turns on the write-ahead log, but another program that opened the file may have.
        if connection.exec_driver_sql("pragma wal_checkpoint(truncate)").scalar():
            raise busy(self.name, self._holders())

    def keep_copy(self, connection: Connection, schema: str, tables: list[str]) -> None:
        copy = self._path.with_name(f"{self._path.name}.schema-{schema}")
        partial = copy.with_name(f"{copy.name}.partial")
        try:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600)
            # Through SQLite: to close a file that was opened any other way would drop this process's locks on it.
            with closing(sqlite3.connect(self._path)) as old, closing(sqlite3.connect(partial)) as new:
                new.execute("pragma journal_mode = off")
                old.backup(new)
            partial.replace(copy)
        except (OSError, sqlite3.Error) as fault:
            with suppress(OSError):
                partial.unlink()
            said = getattr(fault, "strerror", fault)
            raise InputError(
                f"{self.name} must be copied before it is migrated, and cannot be: {said}.", _NO_ROOM
            ) from None

    def copies(self, connection: Connection) -> list[str]:
        return [str(path) for path in self._beside(".schema-")]

    def remove_copies(self, connection: Connection) -> None:
        for path in self._beside(".schema-"):
            try:
                path.unlink(missing_ok=True)
            except OSError as fault:
                problem = f"{path} holds the same records, and cannot be removed: {fault.strerror}."
                raise InputError(problem, "Close it if it is open in another program, and try again.") from None

    def faults(self, connection: Connection) -> list[str]:
        said = connection.exec_driver_sql("pragma integrity_check(10)").scalars().all()
        return [" ".join(line.split()) for line in said if line != "ok"]

    def _beside(self, mark: str) -> list[Path]:
        return sorted(path for path in self._path.parent.iterdir() if path.name.startswith(self._path.name + mark))

    def _holders(self) -> list[str]:
        """A writer of ours leaves a note. Anything else shows only by having the file open."""
        notes = (_read(path) for path in self._beside("-holder-") if path != self._note)
        return [note for note in notes if note and not holder.has_ended(note)] or holder.with_file_open(self._path)

    def _execute(self, cursor: sqlite3.Cursor, statement: str, parameters: tuple[object, ...], _: object) -> bool:
        """A read, `begin` and `commit` can each be tried again. Between the last two, nothing else is refused."""
        began, is_told = time.monotonic(), False
        while True:
            try:
                cursor.execute(statement, parameters)
            except sqlite3.OperationalError as fault:
                waited = time.monotonic() - began
                if not getattr(fault, "sqlite_errorname", "").startswith("SQLITE_BUSY") or waited > self._patience:
                    raise
                if waited > _QUIET_SECONDS and not is_told:
                    logging.getLogger("casereplay").warning("Waiting: %s", held(self.name, self._holders()))
                    is_told = True
                time.sleep(0.01)
            else:
                return True

    def _explain(self, context: ExceptionContext) -> None:
        fault = context.original_exception
        code = getattr(fault, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or str(fault).startswith(_GONE):
            raise DamageError(self.name, str(fault).partition(" with text")[0])
        if code.startswith("SQLITE_BUSY"):
            raise busy(self.name, self._holders())
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise StoreOutageError(f"{self.name} cannot be used: {fault}.", _NO_ROOM)


@contextmanager
def _noted(note: Path) -> Iterator[None]:
    """It is a courtesy, so a full disk does not make it fail."""
    try:
        with suppress(OSError):
            note.write_text(holder.this_process(), encoding="utf-8", errors="replace")
        yield
    finally:
        with suppress(OSError):
            note.unlink()


def _read(note: Path) -> str:
    with suppress(OSError):
        return note.read_text(encoding="utf-8", errors="replace")
    return ""


def make_private_folder(folder: Path) -> None:
    """A new folder is for its owner alone. Git passes over it, unless it already held someone's files."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / ".gitignore").touch(mode=0o600)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
