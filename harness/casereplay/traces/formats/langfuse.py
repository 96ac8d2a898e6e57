"""Langfuse: a trace with its observations, or observations one by one."""

from collections.abc import Iterator

from casereplay.traces.blocks import read_documents
from casereplay.traces.events import Event, Retrieval, Span, SpanKind, ToolRun
from casereplay.traces.exchanges import read_exchange, read_outline
from casereplay.traces.messages import read_returned
from casereplay.traces.values import Object, as_list, as_object, as_text, first, instant, objects, session_ids, unquoted

_KINDS = {"GENERATION": SpanKind.MODEL, "TOOL": SpanKind.TOOL, "RETRIEVER": SpanKind.RETRIEVAL}
_ONLY_IDS = "The export lists the trace's observations without their content. Export the trace by its id."


def fits(record: Object) -> bool:
    is_trace = "observations" in record or ("timestamp" in record and not {"htmlPath", "bookmarked"}.isdisjoint(record))
    return is_trace or _is_observation(record)


def _is_observation(record: Object) -> bool:
    return "type" in record and ({"traceId", "startTime"} <= set(record) or {"trace_id", "start_time"} <= set(record))


def spans(record: Object) -> Iterator[Span]:
    if _is_observation(record):
        yield _span(record, "")
        return
    trace = as_object(record.get("trace")) or record
    id = as_text(trace.get("id"))
    whole = _span(trace, id)
    whole.id, whole.kind = f"trace {id}", SpanKind.OTHER
    listed = as_list(record.get("observations") or trace.get("observations"))
    whole.gaps += [_ONLY_IDS] * (len(objects(listed)) < len(listed))
    yield whole
    yield from (_span(observation, id) for observation in objects(listed))


def _span(fields: Object, trace: str) -> Span:
    return Span(
        "Langfuse",
        _KINDS.get(as_text(fields.get("type")).upper(), SpanKind.OTHER),
        {key: value for key, value in fields.items() if key != "observations"},
        _read,
        id=as_text(fields.get("id")),
        name=as_text(fields.get("name")),
        parent=as_text(first(fields, "parentObservationId", "parent_observation_id")),
        trace=as_text(first(fields, "traceId", "trace_id")) or trace,
        sessions=session_ids(as_object(fields.get("metadata")), fields),
        start=instant(first(fields, "startTime", "start_time", "timestamp")),
        end=instant(first(fields, "endTime", "end_time")),
    )


def _read(fields: Object, kind: SpanKind) -> Event:
    given, output = unquoted(fields.get("input")), unquoted(fields.get("output"))
    if kind is SpanKind.TOOL:
        id = as_text(first(as_object(fields.get("metadata")), "tool_call_id", "toolCallId"))
        return ToolRun(as_text(fields.get("name")), given, read_returned(output), id)
    if kind is SpanKind.RETRIEVAL:
        return Retrieval(read_documents(output))
    if kind is SpanKind.OTHER:
        return read_outline(given, output)
    model = {"model": first(fields, "model", "providedModelName", "provided_model_name")}
    return read_exchange(given, output, model | as_object(first(fields, "modelParameters", "model_parameters")))
