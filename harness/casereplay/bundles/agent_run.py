"""Runs a bundle's agent on its scenes, inside a cold start, with the same workers that a run uses."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from casereplay.agents.plan import plan_agent
from casereplay.bundles.agent_inputs import AgentInputs
from casereplay.model.agent import Agent
from casereplay.model.base import Json
from casereplay.model.errors import InputError, Place
from casereplay.model.trial import Trial, decide
from casereplay.replay.jobs import Job
from casereplay.replay.pool import Pool
from casereplay.replay.setup import WorkerSetup


def run_agent(job: dict[str, Json], code_folder: Path, tools_folder: Path) -> dict[str, Json]:
    """Returns the agent's part of the cold start's report: each scene's trials, or why the agent would not start."""
    inputs = AgentInputs.model_validate_json(job["agent_inputs"])
    for variable in job["key_variables"]:
        os.environ.setdefault(variable, "not-needed")  # The providers' SDKs refuse to start without a key.
    try:
        agent = Agent.model_validate(job["agent"] | {"code": []})
        setup = WorkerSetup(
            plan=plan_agent(agent, code_folder, Place("The bundle's agent")),
            tools=inputs.tools,
            written=inputs.written,
            told=inputs.told,
            study_file=tools_folder / "casereplay.yaml",
        )
        trials_by_scene = _run_trials(setup, inputs, job["rounds"])
    except InputError as error:
        return {"rounds": [[] for _ in inputs.settings], "start_error": str(error).partition("\n")[0]}
    rounds = []
    for trials in trials_by_scene:
        rounds.append([trial.model_dump(mode="json") for trial in trials])
    return {"rounds": rounds}


def _run_trials(setup: WorkerSetup, inputs: AgentInputs, round_counts: Sequence[int]) -> list[list[Trial]]:
    """Runs each scene the given number of times, and returns the trials of each."""
    scenes, chunks = inputs.restore_scenes()
    jobs_by_scene = []
    for scene, round_count in zip(scenes, round_counts, strict=True):
        jobs_by_scene.append([Job(scene, repeat) for repeat in range(1, round_count + 1)])
    # With a single worker, the seed gives each round the same random numbers at every cold start.
    with closing(Pool(setup, 1)) as pool:
        pool.start()
        for _ in pool.run(filter(None, jobs_by_scene), sum(round_counts), chunks):
            pass
    trials_by_scene = []
    for jobs in jobs_by_scene:
        trials_by_scene.append([_to_trial(job, inputs, pool.stopped) for job in jobs])
    return trials_by_scene


def _to_trial(job: Job, inputs: AgentInputs, why_pool_stopped: str | None) -> Trial:
    error = job.error or None
    if error is None and job.status != "done":
        error = why_pool_stopped
    return Trial(
        case=job.scene.id,
        repeat=job.repeat,
        status=job.status,
        decision=decide(job.made, inputs.tools).label,
        reply=job.reply,
        earlier_replies=tuple(job.earlier_replies),
        calls=job.made,
        error=error,
        seconds=0,
        cut_tries=tuple(job.cut_tries),
        cut_replies=tuple(job.cut_replies) if any(job.cut_replies) else (),
        scene_digest="",
        tools_digest="",
        agent_digest="",
    )
