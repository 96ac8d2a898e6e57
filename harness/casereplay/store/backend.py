"""What differs between the databases that can hold a store."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection

from casereplay.model.errors import InputError

WAIT_SECONDS = 60


class Backend(Protocol):
    name: str
    """For messages. It holds no password."""
    begin: tuple[str, ...]
    """Statements that start a transaction, and wait until it is the only one that writes."""

    def exists(self) -> bool: ...

    def connect(self) -> Connection: ...

    def lock(self, connection: Connection, name: str) -> AbstractContextManager[bool]:
        """Says whether it got the lock. It does not wait."""

    def compact(self, connection: Connection, tables: list[str]) -> None:
        """Rewrites the database's files without the rows that have been deleted."""


def damaged(name: str, what: str) -> InputError:
    return InputError(f"{name} is damaged: {what}.", "Restore it from a backup, or name another with --store.")


def busy(name: str) -> InputError:
    return InputError(f"{name} is held by another command.", "Try again when that one has finished.")
