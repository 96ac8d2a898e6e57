"""Defines everything that the rest of casereplay asks about a kind of agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from casereplay.model.agent import Agent
from casereplay.model.errors import Place

if TYPE_CHECKING:
    from casereplay.agents.live_trial import AgentDriver
    from casereplay.agents.plan import AgentPlan
    from casereplay.sandbox.trial_sandbox import ToolRuntime


class AgentDescription(NamedTuple):
    """What a kind works out about one agent from its settings. The settings themselves are always in the digest."""

    target: str
    """The agent's name in reports, such as its function or its model. It is stored, so it must hold no secret."""
    argv: Sequence[str] = ()
    """Whatever the driver needs to find the agent on this machine. It becomes `AgentPlan.argv`."""
    files: Sequence[Path] = ()
    """The files that are in the agent's digest."""
    code_folder: Path | None = None
    """A folder whose `.py` files are in the digest too, unless the study gives `code`."""
    is_identified: bool = False
    """Whether the digest would change when the agent does, even if the study gives no `code` and no `version`."""


class AgentKind(ABC):
    """Says how one kind of agent is checked, described and driven, and what a certificate may promise about it.

    The defaults assume the least: the agent is unconfined, may remember, may act for real, and cannot be bundled.
    """

    # What it needs, and where it can run

    extras: tuple[str, ...] = ()
    """The extras of casereplay that must be installed to run it."""
    runs_in_worker = False
    """Whether the user's code runs inside the worker process.

    If so, the worker's files and memory are watched, and the parent enforces the time-out. If not, one worker serves
    all trials, and the driver must stop the agent when `LiveTrial.should_stop` says so.
    """
    is_model = False
    """Whether the agent is only a model and a brief, so that casereplay knows its whole prompt and its settings."""
    can_be_bundled = False
    cluster_obstacle: str | None = None
    """Why it cannot run on a cluster, if it cannot."""

    # What could go wrong without being seen

    no_calls_fix: str | None = "Have it act through the study's tools."
    """The advice for an agent that calls no tool, and so may be acting for real. It is None if that is impossible."""
    is_service = False
    """Whether the agent keeps running between trials, outside casereplay.

    A run then listens longer for late actions, and does not assume that a trial that failed had done nothing.
    """

    # What a certificate promises. The wording is stored in certificates, so it must not change.

    is_confined = False
    """Whether casereplay enforces that the agent reaches neither the answers nor a real system."""
    may_remember = True
    """Whether the agent could carry something from one trial to the next."""
    promise_template = "The tools {tools}. The agent's own code ran unconfined, and nothing stopped it from {breach}."
    """Explains how far a promise was enforced. `{tools}` is what the tools did, and `{breach}` would break it."""

    def check(self, agent: Agent, folder: Path, place: Place) -> None:
        """Raises `InputError` if this machine cannot start the agent. `folder` is the study's folder."""
        return

    @abstractmethod
    def describe(self, agent: Agent, folder: Path, place: Place) -> AgentDescription:
        """Works out what the agent is made of. It must start nothing, and need no key and no extra."""

    def destinations(self, agent: Agent) -> list[str]:
        """Returns the URLs that cases are sent to, apart from a model's endpoint. Data protection checks each one."""
        return []

    @abstractmethod
    def start(self, plan: "AgentPlan", runtime: "ToolRuntime") -> AbstractContextManager["AgentDriver"]:
        """Starts the driver that plays the agent's trials. Each worker calls this once."""


class ModelKind(AgentKind):
    """The common part of the kinds of agent that are a model and a brief."""

    is_model = True
    can_be_bundled = True
    no_calls_fix = None  # A model is offered no other tools.
    may_remember = False
    promise_template = (
        "The tools {tools}, and the model was offered no others. "
        "It is trusted that its endpoint has no way of {breach}."
    )

    def describe(self, agent: Agent, folder: Path, place: Place) -> AgentDescription:
        model_name = getattr(agent, agent.kind)
        return AgentDescription(target=model_name, is_identified=True)
