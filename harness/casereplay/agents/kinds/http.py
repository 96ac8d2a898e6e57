"""Defines the `http` kind of agent: a running service, to which each case is posted."""

from contextlib import AbstractContextManager
from pathlib import Path

from casereplay.agents.kinds.base import AgentDescription, AgentKind
from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.plan import AgentPlan
from casereplay.agents.secrets import masked_url
from casereplay.model.agent import Agent
from casereplay.model.errors import Place
from casereplay.sandbox.trial_sandbox import ToolRuntime


class HttpKind(AgentKind):
    """A service that runs outside casereplay. Its address alone does not say which code answers there."""

    extras = ("mcp",)
    cluster_obstacle = "a service does its own work, and calls one gateway: this machine's."
    no_calls_fix = "Have it use the `mcp_url` and `token`, or the `base_url`, that are posted with each case."
    is_service = True
    promise_template = (
        "The gateway's tools {tools}. The service ran outside casereplay, and nothing stopped it from {breach}."
    )

    def describe(self, agent: Agent, folder: Path, place: Place) -> AgentDescription:
        return AgentDescription(target=masked_url(str(agent.http)))

    def destinations(self, agent: Agent) -> list[str]:
        return [str(agent.http)]

    def start(self, plan: AgentPlan, runtime: ToolRuntime) -> AbstractContextManager[AgentDriver]:
        from casereplay.agents.drivers.http import start_driver

        return start_driver(plan, runtime)


KIND = HttpKind()
