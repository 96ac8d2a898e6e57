"""LangSmith's runs, nested or one by one."""

from collections.abc import Iterator

from casereplay.model.base import Json
from casereplay.traces.blocks import read_documents
from casereplay.traces.events import Event, Retrieval, Span, SpanKind, ToolRun
from casereplay.traces.exchanges import read_exchange, read_outline
from casereplay.traces.messages import read_returned
from casereplay.traces.values import Object, as_object, as_text, instant, objects, session_ids

_KINDS = {"llm": SpanKind.MODEL, "chat_model": SpanKind.MODEL, "tool": SpanKind.TOOL, "retriever": SpanKind.RETRIEVAL}


def fits(record: Object) -> bool:
    return "run_type" in record


def spans(record: Object, above: Span | None = None) -> Iterator[Span]:
    id, parent = as_text(record.get("id")), as_text(record.get("parent_run_id")) or (above.id if above else "")
    span = Span(
        "LangSmith",
        _KINDS.get(as_text(record.get("run_type")).lower(), SpanKind.OTHER),
        {key: value for key, value in record.items() if key != "child_runs"},
        _read,
        id=id,
        name=as_text(record.get("name")),
        parent=parent,
        trace=as_text(record.get("trace_id")) or (above.trace if above else "" if parent else id),
        # A run's own `session_id` is its project's.
        sessions=session_ids(_metadata(record)),
        start=instant(record.get("start_time")),
        end=instant(record.get("end_time")),
    )
    yield span
    for child in objects(record.get("child_runs")):
        yield from spans(child, span)


def _metadata(run: Object) -> Object:
    return as_object(as_object(run.get("extra")).get("metadata") or run.get("metadata"))


def _read(run: Object, kind: SpanKind) -> Event:
    given, output, extra = run.get("inputs"), run.get("outputs"), as_object(run.get("extra"))
    if kind is SpanKind.TOOL:
        # With no outputs, the run failed, is unfinished, or had them hidden.
        answer = read_returned(_unwrapped(output, "output")) if output else None
        return ToolRun(as_text(run.get("name")), _unwrapped(given, "input"), answer, as_text(extra.get("tool_call_id")))
    if kind is SpanKind.RETRIEVAL:
        return Retrieval(read_documents(output))
    if kind is SpanKind.OTHER:
        return read_outline(given, output)
    noted = {key[3:]: value for key, value in _metadata(run).items() if key.startswith("ls_")}
    return read_exchange(given or None, output, noted | as_object(extra.get("invocation_params")))


def _unwrapped(value: Json, key: str) -> Json:
    """LangSmith puts what is no object under one key."""
    return value[key] if isinstance(value, dict) and set(value) == {key} else value
