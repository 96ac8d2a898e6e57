"""One model endpoint: what its faults mean for a trial and for the run, and what its answers cost."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress

import httpx2

from casereplay.agents.environment import Secrets, key_of
from casereplay.agents.live import LiveTrial
from casereplay.agents.plan import Plan
from casereplay.agents.retrying import BusyError, may_pass, retried
from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.usage import Usage
from casereplay.model.words import quoted

_CONNECT_SECONDS = 10
_FALSE_STARTS = 3
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)


def timeout_of(trial: LiveTrial) -> httpx2.Timeout:
    if (left := trial.timer.left) <= 0:
        raise trial.timer.expired()
    return httpx2.Timeout(left, connect=min(left, _CONNECT_SECONDS))


def broken_off(fault: BaseException | None, trial: LiveTrial) -> Exception:
    """A model that is slow to answer uses up the agent's time. One that cannot be reached does not."""
    if isinstance(fault, httpx2.ReadTimeout | httpx2.WriteTimeout):
        return trial.timer.expired()
    return BusyError(f"no answer ({type(fault).__name__}: {fault}).")


class Provider:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._secrets = plan, Secrets(plan.agent)
        self._refusals: int | None = 0
        """None once any request has been answered."""

    def ask(self, send: Callable[[], httpx2.Response], trial: LiveTrial) -> httpx2.Response:
        """The answer, or a refusal of this request alone. What would meet every request is raised."""

        def once() -> httpx2.Response:
            response = send()
            if may_pass(response.status_code):
                raise BusyError(self.said(response), response.headers)
            if response.is_success:
                parts = _parts(response)
                if not parts or any(part.get("error") or part.get("type") == "error" for part in parts):
                    raise BusyError(f"it gave no model's answer: {self.said(response)}")
                trial.used(_usage(parts))
            return response

        response = retried(once, trial, self._plan.agent.retries, f"The model at {self._plan.profile.endpoint}")
        if response.is_success:
            self._refusals = None
            return response
        if self._refusals is not None:
            self._refusals += 1
        problem = f"{self._plan.place}: {self._plan.profile.endpoint} answered {self.said(response)}"
        if response.status_code in (401, 402) or (response.status_code == 403 and self._refusals):
            raise InputError(problem, f"Check the key in {key_of(self._plan.agent)[0]}, and what it may use.")
        if self._refusals and (self._refusals >= _FALSE_STARTS or response.status_code == 404 or response.is_redirect):
            raise InputError(problem, "Check the model's name, `base_url` and the settings that it is sent.")
        return response

    def said(self, response: httpx2.Response) -> str:
        text = response.text
        with suppress(ValueError, LookupError, TypeError):
            text = str(response.json()["error"]["message"])
        return f"HTTP {response.status_code}, {quoted(self._secrets.hidden(' '.join(text.split())), most=300)}."


def _parts(response: httpx2.Response) -> list[dict[str, Json]]:
    """The answer's JSON; or, of a stream, each event's, and the message or response inside it."""
    texts = [response.text]
    if "text/event-stream" in response.headers.get("content-type", ""):
        texts = [line.removeprefix("data:") for line in response.text.split("\n") if line.startswith("data:")]
    parts = []
    for text in texts:
        with suppress(ValueError, RecursionError, AttributeError):
            event = json.loads(text)
            parts += [part for part in (event, event.get("message"), event.get("response")) if isinstance(part, dict)]
    return parts


def _usage(parts: Iterable[dict[str, Json]]) -> Usage:
    """Reads all three APIs. A stream's later counts replace its earlier ones."""
    models, counts = set(), dict[str, int]()
    for part in parts:
        models |= {part["model"]} if isinstance(part.get("model"), str) and part["model"] else set()
        usage = part["usage"] if isinstance(part.get("usage"), dict) else {}
        for section in (usage, usage.get("prompt_tokens_details"), usage.get("input_tokens_details")):
            if isinstance(section, dict):
                counts |= {name: n for name, n in section.items() if isinstance(n, int) and n >= 0}

    def total(*names: str) -> int:
        return sum(counts.get(name, 0) for name in names)

    # OpenAI counts cached tokens within the input, and Anthropic beside it.
    sent = total("prompt_tokens") or total("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(
        models=tuple(sorted(model.encode(errors="replace").decode() for model in models)),
        answers=1,
        uncounted=int(not sent),
        input_tokens=sent,
        cached_tokens=min(sent, total("cached_tokens") or total("cache_read_input_tokens")),
        output_tokens=total("completion_tokens") or total("output_tokens"),
    )
