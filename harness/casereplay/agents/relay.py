"""A confined agent's one way to a model. The relay holds the key, so the agent never has it."""

import json
from collections.abc import Mapping

import httpx2
from starlette.responses import JSONResponse, Response

from casereplay.agents.environment import headers_of, key_of
from casereplay.agents.live_trial import LiveTrial, UnfinishedTrialError
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import Provider, broken_off, timeout_of
from casereplay.agents.secrets import sent_secrets
from casereplay.model.agent import BEYOND_THE_SCENE
from casereplay.model.base import Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.words import listed
from casereplay.privacy.secret_masks import without_values
from casereplay.sandbox.trial_sandbox import GatewayAccess

_PATHS = {"openai": ("chat/completions", "responses", "embeddings"), "anthropic": ("v1/messages",)}
"""Files, batches and the like are left out: they would let one trial leave something for another."""
_PASSED_ON = ("accept", "anthropic-version", "anthropic-beta")
_OWN_TOOLS = (None, "function", "custom")
_FETCHED = ("url", "image_url", "file_url")


def relay_environment(provider: str | None, access: GatewayAccess) -> dict[str, str]:
    """The SDKs' usual variables, so that the agent needs no change. Its key is the trial's token."""
    prefix = (provider or "").upper()
    return {f"{prefix}_BASE_URL": f"{access.gateway}/relay", f"{prefix}_API_KEY": access.token} if provider else {}


class ModelRelay:
    def __init__(self, plan: AgentPlan, client: httpx2.Client) -> None:
        self._client = client
        self._provider = Provider(plan)
        self._secrets = [secret.value for secret in sent_secrets(plan.agent)]
        self._endpoint, self._paths = httpx2.URL(plan.endpoint), _PATHS[plan.agent.relay or ""]
        variable, key = key_of(plan.agent)
        is_bearer = plan.agent.relay == "openai" or variable == "ANTHROPIC_AUTH_TOKEN"
        self._headers = httpx2.Headers({"authorization": f"Bearer {key}"} if is_bearer else {"x-api-key": key})
        self._headers.update({"content-type": "application/json", **headers_of(plan.agent)})

    def answer(self, trial: LiveTrial, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        if method != "POST" or path not in self._paths:
            return _refusal(404, f"The relay passes on only a POST to {listed(self._paths)}.")
        try:
            request = json.loads(body)
            beyond = _beyond_the_scene(request)
        except (ValueError, RecursionError, AttributeError, TypeError):
            return _refusal(400, "The request is not a JSON object in the API's form.")
        if beyond:
            return _refusal(403, f"The relay does not pass on {beyond}, with which a model reaches past the scene.")
        if path in ("chat/completions", "responses"):
            request["store"] = False
        url = self._endpoint.copy_with(path=f"{self._endpoint.path.rstrip('/')}/{path}")
        sent = {name: headers[name] for name in _PASSED_ON if name in headers and headers[name].isascii()}

        def send() -> httpx2.Response:
            try:
                # Written afresh, so that the provider reads what was checked, even where a key is given twice.
                content = json.dumps(request)
                return self._client.post(
                    url, content=content, headers={**sent, **self._headers}, timeout=timeout_of(trial)
                )
            except httpx2.HTTPError as fault:
                raise broken_off(fault, trial) from None

        try:
            response = self._provider.ask(send, trial)
        except UnfinishedTrialError as lost:
            return _refusal(504, str(lost))
        except (OutageError, InputError) as halt:
            # Whatever the agent did about an outage would be held against it.
            trial.halt, trial.sandbox.is_spent = halt, True
            return _refusal(503, "This trial is over.")
        kind = response.headers.get("content-type")
        return Response(without_values(response.text, self._secrets), response.status_code, media_type=kind)


def _beyond_the_scene(request: dict[str, Json]) -> str | None:
    keys = [key for key in sorted(BEYOND_THE_SCENE) if request.get(key) not in (None, False)]
    hosted = [f"the tool {tool['type']}" for tool in request.get("tools") or () if tool.get("type") not in _OWN_TOOLS]
    fetched = ["an address to fetch"] * _has_address([request.get("messages"), request.get("input")])
    return next(iter([*keys, *hosted, *fetched]), None)


def _has_address(value: Json) -> bool:
    """In an image or a document. The arguments of an earlier tool call are data, and nothing fetches those."""
    if isinstance(value, dict) and value.get("type") != "tool_use":
        given = [value[key] for key in _FETCHED if isinstance(value.get(key), str)]
        return any(not url.startswith("data:") for url in given) or _has_address(list(value.values()))
    return isinstance(value, list) and any(map(_has_address, value))


def _refusal(status: int, problem: str) -> Response:
    return JSONResponse(
        {"error": {"type": "casereplay_relay", "message": problem}}, status, {"x-should-retry": "false"}
    )
