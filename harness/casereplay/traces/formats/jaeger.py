"""Reads a trace as Jaeger's page and its API export it."""

from collections.abc import Iterator

from casereplay.traces.conventions import make_span
from casereplay.traces.events import Span
from casereplay.traces.formats.otlp import read_attributes
from casereplay.traces.values import Object, as_object, as_text, first, objects_in, read_time


def fits(record: Object) -> bool:
    return any("spanID" in span for span in objects_in(record.get("spans")))


def read_spans(record: Object) -> Iterator[Span]:
    for fields in objects_in(record["spans"]):
        yield _read_span(fields, record)


def _read_span(fields: Object, trace: Object) -> Span:
    logs = [read_attributes(log.get("fields")) for log in objects_in(fields.get("logs"))]
    processes = as_object(trace.get("processes"))
    process = as_object(processes.get(as_text(fields.get("processID"))))
    span = make_span(
        "OpenTelemetry (Jaeger)",
        fields=fields,
        attributes=read_attributes(fields.get("tags")),
        events=[{"name": as_text(first(log, "event", "event.name")), "attributes": log} for log in logs],
        resource=read_attributes(process.get("tags")),
    )
    span.id = as_text(fields.get("spanID"))
    span.trace = as_text(fields.get("traceID") or trace.get("traceID"))
    parents = [link for link in objects_in(fields.get("references")) if link.get("refType") == "CHILD_OF"]
    if parents:
        span.parent_id = as_text(parents[0].get("spanID"))
    span.start = read_time(fields.get("startTime"))
    microseconds = fields.get("duration")
    if span.start and type(microseconds) is int:
        span.end = span.start + microseconds * 1000
    return span
