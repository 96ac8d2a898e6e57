"""Rewrites a statement so that a time meets a date in the study's zone."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise, permutations
from typing import NamedTuple, TypeAlias

from casereplay.sql.dialect import DATE_FUNCTIONS, SqlError, parse, quote
from casereplay.sql.zones.edits import Edits
from casereplay.sql.zones.functions import IN_DIFFERENCE, OF_TEXT, OF_TIME, is_utc
from casereplay.sql.zones.kinds import (
    INSTANT,
    SUBSTRINGS,
    ExpressionKind,
    ExpressionKinds,
    is_count,
    is_date_call,
    is_time_format,
    keeps_whole_time,
    layout_of,
    mixes,
    prefix_length,
    sources,
)
from casereplay.sql.zones.refusals import USE_DATE, USE_DAYS, Refusals
from casereplay.sql.zones.syntax import Node, read_tree, result_rows, split

Schema: TypeAlias = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
"""Each table's name, with the name and type of each of its columns."""
ParamKinds: TypeAlias = tuple[tuple[str, ExpressionKind], ...]

CLOCK_KINDS = {"now": ExpressionKind.TIME, "today": ExpressionKind.DATE}
_EQUALITIES = {"=", "==", "is", "is not distinct from"}
_ORDERINGS = {"<", "<=", ">", ">=", "between", "not between"}
_COMPARISONS = _EQUALITIES | _ORDERINGS | {"<>", "!=", "is not", "is distinct from", "in", "not in"}
_PATTERNS = {"like", "not like", "glob", "not glob"}


class Rewritten(NamedTuple):
    """A statement, ready to run in the study's zone."""

    sql: str
    gives: ExpressionKind
    """What the statement's first result column may hold."""


def schema_of(tables: Mapping[str, Mapping[str, str]]) -> Schema:
    return tuple((name, tuple(columns.items())) for name, columns in tables.items())


def depends_on_zone(
    sql: str, zone: str, tables: Mapping[str, Mapping[str, str]], params: Mapping[str, ExpressionKind] | None = None
) -> bool:
    """Whether the SQL is rewritten or refused in this zone, and so may give another result than plain SQLite does.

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
    """In UTC every date is already local, and only the result of `datetime` needs care."""
    return not is_utc(zone) or "datetime" in sql.lower()


@lru_cache(maxsize=4096)
def rewrite(statement: str, zone: str, schema: Schema, params: ParamKinds) -> Rewritten:
    """Rewrites one of the statements that `dialect.parse` gives. Its result columns keep their names."""
    rewriter = _UtcRewriter if is_utc(zone) else _Rewriter
    try:
        return rewriter(statement, zone, schema, dict(params)).rewritten()
    except RecursionError:
        raise SqlError("this SQL is nested too deeply", "Use fewer levels of brackets.") from None


class _Rewriter:
    """Visits each expression after its parts, so that a later edit encloses an earlier one."""

    def __init__(self, statement: str, zone: str, schema: Schema, params: Mapping[str, ExpressionKind]) -> None:
        self._statement = statement
        self._tree = read_tree(statement)
        words = {node.word.lower() for node in self._tree.walk()}
        self._tables = {
            table.lower(): [(name.lower(), declared) for name, declared in columns]
            for table, columns in schema
            if table.lower() in words
        }
        self._kinds = ExpressionKinds(
            self._tree, [column for table in self._tables.values() for column in table], params
        )
        self._edits = Edits(statement)
        self._refusals = Refusals(statement, zone, self._kinds)
        self._with_offset: set[Node] = set()

    def rewritten(self) -> Rewritten:
        self._rewrite_counts()
        for node in self._tree.walk():
            self._refusals.check(node)
            if node.form == "call":
                self._rewrite_call(node)
            self._rewrite_comparisons(node)
            self._rewrite_order(node)
            self._keep_column_names(node)
        self._rewrite_writes()
        first_columns = [row[0].value for row in result_rows(self._tree) if row]
        return Rewritten(self._edits.applied(), self._kinds.of(*first_columns))

    # Comparisons

    def _rewrite_comparisons(self, parent: Node) -> None:
        items = parent.children
        if parent.form == "case" and items and items[0].is_value:
            self._compare(items[0], "=", [value for before, value in pairwise(items) if before.is_keyword("when")])
        assigned = {column for column, _ in _assignments(parent)}
        for index, (left, operator, right) in enumerate(zip(items, items[1:], items[2:], strict=False)):
            if operator.is_value or not (left.is_value and right.is_value) or left in assigned:
                continue
            if operator.word in _PATTERNS:
                self._match(left, right)
            elif operator.word.endswith("between"):
                upper = items[index + 3 : index + 5]
                if len(upper) == 2 and upper[0].is_keyword("and"):  # A window's `rows between` has more words.
                    self._compare(left, operator.word, [right, upper[1]])
            elif operator.word in _COMPARISONS:
                is_rewritten = self._compare(left, operator.word, [right])
                neighbours = [*items[max(index - 1, 0) : index], *items[index + 3 : index + 4]]
                is_chained = any(node.is_keyword(*_COMPARISONS, *_PATTERNS) for node in neighbours)
                if is_rewritten and operator.word in _EQUALITIES and not is_chained:
                    # The index that SQLite 3.38 to 3.41 builds for a join misses equal texts of different lengths.
                    self._edits.wrap(left, "+(", ")", through=right)

    def _compare(self, left: Node, operator: str, others: list[Node]) -> bool:
        """Gives the comparison the collation of times if it may need that, and returns whether it did."""
        left_kind = self._kinds.of(left)
        other_kind = self._kinds.of(*others)
        both = left_kind | other_kind
        self._refusals.check_shifts([left, *others])
        own_collation = next((name for node in (left, *others) if (name := _collation(node))), None)
        if own_collation:
            if self._edits.touches(left) and not _collation(left):
                self._edits.wrap(left, "", f" collate {own_collation}")  # Or one that was added within would win.
            return False
        if not (left_kind and other_kind):
            return False
        if both & ExpressionKind.DATE and ExpressionKind.EDITED_TIME in (left_kind & INSTANT, other_kind & INSTANT):
            raise self._refusals.error(
                left, "compares a date with a text made from a time in UTC", USE_DATE, others[-1]
            )
        if both == ExpressionKind.TIME and self._has_collation(left, operator, others):
            return False
        may_be_time_and_date = any(
            one & ExpressionKind.TEXT and other & ExpressionKind.DATE
            for one, other in permutations([left_kind, other_kind])
        )
        may_be_two_times = left_kind & other_kind & ExpressionKind.TEXT and operator in _ORDERINGS
        if not (both & INSTANT or may_be_time_and_date or may_be_two_times):
            return False
        names_a_table = operator in ("in", "not in") and others[0].form != "brackets"
        for operand in [left] if names_a_table else [left, *others]:
            self._add_offset(operand)
        self._collate(left)
        return True

    def _has_collation(self, left: Node, operator: str, others: list[Node]) -> bool:
        """Whether a time column already lends the comparison its collation."""
        if self._kinds.is_time_column(left):
            return True
        is_plain_value = left.form in ("param", "text") or is_date_call(left)
        return is_plain_value and all(map(self._kinds.is_time_column, others)) and operator not in ("in", "not in")

    def _collate(self, node: Node) -> None:
        """A row of several values takes the collation on each of them."""
        rows = [[column.value for column in row] for row in result_rows(node)] or [node.arguments]
        is_row = node.form == "brackets" and len(rows[0]) > 1
        for value in rows[0] if is_row else [node]:
            self._edits.wrap(value, "", " collate instant")

    def _add_offset(self, node: Node) -> None:
        """Has a time that names no zone, and is not one of SQLite's own, read as a local time."""
        for source in sources(node):
            is_text = (
                self._kinds.of(source) & (ExpressionKind.TEXT | ExpressionKind.NUMBER | INSTANT) == ExpressionKind.TEXT
            )
            if is_text and source.word != "*" and source not in self._with_offset:
                self._with_offset.add(source)
                self._edits.wrap(source, "zoned_offset(", ")")

    def _rewrite_order(self, query: Node) -> None:
        rows = result_rows(query)
        if len(rows) > 1 and not any(column.is_star for row in rows for column in row):
            # A `union` sorts and matches its rows by the collations of its first part.
            for columns in zip(*rows, strict=False):
                if mixes(self._kinds.of(*(column.value for column in columns))):
                    self._collate(columns[0].value)
            return
        for clause in split(query.children, {"order by"})[1:]:
            for term in split(split(clause, {"limit"})[0], {","}):
                if not term or (len(term) > 1 and not term[1].is_value):
                    continue
                values = term[:1]
                if term[0].form == "number" and term[0].word.isdecimal():
                    position = int(term[0].word)
                    values = [column.value for row in rows for column in row[position - 1 : position]]
                if mixes(self._kinds.of(*values)) and not _collation(term[0]):
                    self._collate(term[0])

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
        elif call.word in ("min", "max", "nullif") and len(arguments) > 1:
            self._compare(arguments[0], "=" if call.word == "nullif" else "<", arguments[1:])
        elif call.word in ("min", "max") and mixes(self._kinds.of(arguments[0])):
            self._add_offset(arguments[0])
            self._collate(arguments[0])
        elif call.word in SUBSTRINGS and not keeps_whole_time(call):
            self._read_by_clock(arguments[0], seeks_date=prefix_length(call) in (len("2025-01"), len("2025-01-31")))
        elif call.word == "instr" and len(arguments) > 1:
            self._match(arguments[0], arguments[1])
        elif call.word in ("like", "glob") and len(arguments) > 1:
            self._match(arguments[1], arguments[0])

    def _match(self, text: Node, pattern: Node) -> None:
        if self._kinds.of(pattern) & INSTANT:
            return  # Both are spelt in UTC.
        parts = [part for part in pattern.walk() if part.is_value]
        has_date = bool(self._kinds.of(*parts) & (ExpressionKind.DATE | ExpressionKind.LOCAL))
        seeks_date = has_date or any(part.form == "text" and re.match(r"\d{4}-", part.word) for part in parts)
        if seeks_date or not self._kinds.of(text) & ExpressionKind.EDITED_TIME:
            self._read_by_clock(text, seeks_date=seeks_date)

    def _read_by_clock(self, text: Node, *, seeks_date: bool) -> None:
        """Spells a time by the study's clock, before a part of it is cut out or matched."""
        kind = self._kinds.of(text)
        if kind & INSTANT == ExpressionKind.EDITED_TIME:
            raise self._refusals.error(text, "is made from a time in UTC, so a part of it is not local", USE_DATE)
        if kind & ExpressionKind.TIME or (kind & ExpressionKind.TEXT and seeks_date):
            self._edits.wrap(text, f"zoned_clock({int(bool(kind & ExpressionKind.TIME))}, ", ")")

    def _rewrite_date_call(self, call: Node) -> None:
        layout = layout_of(call)
        given = self._kinds.given_to(call)
        if is_count(call) or call.word == "timediff":
            return
        is_whole = layout is not None and is_time_format(layout)
        if is_whole and self._is_same_instant(call):
            return
        if given & (INSTANT | ExpressionKind.TEXT):
            self._rename(call)

    def _is_same_instant(self, call: Node) -> bool:
        """Whether the call only moves a time by a fixed length, which no zone changes."""
        modifiers = call.arguments[DATE_FUNCTIONS[call.word] + 1 :]
        is_fixed = all(
            modifier.form == "text"
            and re.fullmatch(r".*\d +(second|minute|hour|day)s?|unixepoch", modifier.word.lower())
            for modifier in modifiers
        )
        return is_fixed and self._kinds.given_to(call) == ExpressionKind.TIME

    def _rename(self, call: Node, prefix: str = "") -> None:
        if self._kinds.given_to(call) & INSTANT:
            self._add_offset(call.arguments[DATE_FUNCTIONS[call.word]])
            self._edits.prefix_name(call, prefix + OF_TIME)
        else:
            self._edits.prefix_name(call, prefix + OF_TEXT)

    # Counts of days and seconds

    def _rewrite_counts(self) -> None:
        """Makes `julianday` and `unixepoch` count a date from its local midnight, and keeps whole days whole."""
        unpaired = [node for node in self._tree.walk() if is_count(node)]
        for left, minus, right in _differences(self._tree):
            unpaired.remove(left)
            unpaired.remove(right)
            are_dates = self._kinds.counts_a_date(left) and self._kinds.counts_a_date(right)
            if not are_dates and not (self._is_same_instant(left) and self._is_same_instant(right)):
                self._rename(left, IN_DIFFERENCE)
                self._rename(right, IN_DIFFERENCE)
                self._edits.replace(minus, ",")
                self._edits.wrap(left, "zoned_difference(", ")", through=right)

        if all(count.word == "julianday" and self._kinds.counts_a_date(count) for count in unpaired):
            return
        perhaps_dates = [count for count in unpaired if not self._is_same_instant(count)]
        compared = {node for parent in self._tree.walk() for node in _compared_operands(parent)}
        in_arithmetic = [count for count in perhaps_dates if count not in compared]
        if len(perhaps_dates) > 1 and in_arithmetic:
            raise self._refusals.error(in_arithmetic[0], "may be an hour out, since not every day has 24", USE_DAYS)
        for call in self._tree.walk():
            if is_date_call(call) and not is_count(call) and (inner := set(call.walk()) & set(perhaps_dates)):
                raise self._refusals.error(inner.pop(), "may be an hour out, since not every day has 24", USE_DAYS)
        for count in perhaps_dates:
            self._rename(count)

    # Effects

    def _rewrite_writes(self) -> None:
        """Keeps times out of date columns and dates out of time columns, since later SQL relies on their types."""
        for declared, value in self._written_values():
            kind = self._kinds.of(value)
            if declared == "date" and kind & (INSTANT | ExpressionKind.TEXT):
                self._add_offset(value)
                self._edits.wrap(value, "zoned_day(", ")")
            elif declared == "time" and kind & (ExpressionKind.DATE | ExpressionKind.TEXT):
                self._add_offset(value)
                self._edits.wrap(value, "zoned_midnight(", ")")

    def _written_values(self) -> Iterator[tuple[str | None, Node]]:
        """Yields each value that the statement inserts or assigns, with the type of its column."""
        items = self._tree.children
        verb = next((index for index, node in enumerate(items) if node.is_keyword("into", "update")), len(items))
        target = next((node for node in items[verb:] if node.is_value and node.word in self._tables), None)
        if target is None:
            return
        types = dict(self._tables[target.word])
        for column, value in _assignments(self._tree):
            yield types.get(column.word), value
        names = [column.word for column in target.arguments] or list(types)
        for row in result_rows(self._tree):
            if not any(column.is_star for column in row):
                yield from ((types.get(name), column.value) for name, column in zip(names, row, strict=False))

    # Result columns

    def _keep_column_names(self, query: Node) -> None:
        """SQLite names a column that has no alias by the text of its expression."""
        if not any(child.is_keyword("values", "into") for child in query.children):
            for column in (column for row in result_rows(query) for column in row):
                if column.alias is None:
                    name = self._statement[column.value.start : column.value.end]
                    self._edits.name_if_edited(column.value, quote(name))


class _UtcRewriter(_Rewriter):
    """`datetime` puts a space where other times have a `T`, so as a text it sorts before every time of the same day."""

    def rewritten(self) -> Rewritten:
        for node in self._tree.walk():
            self._rewrite_comparisons(node)
            self._keep_column_names(node)
        return Rewritten(self._edits.applied(), ExpressionKind.NULL)

    def _compare(self, left: Node, operator: str, others: list[Node]) -> bool:
        operands = [left, *others]
        values = [source for operand in operands for source in sources(operand)]
        with_space = [value for value in values if is_date_call(value) and value.word == "datetime"]
        with_t = [value for value in values if value not in with_space and self._kinds.of(value) & ExpressionKind.TIME]
        if not (with_space and with_t) or any(map(_collation, operands)) or self._has_collation(left, operator, others):
            return False
        self._collate(left)
        return True

    def _match(self, text: Node, pattern: Node) -> None:
        """A time is already spelt by the study's clock."""


def _collation(node: Node) -> str | None:
    """Returns the collation that the SQL itself gives an operand."""
    return next((name.word for before, name in pairwise(node.children) if before.is_keyword("collate")), None)


def _differences(tree: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Yields the parts of each `julianday(a) - julianday(b)` that no neighbouring operator binds more tightly."""
    for operation in (node for node in tree.walk() if node.form == "operation"):
        parts = operation.children
        for index, (left, minus, right) in enumerate(zip(parts, parts[1:], parts[2:], strict=False)):
            is_first = index == 0 or parts[index - 1].is_keyword("+")
            is_last = index + 3 == len(parts) or parts[index + 3].is_keyword("+", "-")
            are_counts = is_count(left) and is_count(right) and layout_of(left) == layout_of(right) in ("%s", "%J")
            if are_counts and minus.is_keyword("-") and is_first and is_last:
                yield left, minus, right


def _compared_operands(parent: Node) -> Iterator[Node]:
    items = parent.children
    for index, item in enumerate(items):
        if item.is_keyword(*_COMPARISONS):
            yield from items[max(index - 1, 0) : index + 2]
            if item.word.endswith("between"):
                yield from items[index + 3 : index + 4]


def _assignments(statement: Node) -> Iterator[tuple[Node, Node]]:
    """Yields the column and the first operand of each assignment after `set`."""
    for clause in split(statement.children, {"set"})[1:]:
        for assignment in split(split(clause, {"from", "where", "returning"})[0], {","}):
            if len(assignment) > 2:
                yield assignment[0], assignment[2]
