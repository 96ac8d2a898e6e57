"""What an OpenTelemetry span says, under the GenAI conventions, OpenInference or a vendor's keys."""

from casereplay.model.base import Json
from casereplay.traces.blocks import read_documents
from casereplay.traces.events import (
    Event,
    Item,
    ModelExchange,
    Retrieval,
    Span,
    SpanKind,
    ToolRun,
    TraceCall,
    TraceToolResult,
)
from casereplay.traces.exchanges import add_prompt, read_exchange, read_outline, read_response, read_settings
from casereplay.traces.messages import read_definitions, read_messages, read_returned
from casereplay.traces.values import Object, as_list, as_object, as_text, decoded, first, objects, session_ids

_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type", "traceloop.span.kind")
_KINDS = dict.fromkeys(
    ["llm", "chat", "text_completion", "completion", "generate_content", "call_llm", "generation"], SpanKind.MODEL
)
_KINDS |= {
    "tool": SpanKind.TOOL,
    "execute_tool": SpanKind.TOOL,
    "retriever": SpanKind.RETRIEVAL,
    "retrieval": SpanKind.RETRIEVAL,
}
_INPUT = ("input.value", "langfuse.observation.input", "traceloop.entity.input")
_OUTPUT = ("output.value", "langfuse.observation.output", "traceloop.entity.output", "gen_ai.output")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args", "tool_arguments")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response")
_OF_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model", "langfuse.observation.model.name")
_OF_REQUESTS = ("gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.role", "gcp.vertex.agent.llm_request")
_WRAPPERS = {"message", "message_content", "tool_call", "tool", "document"}
_DROPPED = ("droppedAttributesCount", "dropped_attributes_count", "dropped_attributes", "otel.dropped_attributes_count")
_DROPPED_EVENTS = ("droppedEventsCount", "dropped_events_count", "dropped_events", "otel.dropped_events_count")


def span_of(format: str, fields: Object, attributes: Object, events: list[Object], resource: Object) -> Span:
    """`fields` are the span's own. Each event has a `name` and `attributes`."""
    name = as_text(first(fields, "name", "operationName"))
    raw = {"name": name, "attributes": attributes, "events": events, "resource": resource}
    sessions = session_ids(resource, as_object(attributes.get("metadata")), attributes)
    span = Span(format, _kind(name, attributes, events), raw, _read, name=name, sessions=sessions)
    for keys, what in ((_DROPPED, "attributes"), (_DROPPED_EVENTS, "events")):
        if any(first(part, *keys) not in (None, 0, "0") for part in (fields, attributes, *events)):
            span.gaps.append(f"The tracer dropped {what} of some spans, so messages, calls or results may be missing.")
    return span


def _kind(name: str, attributes: Object, events: list[Object]) -> SpanKind:
    # Google's ADK sums up parallel calls in one more span.
    if attributes.get("gen_ai.tool.name") in ("(merged tools)", "(merged)"):
        return SpanKind.OTHER
    if stated := [as_text(attributes[key]).lower() for key in (*_KIND_KEYS, "llm.request.type") if key in attributes]:
        return next((_KINDS[kind] for kind in stated if kind in _KINDS), SpanKind.OTHER)
    if first(attributes, "gen_ai.tool.name", "tool.name") or name.startswith("execute_tool "):
        return SpanKind.TOOL
    has_events = any(as_text(event.get("name")).startswith("gen_ai.") for event in events)
    is_model = has_events or first(attributes, *_OF_MODELS, *_OF_REQUESTS, "llm.input_messages.0.message.role")
    return SpanKind.MODEL if is_model else SpanKind.OTHER


def _read(raw: Object, kind: SpanKind) -> Event:
    attributes, events = dict(raw["attributes"]), raw["events"]
    for event in events:
        attributes = event["attributes"] | attributes
    if kind is SpanKind.TOOL:
        return _tool_run(raw["name"], attributes, events)
    if kind is SpanKind.RETRIEVAL:
        listed = _under(attributes, "retrieval.documents") or first(attributes, "gen_ai.retrieval.documents", *_OUTPUT)
        return Retrieval(read_documents(listed))
    return _exchange(attributes, events, kind)


def _tool_run(name: str, attributes: Object, events: list[Object]) -> ToolRun:
    tool = as_text(first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name"))
    tool = tool or name.removeprefix("execute_tool ")
    told = {event["name"]: event["attributes"] for event in events}
    given = first(attributes, *_ARGUMENTS, *_INPUT)
    output = first(attributes, *_RESULT, *_OUTPUT)
    # With content capture off, Google's ADK writes an empty object for each.
    if output == given == "{}" and "gcp.vertex.agent.tool_response" in attributes:
        given = output = None
    schema = as_object(attributes.get("tool.parameters"))
    if schema and "properties" not in schema:
        is_listing = all(isinstance(about, dict) for about in schema.values())
        schema = {"type": "object", "properties": schema} if is_listing else {}
    about = first(attributes, "gen_ai.tool.description", "tool.description")
    [definition] = read_definitions([{"name": tool or "?", "description": about, "parameters": schema}])
    return ToolRun(
        tool,
        told.get("gen_ai.tool.message", {}).get("content") if given is None else given,
        read_returned(decoded(told.get("gen_ai.choice", {}).get("message")) if output is None else output),
        as_text(first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")),
        definition if about or schema else None,
    )


def _exchange(attributes: Object, events: list[Object], kind: SpanKind) -> ModelExchange:
    request = first(attributes, "gcp.vertex.agent.llm_request", *_INPUT)
    response = first(attributes, "gcp.vertex.agent.llm_response", *_OUTPUT)
    parameters = as_object(first(attributes, "llm.invocation_parameters", "langfuse.observation.model.parameters"))
    exchange = (
        read_exchange(request, response, parameters) if kind is SpanKind.MODEL else read_outline(request, response)
    )
    asked, answer = _told_in_events(events)
    if listed := _listed(attributes, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt"):
        asked = read_exchange(listed, None).asked
    if listed := _listed(attributes, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"):
        answer = read_response(_from_assistant(listed))
    # The request's own body says more than a list that lost its empty results, or hit the limit on attributes.
    if asked and _calls_and_results(asked) >= _calls_and_results(exchange.asked):
        exchange.asked = asked
    exchange.answer = answer or exchange.answer
    add_prompt(exchange, attributes.get("gen_ai.system_instructions"))
    exchange.model = as_text(attributes.get("gen_ai.request.model")) or exchange.model
    exchange.model = exchange.model or as_text(first(attributes, *_OF_MODELS))
    exchange.settings |= read_settings(
        {key.removeprefix("gen_ai.request."): v for key, v in attributes.items() if key.startswith("gen_ai.request.")}
    )
    tools = _listed(attributes, "gen_ai.tool.definitions", "llm.tools", "llm.request.functions")
    exchange.tools = read_definitions(tools) or exchange.tools
    return exchange


def _calls_and_results(items: list[Item]) -> int:
    return sum(isinstance(item, TraceCall) or (isinstance(item, TraceToolResult) and item.whole) for item in items)


def _from_assistant(listed: Json) -> Json:
    messages = objects(listed)
    if not messages or not all({"role", "content", "tool_calls"} & set(message) for message in messages):
        return listed
    return [message if "type" in message else {"role": "assistant"} | message for message in messages]


def _told_in_events(events: list[Object]) -> tuple[list[Item], list[Item]]:
    asked, answer = [], []
    for event in events:
        name, body = event["name"], event["attributes"]
        body = as_object(body.get("gen_ai.event.content")) or body
        if name == "gen_ai.choice" and body.get("index") in (None, 0, "0"):
            message = decoded(body.get("message"))
            message = message if isinstance(message, dict) else {"content": _blocks(message)}
            answer.append(message | {"role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            role = name.split(".")[1]
            content = body.get("content") if role == "tool" else _blocks(body.get("content"))
            asked.append({"tool_call_id": body.get("id")} | body | {"role": role, "content": content})
    return read_messages(asked, "user"), read_messages(answer, "assistant")


def _blocks(content: Json) -> Json:
    """An attribute holds a list of parts as JSON."""
    blocks = objects(content)
    return blocks if blocks and all({"type", "text", "toolUse", "toolResult"} & set(b) for b in blocks) else content


def _listed(attributes: Object, *names: str) -> Json:
    for name in names:
        if listed := _under(attributes, name):
            return [
                message | {"content": _blocks(message["content"])} if "content" in message else message
                for message in objects(listed)
            ]
        if attributes.get(name):
            return attributes[name]
    return None


def _under(attributes: Object, prefix: str) -> list[Json]:
    """`prefix.0.role` and its like, as the list that they were flattened from."""
    tree: Object = {}
    for key, value in attributes.items():
        if key.startswith(prefix + "."):
            *path, last = [word for word in key[len(prefix) + 1 :].split(".", 12) if word not in _WRAPPERS] or [""]
            branch = tree
            for word in path:
                if not isinstance(branch.get(word), dict):
                    branch[word] = {}
                branch = branch[word]
            branch[last] = value
    return as_list(_with_lists({key: value for key, value in tree.items() if key.isdecimal()}))


def _with_lists(tree: Json) -> Json:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in tree.items()}
