"""One model endpoint: what its faults mean for a trial and for the run, and what its answers cost."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import httpx2

from casereplay.agents.environment import key_of
from casereplay.agents.live_trial import ModelCallContext, UnfinishedTrialError, too_long
from casereplay.agents.plan import AgentPlan
from casereplay.agents.retries import RetryableError, may_pass, retried
from casereplay.agents.secrets import agent_secrets
from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.usage import Usage
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked
from casereplay.privacy.secret_values import remember

_CONNECT_SECONDS = 10
_FALSE_STARTS = 3
_IN_A_ROW = 20
_OF_CONTENT = re.compile("moderation|flagged|content", re.IGNORECASE)
_OF_MONEY = re.compile("credit balance|billing|usage limit", re.IGNORECASE)
CLIENT: Json = {
    "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100),
    # A proxy that the environment names cannot reach this machine's loopback, and would be handed the case.
    "mounts": dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]")),
    "follow_redirects": False,
}
"""The settings of every HTTP client."""


def most_body() -> int:
    """The bytes of an answer that are read. JSON may spell a character in twelve, and has more than the reply."""
    return 12 * SizeLimit.REPLY.most + 1_000_000


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        room = most_body()
        for part in self._stream:
            if (room := room - len(part)) < 0:
                raise too_long()
            yield part

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Bounded(response.stream)


SDK_CLIENT: Json = CLIENT | {"event_hooks": {"response": [_bound]}}
"""An SDK would read an answer to its end, however long."""


def timeout_of(errand: ModelCallContext) -> httpx2.Timeout:
    if (left := errand.timer.left) <= 0:
        raise errand.timer.expired()
    return httpx2.Timeout(left, connect=min(left, _CONNECT_SECONDS))


def broken_off(fault: BaseException | None, errand: ModelCallContext) -> Exception:
    """A model that is slow to answer uses up the agent's time. One that cannot be reached does not."""
    if isinstance(fault, UnfinishedTrialError):
        return fault
    if isinstance(fault, httpx2.ReadTimeout | httpx2.WriteTimeout):
        return errand.timer.expired()
    return RetryableError(f"no answer ({type(fault).__name__}: {fault}).")


class Provider:
    def __init__(self, plan: AgentPlan) -> None:
        self._plan = plan
        remember(agent_secrets(plan.agent))
        self._refusals, self._was_answered = 0, False

    def ask(self, send: Callable[[], httpx2.Response], errand: ModelCallContext) -> httpx2.Response:
        """The answer, or a refusal of this request alone. What would meet every request is raised."""

        def once() -> httpx2.Response:
            response = send()
            if may_pass(response.status_code):
                raise RetryableError(self.said(response), response.headers)
            if response.is_success:
                parts = _parts(response)
                if not parts or any(part.get("error") or part.get("type") == "error" for part in parts):
                    raise RetryableError(f"it gave no model's answer: {self.said(response)}")
                errand.used(_usage(parts))
            return response

        response = retried(once, errand, self._plan.agent.retries, f"The model at {self._plan.profile.endpoint}")
        self._was_answered |= response.is_success
        self._refusals = 0 if response.is_success else self._refusals + 1
        status, said = response.status_code, "" if response.is_success else self.said(response)
        problem = f"{self._plan.place}: {self._plan.profile.endpoint} answered {said}"
        if status in (401, 402) or (status == 403 and not _OF_CONTENT.search(said)) or _OF_MONEY.search(said):
            raise InputError(problem, f"Check the key in {key_of(self._plan.agent)[0]}, and what it may use.")
        if (
            status == 404
            or response.is_redirect
            or self._refusals >= (_IN_A_ROW if self._was_answered else _FALSE_STARTS)
        ):
            raise InputError(problem, "Check the model's name, `base_url` and the settings that it is sent.")
        return response

    def said(self, response: httpx2.Response) -> str:
        text = response.text
        with suppress(ValueError, LookupError, TypeError):
            text = str(response.json()["error"]["message"])
        return f"HTTP {response.status_code}, {quoted(masked(' '.join(text.split())), most=300)}."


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
