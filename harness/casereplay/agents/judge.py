"""A model that is asked one question, with no tools."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from casereplay.agents import started
from casereplay.agents.live_trial import ModelCallContext, TrialTimer, UnfinishedTrialError
from casereplay.agents.model import ModelAgent
from casereplay.agents.plan import AgentPlan
from casereplay.model.errors import InputError, OutageError
from casereplay.model.usage import Usage
from casereplay.privacy.secret_masks import masked, masked_prose
from casereplay.sandbox.trial_sandbox import ToolRuntime


class JudgeAnswer(NamedTuple):
    text: str = ""
    usage: Usage = Usage()
    fault: str | None = None


@contextmanager
def judging(plan: AgentPlan) -> Iterator[Callable[[str], JudgeAnswer]]:
    """The function may be called from several threads. After an outage that lasts, it asks no more."""
    halts: list[str] = []
    with started(plan, ToolRuntime({}, (), 0)) as model:

        def ask(record: str) -> JudgeAnswer:
            assert isinstance(model, ModelAgent)
            used: list[Usage] = []
            if halts:
                return JudgeAnswer(fault=halts[0])
            try:
                errand = ModelCallContext(TrialTimer(plan.agent.timeout, lambda _: None), used.append)
                step = model.step([{"role": "user", "content": record}], errand)
            except UnfinishedTrialError as lost:
                return JudgeAnswer(fault="it did not answer in time" if lost.status == "timeout" else masked(str(lost)))
            except (OutageError, InputError) as halt:
                halts.append(masked(str(halt)).replace("\n", " "))
                return JudgeAnswer(fault=halts[0])
            return JudgeAnswer(masked_prose(step.text), sum(used, Usage()))

        yield ask
