"""Goes through a session's spans in order of time, and keeps what the agent itself said and did."""

from dataclasses import dataclass, field

from casereplay.model.recording import Document, ToolDefinition
from casereplay.model.words import count
from casereplay.traces.call_results import call_from_run
from casereplay.traces.events import (
    ModelExchange,
    Retrieval,
    Span,
    SpanKind,
    Step,
    ToolRun,
    TraceCall,
    TraceGap,
    TraceMessage,
)
from casereplay.traces.history import ConversationHistory

_NO_CONTENT = "The content of some calls to the model was not captured."
_NO_ARGUMENTS = "The arguments of some calls were not captured."
_NO_DOCUMENTS = "A retrieval has no documents, or their text was not captured."
_OUTLINED = "For some turns the trace has only what the agent was given and gave back, so calls may be missing."


@dataclass
class SessionTimeline:
    """A session's messages and calls, in order, with the exchanges that they came from."""

    steps: list[Step] = field(default_factory=list)
    exchanges: list[ModelExchange] = field(default_factory=list)
    """The agent's own calls to the model, in order of time."""
    wrappers: list[ModelExchange] = field(default_factory=list)
    """The spans around those calls, which may have a prompt, a model or tools that the calls lack."""
    tools_from_spans: dict[str, ToolDefinition] = field(default_factory=dict)
    """The definitions that the tools' own spans give."""
    gaps: list[str] = field(default_factory=list)


def build_timeline(spans: list[Span]) -> SessionTimeline:
    """Builds the timeline of one session, whose spans are in order of time."""
    timeline = SessionTimeline()
    for span in spans:
        timeline.gaps += span.gaps
    spans = _drop_spans_inside_tools(spans, timeline.gaps)
    exchanges, timeline.wrappers = _separate_wrappers(spans)
    exchanges = _drop_side_calls(exchanges, timeline.gaps)
    history = ConversationHistory(timeline.gaps)
    for turn in _group_into_turns(spans):
        _add_turn(turn, exchanges, history, timeline)
    timeline.steps = history.steps
    for exchange in timeline.exchanges:
        timeline.gaps += [item.sentence for item in exchange.items if isinstance(item, TraceGap)]
        exchange.tools += [item for item in exchange.request if isinstance(item, ToolDefinition)]
    return timeline


def _group_into_turns(spans: list[Span]) -> list[list[Span]]:
    """Each trace is a turn. Spans that have only their own id make one turn, and each line of a plain log makes one."""
    turns: dict[object, list[Span]] = {}
    for span in spans:
        if span.trace or span.id:
            turns.setdefault(span.trace, []).append(span)
        else:
            turns[span] = [span]
    return list(turns.values())


def _add_turn(
    spans: list[Span], exchanges: dict[Span, ModelExchange], history: ConversationHistory, timeline: SessionTimeline
) -> None:
    """Adds a turn. If no call to the model has content, the agent's own input and output are used instead."""
    outline = None
    if not any(span in exchanges and exchanges[span].has_content for span in spans):
        outline = _find_outline(spans)
    if outline:
        timeline.gaps.append(_OUTLINED)
        timeline.exchanges.append(outline)
        history.add_exchange(ModelExchange(outline.request), spans[0].trace)
    _add_spans(spans, exchanges, history, timeline)
    if outline:
        history.add_agent_output(outline)


def _add_spans(
    spans: list[Span], exchanges: dict[Span, ModelExchange], history: ConversationHistory, timeline: SessionTimeline
) -> None:
    has_tool_spans = any(span.kind is SpanKind.TOOL for span in spans)
    documents: list[Document] = []
    tools_end = 0
    for span in spans:
        if exchange := exchanges.get(span):
            timeline.exchanges.append(exchange)
            if not exchange.has_content:
                timeline.gaps.append(_NO_CONTENT)
            history.add_exchange(exchange, span.trace)
            history.attach_documents(documents)
            documents = []
            tools_end = 0
        elif span.kind is SpanKind.RETRIEVAL and isinstance(span.event, Retrieval):
            documents += span.event.documents
            if not span.event.documents:
                timeline.gaps.append(_NO_DOCUMENTS)
        elif span.kind is SpanKind.TOOL or (not has_tool_spans and _is_named_after_open_call(span, history)):
            run = span.read(span.raw, SpanKind.TOOL)
            if isinstance(run, ToolRun):
                _add_run(run, span.id, history, timeline, is_parallel=(span.start or 0) < tools_end)
                tools_end = max(tools_end, span.end or 0)
    history.attach_documents(documents)


def _is_named_after_open_call(span: Span, history: ConversationHistory) -> bool:
    """Before tracers had a kind for tools, a tool's span had only its name."""
    if span.kind is not SpanKind.OTHER:
        return False
    return any(call.tool == span.name and call.span_id is None for call in history.open_calls)


def _add_run(
    run: ToolRun, span_id: str, history: ConversationHistory, timeline: SessionTimeline, *, is_parallel: bool
) -> None:
    if run.definition:
        timeline.tools_from_spans[run.tool] = run.definition
    last_exchange = next(reversed(timeline.exchanges), ModelExchange())
    definition = next((tool for tool in last_exchange.tools if tool.name == run.tool), run.definition)
    executed = call_from_run(run, definition)
    last_step = next(reversed(history.steps), None)
    follows_reply = isinstance(last_step, TraceMessage) and last_step in last_exchange.response
    is_beside_call = is_parallel and isinstance(last_step, TraceCall)
    history.add_tool_run(executed, run.result, span_id, joins_previous=follows_reply or is_beside_call)
    if run.arguments is None and history.steps[-1] is executed:
        timeline.gaps.append(_NO_ARGUMENTS)


def _find_outline(spans: list[Span]) -> ModelExchange | None:
    """Returns the input and output of the outermost span that was given a message and is no model, tool or search."""
    others = [span for span in spans if span.kind is SpanKind.OTHER]
    for span in sorted(others, key=lambda span: len(span.ancestors)):
        event = span.event
        if isinstance(event, ModelExchange) and any(isinstance(item, TraceMessage) for item in event.request):
            return event
    return None


def _drop_spans_inside_tools(spans: list[Span], gaps: list[str]) -> list[Span]:
    """What a tool does inside, as a sub-agent does, is not the agent's step. Its result is."""
    outside = []
    inner_calls = 0
    for span in spans:
        tool_span = next((outer for outer in span.ancestors if outer.kind is SpanKind.TOOL), None)
        if tool_span is None:
            outside.append(span)
        elif isinstance(span.event, ToolRun) and isinstance(tool_span.event, ToolRun):
            is_recorded_twice = span.event.tool == tool_span.event.tool
            if not is_recorded_twice:
                inner_calls += 1
    if inner_calls:
        gaps.append(
            f"Tools made {count(inner_calls, 'call')} of their own, as a sub-agent does. Those are not among the steps."
        )
    return outside


def _separate_wrappers(spans: list[Span]) -> tuple[dict[Span, ModelExchange], list[ModelExchange]]:
    """Returns each call to the model once, though several layers may record it, and then the layers around them."""
    recorded = {
        span: span.event for span in spans if span.kind is SpanKind.MODEL and isinstance(span.event, ModelExchange)
    }
    around_content: set[Span] = set()
    for span, exchange in recorded.items():
        if exchange.has_content:
            around_content.update(span.ancestors)
    kept = {}
    for span, exchange in recorded.items():
        if span in around_content:
            continue
        outer_exchanges = [recorded[outer] for outer in span.ancestors if outer in recorded]
        if not exchange.has_content and any(outer.has_content for outer in outer_exchanges):
            continue
        for outer_exchange in outer_exchanges:
            exchange.request = exchange.request or outer_exchange.request
        kept[span] = exchange
    wrapping = [span for span in spans if span not in kept and (span in recorded or span in around_content)]
    return kept, [span.event for span in wrapping if isinstance(span.event, ModelExchange)]


def _drop_side_calls(exchanges: dict[Span, ModelExchange], gaps: list[str]) -> dict[Span, ModelExchange]:
    """Leaves out the calls to a model that are not the agent's, such as a guardrail's."""
    agent_prompts = {_prompt_texts(exchange) for exchange in exchanges.values() if _uses_tools(exchange)}
    if not agent_prompts:
        return exchanges
    kept = {
        span: exchange
        for span, exchange in exchanges.items()
        if _prompt_texts(exchange) in agent_prompts or not _has_no_history(exchange)
    }
    dropped = len(exchanges) - len(kept)
    if dropped:
        verb = "was" if dropped == 1 else "were"
        gaps.append(
            f"{count(dropped, 'call')} to a model with another prompt and no tools, such as a guardrail's, "
            f"{verb} left out."
        )
    return kept


def _prompt_texts(exchange: ModelExchange) -> tuple[str, ...]:
    return tuple(message.text for message in exchange.prompt)


def _uses_tools(exchange: ModelExchange) -> bool:
    return bool(exchange.tools) or any(isinstance(item, TraceCall | ToolDefinition) for item in exchange.items)


def _has_no_history(exchange: ModelExchange) -> bool:
    """Says whether a request has only the user's messages and perhaps a prompt, and continues no earlier response."""
    roles = set()
    for item in exchange.request:
        if isinstance(item, TraceMessage):
            roles.add(item.role)
        elif not isinstance(item, TraceGap):
            return False
    return "user" in roles and "assistant" not in roles and not exchange.previous_id
