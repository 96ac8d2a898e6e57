"""The decisions that a case's trials reached, and how to say them."""

from collections.abc import Iterator

from casereplay.answers.keys import AnswerKey, same_value
from casereplay.model.tools import CONFLICT, NONE, Toolset
from casereplay.model.trial import Decision, decide
from casereplay.model.words import pairs, quoted
from casereplay.scoring.evidence import CaseFile, Finding, Judgement, each_try


def decisions(case: CaseFile, tools: Toolset) -> Iterator[tuple[int, Decision]]:
    """Each try's decision, with its repeat. One that was cut short before deciding has done nothing wrong yet."""
    for repeat, one in each_try(case):
        decision = decide(one.calls, tools, undecided_until=0 if one.finished else len(case.scene.follow_ups) + 1)
        if one.finished or decision != Decision(NONE, {}):
            yield repeat, decision


def did(decision: Decision) -> str:
    odd = {NONE: "decided nothing", CONFLICT: "made more than one deciding attempt"}
    return f"The agent {odd.get(decision.label) or 'decided ' + quoted(decision.label)}"


def wrong_outcome(decision: Decision, key: AnswerKey) -> Judgement:
    return Judgement(Finding.FAILED, f"{did(decision)}; the agreed outcome is {quoted(key.expected)}.")


def deciding_part(decision: Decision, key: AnswerKey) -> Decision:
    """The decision with only the arguments that the study compares: a reason may be worded freely."""
    return Decision(
        decision.label, {name: decision.arguments[name] for name in key.arguments if name in decision.arguments}
    )


def same_decision(left: Decision, right: Decision) -> bool:
    shared = left.arguments.keys() & right.arguments.keys()
    return left.label == right.label and all(same_value(left.arguments[n], right.arguments[n]) for n in shared)


def described(decision: Decision) -> str:
    given = {name: value for name, value in decision.arguments.items() if value is not None}
    return decision.label + (f" ({pairs(given)})" if given else "")
