"""`run`: build, replay, score, and write the report and the workbook."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from casereplay.model.base import Digest, digest_of
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import Progress, Run, silent
from casereplay.model.tools import tools_digest
from casereplay.model.trial import Trial, decide
from casereplay.model.words import count, quoted
from casereplay.replay.jobs import Job
from casereplay.replay.pool import DEFAULT_CONCURRENCY, Pool
from casereplay.replay.setup import Setup
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile
from casereplay.usercode.digests import code_digests
from casereplay.usercode.loading import locate
from casereplay.workflows.assessment import assessor
from casereplay.workflows.browsing import choose_cases
from casereplay.workflows.building import commit, prepare
from casereplay.workflows.scoring import Result, publish
from casereplay.workflows.workspace import Study

_SAVE_SECONDS = 0.5


def run(
    study: Study,
    agent: str,
    *,
    repeats: int | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    limit: int | None = None,
    cases: Sequence[str] = (),
    progress: Progress = silent,
) -> Result:
    """Replays every case against an agent. With `limit` or `cases` it is a try-out, which never passes."""
    for name, number in (("repeats", repeats), ("concurrency", concurrency), ("limit", limit)):
        if number is not None and number < 1:
            raise InputError(f"--{name} is {number}.", "Give 1 or more.")
    file = study.load()
    setup, agent_digest = _identify(file, agent)
    with study.open_store() as store:
        prepared = prepare(file, store, progress).without_leaks()
        chosen = choose_cases(prepared.case_ids(store), cases)[:limit]
        repeats = repeats or file.policy.repeats
        pool = Pool(
            setup.model_copy(update={"written": tuple(prepared.written)}), min(concurrency, len(chosen) * repeats or 1)
        )
        with assessor(prepared) as judge:
            with closing(pool):
                progress(f"Starting {agent}", 0, 1)
                pool.start()
                caseset, _ = commit(prepared, store)
                now = datetime.now(UTC).replace(microsecond=0)
                record = Run(
                    id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
                    started_at=now,
                    agent=agent,
                    agent_version=setup.agent.version,
                    agent_digest=agent_digest,
                    caseset=caseset.version,
                    repeats=repeats,
                    only=tuple(chosen) if cases or limit else None,
                    sandbox="embedded",
                    tools=setup.tools,
                    terms=judge.terms,
                )
                _replay(store, pool, record, chosen, progress)
            return publish(study, judge.assess(store, record, caseset, progress), progress)


def _identify(study: StudyFile, name: str) -> tuple[Setup, Digest]:
    agents, place = study.settings.agents, study.place / "agents"
    if name not in agents:
        mend = nearest(name, agents) if agents else "Add one: `agents: {NAME: {python: FILE.py:FUNCTION}}`."
        raise place.error(f"there is no agent {quoted(name)}.", mend)
    agent, place = agents[name], place / name
    path, function = locate(study.folder, agent.python, place / "python")
    code = code_digests(study.folder, path, agent.code, place / "code")
    setup = Setup(
        agent=agent, file=str(path), function=function, place=str(place / "python"), tools=study.settings.tools
    )
    return setup, digest_of([agent.model_dump(exclude_defaults=True), code])


def _replay(store: Store, pool: Pool, run: Run, cases: Sequence[str], progress: Progress) -> None:
    with store.writing():
        runs.add_run(store, run)
        size = f"{count(len(cases), 'case')}, {count(run.repeats, 'repeat')}"
        kind = "run" if run.only is None else "try-out"
        details = {"run": run.id, "agent": run.agent, "agent_digest": run.agent_digest, "version": run.caseset}
        log.record(
            store, "run", f"Began {kind} {run.id} of {run.agent}, on case set version {run.caseset}: {size}", details
        )
    members, tools = casesets.members(store, run.caseset), tools_digest(run.tools)
    scenes = casesets.scenes(store, [members[case] for case in cases])

    def trial(job: Job) -> Trial:
        return Trial(
            case=job.scene.id,
            repeat=job.repeat,
            status=job.status,
            decision=decide(job.calls, run.tools).label,
            reply=job.reply,
            calls=tuple(job.calls),
            error=job.error,
            seconds=job.seconds,
            cut_tries=tuple(job.cut_tries),
            scene_digest=members[job.scene.id].scene,
            tools_digest=tools,
            agent_digest=run.agent_digest,
        )

    unsaved: list[tuple[int, Trial]] = []
    done, saved_at = 0, time.monotonic()
    try:
        for finished in pool.run(scenes, len(cases), run.repeats, casesets.chunk_source(store)):
            unsaved += [(job.revision, trial(job)) for job in finished]
            done += sum(job.revision == 1 for job in finished)
            progress(f"Replaying with {run.agent}", done, len(cases) * run.repeats)
            if time.monotonic() > saved_at + _SAVE_SECONDS:
                _save(store, run, unsaved)
                saved_at = time.monotonic()
    finally:
        _save(store, run, unsaved)


def _save(store: Store, run: Run, trials: list[tuple[int, Trial]]) -> None:
    batch, trials[:] = list(trials), []
    if batch:
        with store.writing():
            runs.add_trials(store, run.id, batch)
