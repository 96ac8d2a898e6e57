"""Waits out rate limits and outages, a limited number of times, with the agent's timer paused."""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TypeVar

from casereplay.agents.live_trial import ModelCallContext
from casereplay.model.errors import OutageError
from casereplay.model.usage import Usage
from casereplay.model.words import count

T = TypeVar("T")
_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_MAX_JITTER = 1.25
_MAX_REQUESTED_WAIT_SECONDS = 300
_RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)


class RetryableError(Exception):
    """A request failed in a way that may not happen again. The response's headers may say how long to wait."""

    def __init__(self, problem: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(problem)
        self.retry_after = _requested_wait(headers or {})


def is_retryable(status: int) -> bool:
    return status in _RETRYABLE_CLIENT_ERRORS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def send_with_retries(send: Callable[[], T], context: ModelCallContext, *, retries: int, server: str) -> T:
    """Calls `send` until it raises no `RetryableError`, or else raises `OutageError`.

    `server` is the subject of that error's message, such as "The model at URL".
    """
    failures = 0
    while True:
        sent_at = time.monotonic()
        try:
            return send()
        except RetryableError as error:
            if error.retry_after > _MAX_REQUESTED_WAIT_SECONDS:
                raise OutageError(f"{server} asks for a wait of {error.retry_after:,.0f} s: {error}") from None
            if failures == retries or context.is_over():
                raise OutageError(f"{server} failed {count(failures + 1, 'time')} running: {error}") from None
            backoff = min(_FIRST_BACKOFF_SECONDS * 2**failures, _MAX_BACKOFF_SECONDS)
            # The jitter keeps trials that were refused together from coming back together.
            backoff *= random.uniform(1, _MAX_JITTER)
            with context.timer.pause(since=sent_at):
                time.sleep(max(error.retry_after, backoff))
            context.record_usage(Usage(retries=1, waited=round(time.monotonic() - sent_at, 3)))
        failures += 1


def _requested_wait(headers: Mapping[str, str]) -> float:
    """Returns the longest wait that the headers ask for. `Retry-After` may hold either seconds or a date."""
    retry_after = headers.get("retry-after", "")
    waits = [0.0]
    with suppress(ValueError):
        waits.append(float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        waits.append(float(retry_after))
    with suppress(ValueError, OverflowError):
        waits.append(parsedate_to_datetime(retry_after).timestamp() - time.time())
    return max(waits)
