"""An agent that is an image: a command, in a fresh container that reaches the gateway and nothing else."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2

from casereplay.agents.environment import environment_of
from casereplay.agents.live_trial import LiveTrial, LostError, Player, Reply
from casereplay.agents.output import Output
from casereplay.agents.plan import Plan
from casereplay.agents.provider import CLIENT
from casereplay.agents.relay import ModelRelay, relay_environment
from casereplay.containers import DOOR_PORT
from casereplay.containers.agent_container import Cell, run_in_cell
from casereplay.model.scene import Case
from casereplay.sandbox.gateway.server import Gateway
from casereplay.sandbox.trial_sandbox import Workbench


@contextmanager
def started(plan: Plan, bench: Workbench) -> Iterator[Player]:
    with httpx2.Client(**CLIENT) as client:
        relay = ModelRelay(plan, client) if plan.agent.relay else None
        yield ImageAgent(plan, Gateway(bench, plan.agent.gateway, plan.place), relay)


class ImageAgent(Player):
    def __init__(self, plan: Plan, gateway: Gateway, relay: ModelRelay | None) -> None:
        self._agent, self._gateway, self._relay = plan.agent, gateway, relay
        self._cell = Cell.model_validate(plan.cell)

    def join(self, trial: LiveTrial) -> Reply:
        access = self._gateway.admit(trial.sandbox, partial(self._relay.answer, trial) if self._relay else None)
        access = access._replace(gateway=f"http://127.0.0.1:{DOOR_PORT}")
        return partial(
            self._reply, trial, relay_environment(self._agent.relay, access) | environment_of(self._agent, access)
        )

    def _reply(self, trial: LiveTrial, environment: dict[str, str], case: Case) -> str:
        output = Output(trial)
        with ExitStack() as setting_up:
            setting_up.enter_context(trial.timer.stopped())
            ended = run_in_cell(
                self._cell,
                environment,
                case.as_line(),
                self._gateway.port,
                output.write,
                output.should_stop,
                setting_up.close,
            )
        if ended.out_of_memory:
            raise LostError(f"The agent went past its `memory` of {self._agent.memory}.")
        return output.reply(ended.code)
