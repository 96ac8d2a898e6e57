"""Turns a study's SQL into PostgreSQL's, or refuses it.

No name or text of the study's reaches the result as it was written: tables and columns go by number, texts go in
hexadecimal, and parameters are bound.
"""

from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from casereplay.model.scene import Columns, ColumnType
from casereplay.sandbox.postgres.blank import Blank
from casereplay.sandbox.postgres.effects import effect
from casereplay.sandbox.postgres.queries import query
from casereplay.sandbox.postgres.scope import Scope, Statement, unsettled
from casereplay.sandbox.postgres.syntax import refusal, tree
from casereplay.sandbox.postgres.values import Kind
from casereplay.sql.database import one_query
from casereplay.sql.dialect import parse

Shape: TypeAlias = tuple[tuple[str, tuple[tuple[str, ColumnType], ...]], ...]
Kinds: TypeAlias = tuple[tuple[str, Kind], ...]


class Carried(NamedTuple):
    sql: str
    """`{0}` stands for the first table, and `%(p0)s` for the first parameter."""
    names: tuple[str, ...] = ()
    booleans: tuple[bool, ...] = ()


def shape_of(tables: Mapping[str, Columns]) -> Shape:
    return tuple((name, tuple(columns.items())) for name, columns in tables.items())


@lru_cache(maxsize=1024)
def carried(sql: str, shape: Shape, kinds: Kinds, zone: str, *, writes: bool) -> tuple[Carried, ...]:
    with closing(Blank(zone)) as blank:
        for name, columns in shape:
            blank.load(name, dict(columns))
        try:
            return tuple(_carry(part, blank, dict(kinds), zone, writes) for part in _parts(sql, writes))
        except RecursionError:
            raise refusal("SQL that is nested this deeply", "Use fewer levels") from None


def _parts(sql: str, writes: bool) -> tuple[str, ...]:
    return parse(sql).statements if writes else (one_query(sql),)


def _carry(sql: str, blank: Blank, kinds: Mapping[str, Kind], zone: str, writes: bool) -> Carried:
    scope = Scope(Statement(blank.tables, kinds, zone, blank.plan(sql, kinds, writes=writes), query))
    if writes:
        return Carried(effect(tree(sql), scope))
    relation = query(tree(sql), scope)
    if not relation.settled:
        raise unsettled()
    names = blank.names(sql, kinds)
    if len(names) != len(relation.values):
        raise refusal("this list of result columns", "Name each one")
    selected = ", ".join(column.sql for column in relation.columns("q"))
    booleans = tuple(value.boolean for value in relation.values)
    return Carried(f"select {selected} from {relation.sql} q order by n", tuple(names), booleans)
