"""The parent's end of one worker process."""

import os
import pickle
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

from pydantic_core import from_json

from casereplay.model.base import Json
from casereplay.model.recent import RecentChunks
from casereplay.model.scene import ChunkSource, Scene
from casereplay.replay.setup import WorkerSetup
from casereplay.system.processes import how_it_ended, start_worker
from casereplay.user_code.watchdog import resident_bytes

PAUSE_SECONDS = 0.004
THREAD_NAME = "casereplay-link"


class WorkerEvent(NamedTuple):
    at: float
    link: "WorkerConnection"
    messages: list[list[Json]]


class WorkerConnection:
    """Threads do the reading and writing, so a worker that is stuck cannot block the parent."""

    def __init__(self, setup: WorkerSetup, lanes: int, events: "SimpleQueue[WorkerEvent]") -> None:
        self._family = start_worker()
        self._process = self._family.head
        self._outbox: SimpleQueue[Json] = SimpleQueue()
        self._outbox.put([lanes, setup.canonical()])
        self._held = RecentChunks()
        """Those that the worker holds."""
        self._last: Scene | None = None
        self.killed_at: float | None = None
        self.is_supplied = False
        """The worker has jobs to go on with, so its messages can be read many at a time."""
        threading.Thread(target=self._write, name=THREAD_NAME, daemon=True).start()
        threading.Thread(target=self._read, args=(events,), name=THREAD_NAME, daemon=True).start()

    def send(self, jobs: Iterable[tuple[int, Scene, bool]], chunks: ChunkSource) -> None:
        """Each job's number and scene, and whether it must wait for a lane."""
        if batch := [(number, is_early, self._news(scene, chunks)) for number, scene, is_early in jobs]:
            self._outbox.put(batch)

    def _news(self, scene: Scene, chunks: ChunkSource) -> Json:
        if scene is self._last:
            return None
        self._last = scene
        new = {name: chunks(name) for name in scene.tables.values() if not self._held.get(name)}
        dropped = [old for name, chunk in new.items() for old in self._held.add(name, chunk)]
        return scene.model_dump_json(), {name: chunk.text for name, chunk in new.items()}, dropped

    def resident_bytes(self) -> int:
        return resident_bytes(self._process.pid)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def kill(self) -> None:
        if self.killed_at is None:
            self.killed_at = time.monotonic()
            self._family.kill()

    def close(self) -> str:
        """Ends the worker and its children, and says how it ended."""
        self.kill()
        self._outbox.put(None)
        return how_it_ended(self._family.clear_away())

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            while (message := self._outbox.get()) is not None:
                pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()

    def _read(self, events: "SimpleQueue[WorkerEvent]") -> None:
        assert self._process.stdout is not None
        unended = bytearray()
        messages: list[list[Json]] = []
        # The worker runs the user's code, so what it sends is JSON and never a pickle.
        with suppress(ValueError), self._process.stdout as pipe:
            while data := os.read(pipe.fileno(), 65_536):
                now = time.monotonic()
                *lines, rest = data.split(b"\n")
                if lines:
                    lines[0], unended = bytes(unended + lines[0]), bytearray()
                    messages.extend(map(from_json, lines))
                    events.put(WorkerEvent(now, self, messages))
                    messages = []
                unended += rest
                if self.is_supplied and len(data) < 32_768:
                    time.sleep(PAUSE_SECONDS)
        events.put(WorkerEvent(time.monotonic(), self, [*messages, ["gone"]]))
