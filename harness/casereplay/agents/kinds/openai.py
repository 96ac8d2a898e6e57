"""Defines the `openai` kind of agent: a model that is called through OpenAI's SDK."""

from contextlib import AbstractContextManager

from casereplay.agents.kinds.base import ModelKind
from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.plan import AgentPlan
from casereplay.sandbox.trial_sandbox import ToolRuntime


class OpenAiKind(ModelKind):
    """A model at an endpoint that speaks OpenAI's API."""

    extras = ("openai",)

    def start(self, plan: AgentPlan, runtime: ToolRuntime) -> AbstractContextManager[AgentDriver]:
        from casereplay.agents.drivers.openai import start_driver

        return start_driver(plan, runtime)


KIND = OpenAiKind()
