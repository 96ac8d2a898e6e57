"""Gives each call its own result."""

import ast
from collections.abc import Iterable
from contextlib import suppress

from casereplay.model.base import Json, compact
from casereplay.model.recording import ToolDefinition
from casereplay.traces.blocks import make_call
from casereplay.traces.events import Item, ToolRun, TraceCall, TraceToolResult
from casereplay.traces.values import Object, decoded, is_cut

_BY_ORDER = "Some parallel calls have no ids of their own. Their results were matched by order."


def pair(items: Iterable[Item], gaps: list[str]) -> list[TraceToolResult]:
    """A result is for the latest message that made a call with its id. Returns the results that fit no call."""
    latest: dict[str, list[TraceCall]] = {}
    batch: dict[str, list[TraceCall]] = {}
    strays, guesses = [], []
    for item in items:
        if isinstance(item, TraceCall):
            batch = batch if item.joins else {}
            for id in {item.id, "*"}:
                batch.setdefault(id, []).append(item)
                latest[id] = batch[id]
        elif isinstance(item, TraceToolResult):
            calls = (latest.get(item.id) or batch.get("", [])) if item.id else batch.get("*", [])
            waiting = [call for call in calls if call.seen is None]
            named = [call for call in waiting if item.tool in ("", call.tool)]
            if not (waiting := named or (waiting if item.id and item.id in latest else [])):
                strays.append(item)
                continue
            waiting[0].seen = item
            if any(call.key != waiting[0].key for call in waiting):
                guesses.append(waiting)
    # With a result short, order does not tell whose is missing.
    for guess in [guess for guess in guesses if any(call.seen is None for call in guess)]:
        guess[0].seen = None
    gaps += [_BY_ORDER] * bool(guesses)
    return strays


def call_of(run: ToolRun, definition: ToolDefinition | None) -> TraceCall:
    """The call as its span has it. Tracers record a function's arguments in several ways."""
    given = _literal(decoded(run.given))
    positional: list[Json] = []
    if isinstance(given, dict) and isinstance(given.get("args"), list) and isinstance(given.get("kwargs"), dict):
        positional, given = given["args"], given["kwargs"]
    elif isinstance(given, dict) and given.get("type") == "tool_call" and "args" in given:
        given = given["args"]
    properties = definition.parameters.get("properties") if definition else None
    names = list(properties) if isinstance(properties, dict) else []
    if len(names) == 1 and not isinstance(given, dict | None) and not is_cut(given):
        positional, given = [given], {}
    if positional:
        named: Object = dict(zip(names, positional, strict=False))
        given = (named if len(named) == len(positional) else {"args": positional}) | given
    return make_call(run.tool, given, run.id or (run.answer.id if run.answer else ""))


def _literal(given: Json) -> Json:
    """LangChain records arguments as Python prints them."""
    if isinstance(given, str) and given.startswith("{'") and len(given) < 100_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return decoded(compact(ast.literal_eval(given)))
    return given


def asked_for(ran: TraceCall, calls: list[TraceCall]) -> list[TraceCall]:
    """Which of the model's calls a tool's span may stand for. Frameworks add defaults and state to arguments."""
    calls = [call for call in calls if call.span is None]
    same_id = [call for call in calls if ran.id and call.id == ran.id]
    named = [call for call in same_id or calls if call.tool == ran.tool]
    equal = [call for call in named if call.key == ran.key]
    if not same_id and ran.id:
        named = [call for call in named if not call.id]
    agreeing = [call for call in named if agrees(call, ran)]
    return equal[:1] or agreeing or (named or same_id if same_id or len(named) == 1 else [])


def agrees(call: TraceCall, ran: TraceCall) -> bool:
    return all(ran.arguments.get(name, value) == value for name, value in call.arguments.items())
