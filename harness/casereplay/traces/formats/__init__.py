"""The formats, and how their records are found in a file."""

from collections.abc import Iterator
from typing import Protocol

from casereplay.model.base import Json
from casereplay.traces.events import Span
from casereplay.traces.formats import flat, jaeger, langfuse, langsmith, logs, otlp
from casereplay.traces.messages import is_message
from casereplay.traces.values import Object, session_ids


class TraceFormat(Protocol):
    def fits(self, record: Object) -> bool: ...
    def spans(self, record: Object) -> Iterator[Span]: ...


FORMATS: tuple[TraceFormat, ...] = (otlp, jaeger, langsmith, flat, langfuse, logs)
_MOST_WRAPPERS = 4
_UNREAD = "Some records of the file are in no known format, and were left out."


def find_spans(value: Json, depth: int = 0) -> list[Span]:
    """Lists and wrappers, such as an API's `{"data": […]}`, are looked into."""
    if isinstance(value, dict):
        if format := next((format for format in FORMATS if format.fits(value)), None):
            return list(format.spans(value))
        return _wrapped(value, depth) if depth < _MOST_WRAPPERS else []
    if not isinstance(value, list):
        return []
    found = [find_spans(record, depth) for record in _records(value)]
    spans = [span for some in found for span in some]
    for span in spans if not all(found) else ():
        span.gaps.append(_UNREAD)
    return spans


def _wrapped(wrapper: Object, depth: int) -> list[Span]:
    found = {key: spans for key, inner in wrapper.items() if (spans := find_spans(inner, depth + 1))}
    for key, spans in found.items():
        for span in spans:
            span.sessions = span.sessions or session_ids(wrapper)
            # Conversations side by side are named by their keys.
            if len(found) > 1 and not span.sessions and not span.trace:
                span.sessions = {0: key}
    return [span for spans in found.values() for span in spans]


def _records(items: list[Json]) -> list[Json]:
    """Loose messages make a conversation for each session, and a response joins the request before it."""
    records: list[Json] = []
    conversations: dict[tuple[str, ...], Object] = {}
    for item in items:
        last = records[-1] if records and isinstance(records[-1], dict) else {}
        if not isinstance(item, dict):
            records.append(item)
        elif _is_reply(item) and not conversations and logs.fits(last) and "response" not in last:
            records[-1] = last | {"response": item}
        elif is_message(message := item.get("message", item)) or ("role" in item and conversations):
            ids = session_ids(item)
            key = (ids[min(ids)],) if ids else next(iter(conversations)) if len(conversations) == 1 else ()
            if key not in conversations:
                about = {name: item[name] for name in ("timestamp", "time", "created_at") if name in item}
                records.append(conversations.setdefault(key, about | {"session": "".join(key), "messages": []}))
            conversations[key]["messages"].append(message)
        else:
            records.append(item)
    return records


def _is_reply(item: Object) -> bool:
    return (logs.is_response(item) or "stop_reason" in item) and not logs.fits(item)
