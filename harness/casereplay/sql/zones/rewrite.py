"""Rewrites a statement so that a time meets a date in the study's zone."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

from casereplay.sql.dialect import DATE_FUNCTIONS, SqlError, parse, quote
from casereplay.sql.values import DATE_LENGTH
from casereplay.sql.zones.clauses import (
    COMPARISONS,
    EQUALITIES,
    ORDERINGS,
    PATTERN_MATCHES,
    assignments_in,
    collation_of,
    is_chained,
    order_by_terms,
    written_values,
)
from casereplay.sql.zones.counts import CountRewriter
from casereplay.sql.zones.edits import Edits
from casereplay.sql.zones.functions import TEXT_PREFIX, TIME_PREFIX, is_utc
from casereplay.sql.zones.kinds import (
    INSTANT,
    SUBSTRING_FUNCTIONS,
    ExpressionKind,
    ExpressionKinds,
    is_count,
    is_date_call,
    is_time_format,
    keeps_whole_time,
    layout_of,
    mixes_times_and_dates,
    prefix_length,
    selects_star,
    sources,
)
from casereplay.sql.zones.refusals import USE_DATE, Refusals
from casereplay.sql.zones.syntax import Node, read_tree, result_columns, result_rows, triples

Schema: TypeAlias = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
"""Each table's name, with the name and type of each of its columns."""
ParamKinds: TypeAlias = tuple[tuple[str, ExpressionKind], ...]

CLOCK_KINDS = {"now": ExpressionKind.TIME, "today": ExpressionKind.DATE}
_MONTH_LENGTH = len("2025-01")
_STARTS_WITH_A_YEAR = re.compile(r"\d{4}-")


class Rewritten(NamedTuple):
    """A statement, ready to run in the study's zone."""

    sql: str
    gives: ExpressionKind
    """What the statement's first result column may hold."""


def schema_of(tables: Mapping[str, Mapping[str, str]]) -> Schema:
    """Returns the tables' columns in a form that can be the key of a cache."""
    return tuple((name, tuple(columns.items())) for name, columns in tables.items())


def depends_on_zone(
    sql: str, zone: str, tables: Mapping[str, Mapping[str, str]], params: Mapping[str, ExpressionKind] | None = None
) -> bool:
    """Says whether the SQL is rewritten or refused in this zone, and so may give another result than plain SQLite does.

    `tables` has the column types of every table that the SQL can read. A parameter that `params` leaves out may hold
    any text.
    """
    if not may_be_rewritten(sql, zone):
        return False
    kinds = tuple((CLOCK_KINDS | dict(params or {})).items())
    try:
        return any(rewrite(part, zone, schema_of(tables), kinds).sql != part for part in parse(sql).statements)
    except SqlError:
        return True


def may_be_rewritten(sql: str, zone: str) -> bool:
    """Says quickly whether rewriting could change the SQL.

    In UTC every date is already local, and only the result of `datetime` needs care.
    """
    return not is_utc(zone) or "datetime" in sql.lower()


@lru_cache(maxsize=4096)
def rewrite(statement: str, zone: str, schema: Schema, params: ParamKinds) -> Rewritten:
    """Rewrites one of the statements that `dialect.parse` gives. Its result columns keep their names."""
    rewriter = _UtcRewriter if is_utc(zone) else _Rewriter
    try:
        return rewriter(statement, zone, schema, dict(params)).rewrite()
    except RecursionError:
        raise SqlError("this SQL is nested too deeply", "Use fewer levels of brackets.") from None


class _Rewriter:
    """Rewrites one statement for a zone other than UTC.

    It visits each expression after its parts, so that a later edit encloses an earlier one.
    """

    def __init__(self, statement: str, zone: str, schema: Schema, params: Mapping[str, ExpressionKind]) -> None:
        self._statement = statement
        self._tree = read_tree(statement)
        words = {node.word.lower() for node in self._tree.walk()}
        self._tables = {
            table.lower(): [(name.lower(), declared) for name, declared in columns]
            for table, columns in schema
            if table.lower() in words
        }
        self._kinds = ExpressionKinds(self._tree, chain.from_iterable(self._tables.values()), params)
        self._edits = Edits(statement)
        self._refusals = Refusals(statement, zone, self._kinds)
        self._with_offset: set[Node] = set()

    def rewrite(self) -> Rewritten:
        CountRewriter(self._kinds, self._edits, self._refusals, self._use_zoned_function).rewrite(self._tree)
        for node in self._tree.walk():
            self._refusals.check(node)
            if node.form == "call":
                self._rewrite_call(node)
            self._rewrite_comparisons(node)
            self._rewrite_order(node)
            self._keep_column_names(node)
        self._rewrite_writes()
        first_columns = [row[0].value for row in result_rows(self._tree) if row]
        return Rewritten(self._edits.apply(), self._kinds.of(*first_columns))

    # Comparisons

    def _rewrite_comparisons(self, parent: Node) -> None:
        items = parent.children
        if parent.form == "case" and items and items[0].is_value:
            alternatives = [value for before, value in pairwise(items) if before.is_keyword("when")]
            self._rewrite_comparison(items[0], "=", alternatives)
        assigned = {column for column, _ in assignments_in(parent)}
        for index, (left, operator, right) in enumerate(triples(items)):
            if operator.is_value or not (left.is_value and right.is_value) or left in assigned:
                continue
            if operator.word in PATTERN_MATCHES:
                self._rewrite_match(left, right)
            elif operator.word.endswith("between"):
                upper = items[index + 3 : index + 5]
                if len(upper) == 2 and upper[0].is_keyword("and"):  # A window's `rows between` has more words.
                    self._rewrite_comparison(left, operator.word, [right, upper[1]])
            elif operator.word in COMPARISONS:
                is_rewritten = self._rewrite_comparison(left, operator.word, [right])
                if is_rewritten and operator.word in EQUALITIES and not is_chained(items, index):
                    # The index that SQLite 3.38 to 3.41 builds for a join misses equal texts of different lengths.
                    self._edits.wrap(left, "+(", ")", through=right)

    def _rewrite_comparison(self, left: Node, operator: str, others: list[Node]) -> bool:
        """Gives the comparison the collation of times if it may need that, and returns whether it did."""
        left_kind = self._kinds.of(left)
        other_kind = self._kinds.of(*others)
        both = left_kind | other_kind
        self._refusals.check_shifts([left, *others])
        own_collation = next(filter(None, map(collation_of, [left, *others])), None)
        if own_collation:
            if self._edits.touches(left) and not collation_of(left):
                # Otherwise a collation that an edit added inside the left operand would win.
                self._edits.wrap(left, "", f" collate {own_collation}")
            return False
        if not (left_kind and other_kind):
            return False
        if both & ExpressionKind.DATE and ExpressionKind.EDITED_TIME in (left_kind & INSTANT, other_kind & INSTANT):
            problem = "compares a date with a text made from a time in UTC"
            raise self._refusals.error(left, problem, USE_DATE, through=others[-1])
        if both == ExpressionKind.TIME and self._has_collation(left, operator, others):
            return False
        if not _may_involve_a_time(left_kind, operator, other_kind):
            return False
        names_a_table = operator in ("in", "not in") and others[0].form != "brackets"
        self._add_offset(left)
        if not names_a_table:
            for operand in others:
                self._add_offset(operand)
        self._collate(left)
        return True

    def _has_collation(self, left: Node, operator: str, others: list[Node]) -> bool:
        """Says whether a time column already lends the comparison its collation."""
        if self._kinds.is_time_column(left):
            return True
        is_plain_value = left.form in ("param", "text") or is_date_call(left)
        return is_plain_value and all(map(self._kinds.is_time_column, others)) and operator not in ("in", "not in")

    def _collate(self, node: Node) -> None:
        """Gives an expression the collation of times. A row of several values takes it on each of them."""
        values = node.arguments
        rows = result_rows(node)
        if rows:
            values = [column.value for column in rows[0]]
        is_row = node.form == "brackets" and len(values) > 1
        if not is_row:
            values = [node]
        for value in values:
            self._edits.wrap(value, "", " collate instant")

    def _add_offset(self, node: Node) -> None:
        """Makes a time that names no zone be read as a local time, unless one of SQLite's functions made it."""
        for source in sources(node):
            kind = self._kinds.of(source)
            is_text = kind & ExpressionKind.TEXT and not kind & (ExpressionKind.NUMBER | INSTANT)
            if is_text and source.word != "*" and source not in self._with_offset:
                self._with_offset.add(source)
                self._edits.wrap(source, "zoned_offset(", ")")

    def _rewrite_order(self, query: Node) -> None:
        rows = result_rows(query)
        if len(rows) > 1 and not selects_star(query):
            # A `union` sorts and matches its rows by the collations of its first part.
            for columns in zip(*rows, strict=False):
                values = [column.value for column in columns]
                if mixes_times_and_dates(self._kinds.of(*values)):
                    self._collate(values[0])
            return
        for term, values in order_by_terms(query):
            if mixes_times_and_dates(self._kinds.of(*values)) and not collation_of(term):
                self._collate(term)

    # Functions

    def _rewrite_call(self, call: Node) -> None:
        arguments = call.arguments
        if not arguments:
            return
        if is_date_call(call):
            self._rewrite_date_call(call)
        elif call.word == "days_between":
            for argument in arguments:
                self._add_offset(argument)
        elif call.word in ("min", "max") and len(arguments) > 1:
            self._rewrite_comparison(arguments[0], "<", arguments[1:])
        elif call.word == "nullif" and len(arguments) > 1:
            self._rewrite_comparison(arguments[0], "=", arguments[1:])
        elif call.word in ("min", "max") and mixes_times_and_dates(self._kinds.of(arguments[0])):
            self._add_offset(arguments[0])
            self._collate(arguments[0])
        elif call.word in SUBSTRING_FUNCTIONS and not keeps_whole_time(call):
            self._read_by_clock(arguments[0], seeks_date=prefix_length(call) in (_MONTH_LENGTH, DATE_LENGTH))
        elif call.word == "instr" and len(arguments) > 1:
            self._rewrite_match(arguments[0], arguments[1])
        elif call.word in ("like", "glob") and len(arguments) > 1:
            self._rewrite_match(arguments[1], arguments[0])

    def _rewrite_match(self, text: Node, pattern: Node) -> None:
        """Rewrites a text in which `like`, `glob` or `instr` looks for a pattern."""
        if self._kinds.of(pattern) & INSTANT:
            return  # Both are spelt in UTC.
        parts = [part for part in pattern.walk() if part.is_value]
        has_date = bool(self._kinds.of(*parts) & (ExpressionKind.DATE | ExpressionKind.LOCAL))
        seeks_date = has_date or any(part.form == "text" and _STARTS_WITH_A_YEAR.match(part.word) for part in parts)
        if seeks_date or not self._kinds.of(text) & ExpressionKind.EDITED_TIME:
            self._read_by_clock(text, seeks_date=seeks_date)

    def _read_by_clock(self, text: Node, *, seeks_date: bool) -> None:
        """Spells a time by the study's clock, before a part of it is cut out or matched."""
        kind = self._kinds.of(text)
        if kind & INSTANT == ExpressionKind.EDITED_TIME:
            raise self._refusals.error(text, "is made from a time in UTC, so a part of it is not local", USE_DATE)
        if kind & ExpressionKind.TIME:
            self._edits.wrap(text, "zoned_clock(1, ", ")")
        elif kind & ExpressionKind.TEXT and seeks_date:
            self._edits.wrap(text, "zoned_clock(0, ", ")")

    def _rewrite_date_call(self, call: Node) -> None:
        layout = layout_of(call)
        input_kind = self._kinds.input_of(call)
        if is_count(call) or call.word == "timediff":
            return
        is_whole = layout is not None and is_time_format(layout)
        if is_whole and self._kinds.is_fixed_shift(call):
            return
        if input_kind & (INSTANT | ExpressionKind.TEXT):
            self._use_zoned_function(call)

    def _use_zoned_function(self, call: Node, prefix: str = "") -> None:
        """Replaces one of SQLite's date functions by the one that follows the study's calendar."""
        if self._kinds.input_of(call) & INSTANT:
            self._add_offset(call.arguments[DATE_FUNCTIONS[call.word]])
            self._edits.prefix_name(call, prefix + TIME_PREFIX)
        else:
            self._edits.prefix_name(call, prefix + TEXT_PREFIX)

    # Effects

    def _rewrite_writes(self) -> None:
        """Keeps times out of date columns and dates out of time columns, since later SQL relies on their types."""
        for declared, value in written_values(self._tree, self._tables):
            kind = self._kinds.of(value)
            if declared == "date" and kind & (INSTANT | ExpressionKind.TEXT):
                self._add_offset(value)
                self._edits.wrap(value, "zoned_day(", ")")
            elif declared == "time" and kind & (ExpressionKind.DATE | ExpressionKind.TEXT):
                self._add_offset(value)
                self._edits.wrap(value, "zoned_midnight(", ")")

    # Result columns

    def _keep_column_names(self, query: Node) -> None:
        """Gives each edited column its old text as an alias, since SQLite names a column by that text."""
        if any(child.is_keyword("values", "into") for child in query.children):
            return
        for column in result_columns(query):
            if column.alias is None:
                name = self._statement[column.value.start : column.value.end]
                self._edits.name_if_edited(column.value, quote(name))


def _may_involve_a_time(left: ExpressionKind, operator: str, right: ExpressionKind) -> bool:
    """Says whether a comparison has a time in it, or has a text that would matter if it held a time."""
    if (left | right) & INSTANT:
        return True
    if left & ExpressionKind.TEXT and right & ExpressionKind.DATE:
        return True
    if left & ExpressionKind.DATE and right & ExpressionKind.TEXT:
        return True
    return bool(left & right & ExpressionKind.TEXT) and operator in ORDERINGS


class _UtcRewriter(_Rewriter):
    """Rewrites one statement for UTC, where only a comparison with the result of `datetime` needs a change.

    `datetime` puts a space where other times have a `T`, so as a text it sorts before every time of the same day.
    """

    def rewrite(self) -> Rewritten:
        for node in self._tree.walk():
            self._rewrite_comparisons(node)
            self._keep_column_names(node)
        return Rewritten(self._edits.apply(), ExpressionKind.NULL)

    def _rewrite_comparison(self, left: Node, operator: str, others: list[Node]) -> bool:
        operands = [left, *others]
        values = list(chain.from_iterable(map(sources, operands)))
        with_space = [value for value in values if is_date_call(value) and value.word == "datetime"]
        with_t = [value for value in values if value not in with_space and self._kinds.of(value) & ExpressionKind.TIME]
        if (
            not (with_space and with_t)
            or any(map(collation_of, operands))
            or self._has_collation(left, operator, others)
        ):
            return False
        self._collate(left)
        return True

    def _rewrite_match(self, text: Node, pattern: Node) -> None:
        """Changes nothing, since a time is already spelt by the study's clock."""
