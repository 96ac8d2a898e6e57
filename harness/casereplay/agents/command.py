"""An agent that is a program: the case on standard input, the tools over the gateway, the reply printed."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from casereplay.agents.environment import environment_of
from casereplay.agents.live_trial import AgentDriver, LiveTrial, Reply, UnfinishedTrialError
from casereplay.agents.output import AgentOutput
from casereplay.agents.plan import AgentPlan
from casereplay.model.errors import InputError
from casereplay.model.scene import Case
from casereplay.sandbox.gateway.server import Gateway
from casereplay.sandbox.trial_sandbox import ToolRuntime
from casereplay.system.processes import ProcessGroup

_TICK = 0.05
_PARTING_SECONDS = 1
"""How long a child that is on its way out, such as an MCP proxy, may outlive the command."""


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    yield CommandAgent(plan, Gateway(bench, plan.agent.gateway, plan.place))


class CommandAgent(AgentDriver):
    def __init__(self, plan: AgentPlan, gateway: Gateway) -> None:
        self._plan = plan
        self._gateway = gateway

    def join(self, trial: LiveTrial) -> Reply:
        # A proxy that the environment names could not reach this machine's loopback, and would be handed the token.
        direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
        environment = {"no_proxy": direct, "NO_PROXY": direct}
        environment |= environment_of(self._plan.agent, self._gateway.admit(trial.sandbox), self._plan.folder)
        # Made inside the worker's own folder, which goes even if the worker is killed.
        folder = trial.leftovers.enter_context(TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True))
        return partial(self._reply, trial, environment, Path(folder))

    def _reply(self, trial: LiveTrial, environment: dict[str, str], folder: Path, case: Case) -> str:
        output = AgentOutput(trial)
        with TemporaryFile() as stdin:
            stdin.write(case.as_line())
            stdin.seek(0)
            try:
                family = ProcessGroup(self._plan.argv, folder, environment, stdin, subprocess.PIPE)
            except OSError as fault:
                problem = f"{self._plan.place}: the command cannot be started: {fault.strerror}."
                raise InputError(problem, "Run it by itself to see why. A script needs a first line with #!.") from None
        pipes = {1: family.head.stdout, 2: family.head.stderr}
        pumps = [threading.Thread(target=_pump, args=(*pipe, output), daemon=True) for pipe in pipes.items()]
        waiter = threading.Thread(target=family.head.wait, daemon=True)
        try:
            for thread in (*pumps, waiter):
                thread.start()
            while waiter.is_alive() and not output.should_stop():
                waiter.join(_TICK)
            code, parting = family.head.returncode, time.monotonic() + _PARTING_SECONDS
            while (strays := code == 0 and family.living()) and time.monotonic() < parting:
                time.sleep(_TICK)
        finally:
            family.kill()
        for thread in (*pumps, waiter):
            thread.join(_PARTING_SECONDS)
        reply = output.reply(code)
        if strays:  # it may have been about to act
            raise UnfinishedTrialError("The agent exited and left a process running.")
        return reply


def _pump(stream: int, pipe: IO[bytes], output: AgentOutput) -> None:
    with pipe:
        while data := os.read(pipe.fileno(), 65_536):
            output.write(stream, data)
