"""Goes through a session's spans in time, and keeps what the agent itself said and did."""

from dataclasses import dataclass, field

from casereplay.model.recording import Document, ToolDefinition
from casereplay.model.words import count
from casereplay.traces.call_results import call_of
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
    steps: list[Step] = field(default_factory=list)
    exchanges: list[ModelExchange] = field(default_factory=list)
    """The agent's own, in time."""
    wrappers: list[ModelExchange] = field(default_factory=list)
    """Spans around those, which may know what they do not."""
    run_tools: dict[str, ToolDefinition] = field(default_factory=dict)
    """What tools' spans say of themselves."""
    gaps: list[str] = field(default_factory=list)


def weave(spans: list[Span]) -> SessionTimeline:
    woven = SessionTimeline(gaps=[gap for span in spans for gap in span.gaps])
    spans = _outside_tools(spans, woven.gaps)
    models = _own_models(spans, woven)
    history = ConversationHistory(woven.gaps)
    turns: dict[object, list[Span]] = {}
    for span in spans:
        turns.setdefault(span.trace or (span.id and "one") or span, []).append(span)
    for turn in turns.values():
        _weave_turn(turn, models, history, woven)
    woven.steps = history.steps
    for exchange in woven.exchanges:
        woven.gaps += [item.sentence for item in (*exchange.asked, *exchange.answer) if isinstance(item, TraceGap)]
        exchange.tools += [item for item in exchange.asked if isinstance(item, ToolDefinition)]
    return woven


def _weave_turn(
    spans: list[Span], models: dict[Span, ModelExchange], history: ConversationHistory, woven: SessionTimeline
) -> None:
    outline = None if any(span in models and models[span].has_content for span in spans) else _outline(spans)
    if outline:
        woven.gaps.append(_OUTLINED)
        woven.exchanges.append(outline)
        history.add(ModelExchange(outline.asked), spans[0].trace)
    has_tools = any(span.kind is SpanKind.TOOL for span in spans)
    documents: list[Document] = []
    busy_until = 0
    for span in spans:
        # Before tracers had a kind for tools, a tool's span had only its name.
        is_named = span.kind is SpanKind.OTHER and any(
            call.tool == span.name and call.span is None for call in history.open
        )
        if exchange := models.get(span):
            woven.exchanges.append(exchange)
            woven.gaps += [_NO_CONTENT] * (not exchange.has_content)
            history.add(exchange, span.trace)
            history.attach(documents)
            documents, busy_until = [], 0
        elif span.kind is SpanKind.RETRIEVAL and isinstance(span.event, Retrieval):
            documents += span.event.documents
            woven.gaps += [_NO_DOCUMENTS] * (not span.event.documents)
        elif span.kind is SpanKind.TOOL or (is_named and not has_tools):
            run = span.read(span.raw, SpanKind.TOOL)
            if isinstance(run, ToolRun):
                _add_run(run, span, (span.start or 0) < busy_until, history, woven)
                busy_until = max(busy_until, span.end or 0)
    history.attach(documents)
    if outline:
        history.conclude(outline)


def _add_run(run: ToolRun, span: Span, overlaps: bool, history: ConversationHistory, woven: SessionTimeline) -> None:
    if run.definition:
        woven.run_tools[run.tool] = run.definition
    told = [tool for exchange in woven.exchanges[-1:] for tool in exchange.tools if tool.name == run.tool]
    ran = call_of(run, told[0] if told else run.definition)
    last = history.steps[-1] if history.steps else None
    follows_text = isinstance(last, TraceMessage) and any(last in exchange.answer for exchange in woven.exchanges[-1:])
    history.run(ran, run.answer, span.id, joins=follows_text or (overlaps and isinstance(last, TraceCall)))
    woven.gaps += [_NO_ARGUMENTS] * (run.given is None and history.steps[-1] is ran)


def _outline(spans: list[Span]) -> ModelExchange | None:
    others = sorted((span for span in spans if span.kind is SpanKind.OTHER), key=lambda span: len(span.ancestors))
    told = (span.event for span in others if isinstance(span.event, ModelExchange))
    return next((one for one in told if any(isinstance(item, TraceMessage) for item in one.asked)), None)


def _outside_tools(spans: list[Span], gaps: list[str]) -> list[Span]:
    """What a tool does inside, as a sub-agent does, is not the agent's step. Its result is."""
    outside, hidden = [], 0
    for span in spans:
        tools = [above for above in span.ancestors if above.kind is SpanKind.TOOL]
        if not tools:
            outside.append(span)
        elif isinstance(span.event, ToolRun) and isinstance(outer := tools[0].event, ToolRun):
            hidden += span.event.tool != outer.tool
    if hidden:
        gaps.append(
            f"Tools made {count(hidden, 'call')} of their own, as a sub-agent does. Those are not among the steps."
        )
    return outside


def _own_models(spans: list[Span], woven: SessionTimeline) -> dict[Span, ModelExchange]:
    """Each call to the model once, though several layers record it, and without those that are not the agent's."""
    models = {
        span: span.event for span in spans if span.kind is SpanKind.MODEL and isinstance(span.event, ModelExchange)
    }
    around = {above for span, one in models.items() if one.has_content for above in span.ancestors}
    kept = {}
    for span, exchange in models.items():
        outer = [above for above in span.ancestors if above in models]
        if span in around or (not exchange.has_content and any(models[above].has_content for above in outer)):
            continue
        for above in outer:
            exchange.asked = exchange.asked or models[above].asked
        kept[span] = exchange
    wrapping = [span for span in spans if span not in kept and (span in models or span in around)]
    woven.wrappers = [span.event for span in wrapping if isinstance(span.event, ModelExchange)]
    prompts = {_prompt(exchange) for exchange in kept.values() if _acts(exchange)}
    asides = [span for span, one in kept.items() if prompts and _prompt(one) not in prompts and _stands_alone(one)]
    if asides:
        woven.gaps.append(
            f"{count(len(asides), 'call')} to a model with another prompt and no tools, such as a guardrail's, "
            f"{'was' if len(asides) == 1 else 'were'} left out."
        )
    return {span: exchange for span, exchange in kept.items() if span not in asides}


def _prompt(exchange: ModelExchange) -> tuple[str, ...]:
    return tuple(said.text for said in exchange.prompt)


def _acts(exchange: ModelExchange) -> bool:
    return bool(exchange.tools) or any(
        isinstance(item, TraceCall | ToolDefinition) for item in (*exchange.asked, *exchange.answer)
    )


def _stands_alone(exchange: ModelExchange) -> bool:
    roles = [
        item.role if isinstance(item, TraceMessage) else "other"
        for item in exchange.asked
        if not isinstance(item, TraceGap)
    ]
    return "user" in roles and set(roles) <= {"system", "user"} and not exchange.follows
