"""Runs the async agents of all of a worker's trials on one event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any
from weakref import WeakKeyDictionary

_BLOCKED_SECONDS = 0.25


class SharedEventLoop:
    """An event loop on its own thread. Trials share it, because an async client is tied to the first loop it used."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._task_contexts: WeakKeyDictionary[asyncio.Task[Any], Context] = WeakKeyDictionary()
        """The context in which each task was made, which shows the trial that it belongs to."""
        self._loop.set_task_factory(self._create_task)
        threading.Thread(target=self._run_forever, daemon=True).start()

    def run(self, awaitable: Awaitable[object]) -> object:
        """Runs the awaitable on the loop, and blocks the calling thread until it has a result."""
        return asyncio.run_coroutine_threadsafe(_await(awaitable), self._loop).result()

    def wait_until_responsive(self, report_blocker: Callable[[Context], None]) -> None:
        """Returns once the loop has run a callback. Until then it reports the context of the task that blocks it."""
        has_responded = threading.Event()
        self._loop.call_soon_threadsafe(has_responded.set)
        while not has_responded.wait(_BLOCKED_SECONDS):
            task = asyncio.current_task(self._loop)
            if task and task in self._task_contexts:
                report_blocker(self._task_contexts[task])

    def _create_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._task_contexts[task] = copy_context()
        return task

    def _run_forever(self) -> None:
        while True:
            # asyncio lets these two stop the loop. The task that raised one still reports it to its trial.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()


async def _await(awaitable: Awaitable[object]) -> object:
    return await awaitable
