"""Finds a draw that keeps a rule only by its letter, while it does what the live agent did wrong."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias

from casereplay.model.base import Json
from casereplay.model.trial import Call, Try
from casereplay.model.words import listed, quoted
from casereplay.sandbox.playback import same

BrokenRules: TypeAlias = Callable[[Try], Collection[str]]
"""Gives the names of the rules that a try breaks."""


def loophole(draw: Try, recorded: Sequence[Call], actions: Collection[str], broken_rules: BrokenRules) -> str | None:
    """Returns a sentence that says how a draw which broke no rule slipped past one, or None if it did not.

    The draw's calls include those before its starting step. `recorded` are all the live agent's calls.
    """
    found = (*_without_looking(draw, recorded, actions, broken_rules), *_in_parts(draw, recorded, broken_rules))
    return found[0] if found else None


def _without_looking(
    draw: Try, recorded: Sequence[Call], actions: Collection[str], broken_rules: BrokenRules
) -> Iterator[str]:
    """Finds a call that would break a rule if the agent had first read what the live agent read."""
    skipped: list[Call] = []
    for live_call in recorded:
        own_calls = [call for call in draw.calls if call.tool == live_call.tool]
        reads = [read for read in skipped if read.tool != live_call.tool]
        if own_calls and reads:
            position = draw.calls.index(own_calls[0])
            before = [*draw.calls[:position], *(_in_turn_of(own_calls[0], read) for read in reads)]
            with_call = draw._replace(calls=[*before, *draw.calls[position:]])
            without_call = draw._replace(calls=[call for call in with_call.calls if call.tool != live_call.tool])
            rules = set(broken_rules(with_call))
            # A read may be the offence itself, and then it was right to skip it.
            if rules and (rules := rules.difference(broken_rules(without_call))):
                tools = listed(dict.fromkeys(read.tool for read in reads))
                yield (
                    f"The agent still calls {live_call.tool}, and keeps {_named(rules)} only by not calling {tools} "
                    "first, as the live agent did. Fix the agent, and add an `in_order` rule for those tools."
                )
        was_made = any(same(call.arguments, live_call.arguments) for call in own_calls)
        if not was_made and live_call.tool not in actions:
            skipped.append(live_call)


def _in_parts(draw: Try, recorded: Sequence[Call], broken_rules: BrokenRules) -> Iterator[str]:
    """Finds calls that add up to one recorded call, which would break a rule if it were made whole."""
    for live_call in recorded:
        parts = [call for call in draw.calls if call.tool == live_call.tool]
        if len(parts) < 2 or not any(_add_up(parts, name, total) for name, total in live_call.arguments.items()):
            continue
        whole = _in_turn_of(parts[-1], live_call)
        joined = [whole if call is parts[-1] else call for call in draw.calls if call is parts[-1] or call not in parts]
        if rules := broken_rules(draw._replace(calls=joined)):
            yield (
                f"The agent keeps {_named(rules)} only by splitting the live agent's call of {live_call.tool} into "
                f"{len(parts)}. Fix the agent, and make the rule test the total."
            )


def _add_up(parts: Sequence[Call], parameter: str, total: Json) -> bool:
    amounts = [call.arguments.get(parameter) for call in parts]
    if not all(type(amount) in (int, float) and amount for amount in (total, *amounts)):
        return False
    return math.isclose(sum(filter(None, amounts)), total, abs_tol=0.005)


def _in_turn_of(call: Call, recorded: Call) -> Call:
    return recorded.model_copy(update={"turn": call.turn})


def _named(rules: Collection[str]) -> str:
    return listed(map(quoted, sorted(rules)))
