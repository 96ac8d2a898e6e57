"""Refuses SQL that compares a text with a number.

SQLite raises no error there. It holds that '1200.00' is less than 500, so a rule about a limit would never be broken.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, TypeAlias

from casereplay.model.words import quoted
from casereplay.sql.dialect import SqlError, parse
from casereplay.sql.zones.clauses import COMPARISONS, ORDERINGS
from casereplay.sql.zones.kinds import NUMBER_FUNCTIONS, aliases_in, is_count, is_date_call, layout_of, sources
from casereplay.sql.zones.syntax import Node, read_tree, triples

_ValueType: TypeAlias = Literal["text", "number"]

_ARITHMETIC = {"+", "-", "*", "/", "%"}
_ARITHMETIC_FUNCTIONS = {"sum", "total", "avg", "abs", "round", "floor", "ceil", "ceiling"}
_TEXT_FUNCTIONS = {"substr", "substring", "replace", "trim", "ltrim", "rtrim", "lower", "upper", "printf", "format"}
_TEXT_TYPES = {"text", "date", "time"}
_FIX = (
    "If a column holds numbers, give it `number` or `money` under `types`, or under `params` for a tool's parameter. "
    "If it holds codes, put the number in single quotes. "
    "To convert a text on purpose, write cast(… as real)."
)


def check_comparisons(
    sql: str, tables: Mapping[str, Mapping[str, str]], *, number_params: Collection[str] = (), is_rule: bool = False
) -> None:
    """Raises a `SqlError` if the SQL compares a text with a number. `tables` has the type of each column.

    An id is a text, and SQLite rightly finds the id '42' equal to 42. Only a rule is refused for that, or for
    arithmetic on a text column, since a rule that finds no row looks like one that was kept.
    """
    for statement in parse(sql).statements:
        try:
            _Statement(statement, tables, number_params).check(is_rule=is_rule)
        except RecursionError:
            raise SqlError("this SQL is nested too deeply", "Use fewer levels of brackets.") from None


class _Statement:
    """One statement, with the types of the columns that it can read."""

    def __init__(self, sql: str, tables: Mapping[str, Mapping[str, str]], number_params: Collection[str]) -> None:
        self._sql = sql
        self._tree = read_tree(sql)
        self._aliases = list(aliases_in(self._tree))
        self._number_params = {param.lower() for param in number_params}
        words = {node.word.lower() for node in self._tree.walk()}
        self._tables = {
            table.lower(): {name.lower(): declared for name, declared in columns.items()}
            for table, columns in tables.items()
            if table.lower() in words
        }

    def check(self, *, is_rule: bool) -> None:
        for node in self._tree.walk():
            for left, operator, right in _comparisons(node):
                self._check_pair(left, operator, right, is_rule=is_rule)
                self._check_pair(right, operator, left, is_rule=is_rule)
            if not is_rule or not _is_arithmetic(node):
                continue
            for operand in node.operands:
                if any(source.form == "name" for source in self._texts_in(operand)):
                    raise SqlError(f"{self._quote(operand)} is text, but is used as a number", _FIX)

    def _check_pair(self, text: Node, operator: str, number: Node, *, is_rule: bool) -> None:
        """Refuses a comparison if `text` may hold a text and `number` may hold a number."""
        texts = self._texts_in(text)
        if not texts or not any(self._type_of(source) == "number" for source in self._sources(number)):
            return
        # SQLite converts the text to a number where it meets a column of numbers.
        types: set[str] = set()
        for source in sources(number):
            types |= self._column_types(source)
        is_query = any(child.is_keyword("select") for child in number.children)
        meets_a_column = bool(types) and (number.form == "name" or is_query)
        is_literal = all(source.form == "text" for source in texts)
        if is_literal and (meets_a_column or text.form != "text"):
            return
        may_be_an_id = meets_a_column or text.form == "name"
        if is_rule:
            may_be_an_id = meets_a_column and types == {"integer"}
        if operator not in ORDERINGS and may_be_an_id:
            return
        raise SqlError(f"{self._quote(text)} is text, but is compared with the number {self._quote(number)}", _FIX)

    def _quote(self, node: Node) -> str:
        return quoted(self._sql[node.start : node.end])

    def _texts_in(self, node: Node) -> list[Node]:
        return [source for source in self._sources(node) if self._type_of(source) == "text"]

    def _sources(self, node: Node, followed: frozenset[str] = frozenset()) -> Iterator[Node]:
        """Yields the expressions whose value this one may have, looking through aliases too."""
        for source in sources(node):
            is_alias = source.form == "name" and source.word not in followed and not self._qualifying_tables(source)
            values = [value for name, value in self._aliases if is_alias and name == source.word]
            if not values:
                yield source
            for value in values:
                yield from self._sources(value, followed | {source.word})

    def _type_of(self, node: Node) -> _ValueType | None:
        """Says what the expression is sure to give, if anything."""
        if node.form == "name":
            return self._type_of_column(node)
        is_concatenation = node.form == "operation" and any(child.is_keyword("||") for child in node.children)
        if node.form == "text" or is_concatenation:
            return "text"
        if node.form == "number" or _is_arithmetic(node):
            return "number"
        if node.form == "param" and node.word in self._number_params:
            return "number"
        if node.form != "call":
            return None
        if node.word in NUMBER_FUNCTIONS or node.word == "cast" or is_count(node):
            return "number"
        if node.word in _TEXT_FUNCTIONS or (is_date_call(node) and layout_of(node)):
            return "text"
        return None

    def _type_of_column(self, name: Node) -> _ValueType | None:
        if name.word in ("true", "false"):
            return "number"
        types = self._column_types(name)
        if not types:
            return None
        if types <= _TEXT_TYPES:
            return "text"
        if types.isdisjoint(_TEXT_TYPES):
            return "number"
        return None

    def _column_types(self, node: Node) -> set[str]:
        """Returns the types of the columns that a name may stand for."""
        if node.form != "name":
            return set()
        tables = [self._tables[table] for table in self._qualifying_tables(node) or self._tables]
        return {columns[node.word] for columns in tables if node.word in columns}

    def _qualifying_tables(self, name: Node) -> list[str]:
        """Returns the tables that the `t` in `t.amount` may stand for."""
        qualifier = self._sql[name.start : name.end].rpartition(".")[0].strip("`[] ").lower()
        if not qualifier:
            return []
        return [table for table in self._tables if table == qualifier or self._has_alias(table, qualifier)]

    def _has_alias(self, table: str, alias: str) -> bool:
        """Says whether the statement has `TABLE ALIAS` or `TABLE as ALIAS`. Either name may be in quotes."""
        pattern = rf"""(?<!\w) {re.escape(table)} [`\]]?
                       \s+ (as\s+)?
                       [`\[]? {re.escape(alias)} (?!\w)"""
        return re.search(pattern, self._sql, re.VERBOSE | re.IGNORECASE) is not None


def _comparisons(parent: Node) -> Iterator[tuple[Node, str, Node]]:
    """Yields the two sides and the operator of each comparison that stands directly in this node."""
    items = parent.children
    for index, (left, operator, right) in enumerate(triples(items)):
        is_row = left.form == "brackets" and any(child.is_keyword(",") for child in left.children)
        if operator.is_keyword(*COMPARISONS) and left.is_value and right.is_value and not is_row:
            yield left, operator.word, right
            if operator.word.endswith("between") and index + 4 < len(items):
                yield left, operator.word, items[index + 4]


def _is_arithmetic(node: Node) -> bool:
    if node.form == "call":
        return node.word in _ARITHMETIC_FUNCTIONS
    operators = {child.word for child in node.children if not child.is_value}
    return node.form == "operation" and bool(operators) and operators <= _ARITHMETIC
