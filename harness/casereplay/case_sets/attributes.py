"""Reads each case's attributes and the money at stake in it. They go into answer keys, and never into a scene."""

import re

import polars as pl

from casereplay.case_sets.case_queries import CASE_ROW, REQUEST, CaseQuery, real_scope
from casereplay.case_sets.categories import MOST_CATEGORIES, check_categories
from casereplay.model.base import Row
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.words import listed, plain, quoted
from casereplay.records.history import RebuiltHistory
from casereplay.records.protected import Where
from casereplay.sandbox.check import sql_at
from casereplay.sql.database import one_query
from casereplay.study.links import CASE
from casereplay.study.load import fold

_START_OF_QUERY = re.compile(r"[\s(]*(select\b|with\b|--|/\*)", re.IGNORECASE)


def read_attributes(history: RebuiltHistory) -> dict[str, list[str]]:
    """Returns each attribute's value in each case. A missing value is the empty text."""
    attributes = {}
    for name, definition in sorted(history.study.settings.cases.attributes.items()):
        place = history.study.place / "cases" / "attributes" / name
        values, columns_read = _read_attribute(definition, place, history)
        distinct = set(values) - {""}
        if history.shield:
            check_categories(distinct, columns_read, history.shield, place)
        if values and not distinct:
            history.exports.warn(f"{place}: no case has a value for this attribute, so it compares nothing.")
        if len(distinct) > MOST_CATEGORIES:
            history.exports.warn(
                f"{place}: this attribute has {len(distinct):,} different values. They are stored as they are, and "
                "may each have too few cases to compare. Put them into a few bands."
            )
        attributes[name] = values
    return attributes


def _read_attribute(definition: str, place: Place, history: RebuiltHistory) -> tuple[list[str], set[Where]]:
    """Returns the attribute's value in each case, and the columns that it reads. It is a column or a query."""
    cases = history.cases
    if fold(definition) in map(fold, cases.source.names):
        column = cases.source.real([definition], cases.rows["arrives"])[definition]
        values = [plain(value).strip() for value in column.values]
        return values, {(CASE, fold(definition))}
    if _START_OF_QUERY.match(definition):
        return _query_attribute(definition, place, history)
    raise _unknown_column_error(definition, place, history)


def _query_attribute(sql: str, place: Place, history: RebuiltHistory) -> tuple[list[str], set[Where]]:
    scope = {name: table for name, table in real_scope(history).items() if name != CASE_ROW}
    with sql_at(place, sql):
        query = CaseQuery(f"select distinct * from ({one_query(sql)})", history, scope)
        results = query.results()
    case_results = zip(history.cases.rows["id"], results, strict=True)
    values = [_only_value(rows, case, place, history) for case, rows in case_results]

    columns_read: set[Where] = set()
    for table, columns in query.reads.items():
        owner = CASE if table == REQUEST else table
        columns_read.update((owner, fold(column)) for column in columns)
    return values, columns_read


def _only_value(rows: list[Row], case: str, place: Place, history: RebuiltHistory) -> str:
    """Returns the one value that a query gave for a case, or the empty text. It refuses more than one."""
    if rows and len(rows[0]) > 1:
        raise place.error(
            f"this query gives {len(rows[0])} columns: {listed(rows[0])}.",
            "Select one column, and make another attribute for each of the others.",
        )
    values: set[str] = set()
    for row in rows:
        values.update(plain(value).strip() for value in row.values())
    values.discard("")
    if len(values) > 1:
        problem = f"this query gives several values for case {quoted(case)}"
        if not history.shield:  # With `protect`, the values may be personal.
            problem += f": {listed(map(quoted, sorted(values)), most=3)}"
        fix = "Link the table to the case, or narrow the query with `where`, or with `order by` and `limit 1`."
        raise place.error(f"{problem}.", fix)
    return next(iter(values), "")


def _unknown_column_error(definition: str, place: Place, history: RebuiltHistory) -> InputError:
    source = history.cases.source
    problem = f"{source.raw.file} has no column {quoted(definition)}, and this is not a query."
    for table, views in history.tables.items():
        for column in views.timeline.source.names:
            if fold(definition) in (fold(column), fold(f"{table}.{column}")):
                sql_name = column if column.isidentifier() else quoted(column)
                return place.error(problem, f"For that table's column, write `select {sql_name} from {table}`.")
    return place.error(problem, f"{nearest(definition, source.names)} A query starts with `select`.")


def read_exposures(history: RebuiltHistory) -> list[float | None]:
    """Returns the money at stake in each case, whatever sign the export gives it."""
    name = history.study.settings.cases.exposure
    cases = history.cases
    if name is None:
        return [None] * cases.rows.height
    place = history.study.place / "cases" / "exposure"
    if history.shield and (CASE, fold(name)) in history.shield.columns:
        raise place.error(
            f"{quoted(name)} is protected, and each case's exposure is stored as it is.",
            "Take it out of `protect`, or name another column.",
        )

    column = cases.source[name]
    if column.type not in ("integer", "number", "money") and len(column.distinct):
        not_numbers = column.not_numbers()
        if not_numbers.any():
            fix = f"{place} needs an amount in each filled cell. Fix the cell, or list it under `missing`."
            raise column.error_at(not_numbers, "is not a number", fix)
        raise place.error(
            f"{quoted(name)} is not read as numbers, since it has several currencies, leading zeros or another type.",
            f"If it holds amounts in one currency, add `types: {{{name}: money}}`.",
        )

    amounts = cases.first_known(column.typed.values).cast(pl.Float64).abs()
    if len(amounts) and amounts.is_null().all():
        history.exports.warn(f"{place}: no case has an amount in {quoted(name)}.")
    return amounts.to_list()
