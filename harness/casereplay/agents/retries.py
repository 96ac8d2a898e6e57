"""Waits out rate limits and outages, a bounded number of times, with the agent's timer stopped."""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from casereplay.agents.live_trial import ModelCallContext
from casereplay.model.errors import OutageError
from casereplay.model.usage import Usage
from casereplay.model.words import count

T = TypeVar("T")
_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 300


class RetryableError(Exception):
    """A fault that may pass."""

    def __init__(self, problem: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(problem)
        self.retry_after = _retry_after(headers or {})


def may_pass(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retried(send: Callable[[], T], errand: ModelCallContext, retries: int, who: str) -> T:
    failures = 0
    while True:
        began = time.monotonic()
        try:
            return send()
        except RetryableError as busy:
            if busy.retry_after > _LONGEST_WAIT:
                raise OutageError(f"{who} asks for a wait of {busy.retry_after:,.0f} s: {busy}") from None
            if failures == retries or errand.is_over():
                raise OutageError(f"{who} failed {count(failures + 1, 'time')} running: {busy}") from None
            # The jitter keeps trials that were refused together from coming back together.
            backoff = min(_FIRST_WAIT * 2**failures, _LONGEST_BACKOFF) * random.uniform(1, 1.25)
            with errand.timer.stopped(since=began):
                time.sleep(max(busy.retry_after, backoff))
            errand.used(Usage(retries=1, waited=round(time.monotonic() - began, 3)))
        failures += 1


def _retry_after(headers: Mapping[str, str]) -> float:
    asked = [0.0]
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            asked.append(float(headers.get(name, "")) * unit)
    with suppress(ValueError, OverflowError):
        asked.append(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return max(asked)
