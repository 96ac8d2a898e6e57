"""Inside a cold start: plays a bundle's agent on its scenes, through the same workers as a run."""

import os
from contextlib import closing
from pathlib import Path

from casereplay.agents.plan import plan_agent
from casereplay.bundles.agent_inputs import AgentInputs
from casereplay.model.agent import Agent
from casereplay.model.base import Json
from casereplay.model.errors import InputError, Place
from casereplay.model.trial import Trial
from casereplay.replay.pool import Pool
from casereplay.replay.setup import WorkerSetup
from casereplay.replay.trials import replay_scenes


def play(job: dict[str, Json], code: Path, tools: Path) -> dict[str, Json]:
    """The rounds of each scene, as trials; and why there are none, if the agent would not start."""
    stage, given = AgentInputs.model_validate_json(job["stage"]), job["agent"] | {"code": []}
    scenes, chunks = stage.scenes()
    for variable in job["keys"]:
        os.environ.setdefault(variable, "not-needed")  # the SDKs insist on one
    try:
        plan = plan_agent(Agent.model_validate(given), code, Place("The bundle's agent"))
        setup = WorkerSetup(
            plan=plan, tools=stage.tools, written=stage.written, told=stage.told, study_file=tools / "casereplay.yaml"
        )
        # One at a time, so that the seed gives each round the same draws at every cold start.
        with closing(Pool(setup, 1)) as pool:
            pool.start()
            trials = replay_scenes(pool, scenes, repeats=job["rounds"], tools=stage.tools, chunks=chunks)
    except InputError as unfit:
        return {"rounds": [[] for _ in scenes], "unfit": str(unfit).partition("\n")[0]}
    return {"rounds": [[_as_json(trial) for trial in own] for own in trials]}


def _as_json(trial: Trial) -> Json:
    """Leaves out what a bundle does not judge, and what differs from one cold start to the next."""
    blanks = {"seconds": 0.0, "usage": None, "interrupted": False, "output": ""}
    return trial.model_copy(update=blanks).model_dump(mode="json")
