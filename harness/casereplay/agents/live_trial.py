"""A trial while it runs, as every kind of agent sees it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from casereplay.model.errors import InputError, OutageError
from casereplay.model.limits import SizeLimit
from casereplay.model.scene import Case
from casereplay.model.trial import Status
from casereplay.model.usage import Usage
from casereplay.sandbox.trial_sandbox import Sandbox

Reply: TypeAlias = Callable[[Case], str]


class UnfinishedTrialError(Exception):
    """The agent did not finish. It costs this trial alone."""

    def __init__(self, problem: str, status: Status = "error") -> None:
        super().__init__(problem)
        self.status = status


def too_late(timeout: float) -> str:
    return f"The agent did not finish within its timeout of {timeout:g} s."


def too_long() -> UnfinishedTrialError:
    return UnfinishedTrialError(f"The agent's reply {SizeLimit.REPLY.overrun}.")


class TrialTimer:
    """The time that a trial has left. It stands still while the agent waits for something that is not its own."""

    def __init__(self, seconds: float, tell: Callable[[float | None], None]) -> None:
        """`tell` is given None when the timer stops, and the seconds left when it goes on."""
        self._seconds, self._tell = seconds, tell
        self._deadline = time.monotonic() + seconds
        self._holds, self._held_since, self._went_on = 0, 0.0, 0.0
        self._lock = threading.Lock()

    @property
    def left(self) -> float:
        with self._lock:
            return self._deadline - (self._held_since if self._holds else time.monotonic())

    def expired(self) -> UnfinishedTrialError:
        return UnfinishedTrialError(too_late(self._seconds), "timeout")

    @contextmanager
    def stopped(self, since: float | None = None) -> Iterator[None]:
        with self._lock:
            if not self._holds:
                self._held_since = max(since or time.monotonic(), self._went_on)
                self._tell(None)
            self._holds += 1
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1
                if not self._holds:
                    self._went_on = time.monotonic()
                    self._deadline += self._went_on - self._held_since
                    self._tell(self._deadline - self._went_on)


@dataclass
class ModelCallContext:
    """Whatever a model is being asked for."""

    timer: TrialTimer
    used: Callable[[Usage], None]
    """Told of each answer as it comes, so that a trial that is lost is still paid for."""

    def is_over(self) -> bool:
        return False


@dataclass
class LiveTrial(ModelCallContext):
    sandbox: Sandbox
    leftovers: ExitStack
    """Closed when the trial ends."""
    halt: OutageError | InputError | None = None
    """What the relay met, on a thread of its own, that stops the run."""

    def is_over(self) -> bool:
        return not self.sandbox.is_open

    def should_stop(self) -> bool:
        return self.timer.left <= 0 or self.sandbox.is_spent or self.halt is not None


class AgentDriver(Protocol):
    def join(self, trial: LiveTrial) -> Reply:
        """The function is called for the request, and again for each follow-up."""

    def wait_for_loop(self, blocked: Callable[[Context], None]) -> None:
        """Returns once the agent's event loop, if it has one in this process, has shown that nothing blocks it.

        Until then `blocked` is told, now and again, the context in which the task that is running was made.
        """
        return
