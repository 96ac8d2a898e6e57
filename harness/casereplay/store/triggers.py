"""Manages the triggers that refuse every update and delete. Migrations make them, and only erasure lifts them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

_CHANGES = ("update", "delete")
_POSTGRES_FUNCTION = """create or replace function refuse_change() returns trigger language plpgsql
as $$ begin raise exception using message = tg_table_name || ' are sealed', errcode = '23000'; end $$"""
_POSTGRES_SEALED_TABLES = """select relname from pg_trigger join pg_class c on c.oid = tgrelid
where tgname = 'sealed' and tgenabled <> 'D' and pg_table_is_visible(c.oid)"""


def make_append_only(connection: Connection, tables: Iterable[str]) -> None:
    """Adds the triggers to these tables."""
    for table in tables:
        if _is_postgres(connection):
            connection.exec_driver_sql(_POSTGRES_FUNCTION)
            connection.exec_driver_sql(
                f"create trigger sealed before update or delete or truncate on {table} execute function refuse_change()"
            )
        else:
            for change in _CHANGES:
                connection.exec_driver_sql(
                    f"create trigger {table}_no_{change} before {change} on {table} "
                    f"begin select raise(abort, '{table} are sealed'); end"
                )


def find_unprotected(connection: Connection, tables: Iterable[str]) -> list[str]:
    """Gives those of the tables that lack a trigger."""
    if _is_postgres(connection):
        sealed = set(connection.exec_driver_sql(_POSTGRES_SEALED_TABLES).scalars())
        return [table for table in tables if table not in sealed]
    triggers = set(connection.exec_driver_sql("select name from sqlite_master where type = 'trigger'").scalars())
    return [table for table in tables if not triggers.issuperset(_name_sqlite_triggers(table))]


@contextmanager
def lifted(connection: Connection, tables: list[str]) -> Iterator[None]:
    """Drops the triggers, and then makes them again.

    Use it inside a transaction. No one else then sees that they are gone, and a failure rolls them back into place.
    """
    for table in tables:
        if _is_postgres(connection):
            connection.exec_driver_sql(f"drop trigger if exists sealed on {table}")
        else:
            for trigger in _name_sqlite_triggers(table):
                connection.exec_driver_sql(f"drop trigger if exists {trigger}")
    yield
    make_append_only(connection, tables)


def _is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def _name_sqlite_triggers(table: str) -> list[str]:
    return [f"{table}_no_{change}" for change in _CHANGES]
