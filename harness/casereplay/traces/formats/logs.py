"""An application's own log of OpenAI's Chat or Responses, or of Anthropic's Messages."""

from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.traces.events import Event, Span, SpanKind
from casereplay.traces.exchanges import read_exchange
from casereplay.traces.messages import is_message
from casereplay.traces.values import Object, as_list, as_object, as_text, first, instant, objects, session_ids

_REQUEST = ("request", "request_body", "body")
_RESPONSE = ("response", "response_body", "completion")
_TIME = ("timestamp", "time", "at", "ts", "created_at", "created", "start_time", "started_at")
_OF_ANTHROPIC = {"tool_use", "tool_result", "thinking", "document", "search_result", "image"}


def fits(record: Object) -> bool:
    request = _request(record)
    messages = first(request, "messages", "input", "contents")
    return any(map(is_message, as_list(messages))) or ("model" in request and isinstance(request.get("input"), str))


def is_response(record: Object) -> bool:
    return bool(objects(record.get("choices"))) or record.get("object") == "response"


def spans(record: Object) -> Iterator[Span]:
    request, response = _request(record), as_object(_response(record))
    about = [as_object(part.get("metadata")) for part in (request, record)]
    yield Span(
        _name(request, response),
        SpanKind.MODEL,
        record,
        _read,
        name=as_text(first(record, "id", "request_id", "custom_id") or response.get("id")),
        trace=as_text(first(record, "trace_id", "traceId")),
        sessions=session_ids(*about, request, record),
        start=instant(first(record, *_TIME)) or instant(first(response, *_TIME)),
    )


def _request(record: Object) -> Object:
    request = as_object(first(record, *_REQUEST)) or record
    return as_object(request.get("body")) or request


def _response(record: Object) -> Json:
    response = first(record, *_RESPONSE, "output")
    return as_object(response).get("body", response)


def _read(record: Object, kind: SpanKind) -> Event:
    response = _response(record) or (record if "choices" in record else None)
    return read_exchange(_request(record), response, record)


def _name(request: Object, response: Object) -> str:
    messages = objects(first(request, "messages", "input"))
    if "contents" in request:
        return "Gemini"
    if "messages" not in request or any(message.get("type") == "function_call" for message in messages):
        return "OpenAI Responses"
    blocks = [
        block
        for message in messages
        if isinstance(message.get("content"), list)
        for block in objects(message["content"])
    ]
    is_anthropic = (
        "system" in request
        or response.get("type") == "message"
        or any("input_schema" in tool for tool in objects(request.get("tools")))
        or any(as_text(block.get("type")) in _OF_ANTHROPIC for block in blocks)
    )
    return "Anthropic Messages" if is_anthropic else "OpenAI Chat"
