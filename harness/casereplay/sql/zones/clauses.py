"""Finds the parts of a statement that the rewriter changes: comparisons, sort keys and written values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from casereplay.sql.zones.syntax import Node, result_rows, split

EQUALITIES = {"=", "==", "is", "is not distinct from"}
ORDERINGS = {"<", "<=", ">", ">=", "between", "not between"}
COMPARISONS = EQUALITIES | ORDERINGS | {"<>", "!=", "is not", "is distinct from", "in", "not in"}
PATTERN_MATCHES = {"like", "not like", "glob", "not glob"}


def collation_of(operand: Node) -> str | None:
    """Returns the collation that the SQL itself gives an operand."""
    for before, name in pairwise(operand.children):
        if before.is_keyword("collate"):
            return name.word
    return None


def is_chained(items: Sequence[Node], start: int) -> bool:
    """Says whether the comparison that begins at `items[start]` shares an operand with another, as in `a = b = c`."""
    before = items[max(start - 1, 0) : start]
    after = items[start + 3 : start + 4]
    return any(node.is_keyword(*COMPARISONS, *PATTERN_MATCHES) for node in (*before, *after))


def compared_operands(parent: Node) -> Iterator[Node]:
    """Yields the parts of each comparison that stands directly in this node."""
    items = parent.children
    for index, item in enumerate(items):
        if item.is_keyword(*COMPARISONS):
            yield from items[max(index - 1, 0) : index + 2]
            if item.word.endswith("between"):
                yield from items[index + 3 : index + 4]


def order_by_terms(query: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Yields each term of `order by`, with the expressions that it sorts. A number stands for a result column."""
    for clause in split(query.children, {"order by"})[1:]:
        before_limit = split(clause, {"limit"})[0]
        for items in split(before_limit, {","}):
            is_a_test = len(items) > 1 and not items[1].is_value
            if not items or is_a_test:
                continue
            term = items[0]
            if term.form == "number" and term.word.isdecimal():
                yield term, _values_in_column(query, position=int(term.word))
            else:
                yield term, [term]


def _values_in_column(query: Node, position: int) -> list[Node]:
    return [row[position - 1].value for row in result_rows(query) if 1 <= position <= len(row)]


def assignments_in(statement: Node) -> Iterator[tuple[Node, Node]]:
    """Yields the column and the first operand of each assignment after `set`."""
    for clause in split(statement.children, {"set"})[1:]:
        assignments = split(clause, {"from", "where", "returning"})[0]
        for assignment in split(assignments, {","}):
            if len(assignment) > 2:
                yield assignment[0], assignment[2]


def written_values(
    statement: Node, tables: Mapping[str, Sequence[tuple[str, str]]]
) -> Iterator[tuple[str | None, Node]]:
    """Yields the column's type and the value, for each value that the statement inserts or assigns.

    `tables` has the name and the type of each table's columns.
    """
    target = _written_table(statement, tables)
    if target is None:
        return
    types = dict(tables[target.word])
    for assigned, value in assignments_in(statement):
        yield types.get(assigned.word), value
    names = [column.word for column in target.arguments] or list(types)
    for row in result_rows(statement):
        if any(column.is_star for column in row):
            continue
        for name, column in zip(names, row, strict=False):
            yield types.get(name), column.value


def _written_table(statement: Node, tables: Mapping[str, object]) -> Node | None:
    """Returns the first table that is named after `into` or `update`."""
    is_after_verb = False
    for node in statement.children:
        if node.is_keyword("into", "update"):
            is_after_verb = True
        elif is_after_verb and node.is_value and node.word in tables:
            return node
    return None
