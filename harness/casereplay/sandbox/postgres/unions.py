"""Compiles a union."""

from dataclasses import replace

from sqlglot import exp

from casereplay.sandbox.postgres.endings import ENDINGS, deduplicated, ended, order_terms, position_of
from casereplay.sandbox.postgres.scope import Relation, Scope
from casereplay.sandbox.postgres.syntax import Node, bare, only, refusal, shown
from casereplay.sandbox.postgres.values import Value, common_kind


def union(node: Node, scope: Scope) -> Relation:
    only(node, "this", "expression", "distinct", *ENDINGS)
    sides = [node.this, node.expression]
    parts = [scope.statement.query(side, scope) for side in sides]
    pairs = list(zip(parts[0].values, parts[1].values, strict=True))
    values = [_either(*pair) for pair in pairs]
    selects = [
        f"select {', '.join(f'{c.of(values[n].kind)} c{n}' for n, c in enumerate(part.columns('q')))}, {side} side, n"
        f" from {part.sql} q"
        for side, part in enumerate(parts)
    ]
    listed = ", ".join(f"c{n}" for n in range(len(values)))
    relation = Relation(
        f"({' union all '.join(selects)})",
        parts[0].names,
        values,
        settled=node.args["distinct"] or all(_keeps_order(*each) for each in zip(sides, parts, strict=True)),
        sorted=any(part.sorted for part in parts),
        falling=any(part.falling for part in parts),
        cut=any(part.cut for part in parts),
        indexed=any(part.indexed for part in parts),
        uneven=any(part.uneven for part in parts) or any(v.kind == "number" and v.affinity == "unsure" for v in values),
    )
    order = "side, n"
    if node.args["distinct"]:
        # Of equal rows, such as 1 and 1.0, SQLite keeps the last. When it merges sorted parts, the last part's first.
        relation = deduplicated(relation, "side desc, n" if _merge_terms(node) else "side desc, n desc")
        order = ", ".join(f"{column.key} nulls first" for column in relation.columns("q"))
    relation = replace(relation, sql=f"(select {listed}, row_number() over (order by {order}) n from {relation.sql} q)")
    keys = []
    for term in order_terms(node):
        if (position := position_of(bare(term.this), relation.names)) is None:
            raise refusal(f"ordering a union by {shown(term.this)}", "Order by a result column's name or number")
        keys.append(relation.columns("q")[position].key)
    total = {column.key for column in relation.columns("q")} <= set(keys)
    return ended(node, replace(relation, settled=relation.settled or total), keys, scope)


def _merge_terms(node: Node | None) -> list[Node]:
    """The `order by` that ends the whole chain of unions. SQLite sorts each part by it, and merges them."""
    return (order_terms(node) or _merge_terms(node.parent)) if isinstance(node, exp.Union) else []


def _keeps_order(side: Node, part: Relation) -> bool:
    """That sort may displace a subquery's own, or lend its `desc` to the part's `group by`."""
    terms = _merge_terms(side.parent)
    regrouped = side.args.get("group") and any(term.args.get("desc") for term in terms)
    return part.settled and not (terms and part.sorted) and not regrouped


def _either(left: Value, right: Value) -> Value:
    kind = common_kind([left, right], "a column of a union")
    if left.boolean != right.boolean:
        raise refusal("a union of a boolean column with something else", "Add `+ 0` to the boolean column")
    if (left.collation == "instant") != (right.collation == "instant"):
        raise refusal("a union of a time column with something else", "Put each in `datetime(…)`, or add `|| ''`")
    affinity = left.affinity if left.affinity == right.affinity else "unsure"
    return Value("", kind, affinity, left.collation or right.collation, left.boolean)
