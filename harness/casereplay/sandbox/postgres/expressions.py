"""Compiles an expression. What is not listed here is refused."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from casereplay.sandbox.postgres.aggregates import aggregate, is_aggregate
from casereplay.sandbox.postgres.blank import evaluated
from casereplay.sandbox.postgres.functions import cast, function, numeric
from casereplay.sandbox.postgres.scope import Field, Scope
from casereplay.sandbox.postgres.subqueries import exists, scalar, within
from casereplay.sandbox.postgres.syntax import Node, bare, folded, only, outside_subqueries, refusal, shown
from casereplay.sandbox.postgres.values import NULL, Collation, Value, common_kind, comparable, constant, tested

_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "mod"}
_COMPARISONS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_COMPARISONS |= {exp.Is: "is not distinct from", exp.NullSafeEQ: "is not distinct from"}
_COMPARISONS |= {exp.NullSafeNEQ: "is distinct from"}
_TESTS = (*_COMPARISONS, exp.In, exp.Between, exp.Like, exp.Escape)
_RIVALS = ((_TESTS, (*_TESTS, exp.Not)), (tuple(_ARITHMETIC), exp.DPipe), (exp.DPipe, tuple(_ARITHMETIC)))
_COLLATIONS: dict[str, Collation] = {"binary": "binary", "nocase": "nocase", "instant": "instant"}
_MENDS: dict[type, str] = {
    exp.Window: "Use a subquery with `order by` and `limit`, or with an aggregate",
    exp.Filter: "Put a `case` inside the aggregate",
    exp.Glob: "Use `like`, `substr` or `instr`",
    exp.Tuple: "Compare one column at a time",
    exp.Collate: "Keep `collate` for one side of a comparison, or a term of `order by` or `group by`",
}


def value(node: Node | Field, scope: Scope) -> Value:
    if isinstance(node, Field):
        return scope.read(*node)
    if scope.group and not isinstance(node, exp.Column) and node in scope.group.keys:
        return scope.group.first(value(node, replace(scope, group=None)))
    if type(node) not in _COMPILERS:
        raise refusal(shown(node), _MENDS.get(type(node), ""))
    _refuse_mixed(node.this if isinstance(node, exp.Escape) else node)
    compiled = _COMPILERS[type(node)](node, scope)
    if compiled.kind == "text" and any(isinstance(part, exp.Collate) for part in outside_subqueries(node)):
        # SQLite would sort and compare the whole text in that collation.
        raise refusal(f"`collate` inside {shown(node)}", "Compare with `lower(…)` on both sides")
    return compiled


def _refuse_mixed(node: Node) -> None:
    """sqlglot ranks these operators otherwise than SQLite, so its tree may not be the one that SQLite runs."""
    operands = [node.args.get(key) for key in ("this", "expression", "low", "high")]
    for outer, inner in (
        (_TESTS, (*_TESTS, exp.Not)),
        (tuple(_ARITHMETIC), exp.DPipe),
        (exp.DPipe, tuple(_ARITHMETIC)),
    ):
        if isinstance(node, outer) and any(isinstance(operand, inner) for operand in operands):
            raise refusal(f"the mix of operators in {shown(node)}", "Add brackets to say which comes first")


def collated(node: Node) -> tuple[Node, Collation | None]:
    """Parts an expression from its `collate`."""
    inner = bare(node)
    if not isinstance(inner, exp.Collate):
        return inner, None
    if folded(inner.expression.name) not in _COLLATIONS or isinstance(inner.this, exp.Binary):
        raise refusal(shown(inner), "Use `collate nocase` or `collate binary`, after a name or a bracket")
    return bare(inner.this), _COLLATIONS[folded(inner.expression.name)]


def _compared(left: Node, operator: str, right: Node, scope: Scope) -> str:
    (left, first), (right, second) = collated(left), collated(right)
    a, b = comparable(value(left, scope), value(right, scope), first or second)
    if operator in ("=", "is not distinct from"):
        scope.statement.plan.check_equality(a)
    return f"({a} {operator} {b})"


def _comparison(node: exp.Binary, scope: Scope) -> Value:
    only(node, "this", "expression", "negate")
    operator, right = _COMPARISONS[type(node)], bare(node.expression)
    if "distinct" in operator and isinstance(right, exp.Boolean):
        test = f"{value(node.this, scope).truth} {operator} {_boolean(right, scope).truth}"
    elif isinstance(node, exp.Is) and isinstance(right, exp.Null):
        test = f"{value(node.this, scope).sql} is null"
    else:
        test = _compared(node.this, operator, right, scope)
    return _negated(node, test)


def _negated(node: Node, test: str) -> Value:
    return tested(f"not ({test})" if node.args.get("negate") else test)


def _between(node: exp.Between, scope: Scope) -> Value:
    only(node, "this", "low", "high")
    low, high = node.args["low"], node.args["high"]
    return tested(f"{_compared(node.this, '>=', low, scope)} and {_compared(node.this, '<=', high, scope)}")


def _in(node: exp.In, scope: Scope) -> Value:
    only(node, "this", "expressions", "query")
    operand, collation = collated(node.this)
    left = value(operand, scope)
    if query := node.args.get("query"):
        return within(left, collation, query, scope)
    # The items of a list lend the comparison neither affinity nor collation.
    items = [replace(value(item, scope), affinity="none", collation=None) for item in node.expressions]
    pairs = [comparable(left, item, collation) for item in items]
    if len(pairs) == 1:  # SQLite reads it as `=`
        scope.statement.plan.check_equality(pairs[0][0])
    return tested(" or ".join(f"{a} = {b}" for a, b in pairs) or "false")


def _like(node: exp.Like | exp.Escape, scope: Scope) -> Value:
    like, mark = (node.this, node.expression) if isinstance(node, exp.Escape) else (node, None)
    if not isinstance(like, exp.Like) or (mark and not (mark.is_string and re.fullmatch(r"[^\w%]", mark.name))):
        raise refusal(shown(node), "Use `like` with a fixed mark such as `escape '!'`")
    only(like, "this", "expression", "negate")
    text, pattern = (value(collated(side)[0], scope).text for side in (like.this, like.expression))
    return _negated(like, f"is_like({text}, {pattern}, chars({constant(mark.name if mark else '').sql}))")


def _arithmetic(node: exp.Binary, scope: Scope) -> Value:
    operands = [value(node.this, scope), value(node.expression, scope)]
    a, b = (numeric(side, "`%`") if isinstance(node, exp.Mod) else side.number for side in operands)
    return Value(f"calculate({a}, '{_ARITHMETIC[type(node)]}', {b})", "number")


def _literal(node: exp.Literal, scope: Scope, sign: str = "") -> Value:
    if node.is_string:
        return constant(node.name)
    # SQLite does not always read a decimal as the nearest float, so it is asked.
    number = evaluated(sign + node.name) if re.fullmatch(r"\d*\.?\d*([eE][+-]?\d+)?", node.name) else None
    if number is None:
        raise refusal(shown(node), "Write the number in plain digits")
    return constant(number)


def _minus(node: exp.Neg, scope: Scope) -> Value:
    if isinstance(operand := bare(node.this), exp.Literal) and not operand.is_string:
        return _literal(operand, scope, "-")
    return Value(f"calculate(0, '-', {value(operand, scope).number})", "number")


def _boolean(node: exp.Boolean, scope: Scope) -> Value:
    if scope.column("", word := "true" if node.this else "false"):
        raise refusal(f"`{word}` beside a column of that name", "Put the name in double quotes, or write 1 or 0")
    return tested(word)


def _parameter(node: exp.Placeholder, scope: Scope) -> Value:
    kinds, name = scope.statement.kinds, node.name
    if name not in kinds:
        raise refusal(f"the parameter {shown(node)}", "Give it a name of letters, digits and underscores")
    slot = f"%(p{list(kinds).index(name)})s::{'bytea' if kinds[name] == 'text' else 'numeric'}"
    return NULL if kinds[name] == "null" else Value(slot, kinds[name])


def _column(node: exp.Column, scope: Scope) -> Value:
    only(node, "this", "table")
    table, name = folded(node.table), folded(node.name)
    level: Scope | None = scope
    while level:
        if found := level.column(table, name):
            return found
        if not table and name in level.aliases:
            return value(level.aliases[name], replace(level, aliases={}))
        level = level.outer
    raise refusal(f"the name {shown(node)}", "Name the column with `as` where it is selected")


def _case(node: exp.Case, scope: Scope) -> Value:
    branches, default = node.args["ifs"], node.args.get("default")
    tests = [_compared(node.this, "=", b.this, scope) if node.this else value(b.this, scope).truth for b in branches]
    results = [*(value(branch.args["true"], scope) for branch in branches), value(default, scope) if default else NULL]
    kind = common_kind(results, "`case`")
    whens = " ".join(f"when {test} then {result.of(kind)}" for test, result in zip(tests, results, strict=False))
    return Value(f"case {whens} else {results[-1].of(kind)} end", kind)


def _call(node: exp.Anonymous, scope: Scope) -> Value:
    if is_aggregate(node):
        return aggregate(node, scope, lambda argument: value(argument, replace(scope, group=None)))
    return function(node, lambda argument: value(argument, scope), scope.statement.zone)


_COMPILERS: dict[type, Callable[[Any, Scope], Value]] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(_COMPARISONS, _comparison),
    exp.And: lambda node, scope: tested(f"{value(node.this, scope).truth} and {value(node.expression, scope).truth}"),
    exp.Anonymous: _call,
    exp.Between: _between,
    exp.Boolean: _boolean,
    exp.Case: _case,
    exp.Cast: lambda node, scope: cast(value(node.this, scope), node.args["to"].name),
    exp.Column: _column,
    exp.DPipe: lambda node, scope: Value(
        f"({value(node.this, scope).text} || {value(node.expression, scope).text})", "text"
    ),
    exp.Escape: _like,
    exp.Exists: exists,
    exp.In: _in,
    exp.Like: _like,
    exp.Literal: _literal,
    exp.Neg: _minus,
    exp.Not: lambda node, scope: tested(f"not {value(node.this, scope).truth}"),
    exp.Null: lambda node, scope: NULL,
    exp.Or: lambda node, scope: tested(f"{value(node.this, scope).truth} or {value(node.expression, scope).truth}"),
    exp.Paren: lambda node, scope: value(node.this, scope),
    exp.Placeholder: _parameter,
    exp.Subquery: scalar,
}
