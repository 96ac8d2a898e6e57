"""Compiles casts and the functions of one row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from casereplay.sandbox.postgres.syntax import Node, bare, folded, refusal, shown
from casereplay.sandbox.postgres.values import Kind, Value, common_kind, constant

# Each takes texts (t), numbers (n) and positions (p). SQLite has already counted the arguments.
_PLAIN: dict[tuple[str, str], tuple[str, Kind]] = {
    ("abs", "n"): ("magnitude({})", "number"),
    ("round", "n"): ("rounded({}, 0)", "number"),
    ("round", "np"): ("rounded({}, {})", "number"),
    ("length", "t"): ("length(chars({}))::numeric", "number"),
    ("lower", "t"): ("lowered({})", "text"),
    ("upper", "t"): ("raised({})", "text"),
    ("instr", "tt"): ("place_of({}, {})", "number"),
    **{(name, "tp"): ("part_of({}, {}, 1000000000)", "text") for name in ("substr", "substring")},
    **{(name, "tpp"): ("part_of({}, {}, {})", "text") for name in ("substr", "substring")},
    ("trim", "t"): ("btrim({}, ' '::bytea)", "text"),
    ("ltrim", "t"): ("ltrim({}, ' '::bytea)", "text"),
    ("rtrim", "t"): ("rtrim({}, ' '::bytea)", "text"),
    **{(name, "tt"): (f"trimmed({{}}, {{}}, '{name}')", "text") for name in ("trim", "ltrim", "rtrim")},
}
_LAYOUTS = {"date": "%Y-%m-%d", "time": "%H:%M:%S", "datetime": "%Y-%m-%d %H:%M:%S"}
_COUNTS = {"julianday": "julian_day", "unixepoch": "unix_time"}
_MODIFIER = re.compile(
    r"[+-]?\d+(\.\d+)? +(second|minute|hour|day|month|year)s?|start of (day|month|year)|weekday [0-6]"
)
_MENDS = {"printf": "Use `||` and `round`", "format": "Use `||` and `round`", "concat": "Use `||` and `coalesce`"}


def numeric(operand: Value, construct: str) -> str:
    """For the places where SQLite has a rule of its own for reading a text as a number."""
    if operand.kind == "text":
        raise refusal(f"{construct} of a text", "Put it in `cast(… as real)` or `cast(… as integer)`")
    return operand.number


def cast(operand: Value, target: str) -> Value:
    if "int" in target:
        sql = f"leading_integer({operand.sql})" if operand.kind == "text" else f"to_integer({operand.number})"
        return Value(sql, "number", "integer", operand.collation)
    if re.search("char|clob|text", target):
        return Value(operand.text, "text", "text", operand.collation)
    if re.search("real|floa|doub", target) and "blob" not in target:
        return Value(f"to_real({operand.number})", "number", "real", operand.collation)
    raise refusal(f"a cast to `{target}`", "Cast to `integer`, `real` or `text`; for a date, use `date(…)`")


def function(node: Node, compiled: Callable[[Node], Value], zone: str) -> Value:
    name, given = folded(node.name), [compiled(argument) for argument in node.expressions]
    for (known, takes), (template, kind) in _PLAIN.items():
        if (known, len(takes)) == (name, len(given)):
            return Value(template.format(*(_argument(*pair, name) for pair in zip(given, takes, strict=True))), kind)
    if name == "+":
        return replace(given[0], affinity="none", boolean=False)
    if name in ("coalesce", "ifnull"):
        kind = common_kind(given, f"{name}()")
        return Value(f"coalesce({', '.join(each.of(kind) for each in given)})", kind)
    if name == "iif" and len(given) == 3:
        kind = common_kind(given[1:], "iif()")
        return Value(f"case when {given[0].truth} then {given[1].of(kind)} else {given[2].of(kind)} end", kind)
    if name in ("nullif", "min", "max"):
        return _chosen(name, given)
    if name == "replace":
        return _replaced(*given)
    if name == "days_between":
        return Value(f"days_between({given[0].text}, {given[1].text}, {constant(zone).sql})", "number")
    if name in (*_LAYOUTS, *_COUNTS, "strftime"):
        return _dated(name, node.expressions, given)
    raise refusal(f"{name}()", _MENDS.get(name, ""))


def _argument(given: Value, takes: str, name: str) -> str:
    if takes == "t":
        return given.text
    return numeric(given, f"{name}()") if takes == "n" else f"to_position({numeric(given, f'{name}()')})"


def _chosen(name: str, given: Sequence[Value]) -> Value:
    """These compare with no affinity, in the collation of the first argument that has one."""
    collation = next((each.collation for each in given if each.collation), None)
    if name == "nullif":
        first, second = given
        same = " = ".join(each.keyed(first.kind, collation) for each in given) if first.kind == second.kind else "false"
        return Value(f"case when {same} then null else {first.sql} end", first.kind)
    kind = common_kind(given, f"{name}()")
    rows = ", ".join(f"({each.of(kind)}, {each.keyed(kind, collation)}, {n})" for n, each in enumerate(given))
    # Of equals, such as 1 and 1.0, max() keeps the first and min() the last.
    order = "k desc nulls first, n" if name == "max" else "k nulls first, n desc"
    return Value(f"(select v from (values {rows}) q(v, k, n) order by {order} limit 1)", kind)


def _replaced(text: Value, old: Value, new: Value) -> Value:
    if text.kind == "number":  # with nothing to look for, some versions of SQLite give back the number
        raise refusal("replace() in a number", "Put it in `cast(… as text)`")
    changed = f"replaced({text.text}, {old.text}, {new.text})"
    return Value(f"case when chars({old.text}) = '' then {text.text} else {changed} end", "text")


def _dated(name: str, nodes: Sequence[Node], given: Sequence[Value]) -> Value:
    layout = _LAYOUTS.get(name, "")
    if name == "strftime":
        layout = bare(nodes[0]).name
        if not (bare(nodes[0]).is_string and re.fullmatch(r"([^%]|%[YmdHMSjwWs%])+", layout)):
            raise refusal(f"the format {shown(nodes[0])}", "Write it out, with %Y %m %d %H %M %S %j %w %W or %s")
        nodes, given = nodes[1:], given[1:]
    if given[0].kind == "number":
        raise refusal(f"{name}() of a number", "Give it a time and a modifier, as in `date(at, '+3 days')`")
    for modifier in map(bare, nodes[1:]):
        if modifier.is_string and not _MODIFIER.fullmatch(folded(modifier.name)):
            raise refusal(f"the modifier {shown(modifier)}", "Use one like '-3 days', 'start of month' or 'weekday 1'")
    moment = f"moment({given[0].text}, array[{', '.join(each.text for each in given[1:])}]::bytea[])"
    if name in _COUNTS:
        return Value(f"{_COUNTS[name]}({moment})", "number")
    return Value(f"formatted({moment}, {constant(layout).sql})", "text")
