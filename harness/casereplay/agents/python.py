"""An agent that is a Python function, plain or async."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from casereplay.model.scene import Case
from casereplay.model.words import plain
from casereplay.sandbox.arguments import to_json, whole_text
from casereplay.sandbox.embedded import Tools


class PythonAgent:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def reply(self, case: Case, tools: Tools) -> str:
        reply = self._function(case, tools)
        if inspect.isawaitable(reply):
            reply = asyncio.run_coroutine_threadsafe(_awaited(reply), self._running_loop()).result()
        if inspect.isgenerator(reply) or inspect.isasyncgen(reply):
            raise TypeError("the agent is a generator; it should return its reply")
        unfit: list[str] = []
        value = to_json(reply, unfit)
        return whole_text(str(reply)) if unfit else plain(value)

    def wait_for_loop(self) -> None:
        """Returns once the event loop, if there is one, has shown that nothing blocks it."""
        if self._loop is not None:
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._loop).result()

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        """One loop serves all of a worker's trials, since an async client is tied to the loop that first used it."""
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_spin, args=(self._loop,), daemon=True).start()
            return self._loop


async def _awaited(reply: Awaitable[object]) -> object:
    return await reply


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two stop the loop. The task that raised one still reports it to its trial.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
