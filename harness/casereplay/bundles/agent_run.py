"""Inside a cold start: plays a bundle's agent on its scenes, through the same workers as a run."""

import os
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


def play(job: dict[str, Json], code: Path, tools: Path) -> dict[str, Json]:
    """The rounds of each scene, as trials; and why there are none, if the agent would not start."""
    stage, given = AgentInputs.model_validate_json(job["stage"]), job["agent"] | {"code": []}
    scenes, chunks = stage.scenes()
    jobs = [[Job(scene, n + 1) for n in range(rounds)] for scene, rounds in zip(scenes, job["rounds"], strict=True)]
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
            for _ in pool.run(filter(None, jobs), sum(job["rounds"]), chunks):
                pass
    except InputError as unfit:
        return {"rounds": [[] for _ in jobs], "unfit": str(unfit).partition("\n")[0]}
    return {"rounds": [[_trial(one, stage, pool.stopped) for one in own] for own in jobs]}


def _trial(job: Job, stage: AgentInputs, stopped: str | None) -> Json:
    return Trial(
        case=job.scene.id,
        repeat=job.repeat,
        status=job.status,
        decision=decide(job.made, stage.tools).label,
        reply=job.reply,
        earlier_replies=tuple(job.earlier_replies),
        calls=job.made,
        error=job.error or (None if job.status == "done" else stopped),
        seconds=0,
        cut_tries=tuple(job.cut_tries),
        cut_replies=tuple(job.cut_replies) if any(job.cut_replies) else (),
        scene_digest="",
        tools_digest="",
        agent_digest="",
    ).model_dump(mode="json")
