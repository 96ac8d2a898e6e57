"""The life of one attached container: made, started, listened to and removed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from queue import Empty, SimpleQueue

import docker
from docker.errors import APIError

from casereplay.containers.client import as_outage, reason, remove_container
from casereplay.containers.interrupts import uninterrupted
from casereplay.containers.streams import Streams
from casereplay.model.base import Json
from casereplay.model.errors import OutageError

POLL_SECONDS = 0.05
ENGINE_SECONDS = 60
# Soon after a container exits, the engine drops the output that it still holds. So a slow caller must not delay it.
_READ_AHEAD_BYTES = 16 * 2**20
_PIECE_BYTES = 100  # What Python adds to each piece, however short.


class StartError(OutageError):
    """The engine would not start a container. Before the first trial, that is put down to the image."""

    def __init__(self, why: str) -> None:
        super().__init__(f"The container engine could not start a container: {why}.")
        self.why = why


class RunningContainer:
    """A running container, and the threads that wait on its streams."""

    def __init__(self, container: str, streams: Streams) -> None:
        self.id, self.streams = container, streams
        self._threads: list[threading.Thread] = []
        self._over = threading.Event()

    def spawn(self, job: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=job, daemon=True))
        self._threads[-1].start()

    def output(self) -> Iterator[tuple[int, bytes] | None]:
        """Its output, with a None for each moment of silence. A flood waits in the container, not here."""
        pieces: SimpleQueue[tuple[int, bytes] | OSError | None] = SimpleQueue()
        taken = 0

        def read() -> None:
            given = 0
            try:
                for piece in self.streams.output():
                    pieces.put(piece)
                    given += len(piece[1]) + _PIECE_BYTES
                    while given - taken > _READ_AHEAD_BYTES and not self._over.wait(POLL_SECONDS / 5):
                        pass
                    if self._over.is_set():
                        break
                pieces.put(None)
            except OSError as fault:
                pieces.put(fault)

        self.spawn(read)
        while True:
            try:
                item = pieces.get(timeout=POLL_SECONDS)
            except Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, OSError):
                raise OutageError(f"The container engine failed while passing on an agent's output: {reason(item)}.")
            taken += len(item[1]) + _PIECE_BYTES
            yield item

    def close(self) -> None:
        self._over.set()
        self.streams.hang_up()
        for thread in self._threads:
            thread.join(timeout=5)
        self.streams.close()


@contextmanager
def started(api: docker.APIClient, config: Json) -> Iterator[RunningContainer]:
    def remove(container: str) -> None:
        with uninterrupted(), as_outage("removing a container"):
            remove_container(api, container)

    with ExitStack() as made:
        with as_outage("making a container"):
            with uninterrupted():
                container = api.create_container_from_config(config)["Id"]  # type: ignore[no-untyped-call]
                made.callback(remove, container)
            # Closed before the removal, which would wait for output that nobody is reading.
            running = made.enter_context(closing(RunningContainer(container, Streams(api, container))))
            try:
                api.start(container)
            except APIError as fault:
                raise StartError(reason(fault)) from fault
        yield running
