"""A request to a model and its response, in any provider's shape."""

import json
import math
import re

from casereplay.model.base import Json
from casereplay.traces.events import Item, ModelExchange, TraceGap
from casereplay.traces.messages import is_message, read_definitions, read_messages
from casereplay.traces.values import Object, as_list, as_object, as_text, decoded, first, objects

_MESSAGES = ("messages", "input", "contents", "prompt", "prompts")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt")
# Only what steers the model is kept: the rest of a request is headers, addresses and the customer's own ids.
_SETTING = re.compile(
    r"temperature|(top|min)_[pk]|max_\w*(tokens|tool_calls)|seed|stop(_sequences)?|\w+_penalty|n|logit_bias|verbosity"
    r"|tool_choice|function_call|parallel_tool_calls|response_format|text|reasoning(_effort)?|thinking(_config)?"
    r"|output_(config|format)|truncation|tool_config|service_tier"
)
_UNSET: tuple[Json, ...] = (None, [], {}, "Infinity", "inf", math.inf)
_CHOICES = TraceGap("The model gave several answers to one request. The first is kept.")
_STORED = TraceGap("The request names a prompt that the provider keeps, and the trace does not hold it.")


def read_settings(given: Object) -> Object:
    named = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower(): _setting(key, value) for key, value in given.items()}
    kept = {key: value for key, value in named.items() if _SETTING.fullmatch(key) and value not in _UNSET}
    return {key: value for key, value in kept.items() if key != "text" or isinstance(value, dict)}


def _setting(key: str, value: Json) -> Json:
    """Langfuse writes numbers and flags as text."""
    is_literal = isinstance(value, str) and re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?", value)
    return json.loads(value) if is_literal and key != "stop" else decoded(value)


def read_exchange(request: Json, response: Json, parameters: Object | None = None) -> ModelExchange:
    """`parameters` are what the tracer keeps of the request apart from its messages."""
    body, reply = as_object(request), as_object(response)
    if is_message(body):
        body = {}
    echoed = reply if reply.get("object") == "response" else {}
    config = as_object(first(body, "config", "generationConfig", "generation_config", "inferenceConfig"))
    fields = {
        key: value
        for part in (echoed, parameters or {}, config, body)
        for key, value in part.items()
        if value is not None
    }
    stored = "id" in as_object(body.get("prompt"))
    messages = first(body | {"prompt": None} if stored else body, *_MESSAGES) if body else request
    exchange = ModelExchange(
        asked=[*read_messages(None if messages in ({}, "{}") else messages, "user"), *[_STORED] * stored],
        answer=read_response(response),
        model=as_text(first(fields, "model", "model_name", "modelId") or reply.get("model")),
        settings=read_settings(fields),
        tools=read_definitions(first(fields, "tools", "functions")),
        id=as_text(reply.get("id")),
        follows=as_text(fields.get("previous_response_id")),
    )
    add_prompt(exchange, first(fields, *_SYSTEM))
    return exchange


def add_prompt(exchange: ModelExchange, prompt: Json) -> None:
    """For a system prompt that is given apart from the messages. Some tracers give it in both places."""
    inner = decoded(prompt)
    if isinstance(inner, dict) and "parts" in inner:
        prompt = inner["parts"]
    elif objects(inner) and all("type" in block for block in objects(inner)):
        prompt = inner
    held = [said.key for said in exchange.prompt]
    exchange.asked[:0] = [item for item in read_messages(prompt, "system") if getattr(item, "key", None) not in held]


def read_response(response: Json) -> list[Item]:
    body = as_object(response)
    if is_message(body) or not body:
        calls = [call for call in objects(response) if "tool.name" in call or "function" in call]
        return read_messages({"role": "assistant", "tool_calls": calls} if calls else response or None, "assistant")
    if choices := as_list(first(body, "choices", "candidates", "generations")):
        choices = as_list(choices[0]) or choices
        best = as_object(choices[0])
        answer = first(best, "message", "content", "text") or None
        if isinstance(answer, dict) and not is_message(answer):
            answer = {"role": "assistant"} | answer
        return [*read_messages(answer, "assistant"), *[_CHOICES] * (len(choices) > 1)]
    if "tool_calls" in body or body.get("type") == "message" or isinstance(body.get("content"), list | str):
        return read_messages(body | {"role": "assistant"}, "assistant")
    if inner := first(body, "output", "messages", "message", "content", "completion"):
        return read_response(inner)
    if body.get("error") or body.get("object") or not any(body.values()):
        return []
    return read_messages(response, "assistant")


def read_outline(given: Json, returned: Json) -> ModelExchange:
    """What a span that is no call to a model was given, if that looks like a conversation."""
    body, result = as_object(given), as_object(returned)
    if body and not is_message(body):
        given = first(body, *_MESSAGES, "question", "query", "task", "message")
    if result and not is_message(result):
        returned = first(result, "messages", "output", "answer", "response", "reply")
    return ModelExchange(read_messages(given, "user"), read_messages(returned, "assistant"))
