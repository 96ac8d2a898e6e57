"""Makes the recording: plain JSON, no secrets, and a sentence for each thing that the trace lacks."""

from datetime import timedelta

from casereplay.model.base import strings_in
from casereplay.model.limits import SizeLimit
from casereplay.model.recording import Recording
from casereplay.model.words import count, listed
from casereplay.privacy.secrets import json_without_secrets
from casereplay.sandbox.arguments import to_json
from casereplay.traces.events import SpanKind, Step, TraceCall, TraceMessage, TraceToolResult
from casereplay.traces.sessions import Session
from casereplay.traces.timeline import SessionTimeline
from casereplay.traces.values import EPOCH, MASK, Object, is_cut

_NAMELESS = "unnamed"

NO_TIME = "The trace does not say when the session took place."


def freeze(session: Session, woven: SessionTimeline) -> Recording:
    """Where the model, its settings or the prompt change on the way, the last are kept."""
    told = [*woven.wrappers, *woven.exchanges]
    prompts = [one.prompt for one in woven.exchanges if one.prompt] or [one.prompt for one in told if one.prompt][-1:]
    models = [one.model for one in woven.exchanges if one.model] or [one.model for one in told if one.model][-1:]
    settings = [one.settings for one in woven.exchanges if one.settings] or [
        one.settings for one in told if one.settings
    ][-1:]
    tools = {tool.name: tool for exchange in told for tool in exchange.tools}
    steps = [*(prompts[-1] if prompts else []), *woven.steps]
    timed = [span for span in session.spans if span.start]
    start = next((span.start for span in timed if span.kind is not SpanKind.OTHER), timed[0].start if timed else None)
    calls = [step for step in steps if isinstance(step, TraceCall)]
    roles = {step.key[0] for step in steps}
    lacks = {
        "The trace has no system prompt.": "system" not in roles,
        "The trace has no message from the user.": "user" not in roles,
        "The trace has no reply to the last message or result.": bool(steps) and steps[-1].key[0] != "assistant",
        "The trace has no tool definitions.": not tools and not woven.run_tools,
        "The trace has no tool definitions but what the spans of called tools say.": not tools and woven.run_tools,
        "Some tools that were called have no definition.": tools and any(call.tool not in tools for call in calls),
        "The trace does not name the model.": not models,
        "The trace has no settings of the model, such as its temperature.": not settings,
        NO_TIME: start is None,
        "The system prompt changes during the session. The last is kept.": len(
            {tuple(s.text for s in p) for p in prompts}
        )
        > 1,
        "The model changes during the session. The last is kept.": len(set(models)) > 1,
        "The model's settings change during the session. The last are kept.": any(
            one != settings[0] for one in settings
        ),
    }
    fields = {
        "session": session.name if session.is_named else None,
        "trace_ids": list(dict.fromkeys(span.trace for span in session.spans if span.trace)),
        "model": models[-1] if models else None,
        "settings": settings[-1] if settings else {},
        "messages": _messages(steps),
        "tools": [dict(tool) for tool in (tools or woven.run_tools).values()],
    }
    unfit: list[str] = []
    # The trace's own limit on nesting has been enforced, so that of a tool's arguments is lifted.
    plain = to_json(fields, unfit, depth=-2 * SizeLimit.TRACE_DEPTH.most)
    plain, found = json_without_secrets(plain, context=[span.raw for span in session.spans])
    gaps = [*_of_calls(calls), *woven.gaps, *(gap for gap, applies in lacks.items() if applies)]
    if unfit:
        gaps.append(f"{count(len(unfit), 'number')} that JSON cannot hold, such as NaN, became text.")
    if found:
        gaps.append(f"Placeholders stand for secrets: {listed(count(n, kind) for kind, n in sorted(found.items()))}.")
    return Recording(
        format=listed(dict.fromkeys(span.format for span in session.spans)),
        at=EPOCH + timedelta(microseconds=start // 1000) if start else None,
        gaps=tuple(dict.fromkeys(gaps)),
        **plain,
    )


def _messages(steps: list[Step]) -> list[Object]:
    messages: list[Object] = []
    for step in steps:
        if isinstance(step, TraceMessage):
            documents = [dict(document) for document in step.documents]
            messages.append({"role": step.role, "content": step.text, "documents": documents, "calls": []})
            continue
        if not (step.joins and messages and messages[-1]["role"] == "assistant"):
            messages.append({"role": "assistant", "calls": []})
        answer = _answer(step)
        call = {"tool": step.tool or _NAMELESS, "arguments": step.arguments, "garbled": step.garbled}
        result = {"result": answer.value} if answer else {"answered": False}
        messages[-1]["calls"].append(call | result | {"span_id": step.span or None})
    return messages


def _answer(call: TraceCall) -> TraceToolResult | None:
    """What the tool returned; or what the model was shown, where the span has less or only prints it."""
    whole = [answer for answer in (call.returned, call.seen) if answer and answer.whole]
    return next((answer for answer in whole if isinstance(answer.value, dict | list)), whole[0] if whole else None)


def _of_calls(calls: list[TraceCall]) -> list[str]:
    faults: dict[str, list[str]] = {}
    for n, call in enumerate(calls, 1):
        answer = _answer(call)
        is_partial = any(one and one.value is not None for one in (call.returned, call.seen))
        is_error = answer and any(one and one.failed for one in (call.returned, call.seen))
        masked = answer and any(MASK.fullmatch(text) for text in strings_in(answer.value) if text.strip("*"))
        for fault, applies in {
            "The trace has no result for {}.": not answer and not is_partial,
            "The result is cut or masked for {}, so it counts as no result.": not answer and is_partial,
            "The result is flagged as an error for {}. Its content is kept, and the flag is not.": is_error,
            "The result has masked fields for {}.": masked,
            "The arguments are no JSON object for {}.": call.garbled is not None,
            "The arguments are cut or masked for {}.": is_cut(call.arguments),
            "The trace does not name the tool for {}.": not call.tool,
        }.items():
            if applies:
                faults.setdefault(fault, []).append(str(n))
    return [fault.format(f"step{'s' * (len(steps) > 1)} {listed(steps)}") for fault, steps in faults.items()]
