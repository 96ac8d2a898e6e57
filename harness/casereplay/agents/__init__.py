"""One file for each kind of agent. A new kind is a file, a line here, and a key of `Agent`."""

from contextlib import AbstractContextManager
from importlib import import_module

from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.plan import AgentPlan
from casereplay.sandbox.trial_sandbox import ToolRuntime

_MODULES = {
    "python": "python",
    "openai": "openai",
    "anthropic": "anthropic",
    "command": "command",
    "http": "service",
    "image": "image",
}


def started(plan: AgentPlan, bench: ToolRuntime) -> AbstractContextManager[AgentDriver]:
    """Only the kind in use is imported, with its SDK."""
    module = import_module(f"casereplay.agents.{_MODULES[plan.agent.kind]}")
    player: AbstractContextManager[AgentDriver] = module.started(plan, bench)
    return player
