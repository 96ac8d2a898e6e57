"""Compiles a query that stands inside an expression."""

from dataclasses import replace

from sqlglot import exp

from casereplay.sandbox.postgres.scope import Scope, unsettled
from casereplay.sandbox.postgres.syntax import Node, only, refusal
from casereplay.sandbox.postgres.values import Collation, Value, comparable, tested


def within(left: Value, collation: Collation | None, query: Node, scope: Scope) -> Value:
    only(query, "this")
    if isinstance(query.this, exp.Subquery):
        raise refusal("a subquery in two pairs of brackets after `in`", "Remove one pair")
    relation, alias = scope.statement.query(query.this, scope), scope.statement.alias()
    if relation.uneven:
        raise refusal("`in` over a union of unlike columns", "Give each part an `in` of its own")
    a, b = comparable(left, relation.columns(alias)[0], collation)
    return tested(f"{a} in (select {b} from {relation.sql} {alias})")


def scalar(node: exp.Subquery, scope: Scope) -> Value:
    only(node, "this")
    _refuse_skipping(node.this)
    relation, alias = scope.statement.query(node.this, scope), scope.statement.alias()
    if not relation.settled:
        raise unsettled()
    if relation.uneven:
        raise refusal("one value from a union of unlike columns", "Cast the column to one type in each part")
    first = relation.columns(alias)[0]
    return replace(first, sql=f"(select {first.sql} from {relation.sql} {alias} order by n limit 1)", collation=None)


def exists(node: exp.Exists, scope: Scope) -> Value:
    _refuse_skipping(node.this)
    return tested(f"exists {scope.statement.query(node.this, scope).sql}")


def _refuse_skipping(query: Node) -> None:
    """Where SQLite wants just one row it may drop or misapply `distinct`, and then skips other rows."""
    query = query.unnest()
    if query.args.get("offset") and any(part.args.get("distinct") for part in query.find_all(exp.Select, exp.Union)):
        raise refusal("`offset` after `distinct`, in a subquery for one row,", "Use `group by` in place of `distinct`")
