"""Runs a study's SQL for each case, over the case's own row and the tables as they stood at its arrival.

Tags, attributes and standing rulings all use this. They differ only in their scope.
"""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias

import polars as pl

from casereplay.case_sets.chunks import chunks_of
from casereplay.model.base import Row, Scalar
from casereplay.model.errors import Place
from casereplay.model.scene import Columns
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import TypedValues
from casereplay.records.views import Views
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sql.comparisons import check_comparisons
from casereplay.sql.database import Database
from casereplay.sql.dialect import SqlError, parse, quote
from casereplay.store.casesets import UnsealedCaseSet

ROW = "this row"
REQUEST = "request"
_JOINS_BY_NAME = re.compile(r"\b(using|natural)\b", re.IGNORECASE)


class QueryTable(NamedTuple):
    """A table that a query may name."""

    columns: Sequence[str]
    read: Callable[[list[str]], Mapping[str, TypedValues]]
    """Gives these columns, with a value for each piece of `views`, or else for each case."""
    views: Views | None = None


Scope: TypeAlias = Mapping[str, QueryTable]


def scene_scope(past: RebuiltHistory) -> Scope:
    """Returns what a scene shows, with `protect` applied, beside the row that decided the case."""
    source = past.cases.source
    scope = {
        name: QueryTable(views.timeline.shown, partial(_pick, views.shown), views)
        for name, views in past.tables.items()
    }
    scope[REQUEST] = QueryTable(list(past.request), partial(_pick, past.request))
    scope[ROW] = QueryTable(source.names, partial(source.typed, rows=past.cases.rows["decided"]))
    return scope


def real_scope(past: RebuiltHistory) -> Scope:
    """Returns the real values of every column, hidden or not, beside the row with which the case arrived."""
    source = past.cases.source
    scope = {
        name: QueryTable(views.timeline.source.names, partial(views.timeline.real_values, pieces=views.pieces), views)
        for name, views in past.tables.items()
    }
    at_arrival = partial(source.real, rows=past.cases.rows["arrives"])
    scope[REQUEST] = QueryTable(list(dict.fromkeys(past.study.settings.cases.show)), at_arrival)
    scope[ROW] = QueryTable(source.names, at_arrival)
    return scope


def _pick(columns: Mapping[str, TypedValues], names: list[str]) -> dict[str, TypedValues]:
    return {name: columns[name] for name in names}


def cases_meeting(condition: str, place: Place, past: RebuiltHistory, scope: Scope) -> list[bool]:
    """Says for each case whether it meets a condition on its row. A subquery can read the rest of the scope."""
    with sql_at(place, condition):
        statements = parse(condition).statements
        if len(statements) != 1:
            raise SqlError("this is not one expression", "Give one, such as status = 'open'.")
        query = CaseQuery(f"select 1 from {quote(ROW)} where ({statements[0]})", past, scope)
        return [bool(rows) for rows in query.results()]


class _Contents(NamedTuple):
    """What one table holds for each case. Cases with equal keys have equal rows."""

    columns: Columns
    keys: Sequence[Hashable]
    rows: Callable[[int], Sequence[Sequence[Scalar]]]
    """Gives the rows of the case at this index."""
    filled: Columns
    """The columns that have any value. The type of an empty one means nothing."""


class CaseQuery:
    """A query that has been compiled against a scope. An error in it is a `SqlError`."""

    def __init__(self, sql: str, past: RebuiltHistory, scope: Scope) -> None:
        self._sql = sql
        self._past = past
        self._scope = scope
        # The columns have no types yet, so what depends on the zone is checked when the SQL runs.
        with closing(Database("UTC")) as database:
            for name, table in scope.items():
                database.load(name, dict.fromkeys(table.columns, "text"))
            reads = {(table.lower(), column) for table, column in database.inspect(sql, CLOCK).reads}
        tables = {table for table, _ in reads}
        self.reads = {
            name: [column for column in table.columns if (name.lower(), column) in reads]
            for name, table in scope.items()
            if name.lower() in tables
        }
        """The columns that it reads of each table. There are none where it only counts the rows."""

    def results(self) -> list[list[Row]]:
        """Returns each case's result. The query runs once for all the cases in which it would read the same values."""
        cases = self._past.cases.rows
        tables = {name: self._contents(name, columns) for name, columns in self._needed().items()}
        check_comparisons(self._sql, {name: table.filled for name, table in tables.items()})
        # A table with few distinct contents, such as a large shared one, is sorted first and so is seldom reloaded.
        order = sorted(tables, key=lambda name: len(set(tables[name].keys)))
        clock = [name for name in CLOCK if f":{name}" in parse(self._sql).params]
        keys = [*(tables[name].keys for name in order), *(cases[name].to_list() for name in clock)]
        inputs = list(zip(*map(_numbered, keys), strict=True)) if keys else [()] * cases.height
        examples = {given: case for case, given in enumerate(inputs)}

        results = {}
        loaded: dict[str, int] = {}
        with closing(Database(self._past.study.settings.timezone)) as database:
            for given, case in sorted(examples.items()):
                for name, number in zip(order, given, strict=False):
                    if loaded.get(name) != number:
                        database.load(name, tables[name].columns, tables[name].rows(case))
                        loaded[name] = number
                params = {name: values[case] for name, values in zip(clock, keys[len(order) :], strict=True)}
                results[given] = database.query(self._sql, params)
        return [results[given] for given in inputs]

    def _needed(self) -> dict[str, list[str]]:
        """Returns the columns to load. A table that the SQL names must exist, even if SQLite reports no read of it."""
        named = {name: table for name, table in self._scope.items() if name.casefold() in self._sql.casefold()}
        if _JOINS_BY_NAME.search(self._sql):  # SQLite does not report the columns that such a join compares.
            return self.reads | {name: list(table.columns) for name, table in named.items()}
        return {name: [] for name in named} | self.reads

    def _contents(self, name: str, columns: list[str]) -> _Contents:
        table = self._scope[name]
        height = table.views.pieces.height if table.views else self._past.cases.rows.height
        values = dict(table.read(columns)) or {"_": TypedValues("integer", pl.repeat(0, height, eager=True))}
        types = {column: typed.type for column, typed in values.items()}
        filled = {column: typed.type for column, typed in values.items() if typed.values.count()}
        if table.views is None:
            rows = list(zip(*(typed.values.to_list() for typed in values.values()), strict=True))
            return _Contents(types, rows, lambda case: [rows[case]], filled)
        chunks = UnsealedCaseSet()  # It is never sealed. It only holds each distinct chunk once, compressed.
        by_view = [chunks.keep(chunk) for batch in chunks_of(table.views, values)[1] for chunk in batch]
        by_case = [by_view[view] for view in table.views.of_case]
        return _Contents(types, by_case, lambda case: chunks.chunk(by_case[case]).rows, filled)


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    """Gives equal keys equal numbers, so that keys of any type can be sorted."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
