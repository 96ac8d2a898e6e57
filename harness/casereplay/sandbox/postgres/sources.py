"""Compiles `from` and `where`, and works out the order in which SQLite would read their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from casereplay.sandbox.postgres.blank import Loop
from casereplay.sandbox.postgres.expressions import value
from casereplay.sandbox.postgres.scope import Common, Relation, Scope, Source
from casereplay.sandbox.postgres.syntax import Node, bare, folded, only, refusal, shown
from casereplay.sandbox.postgres.values import column_value, comparable

_TRACKED = 63  # SQLite tracks the use of this many columns singly, and of the rest as one


def with_commons(query: Node, scope: Scope) -> Scope:
    commons = dict(scope.commons)
    if clause := query.args.get("with_"):
        only(clause, "expressions", "recursive")
        commons |= {folded(common.alias): Common(common, commons) for common in clause.expressions}
    return replace(scope, commons=commons)


def stored_table(name: str, scope: Scope) -> Relation:
    """Its SQL is a slot, since only a trial knows where its tables are."""
    for n, (table, columns) in enumerate(scope.statement.tables.items()):
        if folded(table) == name and columns:
            values = [column_value("", declared) for declared in columns.values()]
            return Relation(f"{{{n}}}", [folded(column) for column in columns], values)
    raise refusal(f"the table `{name}`")


def source(node: Node, scope: Scope) -> Source:
    """`scope` is that of the enclosing query, since one source cannot see another."""
    statement, name, is_table = scope.statement, folded(node.name), False
    if isinstance(node, exp.Subquery | exp.Table):
        only(node, "this", "alias")
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
        name, relation = "", statement.query(node.this, scope)
    elif not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)):
        raise refusal(f"{shown(node)} as a table")
    elif name not in scope.commons:
        relation, is_table = stored_table(name, scope), True
    elif common := scope.commons[name]:
        relation = statement.query(common.node.this, replace(scope, commons={**common.visible, name: None}))
        relation = replace(relation, names=[*map(folded, common.node.alias_column_names)] or relation.names)
    else:
        raise refusal(f"the recursive table `{name}`")
    if relation.uneven:
        raise refusal("a subquery that is a union of unlike columns", "Cast the column to one type in each part")
    return Source(folded(node.alias) or name, statement.alias(), relation, is_table)


def sources_of(select: Node, scope: Scope) -> list[Source]:
    clause, joins = select.args.get("from_"), select.args.get("joins") or []
    sources = [source(part.this, scope) for part in ([clause, *joins] if clause else [])]
    for join, joined in zip(joins, sources[1:], strict=True):
        if join.method or join.side not in ("", "LEFT") or join.kind not in ("", "INNER", "OUTER", "CROSS"):
            words = " ".join(filter(None, (join.method, join.side, join.kind))).lower()
            raise refusal(f"a {words} join", "Use `join` or `left join`, with `on` or `using`")
        only(join, "this", "side", "kind", "on", "using")
        joined.merged.update(folded(name.name) for name in join.args.get("using") or ())
    return sources


def from_where(select: Node, scope: Scope) -> str:
    sql = "".join(f" from {first.relation.sql} {first.alias}" for first in scope.sources[:1])
    later: list[str] = []
    for n, join in enumerate(select.args.get("joins") or [], start=1):
        joined = scope.sources[n]
        tests = [value(join.args["on"], scope).truth] if join.args.get("on") else []
        for name in sorted(joined.merged):
            left = next(source for source in scope.sources if name in source.relation.names)
            sides = [side.read(side.relation.names.index(name)) for side in (left, joined)]
            a, b = comparable(sides[0], sides[1])
            scope.statement.plan.check_equality(a)
            tests.append(f"{a} = {b}")
        if join.side:
            sql += f" left join {joined.relation.sql} {joined.alias} on {' and '.join(tests) or 'true'}"
        else:  # SQLite lets the `on` of an inner join name a later table
            sql += f" cross join {joined.relation.sql} {joined.alias}"
            later += tests
    return f"{sql} where {' and '.join([*later, where(select, scope)])}"


def where(statement: Node, scope: Scope) -> str:
    clause = statement.args.get("where")
    tests = [value(term, scope).truth for term in _terms(clause.this)] if clause else ["true"]
    if len(scope.sources) == 1 and any("days_between" in test for test in tests):
        # It fails on a text that is no time, so it must meet the same rows. PostgreSQL would run cheap tests first.
        return f"({' and '.join(f'{test} is true' for test in tests)}) is true"
    return " and ".join(tests)


def _terms(node: Node) -> list[Node]:
    node = bare(node)
    return [*_terms(node.this), *_terms(node.expression)] if isinstance(node, exp.And) else [node]


@dataclass(frozen=True)
class Scan:
    """SQLite's nested loops over a query's sources, outermost first."""

    loops: Sequence[tuple[Source, Loop]]
    settled: bool

    @property
    def indexed(self) -> bool:
        return any(loop.automatic for _, loop in self.loops)

    def order(self) -> str:
        """Call this last: an automatic index is sorted by every column that the query uses."""
        keys = []
        for source, loop in self.loops:
            columns = zip(source.relation.names, source.relation.columns(source.alias), strict=True)
            for n, (name, column) in enumerate(columns if loop.automatic else ()):
                used = n in source.used if n < _TRACKED else max(source.used, default=0) >= _TRACKED
                if used and not any(f"{before}{name}=?" in (loop.automatic or "") for before in ("(", " and ")):
                    keys.append(f"{column.sql} nulls first")
            keys.append(f"{source.alias}.n")
        return ", ".join(keys) or "0::int"


def scan_of(select: Node, scope: Scope) -> Scan:
    sources = scope.sources
    by_name = {source.name: source for source in sources}
    nests = scope.statement.plan.nests([source.name for source in sources])
    settled = all(source.relation.settled for source in sources)
    rearranges = len(sources) > 1 or select.args.get("order") or select.args.get("distinct")
    if rearranges and any(source.relation.sorted for source in sources):
        settled = False
    if len(nests) == 1 and len(by_name) == len(sources):
        return Scan([(by_name[loop.name], loop) for loop in nests[0]], settled)
    # The plan does not show these sources, so SQLite has merged one query into another. That keeps a lone scan's order.
    settled = settled and not nests and len(sources) <= 1 and not any(source.relation.indexed for source in sources)
    return Scan([(source, Loop(source.name, None)) for source in sources], settled)
