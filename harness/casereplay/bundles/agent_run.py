"""Runs a bundle's agent on its scenes, inside a cold start, with the same workers that a run uses."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from casereplay.agents.planner import plan_agent
from casereplay.bundles.agent_inputs import AgentInputs
from casereplay.model.agent import Agent
from casereplay.model.base import Json
from casereplay.model.errors import InputError, MissingFileError, Place
from casereplay.model.trial import Trial
from casereplay.replay.pool import Pool
from casereplay.replay.setup import WorkerSetup
from casereplay.replay.trials import replay_scenes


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
        return {
            "rounds": [[] for _ in inputs.settings],
            "start_error": str(error).partition("\n")[0],
            "lacks_file": isinstance(error, MissingFileError),
        }
    rounds = []
    for trials in trials_by_scene:
        rounds.append([_as_json(trial) for trial in trials])
    return {"rounds": rounds}


def _run_trials(setup: WorkerSetup, inputs: AgentInputs, round_counts: Sequence[int]) -> list[list[Trial]]:
    """Runs each scene the given number of times, and returns the trials of each."""
    scenes, chunks = inputs.restore_scenes()
    # With a single worker, the seed gives each round the same random numbers at every cold start.
    with closing(Pool(setup, 1)) as pool:
        pool.start()
        return replay_scenes(pool, scenes, repeats=round_counts, tools=inputs.tools, chunks=chunks)


def _as_json(trial: Trial) -> Json:
    """Leaves out what a bundle does not judge, and what differs from one cold start to the next."""
    blanks = {"seconds": 0.0, "usage": None, "interrupted": False, "output": ""}
    return trial.model_copy(update=blanks).model_dump(mode="json")
