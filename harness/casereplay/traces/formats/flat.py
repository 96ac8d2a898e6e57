"""Reads OpenTelemetry spans one by one, as SDKs, console exporters and Phoenix dump them."""

from collections.abc import Iterator

from casereplay.traces.events import Span
from casereplay.traces.formats.otlp import read_attributes, read_span
from casereplay.traces.values import Object, as_object


def fits(record: Object) -> bool:
    ids = {"context", "spanContext", "_spanContext", "span_id", "spanId", "traceId", "trace_id"}
    return "attributes" in record and not ids.isdisjoint(record)


def read_spans(record: Object) -> Iterator[Span]:
    attributes = record["attributes"]
    if isinstance(attributes, dict) and "span_kind" in record:
        record = record | {"attributes": {"openinference.span.kind": record["span_kind"]} | attributes}
    resource = read_attributes(as_object(record.get("resource")).get("attributes"))
    yield read_span("OpenTelemetry (a list of spans)", record, resource)
