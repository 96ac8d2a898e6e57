"""A model behind Anthropic's SDK."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anthropic
import httpx2

from casereplay.agents.environment import headers_of, key_of
from casereplay.agents.live_trial import AgentDriver, ModelCallContext
from casereplay.agents.model import ModelAgent, ModelTurn, ToolRequest, ToolResult
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import SDK_CLIENT, broken_off, timeout_of
from casereplay.model.base import Json
from casereplay.sandbox.arguments import read_arguments
from casereplay.sandbox.trial_sandbox import ToolRuntime

_MAX_TOKENS = 4096
"""The API has no default. `settings` outranks this one."""


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    (variable, key), url = key_of(plan.agent), httpx2.URL(plan.endpoint)
    is_token = variable == "ANTHROPIC_AUTH_TOKEN"
    with anthropic.Anthropic(
        api_key=None if is_token else key,
        auth_token=key if is_token else None,
        base_url=url.copy_with(query=None),
        default_query=dict(url.params),
        default_headers=headers_of(plan.agent),
        max_retries=0,  # its own waits would count against the agent
        open_telemetry=False,
        http_client=anthropic.DefaultHttpxClient(**SDK_CLIENT),
    ) as client:
        yield ModelAgent(plan, AnthropicMessagesApi(client, plan, bench.schemas()))


class AnthropicMessagesApi:
    def __init__(self, client: anthropic.Anthropic, plan: AgentPlan, schemas: list[Json]) -> None:
        self._client = client
        tools = [{"name": s["name"], "description": s["description"], "input_schema": s["parameters"]} for s in schemas]
        request = {
            "model": plan.agent.anthropic,
            "max_tokens": _MAX_TOKENS,
            "system": plan.brief,
            "tools": tools,
        }
        self._request: Json = {name: value for name, value in request.items() if value}
        self._request["extra_body"] = plan.agent.settings

    def send(self, transcript: list[Json], errand: ModelCallContext) -> httpx2.Response:
        # An incident's recorded prompt. This API takes none among the messages.
        prompt = "\n\n".join(item["content"] for item in transcript if item["role"] == "system")
        messages = [item for item in transcript if item["role"] != "system"]
        request = self._request | {"system": prompt} if prompt else self._request
        try:
            create = self._client.messages.with_raw_response.create
            response: httpx2.Response = create(messages=messages, timeout=timeout_of(errand), **request).http_response
        except anthropic.APIStatusError as fault:
            return fault.response
        except anthropic.APIConnectionError as fault:
            raise broken_off(fault.__cause__, errand) from None
        return response

    def read(self, answer: Json) -> ModelTurn:
        blocks, calls, was_cut = list(answer["content"]), [], answer.get("stop_reason") == "max_tokens"
        for block in (block for block in blocks if block["type"] == "tool_use"):
            block["input"], garbled = read_arguments(block.get("input"))
            # What is left of a call that was cut off can be valid, and yet not what the model meant.
            if was_cut and block is blocks[-1]:
                garbled = "they were cut off at `max_tokens`"
            calls.append(ToolRequest(block["id"], block["name"], block["input"], garbled))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        # The API takes back neither an empty message nor an empty text.
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        return ModelTurn([{"role": "assistant", "content": kept}] if kept else [], text, calls, was_cut)

    def asked(self, call: ToolRequest) -> Json:
        block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}
        return {"role": "assistant", "content": [block]}

    def results(self, calls: Sequence[ToolResult]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": c.id, "content": c.text, "is_error": c.is_error} for c in calls
        ]
        return [{"role": "user", "content": blocks}]
