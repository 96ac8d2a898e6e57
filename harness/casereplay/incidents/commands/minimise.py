"""`incident minimise`: the least of a recording that still breaks the same rule."""

from casereplay.case_sets.workspace import Study
from casereplay.incidents.commands.show import StepView, calls_of, messages_of
from casereplay.incidents.context import desk_of
from casereplay.incidents.parts import RecordingPart, parts_of
from casereplay.incidents.reducer import Reduction, reduce
from casereplay.incidents.replayer import IncidentReplayer, commonest, drawing
from casereplay.incidents.rule_evaluator import Draw
from casereplay.model.base import Frozen
from casereplay.model.errors import InputError
from casereplay.model.incident import DrawCounts, Incident, Minimal, MinimiserTrial, Mode
from casereplay.model.run import Progress, silent
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.scoring.evidence import Finding

MOST_DRAWS = 5000
_NAMED = 20


class Minimised(Frozen):
    incident: str
    mode: Mode
    rule: str | None
    parts_before: int
    parts_after: int
    parts: tuple[str, ...]
    """Those that are left."""
    messages: tuple[dict[str, str], ...]
    calls: tuple[StepView, ...]
    draws: int
    original: DrawCounts
    confirmation: DrawCounts
    confirmed: bool
    one_minimal: bool
    """The removal of each part that is left was tried, and the failure went."""
    unsettled: tuple[str, ...]
    """The parts of which that cannot be said."""
    out_of_draws: bool
    stopping_rule: str
    unjudged: tuple[str, ...]
    history: tuple[MinimiserTrial, ...]


def minimise(
    study: Study,
    ticket: str,
    agent: str | None = None,
    *,
    max_draws: int = MOST_DRAWS,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> Minimised:
    """The result is kept beside the original, if fresh draws confirm it."""
    check_counts(max_draws=max_draws, concurrency=concurrency)
    with desk_of(study) as desk:
        incident = desk.shelf.get(ticket)
        plan = plan_named(desk.study, agent) if agent else None
        with drawing(desk, incident, incident.mode, plan, concurrency, progress) as draw:
            trials = _Trials(draw, max_draws, progress)
            found = reduce(trials.parts.all, trials, max_draws, trials.parts.needs)
        small, history = trials.variant(found.kept), _history(found)
        confirmation = DrawCounts(**{key: getattr(found.confirmation, key) for key in DrawCounts.model_fields})
        if found.confirmed:
            minimal = Minimal(
                from_step=small.from_step,
                measure=draw.measure(agent or "", trials.of_the_whole).model_copy(
                    update={**dict(confirmation), "rule": trials.rule or ""}
                ),
                parts_before=len(trials.parts.all),
                parts_after=len(found.kept),
                one_minimal=found.one_minimal,
                recording=small.recording,
                history=history,
            )
            summary = f"Minimised incident {ticket} from {minimal.parts_before:,} parts to {minimal.parts_after:,}"
            desk.shelf.change(incident, lambda now: now.model_copy(update={"minimal": minimal}), summary)
    return Minimised(
        incident=ticket,
        mode=incident.mode,
        rule=trials.rule,
        parts_before=len(trials.parts.all),
        parts_after=len(found.kept),
        parts=tuple(str(part) for part in trials.parts.all if part in found.kept),
        messages=messages_of(small.recording),
        calls=tuple(calls_of(small.recording)),
        draws=found.draws,
        original=DrawCounts(**{key: getattr(found.original, key) for key in DrawCounts.model_fields}),
        confirmation=confirmation,
        confirmed=found.confirmed,
        one_minimal=found.one_minimal,
        unsettled=tuple(map(str, found.unsettled)),
        out_of_draws=found.out_of_draws,
        stopping_rule=found.rule,
        unjudged=commonest(trials.of_the_whole, Finding.UNRESOLVED),
        history=history,
    )


class _Trials:
    """Draws on candidates. The first failures of the whole recording say which failure is to be kept."""

    def __init__(self, draw: IncidentReplayer, most: int, progress: Progress) -> None:
        self._draw, self._most, self._progress, self._made = draw, most, progress, 0
        self.parts = parts_of(draw.incident.recording, max(draw.incident.from_step, 1))
        self.of_the_whole: list[Draw] = []
        self.rule: str | None = None
        self._must_finish = False

    def variant(self, kept: frozenset[RecordingPart]) -> Incident:
        recording, start = self.parts.only(kept)
        incident = self._draw.incident
        return incident.model_copy(update={"recording": recording, "from_step": incident.from_step and start})

    def __call__(self, kept: frozenset[RecordingPart], number: int) -> list[Finding]:
        draws = self._draw(number, self.variant(kept), linger=None)
        if self._draw.pool and self._draw.pool.stopped:
            raise InputError(f"The draws were stopped. {self._draw.pool.stopped}", "Nothing has changed; try again.")
        self._made += number
        self._progress(f"Minimising {self._draw.incident.ticket}", self._made, self._most)
        if len(kept) == len(self.parts.all):
            self.of_the_whole += draws
        if self.rule is None and (failed := [draw for draw in draws if draw.finding is Finding.FAILED]):
            self.rule = self._draw.measure("", failed).rule
            # Cutting the call that an agent makes next would leave a draw that fails, and that no fix could finish.
            self._must_finish = all(draw.finished for draw in failed)
        return [self._finding(draw) for draw in draws]

    def _finding(self, draw: Draw) -> Finding:
        if draw.finding is not Finding.FAILED:
            return draw.finding
        if self._must_finish and not draw.finished:
            return Finding.UNRESOLVED
        return Finding.FAILED if not self.rule or self.rule in draw.broken else Finding.PASSED


def _history(found: Reduction[RecordingPart]) -> tuple[MinimiserTrial, ...]:
    return tuple(
        MinimiserTrial(
            draws=step.draws,
            failed=step.failed,
            unresolved=step.unresolved,
            removed=(
                *map(str, step.removed[:_NAMED]),
                *[f"{len(step.removed) - _NAMED:,} more"] * (len(step.removed) > _NAMED),
            ),
            accepted=step.accepted,
        )
        for step in found.history
    )
