"""An agent that is a model and a brief: it is asked again after each round of tool calls, until it replies."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import httpx2

from casereplay.agents.live_trial import AgentDriver, LiveTrial, ModelCallContext, Reply, UnfinishedTrialError
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import Provider
from casereplay.model.base import Json, compact
from casereplay.model.errors import OutageError
from casereplay.model.recording import as_sent
from casereplay.model.scene import Case
from casereplay.sandbox.arguments import to_json


class ToolRequest(NamedTuple):
    """A tool call that a model asks for."""

    id: str
    tool: object
    arguments: dict[str, Json]
    garbled: str | None


class ToolResult(NamedTuple):
    id: str
    text: str
    is_error: bool = False


class ModelTurn(NamedTuple):
    items: list[Json]
    """What it adds to the transcript. Garbled arguments are emptied there, since some servers fail on them."""
    text: str
    calls: list[ToolRequest]
    was_cut: bool
    """It ran into the limit on tokens."""


class ModelApi(Protocol):
    def send(self, transcript: list[Json], errand: ModelCallContext) -> httpx2.Response: ...

    def read(self, answer: Json) -> ModelTurn: ...

    def asked(self, call: ToolRequest) -> Json:
        """The transcript's item for a call that was made before an incident's starting step."""

    def results(self, calls: Sequence[ToolResult]) -> list[Json]:
        """The transcript's items for these results."""


class ModelAgent(AgentDriver):
    def __init__(self, plan: AgentPlan, api: ModelApi) -> None:
        self._api, self._provider, self._steps = api, Provider(plan), plan.agent.max_steps
        self._has_brief = plan.brief is not None
        is_forced = plan.agent.settings.get("tool_choice") in ("required", {"type": "any"})
        self._forced = " Its `tool_choice` never lets it reply." * is_forced

    def join(self, trial: LiveTrial) -> Reply:
        return partial(self._reply, trial, [])

    def _reply(self, trial: LiveTrial, transcript: list[Json], case: Case) -> str:
        # A model has no `case.now`, so the opening message says when it is.
        opening = json.dumps(
            {key: case.as_json()[key] for key in ("id", "now", "request")}, ensure_ascii=False, indent=2
        )
        is_recorded = trial.sandbox.recorded is not None
        if is_recorded and not transcript:
            transcript += self._context(case.messages)
        else:
            transcript.append({"role": "user", "content": case.messages[-1]["content"] if transcript else opening})
        for _ in range(self._steps):
            step = self.step(transcript, trial)
            transcript += step.items
            if step.was_cut and not step.calls:
                raise UnfinishedTrialError(
                    "The model's reply was cut off at its limit on tokens. Raise `max_tokens` in `settings`."
                )
            if not step.calls:
                return step.text
            made = [(c.id, trial.sandbox.call(c.tool, c.arguments, c.garbled)) for c in step.calls]
            shown = as_sent if is_recorded else compact
            transcript += self._api.results([ToolResult(name, shown(c.result), c.status != "ok") for name, c in made])
        raise UnfinishedTrialError(
            f"The model was still calling tools after {self._steps} steps, its `max_steps`.{self._forced}"
        )

    def _context(self, messages: Sequence[dict[str, Json]]) -> Iterator[Json]:
        """The agent's own brief takes the place of the recorded prompt."""
        for number, message in enumerate(messages):
            if message["role"] == "tool":
                yield self._api.asked(ToolRequest(f"call_{number}", message["tool"], message["arguments"], None))
                yield from self._api.results([ToolResult(f"call_{number}", message["content"])])
            elif message["content"].strip() and not (message["role"] == "system" and self._has_brief):
                yield message

    def step(self, transcript: list[Json], errand: ModelCallContext) -> ModelTurn:
        response = self._provider.ask(partial(self._api.send, transcript, errand), errand)
        if not response.is_success:
            raise UnfinishedTrialError(f"The model's endpoint refused a request: {self._provider.said(response)}")
        if errand.timer.left <= 0:
            raise errand.timer.expired()
        try:
            return self._api.read(to_json(response.json(), []))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise OutageError(f"The model's answer is not in its API's form: {self._provider.said(response)}") from None
