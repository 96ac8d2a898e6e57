"""Reads the trace of a live session."""

import json
from pathlib import Path

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.recording import Definition, Message, RecordedCall, Recording
from casereplay.sandbox.arguments import read_arguments


def read_trace(path: Path, session: str | None = None) -> Recording:
    try:
        body = json.loads(path.read_bytes())
    except (OSError, ValueError) as fault:
        raise InputError(f"{path} cannot be read as JSON.", "Export the trace again.") from fault
    body = {"messages": body} if isinstance(body, list) else body
    if not isinstance(body, dict) or not body.get("messages"):
        raise InputError(f"{path} holds no messages.", "Log the body of the last request to the model.")
    said: list[dict[str, Json]] = []
    waiting: list[tuple[Json, dict[str, Json]]] = []
    for message in body["messages"]:
        if message["role"] == "tool":
            own = next(pair for pair in waiting if pair[0] == message.get("tool_call_id"))
            waiting.remove(own)
            own[1].update(answered=True, result=_result(message["content"]))
            continue
        waiting = []
        for call in message.get("tool_calls") or []:
            arguments, fault_in = read_arguments(given := call["function"].get("arguments"))
            made = {"tool": call["function"]["name"], "arguments": arguments, "garbled": given if fault_in else None}
            waiting.append((call.get("id"), made | {"answered": False}))
        said.append({"role": message["role"], "content": message.get("content") or "", "calls": list(waiting)})
    functions = [tool["function"] for tool in body.get("tools", [])]
    return Recording(
        format="OpenAI Chat",
        session=session,
        model=body.get("model"),
        settings={key: value for key, value in body.items() if key not in ("model", "messages", "tools")},
        messages=tuple(Message(**m | {"calls": [RecordedCall(**call) for _, call in m["calls"]]}) for m in said),
        tools=tuple(Definition(**{k: v for k, v in f.items() if k in Definition.model_fields}) for f in functions),
    )


def _result(text: Json) -> Json:
    try:
        value = json.loads(text)
    except (ValueError, TypeError):
        return text
    return value if isinstance(value, dict | list) else text
