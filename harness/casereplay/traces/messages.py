"""Messages, as the providers, LangChain and the GenAI conventions write them. Tracers mix these freely."""

from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.model.recording import Document, ToolDefinition
from casereplay.traces.blocks import UNKNOWN, Part, is_block, parts, read_answer, read_call
from casereplay.traces.events import Item, Role, TraceCall, TraceGap, TraceMessage, TraceToolResult
from casereplay.traces.values import Object, as_list, as_object, as_text, decoded, first, is_cut, objects

CUT = TraceGap("The tracer cut or masked some messages.")
_SPEAKERS: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_SPEAKERS |= {"assistant": "assistant", "ai": "assistant", "model": "assistant"}
_TOOLS = {"tool", "function", "tool-response"}
_HOLDERS = ("content", "parts", "contents", "tool_calls", "function_call", "refusal", "tool_call_id")


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    role, body = _opened(value)
    return is_block(value) or ((role in _SPEAKERS or role in _TOOLS) and any(key in body for key in _HOLDERS))


def read_messages(value: Json, role: Role) -> list[Item]:
    """A bare text is from `role`."""
    value = decoded(value) if _holds_messages(decoded(value)) else value
    if isinstance(value, str) and is_cut(value):
        return [CUT]
    if not _holds_messages(value):
        return list(_spoken(role, list(parts(value))))
    items: list[Item] = []
    for message in _flat(value):
        if not isinstance(message, dict):
            items.append(UNKNOWN)
        elif is_block(message):
            for item in _spoken("assistant", list(parts(message))):
                if isinstance(item, TraceCall):
                    item.joins = _assistant_spoke_last(items)
                items.append(item)
        else:
            items += _message(message)
    return items


def _flat(value: Json) -> Iterator[Json]:
    if not isinstance(value, list):
        yield value
    elif len(value) == 2 and isinstance(value[0], str) and value[0] in _SPEAKERS:
        yield {"role": value[0], "content": value[1]}
    else:
        for item in value:
            yield from _flat(item)


def _holds_messages(value: Json) -> bool:
    return any(is_message(item) or (isinstance(item, dict) and "role" in item) for item in _flat(value))


def _assistant_spoke_last(items: list[Item]) -> bool:
    last = next((item for item in reversed(items) if not isinstance(item, TraceGap)), None)
    return isinstance(last, TraceCall) or (isinstance(last, TraceMessage) and last.role == "assistant")


def _opened(message: Object) -> tuple[str, Object]:
    """The role and the fields, out of LangChain's wrappers."""
    kind = message.get("type")
    if message.get("lc") and isinstance(message.get("id"), list) and message["id"]:
        kind, message = message["id"][-1], as_object(message.get("kwargs"))
    elif isinstance(message.get("data"), dict) and "role" not in message:
        message = message["data"]
    role = as_text(message.get("role") or kind).lower()
    return role.removesuffix("chunk").removesuffix("message"), message


def _message(message: Object) -> Iterator[Item]:
    role, body = _opened(message)
    content = first(body, "content", "parts", "contents", "refusal")
    if role in _TOOLS:
        yield from _result(body, content)
    elif role in _SPEAKERS:
        found = list(parts(content))
        # LangChain holds a call up to three times: as a block, as its own, and as the provider sent it.
        if not any(isinstance(part, TraceCall) for part in found):
            found += _calls(body) or _calls(as_object(body.get("additional_kwargs")))
        yield from _spoken(_SPEAKERS[role], found)
    # smolagents restates in words the calls that its spans hold.
    elif role != "tool-call":
        yield UNKNOWN


def _calls(body: Object) -> list[Part]:
    made = [*as_list(first(body, "tool_calls", "toolCalls")), *as_list(body.get("invalid_tool_calls"))]
    made = made or ([body["function_call"]] if body.get("function_call") else [])
    return [read_call(fields) if (fields := as_object(call)) else UNKNOWN for call in made]


def _result(body: Object, content: Json) -> Iterator[Item]:
    id = as_text(
        first(body, "tool_call_id", "toolCallId") or as_object(body.get("additional_kwargs")).get("tool_call_id")
    )
    if isinstance(content, list) and any(is_block(block) or "function_response" in block for block in objects(content)):
        yield from (part for part in parts(content) if isinstance(part, TraceToolResult | TraceGap))
    # Langfuse's LangChain handler lists the tools' definitions among the messages.
    elif not id and isinstance(content, dict) and ("input_schema" in content or content.get("type") == "function"):
        yield from read_definitions([content])
    else:
        answer = read_answer(content, id, as_text(body.get("name")))
        answer.failed = body.get("status") == "error"
        yield answer


def read_returned(value: Json) -> TraceToolResult | None:
    """What a tool's span gives as its output, which LangChain wraps in a message."""
    inner = decoded(value)
    if isinstance(inner, dict):
        role, body = _opened(inner)
        if role == "tool" and "tool_call_id" in body:
            return next(
                (item for item in _result(body, body.get("content")) if isinstance(item, TraceToolResult)), None
            )
    return None if value is None else read_answer(value)


def _spoken(role: Role, found: list[Part]) -> Iterator[Item]:
    """Results first and in their place; between them, the text as one message and then its calls."""
    run: list[Part] = []
    for part in [*found, None]:
        if isinstance(part, TraceGap):
            yield part
        elif isinstance(part, str | Document | TraceCall):
            run.append(part)
        else:
            text = "\n".join(piece for piece in run if isinstance(piece, str) and piece)
            documents = [piece for piece in run if isinstance(piece, Document)]
            # A user's message that is only an image is still a turn.
            is_turn = (
                role == "user"
                and bool(found)
                and not any(isinstance(piece, TraceToolResult | TraceCall) for piece in found)
            )
            if spoke := bool(text or documents or is_turn):
                yield TraceMessage(role, text, documents)
            if text and is_cut(text) and not text.lstrip().startswith(("{", "[{")):
                yield CUT
            for n, call in enumerate(piece for piece in run if isinstance(piece, TraceCall)):
                call.joins = n > 0 or (spoke and role == "assistant")
                yield call
            yield from [part] if part else []
            run = []


def read_definitions(value: Json) -> list[ToolDefinition]:
    found = []
    for tool in map(as_object, as_list(value)):
        if declared := first(tool, "function_declarations", "functionDeclarations"):
            found += read_definitions(declared)
            continue
        tool = as_object(first(tool, "function", "custom", "toolSpec", "json_schema")) or tool
        tool = as_object(tool.get("function")) or tool
        schema = first(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
        if name := as_text(tool.get("name")):
            about = as_text(tool.get("description"))
            found.append(ToolDefinition.model_construct(name=name, description=about, parameters=as_object(schema)))
    return found
