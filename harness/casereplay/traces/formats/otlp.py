"""Reads OpenTelemetry's own JSON, also under the older names that Tempo uses, and the log records that hold events."""

import base64
import re
from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.traces.conventions import make_span
from casereplay.traces.events import Span
from casereplay.traces.values import Object, as_list, as_object, as_text, first, objects_in, read_time

_NAME = "OpenTelemetry (OTLP)"
_SPAN_ID_DIGITS = 16
_TRACE_ID_DIGITS = 32
_BATCHES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")


def fits(record: Object) -> bool:
    return any(key in record for key in _BATCHES)


def read_spans(record: Object) -> Iterator[Span]:
    for key in _BATCHES:
        for batch in objects_in(record.get(key)):
            yield from _read_batch(batch)


def _read_batch(batch: Object) -> Iterator[Span]:
    resource = read_attributes(as_object(batch.get("resource")).get("attributes"))
    for scope in objects_in(first(batch, *_SCOPES)):
        for fields in objects_in(scope.get("spans")):
            yield read_span(_NAME, fields, resource)
        for fields in objects_in(first(scope, "logRecords", "log_records")):
            yield _read_log_record(fields)


def read_span(format: str, fields: Object, resource: Object) -> Span:
    """Reads one span, under any of the names that exporters give its fields."""
    events = [
        event | {"name": as_text(event.get("name")), "attributes": read_attributes(event.get("attributes"))}
        for event in objects_in(first(fields, "events", "span_events"))
    ]
    attributes = read_attributes(fields.get("attributes"))
    span = make_span(format, fields=fields, attributes=attributes, events=events, resource=resource)
    ids = fields | as_object(first(fields, "context", "spanContext", "_spanContext"))
    parent = first(fields, "parentSpanId", "parent_span_id", "parent_id", "parentId", "parent", "parentSpanContext")
    if isinstance(parent, dict):
        parent = first(parent, "span_id", "spanId")
    span.id = _hex_id(first(ids, "spanId", "span_id", "id"), _SPAN_ID_DIGITS)
    span.trace = _hex_id(first(ids, "traceId", "trace_id"), _TRACE_ID_DIGITS)
    span.parent_id = _hex_id(parent, _SPAN_ID_DIGITS)
    span.start = read_time(
        first(fields, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )
    span.end = read_time(first(fields, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    return span


def _read_log_record(fields: Object) -> Span:
    """Reads a log record as a span with one event. It has the id of the real span, so the two are merged later."""
    attributes = read_attributes(fields.get("attributes"))
    name = as_text(first(fields, "eventName", "event_name") or attributes.get("event.name"))
    event = {"name": name, "attributes": attributes | as_object(_read_value(fields.get("body")))}
    ids = {key: fields.get(key) for key in ("spanId", "span_id", "traceId", "trace_id")}
    span = read_span(
        _NAME, ids | {"events": [event], "start_time": first(fields, "timeUnixNano", "time_unix_nano")}, {}
    )
    span.raw["logged"] = True
    return span


def read_attributes(raw: Json) -> Object:
    """Returns attributes as an object, whether they are one already or are OTLP's list of keys and typed values."""
    if not isinstance(raw, list):
        return as_object(raw)
    return {as_text(pair.get("key")): _read_value(pair.get("value")) for pair in objects_in(raw)}


def _read_value(raw: Json) -> Json:
    """Reads one of OTLP's typed values, such as `{"intValue": "3"}`."""
    if not isinstance(raw, dict):
        return raw
    for kind, value in raw.items():
        if kind.startswith("array"):
            return [_read_value(item) for item in as_list(as_object(value).get("values"))]
        if kind.startswith("kvlist"):
            return read_attributes(as_list(as_object(value).get("values")))
        if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,20}", as_text(value)):
            return int(value)
        return value
    return None


def _hex_id(id: Json, digits: int) -> str:
    """Returns an id in hexadecimal. SDKs dump it as a number or with 0x, and protobuf's own JSON has it in base64."""
    if type(id) is int:
        text = f"{id:0{digits}x}"
    else:
        text = as_text(id).removeprefix("0x")
    if re.fullmatch(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==", text):
        text = base64.b64decode(text).hex()
    if not text.strip("0"):  # An id of zeros means that there is none.
        return ""
    return text
