"""Finds SQL that cannot be carried to PostgreSQL, before any container starts."""

from collections.abc import Mapping
from itertools import product

from casereplay.model.base import Json
from casereplay.model.errors import Place
from casereplay.model.scene import Columns, Layout
from casereplay.model.tools import Tool, Toolset
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sandbox.postgres.compiler import carried, shape_of
from casereplay.sandbox.postgres.syntax import refusal
from casereplay.sandbox.postgres.values import Kind
from casereplay.sql.dialect import parse
from casereplay.sql.search import search_query
from casereplay.sql.zones.functions import is_utc
from casereplay.sql.zones.kinds import ExpressionKind
from casereplay.sql.zones.rewrite import depends_on_zone


def check_carried(tools: Toolset, layout: Layout, place: Place, zone: str = "UTC") -> None:
    shape = shape_of(layout.tables)
    for name, tool in tools.items():
        schemas = {param: tool.schema_of(param) for param in tool.params} | {p: {"type": "string"} for p in CLOCK}
        search = search_query(tool.search) if tool.search else None
        for key, sql in (("read", tool.read), ("search", search), ("effect", tool.effect)):
            if sql is None:
                continue
            with sql_at(place / name / key, sql):
                used = sorted(param[1:] for param in parse(sql).params)
                for kinds in product(*(_kinds(schemas[param]) for param in used)):
                    carried(sql, shape, tuple(zip(used, kinds, strict=True)), "UTC", writes=key == "effect")
                refuse_local_dates(sql, zone, layout.tables, {param: _date_kind(tool, param) for param in tool.params})


def refuse_local_dates(
    sql: str, zone: str, tables: Mapping[str, Columns], params: Mapping[str, ExpressionKind]
) -> None:
    """PostgreSQL is given SQLite's rules for dates in UTC, and not the rewriting for other zones."""
    if depends_on_zone(sql, zone, tables, params):
        problem = (
            "a comparison of `datetime` with another time" if is_utc(zone) else f"SQL that may read a date in {zone}"
        )
        raise refusal(problem, "Use `days_between`")


def _date_kind(tool: Tool, param: str) -> ExpressionKind:
    if tool.schema_of(param).get("format") == "date":
        return ExpressionKind.DATE
    return ExpressionKind.TEXT if tool.column_type(param) == "text" else ExpressionKind.NUMBER


def _kinds(schema: Json) -> list[Kind]:
    """What an argument can be bound as. Null is left out, since it goes wherever a text or a number does."""
    if not isinstance(schema, dict):
        return ["number", "text"]
    kinds: set[Kind]
    if "type" in schema:
        types = {*schema["type"]} if isinstance(schema["type"], list) else {schema["type"]}
        kinds = {"number" if each in ("integer", "number", "boolean") else "text" for each in types - {"null"}}
    elif "enum" in schema or "const" in schema:
        choices = [choice for choice in schema.get("enum", [schema.get("const")]) if choice is not None]
        kinds = {"number" if isinstance(choice, int | float) else "text" for choice in choices}
    else:
        options = schema.get("anyOf") or schema.get("oneOf") or [True]
        kinds = {kind for option in options for kind in _kinds(option) if kind != "null"}
    return sorted(kinds) or ["null"]
