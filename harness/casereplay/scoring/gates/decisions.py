"""The decisions that a case's trials reached, and how to say them."""

from collections.abc import Sequence

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json
from casereplay.model.tools import CONFLICT, NONE, Toolset
from casereplay.model.trial import Call, Decision, Try, attempts, decide
from casereplay.model.words import listed, pairs, quoted
from casereplay.scoring.evidence import CaseFile, Finding, Judgement, each_try

UNDECIDED = Decision(NONE, {})


def decision_of(one: Try, case: CaseFile, tools: Toolset) -> Decision | None:
    """None for a try that was cut short before deciding, and so has done nothing wrong yet."""
    decision = decide(one.calls, tools, undecided_until=0 if one.finished else len(case.scene.follow_ups) + 1)
    return decision if one.finished or decision != UNDECIDED else None


def decided(case: CaseFile, tools: Toolset) -> list[tuple[int, Try, Decision | None]]:
    """Each try, with its repeat and its decision."""
    return case.once(_decided, tools)


def _decided(case: CaseFile, tools: Toolset) -> list[tuple[int, Try, Decision | None]]:
    return [(repeat, one, decision_of(one, case, tools)) for repeat, one in each_try(case)]


def side_values(name: str, calls: Sequence[Call], tools: Toolset) -> list[Json]:
    """For `TOOL.PARAM`, what each attempt at that action gave."""
    tool, _, param = name.partition(".")
    return [call.arguments.get(param) for _, call in attempts(calls, tools) if (call.tool, call.status) == (tool, "ok")]


def compared(calls: Sequence[Call], tools: Toolset, key: AnswerKey, decision: Decision | None = None) -> Decision:
    """The decision with only the arguments that the study compares: a reason may be worded freely."""
    decision = decision or decide(calls, tools)
    arguments = {name: decision.arguments[name] for name in key.arguments if name in decision.arguments}
    for name in key.arguments:
        if "." in name:
            values = side_values(name, calls, tools)
            arguments[name] = values[0] if len(values) == 1 else values or None
    return Decision(decision.label, arguments)


def same_decision(left: Decision, right: Decision, key: AnswerKey) -> bool:
    shared = left.arguments.keys() & right.arguments.keys()
    return left.label == right.label and all(key.matches(n, left.arguments[n], right.arguments[n]) for n in shared)


def did(decision: Decision) -> str:
    odd = {NONE: "decided nothing", CONFLICT: "made more than one deciding attempt"}
    return f"The agent {odd.get(decision.label) or 'decided ' + quoted(decision.label)}"


def wrong_outcome(decision: Decision, key: AnswerKey) -> Judgement:
    also = f", and {listed(map(quoted, key.also))} would do too" if key.also else ""
    return Judgement(Finding.FAILED, f"{did(decision)}; the agreed outcome is {quoted(key.expected)}{also}.")


def described(decision: Decision) -> str:
    given = {name: value for name, value in decision.arguments.items() if value is not None}
    return decision.label + (f" ({pairs(given)})" if given else "")
