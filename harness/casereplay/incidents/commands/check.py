"""`incident check`: the replay gate, which a run goes through too."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from casereplay.agents.plan import AgentPlan
from casereplay.case_sets.workspace import Study
from casereplay.incidents.context import IncidentContext, desk_of
from casereplay.incidents.rates import LEAST_DRAWS, MOST_DRAWS, draws_to_check
from casereplay.incidents.replayer import LINGER, IncidentReplayer, commonest, drawing
from casereplay.incidents.rule_evaluator import Draw, broken, counted
from casereplay.model.base import Digest, Frozen, digest
from casereplay.model.errors import InputError
from casereplay.model.incident import Incident, IncidentResult
from casereplay.model.policy import Verdict, worst
from casereplay.model.run import Progress, silent
from casereplay.model.words import count, listed, quoted
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.replay.runner import TrialRunner
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.scoring.evidence import Finding


class CheckedIncident(IncidentResult):
    prompt_hash: Digest | None
    """Of the recorded prompt."""
    details: tuple[str, ...]
    """The offending values, or why draws are unresolved."""

    def bare(self) -> IncidentResult:
        return IncidentResult(**{name: getattr(self, name) for name in IncidentResult.model_fields})


class IncidentCheck(Frozen):
    agent: str
    brief_hash: Digest | None
    verdict: Verdict
    incidents: tuple[CheckedIncident, ...]


class CheckOptions(NamedTuple):
    """How a check is run."""

    plan: AgentPlan
    concurrency: int
    max_draws: int
    progress: Progress
    on_step: Callable[[TrialRunner], None] = lambda _: None


def check(
    study: Study,
    agent: str,
    *,
    tickets: Sequence[str] = (),
    max_draws: int = MOST_DRAWS,
    concurrency: int = DEFAULT_CONCURRENCY,
    progress: Progress = silent,
) -> IncidentCheck:
    """Replays every incident, or those named, each as often as its rate needs. It stores nothing."""
    check_counts(max_draws=max_draws, concurrency=concurrency)
    with desk_of(study) as desk:
        chosen = [desk.shelf.get(ticket) for ticket in tickets or desk.shelf.tickets()]
        if not chosen:
            mend = "Import one with `casereplay incident import`, or name exported ones under `incidents`."
            raise InputError("This study has no incident to check.", mend)
        manner = CheckOptions(plan_named(desk.study, agent), concurrency, max_draws, progress)
        for incident in chosen:
            check_playable(desk, incident)
        results = tuple(checked(desk, incident, manner) for incident in chosen)
    brief = manner.plan.profile.brief
    verdict = worst(one.verdict for one in results)
    return IncidentCheck(agent=agent, brief_hash=brief and digest(brief), verdict=verdict, incidents=results)


def check_playable(desk: IncidentContext, incident: Incident) -> None:
    """So that a bad one is found before any draw or trial is paid for."""
    if desk.rulebook(incident).rules:
        with ExitStack() as stack:
            IncidentReplayer(desk, incident, incident.mode, stack, silent)


def checked(desk: IncidentContext, incident: Incident, manner: CheckOptions) -> CheckedIncident:
    measure, draws = incident.measures.get(incident.mode), list[Draw]()
    owed = [(one, draws_to_check(one.measures.get(one.mode))) for one in incident.guards()]
    needed, is_shown = sum(number for _, number in owed), measure is not None
    # The other modes do not use the recorded results, so a rule that those break may never break there.
    if incident.mode == "observation" and not is_shown:
        with desk.referee(incident) as referee:
            is_shown = bool(broken(referee.on_recording()))
    if desk.rulebook(incident).rules:
        lanes = min(manner.concurrency, manner.max_draws, needed)
        with drawing(desk, incident, incident.mode, manner.plan, lanes, manner.progress) as draw:
            draw.on_step = manner.on_step
            for variant, number in owed:
                left = min(number, manner.max_draws)
                # One failure settles it. The batches grow, since each waits for its slowest draw.
                while left and not counted(draws).failed and not (draw.pool and draw.pool.stopped):
                    left -= (batch := min(left, max(LEAST_DRAWS, lanes, 4 * len(draws))))
                    draws += draw(batch, variant, linger=LINGER)
    counts = counted(draws)
    of_all = f"of {count(counts.draws, 'draw')} in {incident.mode} mode"
    verdict, why = Verdict.INSUFFICIENT, ""
    if counts.failed:
        rules = listed(map(quoted, dict.fromkeys(rule for one in draws for rule in one.broken)))
        verdict, why = Verdict.FAIL, f"{counts.failed:,} {of_all} {f'broke {rules}' if rules else 'acted twice'}."
    elif counts.unresolved:
        why = f"{counts.unresolved:,} {of_all} could not be judged. `casereplay incident reproduce` says why."
    elif not is_shown:
        why = f"It has never been shown to fail in {incident.mode} mode, so a pass shows nothing. Reproduce it first."
    elif counts.draws < needed:
        why = f"None {of_all} failed, but its rate needs {needed:,}. Measure it more closely, or raise --max-draws."
    else:
        verdict, why = Verdict.PASS, f"None {of_all} failed." + " Its rate has not been measured." * (not measure)
        why += " That tests the tools, and not the agent." * (incident.mode == "action")
    return CheckedIncident(
        **dict(counts),
        ticket=incident.ticket,
        digest=incident.digest,
        mode=incident.mode,
        verdict=verdict,
        why=why,
        prompt_hash=incident.prompt_hash,
        details=commonest(draws, Finding.FAILED if counts.failed else Finding.UNRESOLVED),
    )
