"""A model behind OpenAI's SDK: Chat Completions, which local servers speak, or Responses."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import httpx2
import openai

from casereplay.agents.environment import headers_of, key_of
from casereplay.agents.live_trial import AgentDriver, ModelCallContext
from casereplay.agents.model import ModelAgent, ModelTurn, ToolRequest, ToolResult
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import SDK_CLIENT, broken_off, timeout_of
from casereplay.model.base import Json, compact
from casereplay.sandbox.arguments import read_arguments
from casereplay.sandbox.trial_sandbox import ToolRuntime


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    agent, url = plan.agent, httpx2.URL(plan.endpoint)
    with openai.OpenAI(
        api_key=key_of(agent)[1],
        base_url=url.copy_with(query=None),
        default_query=dict(url.params),
        default_headers=headers_of(agent),
        max_retries=0,  # its own waits would count against the agent
        http_client=openai.DefaultHttpxClient(**SDK_CLIENT),
    ) as client:
        yield ModelAgent(
            plan, (ResponsesApi if agent.api == "responses" else ChatCompletionsApi)(client, plan, bench.schemas())
        )


def _sent(create: Callable[..., Json], plan: AgentPlan, errand: ModelCallContext, **request: Json) -> httpx2.Response:
    given = {name: value for name, value in request.items() if value}
    try:
        answer = create(
            model=plan.agent.openai, store=False, extra_body=plan.agent.settings, timeout=timeout_of(errand), **given
        )
    except openai.APIStatusError as fault:
        return fault.response
    except openai.APIConnectionError as fault:
        raise broken_off(fault.__cause__, errand) from None
    response: httpx2.Response = answer.http_response
    return response


def _wanted(call: dict[str, Json], id_key: str, function: dict[str, Json]) -> ToolRequest:
    """Also mends the call in place, into a form that any server takes back."""
    arguments, garbled = read_arguments(function.get("arguments"))
    function["arguments"] = (
        function["arguments"] if arguments and isinstance(function["arguments"], str) else compact(arguments)
    )
    call[id_key] = call.get(id_key) or f"call_{secrets.token_hex(8)}"
    return ToolRequest(call[id_key], function["name"], arguments, garbled)


class ChatCompletionsApi:
    def __init__(self, client: openai.OpenAI, plan: AgentPlan, schemas: list[Json]) -> None:
        self._create, self._plan = client.chat.completions.with_raw_response.create, plan
        self._tools = [{"type": "function", "function": schema} for schema in schemas]
        self._opening = [{"role": "system", "content": plan.brief}] if plan.brief else []

    def send(self, transcript: list[Json], errand: ModelCallContext) -> httpx2.Response:
        return _sent(self._create, self._plan, errand, messages=[*self._opening, *transcript], tools=self._tools)

    def read(self, answer: Json) -> ModelTurn:
        # Other keys go back too: some servers need their reasoning returned with the results.
        message = {
            key: value for key, value in answer["choices"][0]["message"].items() if value and key != "annotations"
        }
        calls = [_wanted(call, "id", call["function"]) for call in message.get("tool_calls", ())]
        content = message.get("content") or message.get("refusal") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        return ModelTurn(
            [{"role": "assistant", "content": None if calls else "", **message}],
            text,
            calls,
            answer["choices"][0].get("finish_reason") == "length",
        )

    def asked(self, call: ToolRequest) -> Json:
        function = {"name": call.tool, "arguments": compact(call.arguments)}
        return {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}

    def results(self, calls: Sequence[ToolResult]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": call.text} for call in calls]


class ResponsesApi:
    def __init__(self, client: openai.OpenAI, plan: AgentPlan, schemas: list[Json]) -> None:
        self._create, self._plan = client.responses.with_raw_response.create, plan
        # Strict mode is this API's default, and would make every optional parameter required.
        self._tools = [{"type": "function", "strict": False, **schema} for schema in schemas]

    def send(self, transcript: list[Json], errand: ModelCallContext) -> httpx2.Response:
        # With nothing stored, a model's reasoning can come back to it only through the transcript.
        kept = ["reasoning.encrypted_content"]
        brief = self._plan.brief
        return _sent(
            self._create, self._plan, errand, input=transcript, instructions=brief, tools=self._tools, include=kept
        )

    def read(self, answer: Json) -> ModelTurn:
        items = list(answer["output"])
        calls = [_wanted(item, "call_id", item) for item in items if item["type"] == "function_call"]
        parts = (part for item in items if item["type"] == "message" for part in item["content"])
        return ModelTurn(
            items,
            "".join(part.get("text") or part.get("refusal") or "" for part in parts),
            calls,
            answer.get("status") == "incomplete",
        )

    def asked(self, call: ToolRequest) -> Json:
        return {"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": compact(call.arguments)}

    def results(self, calls: Sequence[ToolResult]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": call.text} for call in calls]
