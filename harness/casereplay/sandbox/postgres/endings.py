"""What a select and a union have in common: `distinct`, `order by` and `limit`."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from casereplay.sandbox.postgres.expressions import value
from casereplay.sandbox.postgres.scope import Relation, Scope, unsettled
from casereplay.sandbox.postgres.syntax import Node, bare, folded, only, refusal, shown

ENDINGS = ("with_", "order", "limit", "offset")


def order_terms(node: Node) -> list[Node]:
    return node.args["order"].expressions if node.args.get("order") else []


def position_of(node: Node, names: Sequence[str | None]) -> int | None:
    """The result column that a term of `order by` or `group by` stands for."""
    if isinstance(node, exp.Neg) and isinstance(bare(node.this), exp.Neg):  # SQLite takes `- -1` for a position
        raise refusal(f"the term {shown(node)}", "Drop both minus signs")
    if isinstance(node, exp.Literal) and node.is_int and int(node.name) <= len(names):
        return int(node.name) - 1
    if isinstance(node, exp.Column) and not node.table and folded(node.name) in names:
        return names.index(folded(node.name))
    return None


def deduplicated(relation: Relation, preferred: str) -> Relation:
    keys = ", ".join(column.key for column in relation.columns("q"))
    return replace(relation, sql=f"(select distinct on ({keys}) * from {relation.sql} q order by {keys}, {preferred})")


def ended(node: Node, relation: Relation, keys: Sequence[str], scope: Scope) -> Relation:
    """Applies `order by`, which in SQLite keeps ties as they came, and `limit`."""
    limit, offset = (node.args.get(key) for key in ("limit", "offset"))
    if keys and relation.cut:
        raise refusal("sorting a subquery that has `limit` and no `order by`", "Give the subquery an `order by`")
    if not keys and not limit:
        return relation
    order = [
        f"{key} {'desc' if term.args.get('desc') else 'asc'} nulls {'first' if term.args['nulls_first'] else 'last'}"
        for key, term in zip(keys, order_terms(node), strict=True)
    ]
    listed = ", ".join(f"c{n}" for n in range(len(relation.values)))
    sql = f"select {listed}, row_number() over (order by {', '.join([*order, 'n'])}) n from {relation.sql} q order by n"
    if limit and not relation.settled:
        raise unsettled()
    for clause in filter(None, (limit, offset)):
        only(clause, "expression")
        count = value(clause.expression, Scope(scope.statement, commons=scope.commons))
        sql += f" {clause.key} row_count({f'number_or_last({count.sql})' if count.kind == 'text' else count.number})"
    falling = relation.falling or any(
        term.args.get("desc") or not term.args["nulls_first"] for term in order_terms(node)
    )
    droppable = not limit or (relation.sorted and not keys)
    return replace(relation, sql=f"({sql})", sorted=droppable, falling=falling, cut=not keys)
