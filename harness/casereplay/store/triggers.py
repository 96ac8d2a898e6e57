"""The triggers that refuse every update and delete. The migrations make them, and only erasure lifts them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

_CHANGES = ("update", "delete")
_REFUSE = """create or replace function refuse_change() returns trigger language plpgsql
as $$ begin raise exception using message = tg_table_name || ' are sealed', errcode = '23000'; end $$"""


def seal(connection: Connection, tables: Iterable[str]) -> None:
    run = connection.exec_driver_sql
    for table in tables:
        if connection.dialect.name == "postgresql":
            run(_REFUSE)
            run(
                f"create trigger sealed before update or delete or truncate on {table} execute function refuse_change()"
            )
            continue
        for change in _CHANGES:
            run(
                f"create trigger {table}_no_{change} before {change} on {table} "
                f"begin select raise(abort, '{table} are sealed'); end"
            )


def unsealed(connection: Connection, tables: Iterable[str]) -> list[str]:
    """Those of the tables that lack a trigger."""
    if connection.dialect.name == "postgresql":
        query = "select relname from pg_trigger join pg_class c on c.oid = tgrelid where tgname = 'sealed'"
        sealed = set(
            connection.exec_driver_sql(f"{query} and tgenabled <> 'D' and pg_table_is_visible(c.oid)").scalars()
        )
        return [table for table in tables if table not in sealed]
    triggers = set(connection.exec_driver_sql("select name from sqlite_master where type = 'trigger'").scalars())
    return [table for table in tables if not triggers.issuperset(f"{table}_no_{change}" for change in _CHANGES)]


@contextmanager
def lifted(connection: Connection, tables: list[str]) -> Iterator[None]:
    """For use inside a transaction: no one else sees them gone, and a failure rolls them back into place."""
    for table in tables:
        on_server = connection.dialect.name == "postgresql"
        for trigger in [f"sealed on {table}"] if on_server else [f"{table}_no_{change}" for change in _CHANGES]:
            connection.exec_driver_sql(f"drop trigger if exists {trigger}")
    yield
    seal(connection, tables)
