"""An agent that is a running service: it is posted the case, calls the gateway, and answers with the reply."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from casereplay.agents.environment import headers_of
from casereplay.agents.live_trial import AgentDriver, LiveTrial, Reply, UnfinishedTrialError, too_long
from casereplay.agents.plan import AgentPlan
from casereplay.agents.provider import CLIENT, most_body, timeout_of
from casereplay.agents.retries import RetryableError, retried
from casereplay.model.errors import InputError
from casereplay.model.scene import Case
from casereplay.model.words import plain, quoted
from casereplay.privacy.secret_masks import masked
from casereplay.sandbox.gateway.server import Gateway
from casereplay.sandbox.trial_sandbox import GatewayAccess, ToolRuntime


@contextmanager
def started(plan: AgentPlan, bench: ToolRuntime) -> Iterator[AgentDriver]:
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # one would carry a session from trial to trial
    with httpx2.Client(headers=headers_of(plan.agent), cookies=no_cookies, **CLIENT) as client:
        yield ServiceAgent(plan, Gateway(bench, plan.agent.gateway, plan.place), client)


class ServiceAgent(AgentDriver):
    def __init__(self, plan: AgentPlan, gateway: Gateway, client: httpx2.Client) -> None:
        self._plan, self._gateway, self._client = plan, gateway, client
        self._was_reached = False

    def join(self, trial: LiveTrial) -> Reply:
        access, who = self._gateway.admit(trial.sandbox), f"The service at {self._plan.profile.target}"
        return lambda case: retried(partial(self._post, case, access, trial), trial, self._plan.agent.retries, who)

    def _post(self, case: Case, access: GatewayAccess, trial: LiveTrial) -> str:
        sent = case.as_json() | {"mcp_url": access.mcp_url, "base_url": access.base_url, "token": access.token}
        calls, body, place = trial.sandbox.calls_made, bytearray(), self._plan.place
        try:
            with self._client.stream(
                "POST", str(self._plan.agent.http), json=sent, timeout=timeout_of(trial)
            ) as response:
                for part in response.iter_bytes():
                    body += part
                    if len(body) > most_body():
                        raise too_long()
                    timeout_of(trial)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as fault:
            if self._was_reached:
                raise RetryableError(f"no answer ({fault}).") from None
            problem = f"{place}: nothing answers at {self._plan.profile.target}: {fault}."
            raise InputError(problem, "Start the service, or mend its address.") from None
        except httpx2.TimeoutException:
            raise trial.timer.expired() from None
        except httpx2.HTTPError as fault:
            raise UnfinishedTrialError(f"The service broke off its answer: {fault}") from None
        text = body.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        if response.is_success:
            self._was_reached = True
            return _reply_in(text, response.headers.get("content-type", ""))
        said = f"HTTP {response.status_code}, {quoted(masked(' '.join(text.split())), most=300)}."
        # Once it has called a tool, posting again would have it act twice.
        if trial.sandbox.calls_made == calls:
            if response.status_code in (429, 502, 503, 504):
                raise RetryableError(said, response.headers)
            if response.status_code == 401 or (not self._was_reached and response.status_code < 500):
                raise InputError(f"{place}: the service answered {said}", "Check its address and `headers`.")
        self._was_reached = True
        raise UnfinishedTrialError(f"The service answered {said}")


def _reply_in(text: str, content_type: str) -> str:
    """JSON with a `reply`, or a JSON text; anything else is the reply as it stands."""
    with suppress(ValueError, RecursionError):
        match json.loads(text) if "json" in content_type or text.startswith("{") else None:
            case {"reply": reply} | str(reply):
                return plain(reply)
    return text
