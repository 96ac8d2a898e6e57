"""Starts what a run needs before its first trial: the containers, if any, and the workers."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from typing import NamedTuple

from casereplay.agents.plan import AgentPlan, require
from casereplay.case_sets.build import PreparedStudy
from casereplay.model.base import Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.run import Progress, SandboxKind
from casereplay.model.scene import Layout
from casereplay.model.tools import Tool
from casereplay.replay.pool import Pool
from casereplay.replay.runner import TrialRunner
from casereplay.replay.setup import WorkerSetup
from casereplay.runs.cluster_checks import ClusterOptions, cluster_pool
from casereplay.runs.private_files import file_rules
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

IMAGE_VARIABLE = "CASEREPLAY_POSTGRES_IMAGE"


class RunEnvironment(NamedTuple):
    pool: TrialRunner
    plan: AgentPlan
    sandbox_image: str | None


class SandboxSpec(NamedTuple):
    """What the trials will find in their sandboxes."""

    study: StudyFile
    tools: dict[str, Tool]
    written: frozenset[str]
    layout: Layout
    store: Store
    """Workers are told where it is, so that a Python agent can be kept out of it."""
    told: tuple[dict[str, Json], ...] | None = None
    resumed_from: datetime | None = None
    """When the run first began, if it is being resumed. The files that are newer are the agent's own work."""

    @classmethod
    def of(cls, prepared: PreparedStudy, store: Store) -> "SandboxSpec":
        return cls(prepared.study, prepared.study.settings.tools, prepared.written, prepared.census.layout, store)


@contextmanager
def staged(
    props: SandboxSpec,
    plan: AgentPlan,
    sandbox: SandboxKind,
    concurrency: int,
    progress: Progress,
    cluster: ClusterOptions | None = None,
) -> Iterator[RunEnvironment]:
    study, database, digest = props.study, None, None
    since = props.resumed_from.timestamp() if props.resumed_from else time.time()
    try:
        with ExitStack() as stack:
            if sandbox == "container" or plan.agent.image:
                plan, database, digest = _containers(stack, props, plan, sandbox, concurrency, progress)
            setup = WorkerSetup(
                plan=plan,
                tools=props.tools,
                written=tuple(props.written),
                told=props.told,
                study_file=study.folder / study.place.file,
                database=database,
                file_rules=file_rules(study, props.store, plan, since) if plan.kind.runs_in_worker else None,
            )
            pool = cluster_pool(cluster, study, setup, concurrency, progress) if cluster else Pool(setup, concurrency)
            stack.enter_context(closing(pool))
            progress("Starting the agent", 0, 1)
            pool.start()
            yield RunEnvironment(pool, plan, digest)
    except OutageError as outage:
        raise InputError(str(outage), "Check the container engine with `docker info`, and try again.") from None


def _containers(
    stack: ExitStack, props: SandboxSpec, plan: AgentPlan, sandbox: SandboxKind, concurrency: int, progress: Progress
) -> tuple[AgentPlan, str | None, str | None]:
    """The plan, now with its image; and PostgreSQL's URL and its image's digest."""
    require("containers", "The container sandbox")
    from casereplay.containers.agent_container import plan_cell
    from casereplay.containers.engine import open_engine
    from casereplay.containers.postgres import DEFAULT_IMAGE, postgres
    from casereplay.sandbox.postgres.check import check_carried
    from casereplay.sandbox.postgres.server import prepare

    study, agent = props.study, plan.agent
    if sandbox == "container":
        check_carried(props.tools, props.layout, study.place / "tools", study.settings.timezone)
    name, named_by = DEFAULT_IMAGE, f"The container sandbox (`sandbox.image` or {IMAGE_VARIABLE} names another image)"
    if study.settings.sandbox.image:
        name, named_by = study.settings.sandbox.image, str(study.place / "sandbox" / "image")
    elif os.environ.get(IMAGE_VARIABLE):
        name, named_by = os.environ[IMAGE_VARIABLE], IMAGE_VARIABLE
    progress("Starting containers", 0, 1)
    engine = stack.enter_context(open_engine())
    if agent.image:
        own = engine.image(agent.image, plan.place)
        cell = plan_cell(engine, own, [name], agent.memory_bytes, agent.processes, plan.place)
        profile = plan.profile.model_copy(update={"image_digest": own.digest})
        plan = plan.model_copy(update={"cell": cell.model_dump(mode="json"), "profile": profile})
    if sandbox != "container":
        return plan, None, None
    image = engine.image(name, named_by)
    # Each trial connects as its own role, and is set up over a second connection.
    url = stack.enter_context(postgres(engine, image, 2 * concurrency))
    prepare(url)
    return plan, url, image.digest
