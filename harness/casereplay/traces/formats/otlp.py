"""OpenTelemetry's own JSON, also under the older names that Tempo uses, with the log records that hold events."""

import base64
import re
from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.traces.conventions import span_of
from casereplay.traces.events import Span
from casereplay.traces.values import Object, as_list, as_object, as_text, first, instant, objects

_NAME = "OpenTelemetry (OTLP)"
_BATCHES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")


def fits(record: Object) -> bool:
    return any(key in record for key in _BATCHES)


def spans(record: Object) -> Iterator[Span]:
    for batch in (batch for key in _BATCHES for batch in objects(record.get(key))):
        resource = read_attributes(as_object(batch.get("resource")).get("attributes"))
        for scope in objects(first(batch, *_SCOPES)):
            yield from (read_span(_NAME, fields, resource) for fields in objects(scope.get("spans")))
            yield from (_logged(fields) for fields in objects(first(scope, "logRecords", "log_records")))


def read_span(format: str, fields: Object, resource: Object) -> Span:
    events = [
        event | {"name": as_text(event.get("name")), "attributes": read_attributes(event.get("attributes"))}
        for event in objects(first(fields, "events", "span_events"))
    ]
    span = span_of(format, fields, read_attributes(fields.get("attributes")), events, resource)
    ids = fields | as_object(first(fields, "context", "spanContext", "_spanContext"))
    parent = first(fields, "parentSpanId", "parent_span_id", "parent_id", "parentId", "parent", "parentSpanContext")
    span.id = _hex(first(ids, "spanId", "span_id", "id"), 16)
    span.trace = _hex(first(ids, "traceId", "trace_id"), 32)
    span.parent = _hex(first(parent, "span_id", "spanId") if isinstance(parent, dict) else parent, 16)
    span.start = instant(
        first(fields, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )
    span.end = instant(first(fields, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    return span


def _logged(fields: Object) -> Span:
    """It has its span's id, so the two are joined later."""
    attributes = read_attributes(fields.get("attributes"))
    name = as_text(first(fields, "eventName", "event_name") or attributes.get("event.name"))
    event = {"name": name, "attributes": attributes | as_object(_value(fields.get("body")))}
    ids = {key: fields.get(key) for key in ("spanId", "span_id", "traceId", "trace_id")}
    span = read_span(
        _NAME, ids | {"events": [event], "start_time": first(fields, "timeUnixNano", "time_unix_nano")}, {}
    )
    span.raw["logged"] = True
    return span


def read_attributes(given: Json) -> Object:
    if not isinstance(given, list):
        return as_object(given)
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in objects(given)}


def _value(given: Json) -> Json:
    if not isinstance(given, dict):
        return given
    for kind, value in given.items():
        if kind.startswith("array"):
            return [_value(item) for item in as_list(as_object(value).get("values"))]
        if kind.startswith("kvlist"):
            return read_attributes(as_list(as_object(value).get("values")))
        return int(value) if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,20}", as_text(value)) else value
    return None


def _hex(id: Json, digits: int) -> str:
    """SDKs dump an id as a number or with 0x, and protobuf's own JSON has it in base64."""
    text = f"{id:0{digits}x}" if type(id) is int else as_text(id).removeprefix("0x")
    if re.fullmatch(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==", text):
        text = base64.b64decode(text).hex()
    return text if text.strip("0") else ""
