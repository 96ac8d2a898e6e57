"""Compiles an insert, an update or a delete."""

from dataclasses import replace

from sqlglot import exp

from casereplay.sandbox.postgres.expressions import value
from casereplay.sandbox.postgres.queries import query
from casereplay.sandbox.postgres.scope import Scope, Source, unsettled
from casereplay.sandbox.postgres.sources import source, where, with_commons
from casereplay.sandbox.postgres.syntax import Node, folded, only, refusal, shown
from casereplay.sandbox.postgres.values import Value

_OPERATORS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.DPipe)
_ALWAYS_RUN = (*_OPERATORS, exp.Subquery, exp.Paren, exp.Where, exp.Not, exp.Exists)


def effect(node: Node, outer: Scope) -> str:
    outer = with_commons(node, outer)
    if isinstance(node, exp.Insert):
        return _insert(node, outer)
    if not isinstance(node, exp.Update | exp.Delete):
        return query(node, outer).sql
    only(node, "this", "expressions", "where", "with_")
    target = source(node.this, replace(outer, commons={}))
    scope = replace(outer, sources=[target])
    _refuse_reading_as_it_changes(node, scope)
    table = f"{target.relation.sql} {target.alias}"
    if isinstance(node, exp.Delete):
        return f"delete from {table} where {where(node, scope)}"
    changes = {_position(change.this, target): value(change.expression, scope) for change in node.expressions}
    assignments = ", ".join(f"c{n} = {_stored(new, target, n)}" for n, new in changes.items())
    return f"update {table} set {assignments} where {where(node, scope)}"


def _insert(node: Node, scope: Scope) -> str:
    only(node, "this", "expression", "with_")
    table, named = (node.this.this, node.this.expressions) if isinstance(node.this, exp.Schema) else (node.this, [])
    target = source(table, replace(scope, commons={}))
    positions = [_position(name, target) for name in named] or list(range(len(target.relation.names)))
    if len(set(positions)) < len(positions) or table.alias:
        raise refusal("an insert with an alias, or with a column named twice,", "Remove it")
    if isinstance(node.expression, exp.Values):
        only(node.expression, "expressions")
        rows = [[value(cell, scope) for cell in row.expressions] for row in node.expression.expressions]
        numbers, origin = [str(n + 1) for n in range(len(rows))], ""
    else:
        relation = query(node.expression, scope)
        if not relation.settled:
            raise unsettled()
        rows, numbers, origin = [relation.columns("q")], ["row_number() over (order by n)"], f" from {relation.sql} q"
    selects = [
        f"select {', '.join(_stored(cell, target, n) for cell, n in zip(row, positions, strict=True))},"
        f" (select coalesce(max(n), 0) from {target.relation.sql}) + {number}{origin}"
        for row, number in zip(rows, numbers, strict=True)
    ]
    return f"insert into {target.relation.sql} ({''.join(f'c{n}, ' for n in positions)}n) {' union all '.join(selects)}"


def _position(name: Node, target: Source) -> int:
    if isinstance(name, exp.Tuple | exp.Paren) or folded(name.name) not in target.relation.names:
        raise refusal(f"writing to {shown(name)}", "Set one of the table's own columns at a time")
    return target.relation.names.index(folded(name.name))


def _stored(new: Value, target: Source, position: int) -> str:
    affinity = target.relation.values[position].affinity
    if affinity == "text":
        return new.text
    if new.kind == "text":  # SQLite would keep it as a text, unless it read as a number
        name = target.relation.names[position]
        raise refusal(f"writing a text to the number column `{name}`", f"Put it in `cast(… as {affinity})`")
    return f"narrowed({new.number})" if affinity == "integer" else f"to_real(narrowed({new.number}))"


def _refuse_reading_as_it_changes(node: Node, scope: Scope) -> None:
    """SQLite changes rows one by one, so a subquery that it runs after the first sees some of the changes."""
    [target] = scope.sources
    for inner in node.walk(prune=lambda part: isinstance(part, exp.Select | exp.Union | exp.With)):
        if not isinstance(inner, exp.Select | exp.Union):
            continue
        sql, above = query(inner, scope).sql, inner.parent
        if target.relation.sql not in sql:
            continue
        # Behind an `and` of the `where`, no row has changed until the subquery has run.
        passed = (*_ALWAYS_RUN, exp.And, exp.In) if inner.find_ancestor(exp.Where) else _ALWAYS_RUN
        while isinstance(above, passed):
            above = above.parent
        if above is not node or f"{target.alias}." in sql:
            raise refusal(
                "a subquery that reads the table while its rows change",
                "Make the subquery independent of the row, and move it out of any function, `case` or `or`",
            )
