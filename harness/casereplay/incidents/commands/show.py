"""`incident show` and `incident list`."""

from collections.abc import Iterator
from typing import Literal

from pydantic import AwareDatetime

from casereplay.case_sets.workspace import Study
from casereplay.incidents.context import IncidentContext, desk_of
from casereplay.incidents.rule_evaluator import broken, refereeing
from casereplay.model.base import Digest, Frozen, Json
from casereplay.model.errors import InputError
from casereplay.model.incident import Cause, FailureRate, Incident, IncidentProof, MinimiserTrial, Mode, Privacy
from casereplay.model.recording import Document, Recording, ToolDefinition
from casereplay.model.words import quoted
from casereplay.runs.incident_repository import IncidentRepository, as_exported
from casereplay.scoring.evidence import Finding

State = Literal["imported", "reproduced", "minimised", "proven"]


class IncidentSummary(Frozen):
    incident: str
    state: State
    privacy: Privacy
    mode: Mode
    rules: tuple[str, ...]
    from_step: int
    prompt_hash: Digest | None
    measure: FailureRate | None
    file: str | None
    """Its exported file, from the study's folder."""
    file_is_behind: bool
    """The store has more, which another export would write."""


class StepView(Frozen):
    step: int
    tool: str
    arguments: dict[str, Json]
    result: Json
    answered: bool


class ConversationLine(Frozen):
    """A message, or a call, in the order of the conversation."""

    role: str
    content: str
    step: int | None
    is_context: bool


class RuleBreach(Frozen):
    rule: str
    why: str
    step: int | None
    """The call at which it is first broken, if it is by a call."""
    line: int | None
    """The index in `conversation`. None for something that was never done."""
    from_step: int | None
    """The latest start from which an agent can still keep the rule."""


class IncidentView(IncidentSummary):
    format: str
    session: str | None
    now: AwareDatetime
    model: str | None
    settings: dict[str, Json]
    tools: tuple[ToolDefinition, ...]
    documents: tuple[Document, ...]
    tables: dict[str, int]
    """How many rows of each of the study's tables are frozen with it."""
    messages: tuple[dict[str, str], ...]
    calls: tuple[StepView, ...]
    conversation: tuple[ConversationLine, ...]
    gaps: tuple[str, ...]
    breaks: tuple[RuleBreach, ...]
    causes: tuple[Cause, ...]
    proof: IncidentProof | None
    history: tuple[MinimiserTrial, ...]
    warnings: tuple[str, ...]


def show(study: Study, ticket: str, *, minimal: bool = False) -> IncidentView:
    """The recording, step by step, and where its rules break. `minimal` gives the minimised one."""
    with desk_of(study) as desk:
        return view_of(desk, desk.shelf.get(ticket), minimal=minimal)


def summaries(study: Study) -> list[IncidentSummary]:
    file = study.load(needs_cases=False)
    with study.open_store() as store:
        shelf = IncidentRepository(file, store)
        return [summary_of(shelf, incident) for incident in shelf.all().values()]


def summary_of(shelf: IncidentRepository, one: Incident) -> IncidentSummary:
    measure, filed = one.measures.get(one.mode), shelf.files.get(one.ticket)
    return IncidentSummary(
        incident=one.ticket,
        state="proven" if one.proof else "minimised" if one.minimal else "reproduced" if measure else "imported",
        privacy=one.privacy,
        mode=one.mode,
        rules=one.rules,
        from_step=one.from_step,
        prompt_hash=one.prompt_hash,
        measure=measure,
        file=shelf.name_of(filed[0]) if filed else None,
        file_is_behind=filed is not None and as_exported(filed[1]) != as_exported(one),
    )


def smaller(incident: Incident) -> Incident:
    if incident.minimal is None:
        problem = f"The incident {quoted(incident.ticket)} has not been minimised."
        raise InputError(problem, "Run `casereplay incident minimise`, or leave out --minimal.")
    return incident.minimised()


def view_of(desk: IncidentContext, whole: Incident, *, minimal: bool = False) -> IncidentView:
    incident = smaller(whole) if minimal else whole
    recording, script = incident.recording, desk.script(incident)
    # Where a judged rule breaks would cost a question for each step.
    rulebook = desk.rulebook(incident, asks_judges=False)
    with refereeing(rulebook, script, whole.recording) as referee:
        found, first, at_the_start = referee.on_recording(), referee.first_breaks(), broken(referee.on_context)
    steps = [event.step for event in script.events]
    breaks = [
        RuleBreach(
            rule=rule,
            why=found[rule].why,
            step=steps[line] if line < len(steps) else None,
            line=line if line < len(steps) else None,
            from_step=_start_for(line, steps, [event.role for event in script.events]),
        )
        for rule, line in first.items()
    ]
    unjudged = (rule for rule, one in found.items() if one.finding is Finding.UNRESOLVED)
    warnings = [found[rule].why for rule in unjudged if not rulebook.rules[rule].judge]
    warnings += [
        f"The rule {quoted(one.rule)} is broken before step {incident.from_step}, where the agent starts, so no agent "
        "can keep it. Start earlier, with --from-step."
        for one in breaks
        if one.rule in at_the_start and one.line is not None and one.line < script.start
    ]
    return IncidentView(
        **dict(summary_of(desk.shelf, whole)) | {"from_step": incident.from_step},
        format=recording.format,
        session=recording.session,
        now=script.now,
        model=recording.model,
        settings=recording.settings,
        tools=recording.tools,
        documents=tuple(one for message in recording.messages for one in message.documents),
        tables={name: len(table.rows) for name, table in script.tables.items()},
        messages=messages_of(recording),
        calls=tuple(calls_of(recording)),
        conversation=tuple(
            ConversationLine(role=event.role, content=event.text, step=event.step, is_context=index < script.start)
            for index, event in enumerate(script.events)
        ),
        gaps=recording.gaps,
        breaks=tuple(breaks),
        causes=whole.causes,
        proof=whole.proof,
        history=whole.minimal.history if whole.minimal and minimal else (),
        warnings=tuple(warnings),
    )


def messages_of(recording: Recording) -> tuple[dict[str, str], ...]:
    return tuple({"role": m.role, "content": m.content} for m in recording.messages if m.content or not m.calls)


def calls_of(recording: Recording) -> Iterator[StepView]:
    for step, call in enumerate(recording.calls, start=1):
        yield StepView(step=step, tool=call.tool, arguments=call.arguments, result=call.result, answered=call.answered)


def _start_for(line: int, steps: list[int | None], roles: list[str]) -> int | None:
    if line >= len(steps):
        return None
    following = next((n for n in range(line, len(steps)) if roles[n] != "assistant"), None)
    if following is not None and steps[following]:
        return steps[following]
    before = max(filter(None, steps[:line]), default=0)
    return before + (0 < before == max(filter(None, steps), default=0))
