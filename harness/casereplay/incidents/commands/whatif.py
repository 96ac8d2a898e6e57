"""`incident whatif`: changes one thing, to see whether the failure depends on it."""

from itertools import count
from typing import get_args

from casereplay.case_sets.workspace import Study
from casereplay.incidents.commands.reproduce import Rate
from casereplay.incidents.context import desk_of
from casereplay.incidents.rates import LEVEL, USUAL_DRAWS, fisher
from casereplay.incidents.replayer import drawing
from casereplay.incidents.rule_evaluator import counted
from casereplay.model.base import Frozen, Json, digest
from casereplay.model.errors import InputError, nearest
from casereplay.model.incident import Cause, CauseKind, Incident, Mode
from casereplay.model.recording import Message, Recording
from casereplay.model.run import Progress, silent
from casereplay.model.words import quoted
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.sandbox.arguments import to_json


class WhatIf(Frozen):
    incident: str
    agent: str
    mode: Mode
    change: str
    before: Rate
    after: Rate
    p_value: float
    """Fisher's exact test, two-sided, with unresolved draws counted against the difference."""
    matters: bool
    cause: CauseKind | None
    """The one that was recorded."""
    warnings: tuple[str, ...]


def whatif(
    study: Study,
    ticket: str,
    agent: str,
    *,
    step: int | None = None,
    result: Json = None,
    prompt: str | None = None,
    cause: CauseKind | None = None,
    draws: int = USUAL_DRAWS,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> WhatIf:
    """Compares rates with and without another `result` for one `step`, or another `prompt`.

    `cause` is recorded with that evidence. The environment or the policy is blamed only if the change matters.
    """
    check_counts(draws=draws, concurrency=concurrency)
    if (step is None) == (prompt is None):
        raise InputError("`whatif` changes one thing.", "Give --step N with --result, or --prompt FILE.")
    if cause not in (None, *get_args(CauseKind)):
        raise InputError(f"There is no kind of cause {quoted(cause)}.", nearest(str(cause), get_args(CauseKind)))
    with desk_of(study) as desk:
        incident, plan, warnings = desk.shelf.get(ticket), plan_named(desk.study, agent), list[str]()
        mode: Mode = "fresh" if prompt is not None and incident.mode == "fresh" else "observation"
        if prompt is None:
            changed, other = _with_result(incident.recording, step or 0, result), plan
            change = f"another result for step {step} ({incident.recording.calls[(step or 0) - 1].tool})"
        else:
            rest = (message for message in incident.recording.messages if message.role != "system")
            changed = incident.recording.model_copy(
                update={"messages": (Message(role="system", content=prompt), *rest)}
            )
            other = plan.model_copy(update={"profile": plan.profile.model_copy(update={"brief": None})})
            change = f"another prompt ({digest(prompt)[:19]})"
            if not plan.kind.is_model:
                warnings.append("The new prompt is in `case.messages`. An agent that has its own does not see it.")
        sides = []
        for who, recording in ((plan, incident.recording), (other, changed)):
            with drawing(desk, incident, mode, who, min(concurrency, draws), progress) as draw:
                sides.append(draw(draws, incident.model_copy(update={"recording": recording})))
        before, after = map(counted, sides)
        p_value = min(1.0, 2 * fisher(before, after.at_worst()), 2 * fisher(after, before.at_worst()))
        if cause in ("environment", "policy") and p_value > LEVEL:
            warnings.append(f"No cause was recorded, since the change is not shown to matter at p ≤ {LEVEL}.")
            cause = None
        if cause:
            found = Cause(kind=cause, change=change, agent=agent, before=before, after=after, p_value=p_value)

            def noted(now: Incident) -> Incident:
                return now.model_copy(update={"causes": (*now.causes, found)})

            desk.shelf.change(incident, noted, f"Recorded a cause of incident {ticket}: {cause}")
    return WhatIf(
        incident=ticket,
        agent=agent,
        mode=mode,
        change=change,
        before=Rate.of(sides[0]),
        after=Rate.of(sides[1]),
        p_value=p_value,
        matters=p_value <= LEVEL,
        cause=cause,
        warnings=tuple(warnings),
    )


def _with_result(recording: Recording, step: int, result: Json) -> Recording:
    if not 1 <= step <= len(recording.calls):
        raise InputError(f"The recording has no step {step}.", "`casereplay incident show` numbers them.")
    result = to_json(result, unfit := list[str]())
    if unfit:
        raise InputError(f"The new result holds {unfit[0]}, which is no JSON.", "Give a value that a tool could.")
    steps, change = count(1), {"result": result, "answered": True}
    messages = tuple(
        message.model_copy(
            update={"calls": tuple(c.model_copy(update=change) if next(steps) == step else c for c in message.calls)}
        )
        for message in recording.messages
    )
    return recording.model_copy(update={"messages": messages})
