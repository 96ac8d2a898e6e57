"""What differs between the databases that can hold a store."""

from collections.abc import Sequence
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

    def wait_for_ever(self, connection: Connection) -> None:
        """From now on, no holder makes a statement give up."""

    def announcing(self) -> AbstractContextManager[None]:
        """Lets others find out who holds the write lock, which has just been taken."""

    def lock(self, connection: Connection, name: str) -> AbstractContextManager[str | None]:
        """Gives None if it got the lock, and else who has it. It does not wait."""

    def compact(self, connection: Connection, tables: list[str]) -> None:
        """Rewrites the database's files without the rows that have been deleted."""

    def keep_copy(self, connection: Connection, schema: str, tables: list[str]) -> None:
        """Of the store as it is, inside the transaction that will migrate it."""

    def copies(self, connection: Connection) -> list[str]:
        """Where those are."""

    def remove_copies(self, connection: Connection) -> None: ...

    def faults(self, connection: Connection) -> list[str]:
        """What the database finds wrong with its own pages and indexes."""


class DamageError(InputError):
    def __init__(self, name: str, what: str) -> None:
        super().__init__(f"{name} is damaged: {what}.", "Restore it from a backup, or name another with --store.")
        self.what = what


class StoreOutageError(InputError):
    """The disk or the server has failed, and the store is as it was."""


def held(name: str, holders: Sequence[str]) -> str:
    return f"{name} is held by {'; or by '.join(holders) or 'a program of another user or machine'}."


def busy(name: str, holders: Sequence[str]) -> InputError:
    return InputError(held(name, holders), "Try again when that has finished, or stop it.")
