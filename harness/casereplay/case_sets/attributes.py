"""Reads each case's attributes and the money at stake in it. They go into answer keys, and never into a scene."""

import re

import polars as pl

from casereplay.case_sets.case_queries import REQUEST, ROW, CaseQuery, real_scope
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

_QUERY = re.compile(r"[\s(]*(select\b|with\b|--|/\*)", re.IGNORECASE)


def attribute_values(past: RebuiltHistory) -> dict[str, list[str]]:
    """Returns each attribute's value in each case. A missing value is the empty text."""
    found = {}
    for name, given in sorted(past.study.settings.cases.attributes.items()):
        place = past.study.place / "cases" / "attributes" / name
        values, reads = _read(given, place, past)
        distinct = set(values) - {""}
        if past.shield:
            check_categories(distinct, reads, past.shield, place)
        if values and not distinct:
            past.exports.warn(f"{place}: no case has a value for this attribute, so it compares nothing.")
        if len(distinct) > MOST_CATEGORIES:
            past.exports.warn(
                f"{place}: this attribute has {len(distinct):,} different values. They are stored as they are, and "
                "may each have too few cases to compare. Put them into a few bands."
            )
        found[name] = values
    return found


def _read(given: str, place: Place, past: RebuiltHistory) -> tuple[list[str], set[Where]]:
    """Returns the attribute's value in each case, and the columns that it reads."""
    cases = past.cases
    if fold(given) in map(fold, cases.source.names):
        column = cases.source.real([given], cases.rows["arrives"])[given]
        return [plain(value).strip() for value in column.values], {(CASE, fold(given))}
    if not _QUERY.match(given):
        raise _no_such_column(given, place, past)
    scope = {name: table for name, table in real_scope(past).items() if name != ROW}
    with sql_at(place, given):
        query = CaseQuery(f"select distinct * from ({one_query(given)})", past, scope)
        results = query.results()
    values = [_only_value(rows, case, place, past) for case, rows in zip(cases.rows["id"], results, strict=True)]
    owners = {table: CASE if table == REQUEST else table for table in query.reads}
    return values, {(owners[table], fold(column)) for table, columns in query.reads.items() for column in columns}


def _only_value(rows: list[Row], case: str, place: Place, past: RebuiltHistory) -> str:
    if rows and len(rows[0]) > 1:
        raise place.error(
            f"this query gives {len(rows[0])} columns: {listed(rows[0])}.",
            "Select one column, and make another attribute for each of the others.",
        )
    values = {plain(value).strip() for row in rows for value in row.values()} - {""}
    if len(values) > 1:
        shown = "" if past.shield else f": {listed(map(quoted, sorted(values)), most=3)}"
        raise place.error(
            f"this query gives several values for case {quoted(case)}{shown}.",
            "Link the table to the case, or narrow the query with `where`, or with `order by` and `limit 1`.",
        )
    return values.pop() if values else ""


def _no_such_column(given: str, place: Place, past: RebuiltHistory) -> InputError:
    source = past.cases.source
    problem = f"{source.raw.file} has no column {quoted(given)}, and this is not a query."
    for table, views in past.tables.items():
        for column in views.timeline.source.names:
            if fold(given) in (fold(column), fold(f"{table}.{column}")):
                name = column if column.isidentifier() else quoted(column)
                return place.error(problem, f"For that table's column, write `select {name} from {table}`.")
    return place.error(problem, f"{nearest(given, source.names)} A query starts with `select`.")


def exposures(past: RebuiltHistory) -> list[float | None]:
    """Returns the money at stake in each case, whatever sign the export gives it."""
    name = past.study.settings.cases.exposure
    cases = past.cases
    if name is None:
        return [None] * cases.rows.height
    place = past.study.place / "cases" / "exposure"
    if past.shield and (CASE, fold(name)) in past.shield.columns:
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
        past.exports.warn(f"{place}: no case has an amount in {quoted(name)}.")
    return amounts.to_list()
