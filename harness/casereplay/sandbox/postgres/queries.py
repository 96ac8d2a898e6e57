"""Compiles a query."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from casereplay.sandbox.postgres.aggregates import aggregates_in, arguments
from casereplay.sandbox.postgres.endings import ENDINGS, deduplicated, ended, order_terms, position_of
from casereplay.sandbox.postgres.expressions import collated, value
from casereplay.sandbox.postgres.scope import Field, Group, Relation, Scope
from casereplay.sandbox.postgres.sources import from_where, scan_of, sources_of, with_commons
from casereplay.sandbox.postgres.syntax import Node, bare, called, folded, only, refusal, shown
from casereplay.sandbox.postgres.unions import union
from casereplay.sandbox.postgres.values import Collation, Value


class Item(NamedTuple):
    """A result column."""

    name: str
    node: Node | Field
    named: bool
    """Whether the rest of its query can refer to it by that name."""


def query(node: Node, scope: Scope) -> Relation:
    if isinstance(node, exp.Subquery):
        only(node, "this")
        return query(node.this, scope)
    if isinstance(node, exp.Select | exp.Union):
        return (_select if isinstance(node, exp.Select) else union)(node, with_commons(node, scope))
    if isinstance(node, exp.SetOperation):
        raise refusal(f"`{node.key}`", "Use `exists` or `not exists`")
    raise refusal(shown(node))


def _select(node: Node, outer: Scope) -> Relation:
    only(node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *ENDINGS)
    rows = Scope(outer.statement, outer, outer.commons, sources_of(node, outer))
    items = [item for selected in node.expressions for item in _items(selected, rows)]
    rows = replace(rows, aliases={item.name: item.node for item in reversed(items) if item.named})
    scan, slot = scan_of(node, rows), f"<{outer.statement.alias()}>"
    body = from_where(node, rows)
    group, keys = _group(node, items, rows, slot, scan.settled)
    scope, order = replace(rows, group=group), slot
    values = [value(item.node, replace(scope, aliases={})) for item in items]
    terms = order_terms(node)
    if group:
        body += f" group by {', '.join(keys) or '()'}"
        if having := node.args.get("having"):
            body += f" having {value(having.this, scope).truth}"
        # SQLite sorts the groups, and borrows the directions of an `order by` with as many terms.
        falling = [bool(term.args.get("desc")) and len(terms) == len(keys) for term in terms] + [False] * len(keys)
        order = ", ".join(f"{key} {'desc nulls last' if falling[n] else 'nulls first'}" for n, key in enumerate(keys))
    sorts = [_term(term.this, items, scope, by_name=True) for term in terms]
    selected = [f"{each.sql} c{n}" for n, each in enumerate(values)] + [f"{s.key} k{n}" for n, s in enumerate(sorts)]
    sql = f"(select {', '.join(selected)}, row_number() over (order by {order or '0::int'}) n{body})"
    inherits_desc = any(source.relation.falling for source in rows.sources)
    settled = not (keys and inherits_desc) if group else scan.settled
    relation = Relation(
        sql.replace(slot, scan.order()),
        [item.name for item in items],
        values,
        settled=settled or {each.key for each in values} <= {sort.key for sort in sorts},
        sorted=not group and any(source.relation.sorted for source in rows.sources),
        falling=inherits_desc and not group,
        cut=not group and len(rows.sources) == 1 and rows.sources[0].relation.cut,
        indexed=scan.indexed,
    )
    if distinct := node.args.get("distinct"):
        only(distinct)
        if not {sort.sql for sort in sorts} <= {each.sql for each in values} and not _selects_all(terms, items):
            raise refusal("`distinct` with an `order by` of what is not selected", "Select it too, or use `group by`")
        relation = deduplicated(relation, "n")
    return ended(node, relation, [f"k{n}" for n in range(len(terms))], outer)


def _items(node: Node, scope: Scope) -> list[Item]:
    if isinstance(node, exp.Alias):
        return [Item(folded(node.alias), node.this, named=True)]
    if not (isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))):
        return [Item(folded(bare(node).name) if isinstance(bare(node), exp.Column) else "", node, named=False)]
    table = folded(node.table) if isinstance(node, exp.Column) else ""
    return [
        Item(name, Field(source, n), named=True)
        for source in scope.sources
        for n, name in enumerate(source.relation.names)
        if (source.name == table if table else name not in source.merged)
    ]


def _meant(term: Node, items: Sequence[Item], *, by_name: bool) -> tuple[Node | Field, int | None, Collation | None]:
    node, collation = collated(term)
    position = position_of(node, [item.name if item.named and by_name else None for item in items])
    return node if position is None else items[position].node, position, collation


def _term(term: Node, items: Sequence[Item], scope: Scope, *, by_name: bool) -> Value:
    node, position, collation = _meant(term, items, by_name=by_name)
    compiled = value(node, scope if position is None else replace(scope, aliases={}))
    return replace(compiled, collation=collation or compiled.collation)


def _selects_all(terms: Sequence[Node], items: Sequence[Item]) -> bool:
    return all(_meant(term.this, items, by_name=True)[0] in [item.node for item in items] for term in terms)


def _group(node: Node, items: Sequence[Item], rows: Scope, order: str, settled: bool) -> tuple[Group | None, list[str]]:
    clause = node.args.get("group")
    calls = aggregates_in([*node.expressions, *filter(None, map(node.args.get, ("having", "order")))])
    if not clause and not calls:
        return None, []
    if not rows.sources:
        raise refusal("an aggregate with no `from`", "Move it to the query that it sums up")
    if clause:
        only(clause, "expressions")
    terms = clause.expressions if clause else []
    keys = [_term(term, items, rows, by_name=False) for term in terms]
    nodes = [_meant(term, items, by_name=False)[0] for term in terms]
    nodes += [
        rows.aliases[folded(key.name)]
        for key in nodes
        if isinstance(key, exp.Column) and folded(key.name) in rows.aliases and not rows.column("", folded(key.name))
    ]
    extremes = {(folded(c.name), value(arguments(c)[0], rows)) for c in calls if called(c) in ("min", "max")}
    group = Group(nodes, [key.sql for key in keys], order, settled, list(extremes), rows.sources[0].alias)
    return group, [key.key for key in keys]
