"""A tool that the container sandbox's SQLite cannot run is refused before the first trial."""

import pytest

from casereplay import InputError
from casereplay.model.errors import Place
from casereplay.model.scene import Layout
from casereplay.model.tools import Tool
from casereplay.sandbox.container_check import check_tools_in_container
from casereplay.sql.records import open_records
from tests.sandbox.remote.twins import COLUMNS

TOOLS = {
    "sum": Tool(read="select SUM /* all */ (owed) from loans"),
    "round": Tool(read="select round(owed, 2) from loans"),
    "join": Tool(read="select name from loans join fees using (id) where day < :today"),
    "search": Tool(search={"table": "loans", "columns": ["name"]}),
    "json": Tool(read="select value from json_each(:ids)", params={"ids": {"type": "array"}}),
    "clear": Tool(effect="delete from fees where sign(paid) > 0"),
    "owing": Tool(read="select name from loans where sign(owed) > 0"),
    "copy": Tool(effect="insert into fees (id) select id from loans"),
    "python": Tool(python="tools.py:quote"),
}


def refused_tools(open_in_container):
    refused = []
    for name, tool in TOOLS.items():
        try:
            check_tools_in_container(
                {name: tool},
                Layout(request={}, tables=COLUMNS),
                "Europe/London",
                Place("casereplay.yaml") / "tools",
                open_in_container=open_in_container,
                fix="Use another image.",
            )
        except InputError as error:
            assert str(error).startswith(f"casereplay.yaml (tools.{name}.")
            assert str(error).endswith("\nUse another image.")
            refused.append(name)
    return refused


def test_nothing_is_refused_where_sqlite_is_the_same(server):
    assert refused_tools(server.open) == []


def lacks_sign(connection):
    connection.create_function("sign", 1, None)
    connection.set_authorizer(lambda action, table, name, *_: int(name == "sign"))


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        (lambda connection: connection.create_function("sqlite_source_id", 0, str), []),
        (lacks_sign, ["clear", "owing"]),
    ],
    ids=["another version", "a missing function"],
)
def test_only_the_tools_that_cannot_run_are_refused(change, refused):
    def open_other_sqlite(zone, tables):
        database = open_records(zone, tables, list(tables))
        change(database._connection)
        return database

    assert refused_tools(open_other_sqlite) == refused
