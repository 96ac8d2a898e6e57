"""The parent's end of one worker process."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import NamedTuple

from casereplay.model.base import Digest, Json
from casereplay.model.scene import ChunkSource, Scene
from casereplay.processes import how_it_ended, start_worker
from casereplay.replay.setup import Setup

_HELD_CHARACTERS = 32_000_000
_HELD_CHUNKS = 256


class Event(NamedTuple):
    at: float
    link: "Link"
    message: list[Json]


class Link:
    """Threads do the reading and writing, so a worker that is stuck cannot block the parent."""

    def __init__(self, setup: Setup, lanes: int, events: "SimpleQueue[Event]") -> None:
        self._folder = TemporaryDirectory(prefix="casereplay-", ignore_cleanup_errors=True)
        self._family = start_worker(Path(self._folder.name))
        self._process = self._family.head
        self._outbox: SimpleQueue[Json] = SimpleQueue()
        self._outbox.put([lanes, setup.canonical()])
        self._held: dict[Digest, int] = {}
        """The size of each chunk that the worker holds, the one last used coming last."""
        self.killed_at: float | None = None
        threading.Thread(target=self._write, daemon=True).start()
        threading.Thread(target=self._read, args=(events,), daemon=True).start()

    def send(self, number: int, scene: Scene, chunks: ChunkSource) -> None:
        held, needed = self._held, set(scene.tables.values())
        new = {name: chunks(name).text for name in needed if name not in held}
        for name in needed:
            held[name] = len(new[name]) if name in new else held.pop(name)
        dropped = []
        while len(held) > len(needed) and (len(held) > _HELD_CHUNKS or sum(held.values()) > _HELD_CHARACTERS):
            dropped.append(next(iter(held)))
            del held[dropped[-1]]
        self._outbox.put([number, scene.model_dump_json(), new, dropped])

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
        code = self._process.wait()
        self._folder.cleanup()
        return how_it_ended(code)

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            while (message := self._outbox.get()) is not None:
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _read(self, events: "SimpleQueue[Event]") -> None:
        assert self._process.stdout is not None
        # The worker runs the user's code, so what it sends is JSON and never a pickle.
        with suppress(ValueError), self._process.stdout as pipe:
            for line in pipe:
                events.put(Event(time.monotonic(), self, json.loads(line)))
        events.put(Event(time.monotonic(), self, ["gone"]))
