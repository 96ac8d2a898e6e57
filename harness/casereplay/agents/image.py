"""An agent that is an image: a command, in a fresh container that reaches the gateway and nothing else."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2

from casereplay.agents.environment import environment_of
from casereplay.agents.live_trial import AgentDriver, LiveTrial, Reply, UnfinishedTrialError
from casereplay.agents.output import AgentOutput
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import CLIENT
from casereplay.agents.relay import ModelRelay, relay_environment
from casereplay.containers import DOOR_PORT
from casereplay.containers.agent_container import AgentContainerSpec, run_in_cell
from casereplay.model.scene import Case
from casereplay.sandbox.gateway.server import Gateway
from casereplay.sandbox.trial_sandbox import ToolRuntime


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    with httpx2.Client(**CLIENT) as client:
        relay = ModelRelay(plan, client) if plan.agent.relay else None
        yield ImageAgent(plan, Gateway(bench, plan.agent.gateway, plan.place), relay)


class ImageAgent(AgentDriver):
    def __init__(self, plan: AgentPlan, gateway: Gateway, relay: ModelRelay | None) -> None:
        self._agent, self._gateway, self._relay = plan.agent, gateway, relay
        self._cell = AgentContainerSpec.model_validate(plan.cell)

    def join(self, trial: LiveTrial) -> Reply:
        access = self._gateway.admit(trial.sandbox, partial(self._relay.answer, trial) if self._relay else None)
        access = access._replace(gateway=f"http://127.0.0.1:{DOOR_PORT}")
        return partial(
            self._reply, trial, relay_environment(self._agent.relay, access) | environment_of(self._agent, access)
        )

    def _reply(self, trial: LiveTrial, environment: dict[str, str], case: Case) -> str:
        output = AgentOutput(trial)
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
            raise UnfinishedTrialError(f"The agent went past its `memory` of {self._agent.memory}.")
        return output.reply(ended.code)
