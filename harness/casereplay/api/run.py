"""`run`: build, replay, score, and write the report and the workbook. `resume` finishes a run that was cut short."""

import math
import secrets
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import get_args

from casereplay.agents.plan import AgentPlan
from casereplay.api.score import Result, publish
from casereplay.case_sets.build import commit, prepare_audited
from casereplay.case_sets.queries import choose_cases, find_caseset, keys_and_cases
from casereplay.case_sets.study_checks import check_plants
from casereplay.case_sets.study_warnings import too_few_cases
from casereplay.case_sets.workspace import Study
from casereplay.incidents.run_check import RunIncidentCheck
from casereplay.model.base import Json
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import Progress, Run, SandboxKind, silent
from casereplay.model.usage import Prices
from casereplay.model.words import count, listed, quoted
from casereplay.replay.pool import DEFAULT_CONCURRENCY
from casereplay.runs.agent_setup import check_counts, plan_named
from casereplay.runs.case_files import find_run, planned_cases
from casereplay.runs.cluster_checks import plan_cluster
from casereplay.runs.environment import RunEnvironment, SandboxSpec, staged
from casereplay.runs.execution import Backlog, RunExecutor
from casereplay.runs.run_scorer import RunScorer, assessor
from casereplay.scoring.evidence import Finding
from casereplay.scoring.weights import Weights
from casereplay.store import casesets, log, runs
from casereplay.store.backend import StoreOutageError
from casereplay.store.database import Store
from casereplay.store.run_digests import run_digest


def run(
    study: Study,
    agent: str,
    *,
    repeats: int | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    limit: int | None = None,
    cases: Sequence[str] = (),
    failed: bool | str = False,
    final: bool = False,
    sandbox: SandboxKind | None = None,
    cluster: str | None = None,
    max_cost: float | None = None,
    allow_no_calls: bool = False,
    progress: Progress = silent,
    warn: Callable[[str], object] = lambda _: None,
) -> Result:
    """Replays every case against an agent. With `limit`, `cases` or `failed` it is a try-out, which never passes.

    `failed` takes the cases that failed in a run: the one that it names, or else the agent's latest, or any agent's.
    `final` replays the cases that are held back, and those alone.
    `cluster` is the address of a Dask scheduler, whose workers then run the trials.
    `warn` is told, before the first trial, of each gate that has too few cases ever to pass.
    `allow_no_calls` goes on though the agent's first few trials call none of the study's tools.
    """
    check_counts(repeats=repeats, concurrency=concurrency, limit=limit)
    if sandbox not in (None, *get_args(SandboxKind)):
        raise InputError(f"There is no sandbox {quoted(sandbox)}.", nearest(str(sandbox), get_args(SandboxKind)))
    if final and (limit or cases or failed):
        raise InputError("A final run replays every case that is held back.", "Leave out --limit, --case and --failed.")
    file = study.load()
    plan, sandbox = plan_named(file, agent), sandbox or file.settings.sandbox.kind
    budget = _budget(plan, max_cost)
    with study.open_store() as store, assessor(prepare_audited(file, store, progress)) as judge:
        held = judge.prepared.census.held_back
        able = _side(judge.prepared.case_ids(store), held, cases, final=final)
        if failed:
            cases = _failed_cases(store, judge, agent, failed, able, progress) + (
                [cases] if isinstance(cases, str) else [*cases]
            )
        chosen, repeats = choose_cases(able, cases)[:limit], repeats or file.policy.repeats
        incidents = RunIncidentCheck(judge.standard, store)
        most = len(chosen) * repeats * (1 + len(file.settings.injections))
        props = SandboxSpec.of(judge.prepared, store)
        away = plan_cluster(study, judge.prepared, plan, sandbox, cluster, warn)
        with staged(props, plan, sandbox, min(concurrency, most or 1), progress, away) as stage:
            caseset, _ = commit(judge.prepared, store)
            plants = judge.standard.plants(store, caseset, final=final)
            rulebook = judge.standard.rulebook(plants.chunk, judge.prepared.reads)
            check_plants(file, plants, rulebook)
            keys = keys_and_cases(store, caseset.version, set(able))
            weights = Weights(caseset.census.sampling(), able)
            for caution in too_few_cases(file.policy, keys, rulebook=rulebook, plants=plants, weights=weights):
                warn(caution)
            backlog = Backlog.whole(chosen, repeats, plants)
            now = datetime.now(UTC).replace(microsecond=0)
            record = Run(
                id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
                started_at=now,
                agent=agent,
                agent_version=plan.agent.version,
                agent_digest=stage.plan.digest,
                profile=stage.plan.profile,
                caseset=caseset.version,
                repeats=repeats,
                only=tuple(chosen) if cases or limit else None,
                held_back=held,
                final=final,
                planted=plants.chosen,
                sandbox=sandbox,
                sandbox_image=stage.sandbox_image,
                tools=file.settings.tools,
                tool_code=judge.standard.tool_code,
                terms=judge.standard.terms_in(store),
                sampling=caseset.census.sampling(),
            )
            with store.holding(record.id):
                _begin(store, record, len(chosen), cluster)
                replay = RunExecutor(store, stage.pool, record, backlog, progress)
                with _resumable(record):
                    stopped = replay.all(budget, allow_no_calls=allow_no_calls, warn=warn)
                    stopped = stopped or incidents.replay(record, stage, concurrency, budget, backlog.spent, progress)
        return publish(study, judge.assess(store, record, caseset, progress), progress, stopped)


def resume(
    study: Study,
    agent: str,
    run: str | None = None,
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    cluster: str | None = None,
    max_cost: float | None = None,
    allow_no_calls: bool = False,
    progress: Progress = silent,
    warn: Callable[[str], object] = lambda _: None,
) -> Result:
    """Finishes a run, by default the agent's latest: the trials that it lacks, and those that an outage ended."""
    check_counts(concurrency=concurrency)
    file = study.load()
    plan = plan_named(file, agent)
    budget = _budget(plan, max_cost)
    with study.open_store() as store:
        record = find_run(store, run or agent)
        if record.agent != agent:
            raise InputError(f"Run {record.id} is of {quoted(record.agent)}.", f"Name a run of {quoted(agent)}.")
        with store.holding(record.id), assessor(prepare_audited(file, store, progress)) as judge:
            plants = judge.standard.plants(store, find_caseset(store, record.caseset), record)
            backlog = Backlog.left_of(store, record, planned_cases(store, record), plants)
            props = SandboxSpec.of(judge.prepared, store)
            if backlog.revision:  # its stored trials have noted the older files that the agent reads
                props = props._replace(resumed_from=record.started_at)
            incidents = RunIncidentCheck(judge.standard, store)
            away = plan_cluster(study, judge.prepared, plan, record.sandbox, cluster, warn)
            with staged(props, plan, record.sandbox, min(concurrency, backlog.size or 1), progress, away) as stage:
                caseset, _ = commit(judge.prepared, store)
                _refuse_changes(store, record, caseset.version, stage, judge)
                with store.writing():
                    summary = f"Resumed run {record.id} of {agent}: {count(backlog.size, 'trial')} to go"
                    _log_start(store, summary, {"run": record.id, "trials": backlog.size}, cluster)
                replay = RunExecutor(store, stage.pool, record, backlog, progress)
                with _resumable(record):
                    stopped = replay.all(budget, allow_no_calls=allow_no_calls, warn=warn)
                    stopped = stopped or incidents.replay(record, stage, concurrency, budget, backlog.spent, progress)
            return publish(study, judge.assess(store, record, caseset, progress), progress, stopped)


@contextmanager
def _resumable(run: Run) -> Iterator[None]:
    try:
        yield
    except StoreOutageError as fault:
        again = shlex.join(["casereplay", "run", run.agent, "--resume"])
        raise InputError(str(fault), f"Then `{again}` runs what is left.") from None


def _side(cases: Sequence[str], held_back: Collection[str], named: Sequence[str], *, final: bool) -> list[str]:
    """The cases that a run may replay."""
    held = set(held_back)
    if final and not held:
        mend = "Set `cases.select.hold_back`. Only cases that no ordinary run has replayed can be held."
        raise InputError("No case is held back for a final run.", mend)
    for case in held.intersection([named] if isinstance(named, str) else named):
        raise InputError(f"The case {quoted(case)} is held back.", "Only `run --final` replays it.")
    return [case for case in cases if (case in held) == final]


def _failed_cases(
    store: Store, judge: RunScorer, agent: str, run: bool | str, able: Sequence[str], progress: Progress
) -> list[str]:
    has_run = any(one.agent == agent for one in runs.runs(store))
    earlier = find_run(store, run if isinstance(run, str) else agent if has_run else None)
    findings = judge.assess(store, earlier, commit(judge.prepared, store)[0], progress).certificate.findings
    failed = [c for c in able if any(f.finding is Finding.FAILED for f in findings.get(c, ()))]
    if not failed:
        raise InputError(
            f"No case of today's set failed in run {earlier.id}.", "Name another with --run, or leave out --failed."
        )
    return failed


def _budget(plan: AgentPlan, most: float | None) -> tuple[float, Prices] | None:
    if most is None:
        return None
    if not 0 < most < math.inf:
        raise InputError(f"--max-cost is {most:g}.", "Give an amount above 0.")
    if plan.agent.prices is None:
        mend = "Add `prices: {input: …, output: …}`, for a million tokens each."
        unseen = "casereplay sees the tokens of `openai` and `anthropic` agents, and of an image with a `relay`, alone."
        raise InputError(f"{plan.place}: --max-cost needs the agent's prices.", mend if plan.agent.provider else unseen)
    return most, plan.agent.prices


def _begin(store: Store, run: Run, cases: int, cluster: str | None) -> None:
    with store.writing():
        runs.add_run(store, run)
        size = f"{count(cases, 'case')}, {count(run.repeats, 'repeat')}"
        kind = "final run" if run.final else "run" if run.only is None else "try-out"
        details = {"run": run.id, "agent": run.agent, "agent_digest": run.agent_digest, "version": run.caseset}
        summary = f"Began {kind} {run.id} of {run.agent}, on case set version {run.caseset}: {size}"
        _log_start(store, summary, details | {"digest": run_digest(store, run.id)}, cluster)


def _log_start(store: Store, summary: str, details: dict[str, Json], cluster: str | None) -> None:
    if cluster:  # where cases went is part of the record
        summary, details = f"{summary}, on the cluster at {cluster}", details | {"cluster": cluster}
    log.record(store, "run", summary, details)
    store.wait_for_ever()  # trials are about to be paid for, and no other command may cost the run one


def _refuse_changes(store: Store, run: Run, version: int, stage: RunEnvironment, judge: RunScorer) -> None:
    """Trials of two different agents, or on two different scenes, would add up to evidence for neither."""
    then, today = casesets.members(store, run.caseset), casesets.members(store, version)
    moved = [case for case in planned_cases(store, run) if today.get(case, then[case]).scene != then[case].scene]
    changes = {
        "the agent": stage.plan.digest != run.agent_digest,
        "the tools": judge.standard.tools_digest != run.tools_digest,
        "the injections": judge.terms.injections != run.terms.injections,
        "the sandbox's image": stage.sandbox_image != run.sandbox_image,
        f"the scene of {listed(moved, most=5)}": bool(moved),
    }
    if changed := [what for what, has_changed in changes.items() if has_changed]:
        problem = f"Run {run.id} cannot be resumed: since it began, there has been a change to {listed(changed)}."
        raise InputError(problem, "Put that back, or start a new run without --resume.")
