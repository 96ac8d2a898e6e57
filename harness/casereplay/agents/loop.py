"""One event loop for all of a worker's trials, since an async client is tied to the loop that first used it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any
from weakref import WeakKeyDictionary

_BLOCKED_SECONDS = 0.25


class SharedEventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._made_in: WeakKeyDictionary[asyncio.Task[Any], Context] = WeakKeyDictionary()
        self._loop.set_task_factory(self._task)
        threading.Thread(target=self._spin, daemon=True).start()

    def run(self, reply: Awaitable[object]) -> object:
        return asyncio.run_coroutine_threadsafe(_awaited(reply), self._loop).result()

    def wait(self, blocked: Callable[[Context], None]) -> None:
        turned = threading.Event()
        self._loop.call_soon_threadsafe(turned.set)
        while not turned.wait(_BLOCKED_SECONDS):
            if (task := asyncio.current_task(self._loop)) and task in self._made_in:
                blocked(self._made_in[task])

    def _task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._made_in[task] = copy_context()
        return task

    def _spin(self) -> None:
        while True:
            # asyncio lets these two stop the loop. The task that raised one still reports it to its trial.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


async def _awaited(reply: Awaitable[object]) -> object:
    return await reply
