"""Defines the `image` kind of agent: a command that runs in a confined container."""

from contextlib import AbstractContextManager
from pathlib import Path

from casereplay.agents.kinds.base import AgentDescription, AgentKind
from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.plan import AgentPlan
from casereplay.model.agent import Agent
from casereplay.model.errors import Place
from casereplay.sandbox.trial_sandbox import ToolRuntime


class ImageKind(AgentKind):
    """A container image. The run adds the image's digest to the plan once it has a container engine to ask."""

    extras = ("mcp", "containers")
    cluster_obstacle = "an image's containers run on this machine's engine, not on a cluster."
    no_calls_fix = None  # The container has no network.
    is_confined = True
    may_remember = False
    promise_template = (
        "The tools {tools}. The agent ran in a container with no network and nothing mounted, "
        "which kept it from {breach}."
    )

    def describe(self, agent: Agent, folder: Path, place: Place) -> AgentDescription:
        return AgentDescription(target=str(agent.image), is_identified=True)

    def start(self, plan: AgentPlan, runtime: ToolRuntime) -> AbstractContextManager[AgentDriver]:
        from casereplay.agents.drivers.image import start_driver

        return start_driver(plan, runtime)


KIND = ImageKind()
