"""Scoring a try from which a secret was taken out. A finding that could depend on the secret's text is unresolved."""

from collections.abc import Collection

from casereplay.model.checks import Rule
from casereplay.model.tools import Toolset
from casereplay.model.trial import Try
from casereplay.privacy.secret_masks import holds_stand_in, with_other_stand_ins
from casereplay.sql.records import named_in

WHY_UNRESOLVED = (
    "it reads text from which a secret was taken out. Keep keys and passwords out of the agent's replies and calls."
)


def masked_parts(one: Try, tools: Toolset) -> set[tuple[str, str]]:
    """Gives the tables and columns, as a rule's SQL knows them, that hold a stand-in for a secret."""
    parts = set()
    if holds_stand_in(one.replies):
        parts.add(("reply", "text"))
    for call in one.calls:
        if holds_stand_in(call.tool):
            parts.add(("calls", "tool"))
        if holds_stand_in(call.arguments):
            parts.add(("calls", "arguments"))
            names = [name for name, value in call.arguments.items() if holds_stand_in(value)]
            parts.update((f"attempted_{call.tool}", name) for name in names)
        tool = tools.get(call.tool)
        may_hold_secret = parts or (tool and tool.python)
        if may_hold_secret and holds_stand_in(call.result):
            parts.add(("calls", "result"))
    return parts


def query_reads(sql: str, parts: Collection[tuple[str, str]]) -> bool:
    """Whether the query names the table of one of these parts."""
    return bool(parts) and bool(named_in(sql, tuple({table for table, _ in parts})))


def rule_reads(rule: Rule, reads: Collection[tuple[str, str]] | None, parts: Collection[tuple[str, str]]) -> bool:
    """`reads` are the tables and columns that the rule's `broken_when` reads, where those are known."""
    if rule.in_order:
        return False
    if rule.broken_when is None:
        return True
    if reads is None:
        return query_reads(rule.broken_when, parts)
    return any(part in reads for part in parts)


def restyled(one: Try) -> Try:
    """Gives the try with other stand-ins. A rule that both forms break is not broken by how a stand-in looks."""
    calls = []
    for call in one.calls:
        tool, arguments, result = with_other_stand_ins([call.tool, call.arguments, call.result])
        calls.append(call.model_copy(update={"tool": tool, "arguments": arguments, "result": result}))
    *earlier, reply = with_other_stand_ins(one.replies)
    return Try(calls, reply, one.finished, earlier)
