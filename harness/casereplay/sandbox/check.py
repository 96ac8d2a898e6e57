"""Finds broken tools before any trial meets them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from casereplay.model.base import Json
from casereplay.model.errors import Place
from casereplay.model.scene import Layout
from casereplay.model.tools import Tool, Toolset
from casereplay.model.words import quoted
from casereplay.sandbox.arguments import is_plain
from casereplay.sql.comparisons import check_comparisons
from casereplay.sql.dialect import SqlError
from casereplay.sql.records import empty_records
from casereplay.sql.search import search_query

CLOCK = ("now", "today")


@contextmanager
def sql_at(place: Place, sql: str) -> Iterator[None]:
    """Turns a fault in the SQL into a message that names its place."""
    try:
        yield
    except SqlError as fault:
        raise place.error(f"{fault}, in {quoted(' '.join(sql.split()), most=160)}.", fault.mend) from None


def check_tools(tools: Toolset, layout: Layout, place: Place, zone: str = "UTC") -> frozenset[str]:
    """Returns the tables that effects write."""
    written: set[str] = set()
    with closing(empty_records(layout, zone)) as database:
        for name, tool in tools.items():
            _check_params(tool, place / name / "params")
            numbers = [param for param in tool.params if tool.column_type(param) in ("integer", "number", "money")]
            search = search_query(tool.search) if tool.search else None
            for key, sql in (("read", tool.read), ("search", search), ("effect", tool.effect)):
                if sql is not None:
                    with sql_at(place / name / key, sql):
                        written |= database.inspect(sql, [*tool.params, *CLOCK], writes=key == "effect").writes
                        check_comparisons(sql, layout.without_empty(database.tables), number_params=numbers)
    return frozenset(written)


def _check_params(tool: Tool, place: Place) -> None:
    for index, param in enumerate(tool.params):
        if param.lower() in map(str.lower, list(tool.params)[:index]):
            raise (place / param).error(f"SQL cannot tell {quoted(param)} from an earlier name.", "Rename one.")
        if not isinstance(given := tool.params[param], str) and not is_plain(given):
            _check_schema(given, place / param)


def _check_schema(schema: dict[str, Json], place: Place) -> None:
    from jsonschema import Draft202012Validator, SchemaError  # slow to import

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as fault:
        raise place.error(f"this is no JSON Schema: {fault.message}.", "Mend it.") from None
    if _has_reference(schema):
        raise place.error("`$ref` is not followed.", "Write the schema out in full.")


def _has_reference(schema: Json) -> bool:
    if isinstance(schema, dict):
        return "$ref" in schema or any(map(_has_reference, schema.values()))
    return isinstance(schema, list) and any(map(_has_reference, schema))
