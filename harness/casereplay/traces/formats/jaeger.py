"""A trace as Jaeger's page and its API give it."""

from collections.abc import Iterator

from casereplay.traces.conventions import span_of
from casereplay.traces.events import Span
from casereplay.traces.formats.otlp import read_attributes
from casereplay.traces.values import Object, as_object, as_text, first, instant, objects


def fits(record: Object) -> bool:
    return any("spanID" in span for span in objects(record.get("spans")))


def spans(record: Object) -> Iterator[Span]:
    for fields in objects(record["spans"]):
        logs = [read_attributes(log.get("fields")) for log in objects(fields.get("logs"))]
        events = [{"name": as_text(first(log, "event", "event.name")), "attributes": log} for log in logs]
        process = as_object(as_object(record.get("processes")).get(as_text(fields.get("processID"))))
        tags, resource = read_attributes(fields.get("tags")), read_attributes(process.get("tags"))
        span = span_of("OpenTelemetry (Jaeger)", fields, tags, events, resource)
        span.id, span.trace = as_text(fields.get("spanID")), as_text(fields.get("traceID") or record.get("traceID"))
        parents = [link for link in objects(fields.get("references")) if link.get("refType") == "CHILD_OF"]
        span.parent = as_text(parents[0].get("spanID")) if parents else ""
        span.start = instant(fields.get("startTime"))
        if span.start and type(microseconds := fields.get("duration")) is int:
            span.end = span.start + microseconds * 1000
        yield span
