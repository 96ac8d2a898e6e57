"""Compiles a select or a union."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from casereplay.sandbox.postgres.aggregates import aggregates_in, arguments
from casereplay.sandbox.postgres.expressions import collated, value
from casereplay.sandbox.postgres.scope import Field, Group, Relation, Scope, unsettled
from casereplay.sandbox.postgres.sources import from_where, scan_of, sources_of, with_commons
from casereplay.sandbox.postgres.syntax import Node, bare, called, folded, only, refusal, shown
from casereplay.sandbox.postgres.values import Collation, Value, common_kind

_ENDINGS = ("with_", "order", "limit", "offset")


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
        return (_select if isinstance(node, exp.Select) else _union)(node, with_commons(node, scope))
    if isinstance(node, exp.SetOperation):
        raise refusal(f"`{node.key}`", "Use `exists` or `not exists`")
    raise refusal(shown(node))


def _select(node: Node, outer: Scope) -> Relation:
    only(node, "expressions", "distinct", "from_", "joins", "where", "group", "having", *_ENDINGS)
    rows = Scope(outer.statement, outer, outer.commons, sources_of(node, outer))
    items = [item for selected in node.expressions for item in _items(selected, rows)]
    rows = replace(rows, aliases={item.name: item.node for item in reversed(items) if item.named})
    scan, slot = scan_of(node, rows), f"<{outer.statement.alias()}>"
    body = from_where(node, rows)
    group, keys = _group(node, items, rows, slot, scan.settled)
    scope, order = replace(rows, group=group), slot
    values = [value(item.node, replace(scope, aliases={})) for item in items]
    terms = _order_terms(node)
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
    relation = Relation(
        sql.replace(slot, scan.order()),
        [item.name for item in items],
        values,
        settled=bool(group) or scan.settled or {each.key for each in values} <= {sort.key for sort in sorts},
        sorted=not group and any(source.relation.sorted for source in rows.sources),
        indexed=scan.indexed,
    )
    if distinct := node.args.get("distinct"):
        only(distinct)
        if not {sort.sql for sort in sorts} <= {each.sql for each in values} and not _selects_all(terms, items):
            raise refusal("`distinct` with an `order by` of what is not selected", "Select it too, or use `group by`")
        relation = _distinct(relation, "n")
    return _ended(node, relation, [f"k{n}" for n in range(len(terms))], outer)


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


def _order_terms(node: Node) -> list[Node]:
    return node.args["order"].expressions if node.args.get("order") else []


def _position(node: Node, names: Sequence[str | None]) -> int | None:
    """The result column that a term of `order by` or `group by` stands for."""
    if isinstance(node, exp.Literal) and node.is_int and int(node.name) <= len(names):
        return int(node.name) - 1
    if isinstance(node, exp.Column) and not node.table and folded(node.name) in names:
        return names.index(folded(node.name))
    return None


def _meant(term: Node, items: Sequence[Item], *, by_name: bool) -> tuple[Node | Field, int | None, Collation | None]:
    node, collation = collated(term)
    position = _position(node, [item.name if item.named and by_name else None for item in items])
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
    return Group(nodes, [key.sql for key in keys], order, settled, list(extremes)), [key.key for key in keys]


def _union(node: Node, scope: Scope) -> Relation:
    only(node, "this", "expression", "distinct", *_ENDINGS)
    parts = [query(node.this, scope), query(node.expression, scope)]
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
        settled=node.args["distinct"] or all(part.settled for part in parts),
        sorted=any(part.sorted for part in parts),
        indexed=any(part.indexed for part in parts),
        uneven=any(part.uneven for part in parts) or any(v.kind == "number" and v.affinity == "unsure" for v in values),
    )
    order = "side, n"
    if node.args["distinct"]:
        # Of equal rows, such as 1 and 1.0, SQLite keeps the last. When it merges sorted parts, the last part's first.
        relation = _distinct(relation, "side desc, n" if _is_merged(node) else "side desc, n desc")
        order = ", ".join(f"{column.key} nulls first" for column in relation.columns("q"))
    relation = replace(relation, sql=f"(select {listed}, row_number() over (order by {order}) n from {relation.sql} q)")
    keys = []
    for term in _order_terms(node):
        if (position := _position(bare(term.this), relation.names)) is None:
            raise refusal(f"ordering a union by {shown(term.this)}", "Order by a result column's name or number")
        keys.append(relation.columns("q")[position].key)
    return _ended(node, relation, keys, scope)


def _is_merged(node: Node | None) -> bool:
    return isinstance(node, exp.Union) and (bool(node.args.get("order")) or _is_merged(node.parent))


def _either(left: Value, right: Value) -> Value:
    kind = common_kind([left, right], "a column of a union")
    if left.boolean != right.boolean:
        raise refusal("a union of a boolean column with something else", "Add `+ 0` to the boolean column")
    if (left.collation == "instant") != (right.collation == "instant"):
        raise refusal("a union of a time column with something else", "Put each in `datetime(…)`, or add `|| ''`")
    affinity = left.affinity if left.affinity == right.affinity else "unsure"
    return Value("", kind, affinity, left.collation or right.collation, left.boolean)


def _distinct(relation: Relation, preferred: str) -> Relation:
    keys = ", ".join(column.key for column in relation.columns("q"))
    return replace(relation, sql=f"(select distinct on ({keys}) * from {relation.sql} q order by {keys}, {preferred})")


def _ended(node: Node, relation: Relation, keys: Sequence[str], scope: Scope) -> Relation:
    """Applies `order by`, which in SQLite keeps ties as they came, and `limit`."""
    limit, offset = (node.args.get(key) for key in ("limit", "offset"))
    if not keys and not limit:
        return relation
    order = [
        f"{key} {'desc' if term.args.get('desc') else 'asc'} nulls {'first' if term.args['nulls_first'] else 'last'}"
        for key, term in zip(keys, _order_terms(node), strict=True)
    ]
    listed = ", ".join(f"c{n}" for n in range(len(relation.values)))
    sql = f"select {listed}, row_number() over (order by {', '.join([*order, 'n'])}) n from {relation.sql} q order by n"
    if limit and not relation.settled:
        raise unsettled()
    for clause in filter(None, (limit, offset)):
        only(clause, "expression")
        count = value(clause.expression, Scope(scope.statement, commons=scope.commons))
        sql += f" {clause.key} row_count({f'number_or_last({count.sql})' if count.kind == 'text' else count.number})"
    return replace(relation, sql=f"({sql})", sorted=not limit or (relation.sorted and not keys))
