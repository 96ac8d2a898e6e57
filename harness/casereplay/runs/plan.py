"""`plan`: what a run would take and what it could show, before any agent is called."""

from collections.abc import Iterator
from datetime import UTC, datetime

from casereplay.case_sets.accepted_concerns import accepted_concerns
from casereplay.case_sets.build import commit, prepare_audited
from casereplay.case_sets.queries import scenes_with_keys
from casereplay.case_sets.workspace import Study
from casereplay.model.base import Frozen
from casereplay.model.concern import Concern
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import CaseSet, Progress, Run, silent
from casereplay.model.usage import Usage
from casereplay.model.words import quoted
from casereplay.runs.case_files import planned_cases
from casereplay.runs.run_scorer import RunScorer, assessor
from casereplay.scoring.case_scorer import CaseScorer
from casereplay.scoring.concerns import concerns_in_circumstances, with_acceptances
from casereplay.scoring.concerns.base import Circumstances
from casereplay.scoring.evidence import CaseFile, ScoreContext
from casereplay.scoring.pass_conditions import too_little_run, unsampled
from casereplay.scoring.perfect_rows import PerfectRows
from casereplay.scoring.policy_versions import newest_of, versions_until
from casereplay.scoring.power import GateChance, chance_at
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.run_verdict import RunVerdict, standing_of
from casereplay.scoring.weights import Weights
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

DEFAULT_RATE = 0.97
_CASES_FOR_COST = 500


class Projection(Frozen):
    """What the run would take, going by the agent's latest run."""

    run: str
    trials_seen: int
    seconds: float
    """The time of all the trials added up. Trials that run side by side take less on the clock."""
    cost: float | None
    currency: str | None


class RunPlan(Frozen):
    """What a full run would take, and its chance at each gate."""

    rate: float
    """The chance that the agent passes any one case, in every repeat."""
    cases: int
    trials: int
    gates: dict[str, GateChance]
    reasons: tuple[str, ...]
    """Why even a perfect agent could not pass."""
    concerns: tuple[Concern, ...]
    """The concerns that even a perfect agent would get."""
    agent: str | None = None
    projection: Projection | None = None
    warnings: tuple[str, ...] = ()


def plan(
    study: Study,
    agent: str | None = None,
    *,
    rate: float = DEFAULT_RATE,
    final: bool = False,
    progress: Progress = silent,
) -> RunPlan:
    """Builds, and gives the chance that an agent which is right at this rate passes each gate. It calls no agent.

    With an agent that has been run before, it also projects the time and the cost. `final` plans the final run.
    """
    if not 0 < rate <= 1:
        raise InputError(f"--rate is {rate:g}.", "Give a share above 0 and up to 1, such as 0.97 for 97%.")
    file = study.load()
    if agent is not None and agent not in file.settings.agents:
        raise (file.place / "agents").error(f"there is no agent {quoted(agent)}.", nearest(agent, file.settings.agents))

    with study.open_store() as store, assessor(prepare_audited(file, store, progress)) as scorer:
        caseset, _ = commit(scorer.prepared, store)
        if final and not caseset.census.held_back:
            raise InputError("No case is held back for a final run.", "Set `cases.select.hold_back`.")
        run = _intended_run(scorer, store, caseset, final=final)
        standing = _standing_of_a_perfect_agent(scorer, store, caseset, run)
        cases = len(planned_cases(store, run))
        trials = (cases + sum(map(len, run.planted.values()))) * run.repeats
        return RunPlan(
            rate=rate,
            cases=cases,
            trials=trials,
            gates={name: chance_at(gate, rate, file.policy.confidence) for name, gate in standing.gates.items()},
            reasons=standing.reasons,
            concerns=standing.concerns,
            agent=agent,
            projection=_projection(file, store, agent, trials) if agent else None,
            warnings=tuple(scorer.prepared.warnings()),
        )


def _intended_run(scorer: RunScorer, store: Store, caseset: CaseSet, *, final: bool) -> Run:
    """Describes the run that is being planned. It is never stored, so it has no id and no agent."""
    settings = scorer.prepared.study.settings
    return Run(
        id="",
        started_at=datetime.now(UTC),
        agent="",
        agent_digest="",
        caseset=caseset.version,
        repeats=scorer.terms.policy.repeats,
        held_back=caseset.census.held_back,
        final=final,
        planted=scorer.standard.plants(store, caseset, final=final).chosen,
        sandbox=settings.sandbox.kind,
        tools=settings.tools,
        terms=scorer.terms,
    )


def _standing_of_a_perfect_agent(scorer: RunScorer, store: Store, caseset: CaseSet, run: Run) -> RunVerdict:
    study = scorer.prepared.study
    census = caseset.census
    footing = ScoreContext(
        weights=Weights(census.sampling(), planned_cases(store, run)),
        policy_versions=versions_until(run.started_at, census.policy_changes, study.settings.timezone),
        accepted=accepted_concerns(study, census),
    )
    rulebook = scorer.standard.rulebook(casesets.chunk_source(store), scorer.prepared.reads)
    marker = CaseScorer(run, run.terms, rulebook, footing)
    planted = {case for cases in run.planted.values() for case in cases}
    perfect = PerfectRows(run.terms.policy, rulebook, footing.weights, planted)
    rows = [marker.perfect_row(case, perfect.of(case.scene.id, case.key).findings) for case in _cases(store, run)]
    evidence = RunEvidence(run, run.terms, tuple(rows), newest_of(footing.policy_versions))

    policy = run.terms.policy
    reasons = [*too_little_run(run, policy, 0), *unsampled(run, policy, footing.weights.unsampled_share)]
    circumstances = Circumstances(census=census, agent_digest=run.agent_digest, failed_run=None)
    concerns = with_acceptances(concerns_in_circumstances(evidence, circumstances), footing.accepted)
    return standing_of(evidence, reasons, (), footing.accepted).with_concerns(concerns)


def _cases(store: Store, run: Run) -> Iterator[CaseFile]:
    members = casesets.members(store, run.caseset)
    for scene, key in scenes_with_keys(store, [members[case] for case in run.cases(members)]):
        yield CaseFile(scene, key, trials=())


def _projection(study: StudyFile, store: Store, agent: str, trials: int) -> Projection | None:
    earlier = [run for run in runs.runs(store) if run.agent == agent]
    for run in reversed(earlier):
        stored = runs.trials(store, run.id, planned_cases(store, run)[:_CASES_FOR_COST])
        seen = [trial for own in stored.values() for trial in own if not trial.interrupted]
        if not seen:
            continue
        scale = trials / len(seen)
        usage = sum((trial.usage for trial in seen if trial.usage), Usage())
        prices = study.settings.agents[agent].prices if usage.answers and not usage.uncounted else None
        return Projection(
            run=run.id,
            trials_seen=len(seen),
            seconds=round(sum(trial.seconds for trial in seen) * scale, 1),
            cost=round(prices.cost(usage) * scale, 6) if prices else None,
            currency=prices.currency if prices else None,
        )
    return None
