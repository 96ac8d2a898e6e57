"""Compiles the functions of many rows."""

import re
from collections.abc import Callable, Iterable

from sqlglot import exp

from casereplay.sandbox.postgres.functions import numeric
from casereplay.sandbox.postgres.scope import Scope, unsettled
from casereplay.sandbox.postgres.syntax import Node, called, folded, outside_subqueries, refusal, shown
from casereplay.sandbox.postgres.values import Value, constant


def is_aggregate(node: Node) -> bool:
    if called(node) in ("min", "max"):
        return len(node.expressions) == 1 and len(arguments(node)) == 1
    return called(node) in ("count", "sum", "total", "avg", "group_concat", "string_agg")


def aggregates_in(nodes: Iterable[Node]) -> list[Node]:
    return [part for node in nodes for part in outside_subqueries(node) if is_aggregate(part)]


def arguments(call: Node) -> list[Node]:
    given: list[Node] = call.expressions
    return given[0].expressions if given and isinstance(given[0], exp.Distinct) else given


def aggregate(call: Node, scope: Scope, compiled: Callable[[Node], Value]) -> Value:
    name, group = folded(call.name), scope.group
    given = [compiled(argument) for argument in arguments(call) if not isinstance(argument, exp.Star)]
    read = {alias for each in given for alias in re.findall(r"\b(s\d+)\.", each.sql)}
    if group is None or (read and not read & {source.alias for source in scope.sources}):
        raise refusal(f"{shown(call)}, which names no column of its own query,", "Move it to the query that it sums up")
    if not given:
        return Value(f"({group.count('*')})::numeric", "number")
    operand, distinct = given[0], isinstance(call.expressions[0], exp.Distinct)
    if name == "count":
        return Value(f"({group.count(f'distinct {operand.key}' if distinct else operand.sql)})::numeric", "number")
    if name in ("min", "max"):
        return Value(group.extreme(operand, name, operand).sql, operand.kind)
    if not group.settled:
        raise unsettled()
    joins = name in ("group_concat", "string_agg")
    items = f"array_agg({operand.text if joins else numeric(operand, f'{name}()')} order by {group.order})"
    if distinct:
        items = f"firsts({items}, array_agg({operand.key} order by {group.order}))"
    if not joins:
        return Value(f"summed({items}, '{name}')", "number")
    if len(given) > 1 and re.search(r"\bs\d+\.", given[1].sql):
        raise refusal(f"a separator that varies, in {shown(call)},", "Give a fixed one")
    return Value(f"joined({items}, {(given[1] if len(given) > 1 else constant(',')).text})", "text")
