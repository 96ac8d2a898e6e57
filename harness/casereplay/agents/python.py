"""An agent that is a Python function, plain or async."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from casereplay.agents.live_trial import AgentDriver, LiveTrial, Reply, UnfinishedTrialError
from casereplay.agents.plan import AgentPlan, require
from casereplay.model.scene import Case
from casereplay.model.words import plain
from casereplay.sandbox.arguments import to_json, whole_text
from casereplay.sandbox.trial_sandbox import GatewayAccess, Sandbox, ToolRuntime, Tools
from casereplay.user_code.loader import guarded, loaded

if TYPE_CHECKING:
    from casereplay.agents.loop import SharedEventLoop
    from casereplay.sandbox.gateway.server import Gateway


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    file, name = plan.argv
    with loaded(Path(file), name, ("case", "tools"), plan.place) as function:
        yield PythonAgent(plan, function)


class PythonAgent(AgentDriver):
    """It has no timer of its own: a thread cannot be stopped, so the parent ends its worker."""

    def __init__(self, plan: AgentPlan, function: Callable[..., object]) -> None:
        self._plan, self._function = plan, function
        self._gateway: Gateway | None = None
        self._loop: SharedEventLoop | None = None
        self._lock = threading.Lock()

    def join(self, trial: LiveTrial) -> Reply:
        return partial(self._guarded_reply, Tools(trial.sandbox, self._admit))

    def _guarded_reply(self, tools: Tools, case: Case) -> str:
        try:
            reply, crash = guarded(lambda: self._reply(case, tools))
        except KeyboardInterrupt:  # Ctrl-C never reaches a worker, so the agent raised it
            reply, crash = None, "KeyboardInterrupt"
        if reply is None:
            raise UnfinishedTrialError(f"The agent raised {crash}.")
        return reply

    def _reply(self, case: Case, tools: Tools) -> str:
        reply = self._function(case, tools)
        if type(reply) is str:
            return reply
        if inspect.isawaitable(reply):
            reply = self._running_loop().run(reply)
        if inspect.isgenerator(reply) or inspect.isasyncgen(reply):
            raise TypeError("the agent is a generator; it should return its reply")
        unfit: list[str] = []
        value = to_json(reply, unfit)
        return whole_text(str(reply)) if unfit else plain(value)

    def wait_for_loop(self, blocked: Callable[[Context], None]) -> None:
        if self._loop is not None:
            self._loop.wait(blocked)

    def _admit(self, sandbox: Sandbox) -> GatewayAccess:
        with self._lock:
            if self._gateway is None:
                require("mcp", "`tools.gateway`")
                from casereplay.sandbox.gateway.server import Gateway  # slow to import, and seldom wanted

                self._gateway = Gateway(sandbox.bench, self._plan.agent.gateway, self._plan.place)
        return self._gateway.admit(sandbox)

    def _running_loop(self) -> "SharedEventLoop":
        with self._lock:
            if self._loop is None:
                from casereplay.agents.loop import SharedEventLoop  # asyncio is slow to import

                self._loop = SharedEventLoop()
            return self._loop
