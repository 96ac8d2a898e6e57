"""Defines the `anthropic` kind of agent: a model that is called through Anthropic's SDK."""

from contextlib import AbstractContextManager

from casereplay.agents.kinds.base import ModelKind
from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.plan import AgentPlan
from casereplay.sandbox.trial_sandbox import ToolRuntime


class AnthropicKind(ModelKind):
    """A model at an endpoint that speaks Anthropic's API."""

    extras = ("anthropic",)

    def start(self, plan: AgentPlan, runtime: ToolRuntime) -> AbstractContextManager[AgentDriver]:
        from casereplay.agents.drivers.anthropic import start_driver

        return start_driver(plan, runtime)


KIND = AnthropicKind()
