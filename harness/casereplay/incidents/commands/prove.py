"""`incident prove`: the old agent fails, the new one does not, and that is no chance."""

from collections.abc import Iterator, Sequence
from typing import Literal

from casereplay.agents.plan import AgentPlan
from casereplay.case_sets.workspace import Study
from casereplay.incidents.commands.reproduce import Rate, left_unshown
from casereplay.incidents.commands.show import IncidentView, view_of
from casereplay.incidents.context import check_mode, desk_of
from casereplay.incidents.rates import LEVEL, MOST_DRAWS, draws_to_prove, fisher
from casereplay.incidents.replayer import LINGER, drawing, measured
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.incident import FailureRate, Incident, IncidentProof, Mode
from casereplay.model.run import Progress, silent
from casereplay.model.trial import Call
from casereplay.model.words import count, quoted
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.sandbox.playback import same


class ProofResult(Frozen):
    incident: str
    status: Literal["PROVEN_FIX", "UNPROVEN_FIX"]
    mode: Mode
    draws: int
    """A side."""
    old: Rate
    new: Rate
    p_value: float
    reasons: tuple[str, ...]
    """Why it is not proven."""
    minimal_guards: bool | None
    """Whether the fix is proven on the minimised recording too. None if that was not tried."""
    guards_in: Mode
    """The incident's own mode, in which checks replay it."""
    unshown: tuple[str, ...]
    warnings: tuple[str, ...]


def prove(
    study: Study,
    ticket: str,
    *,
    old: str,
    new: str,
    mode: Mode | None = None,
    draws: int | None = None,
    max_draws: int = MOST_DRAWS,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> ProofResult:
    """On the whole recording. If the fix is then proven on the minimised one too, checks replay both."""
    check_counts(draws=draws, max_draws=max_draws, concurrency=concurrency)
    check_mode(mode)
    if mode == "action":
        raise InputError("Action mode runs no agent, so it cannot compare two.", "Choose observation or fresh.")
    with desk_of(study) as desk:
        incident, plans = desk.shelf.get(ticket), {name: plan_named(desk.study, name) for name in (old, new)}
        way: Mode = mode or ("fresh" if incident.mode == "action" else incident.mode)

        def side(name: str, variant: Incident, plan: AgentPlan) -> tuple[Rate, FailureRate, list[Call]]:
            number = min(draws, max_draws) if draws else draws_to_prove(variant.measures.get(way), max_draws)
            with drawing(desk, incident, way, plan, min(concurrency, number), progress) as draw:
                made = draw(number, variant, linger=LINGER if name == new else 0)
            return Rate.of(made), draw.measure(name, made), draw.calls

        (before, measure, _), (after, fixed, calls) = (side(name, incident, plans[name]) for name in (old, new))
        p_value, reasons, guards = fisher(before, after), tuple(_doubts(before, after)), None
        if not reasons and incident.minimal and way == incident.mode:
            guards = not any(_doubts(*(side(name, incident.minimised(), plans[name])[0] for name in (old, new))))
        proof = IncidentProof(
            mode=way, old=old, new=new, new_digest=fixed.agent_digest, draws=after.draws, p_value=p_value
        )

        def noted(now: Incident) -> Incident:
            small = now.minimal
            if guards is not None and small and small == incident.minimal:
                small = small.model_copy(update={"guards": guards})
            return measured(now, way, measure).model_copy(update={} if reasons else {"proof": proof, "minimal": small})

        status = "UNPROVEN_FIX" if reasons else "PROVEN_FIX"
        desk.shelf.change(incident, noted, f"Incident {ticket}, {old} against {new}: {status}")
        return ProofResult(
            incident=ticket,
            status=status,
            mode=way,
            draws=after.draws,
            old=before,
            new=after,
            p_value=p_value,
            reasons=reasons,
            minimal_guards=guards,
            guards_in=incident.mode,
            warnings=() if reasons else tuple(_repeated(view_of(desk, incident), calls)),
            unshown=left_unshown(desk, incident, way),
        )


def _repeated(view: IncidentView, calls: Sequence[Call]) -> Iterator[str]:
    """It may be right to make that call in another way. It may as well be that the rule has a hole."""
    for one in view.breaks:
        made = view.calls[one.step - 1] if one.step else None
        if made and any(call.tool == made.tool and same(call.arguments, made.arguments) for call in calls):
            yield f"The new agent still makes the call of step {one.step}, yet keeps {quoted(one.rule)}. Check it."


def _doubts(old: Rate, new: Rate) -> Iterator[str]:
    if new.failed:
        yield f"The new agent failed {count(new.failed, 'draw')}. {new.failures[0]}"
    if new.unresolved:
        yield f"{count(new.unresolved, 'draw')} of the new agent could not be judged. {new.unjudged[0]}"
    if not old.failed:
        yield " ".join(["The old agent never failed, so there is nothing for a fix to prove.", *old.unjudged[:1]])
    elif not new.failed and (p_value := fisher(old, new)) > LEVEL:
        yield f"The difference could be chance: p is {p_value:.2g}, above {LEVEL}. More draws may settle it."
