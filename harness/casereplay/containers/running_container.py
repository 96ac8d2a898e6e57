"""Makes, starts and removes a container whose input and output this process holds."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from queue import Empty, SimpleQueue

import docker
from docker.errors import APIError

from casereplay.containers.client import as_outage, describe_error, remove_container
from casereplay.containers.interrupts import uninterrupted
from casereplay.containers.streams import Streams
from casereplay.model.base import Json
from casereplay.model.errors import OutageError

POLL_SECONDS = 0.05
SHORT_POLL_SECONDS = 0.01
ENGINE_SECONDS = 60
"""How long the engine may take over one step, before that counts as an outage."""
_THREAD_END_SECONDS = 5
_READ_AHEAD_BYTES = 16 * 2**20
"""Soon after a container exits, the engine drops the output that it still holds. So this much is read ahead of a slow
caller. Any more waits in the container, so that a flood cannot fill this process's memory."""
_OVERHEAD_BYTES_PER_PIECE = 100


class StartError(OutageError):
    """The engine would not start a container. Before the first trial, this is reported as a problem with the image."""

    def __init__(self, why: str) -> None:
        super().__init__(f"The container engine could not start a container: {why}.")
        self.why = why


class RunningContainer:
    """A running container, and the threads that wait on its streams."""

    def __init__(self, container: str, streams: Streams) -> None:
        self.id = container
        self.streams = streams
        self._threads: list[threading.Thread] = []
        self._is_closed = threading.Event()
        self._pieces: SimpleQueue[tuple[int, bytes] | OSError | None] = SimpleQueue()
        self._bytes_taken = 0

    def spawn(self, job: Callable[[], None]) -> None:
        """Runs a job on a thread, which `close` waits for."""
        thread = threading.Thread(target=job, daemon=True)
        self._threads.append(thread)
        thread.start()

    def output(self) -> Iterator[tuple[int, bytes] | None]:
        """Yields the pieces of `Streams.output`, and None for each moment of silence, so that the caller can stop."""
        self.spawn(self._read_ahead)
        while True:
            try:
                piece = self._pieces.get(timeout=POLL_SECONDS)
            except Empty:
                yield None
                continue
            if piece is None:
                return
            if isinstance(piece, OSError):
                reason = describe_error(piece)
                raise OutageError(f"The container engine failed while passing on an agent's output: {reason}.")
            self._bytes_taken += len(piece[1]) + _OVERHEAD_BYTES_PER_PIECE
            yield piece

    def close(self) -> None:
        self._is_closed.set()
        self.streams.hang_up()
        for thread in self._threads:
            thread.join(timeout=_THREAD_END_SECONDS)
        self.streams.close()

    def _read_ahead(self) -> None:
        """Queues the container's output. The last item is None, or the error that ended the output."""
        bytes_read = 0
        try:
            for stream, data in self.streams.output():
                self._pieces.put((stream, data))
                bytes_read += len(data) + _OVERHEAD_BYTES_PER_PIECE
                while bytes_read - self._bytes_taken > _READ_AHEAD_BYTES and not self._is_closed.is_set():
                    self._is_closed.wait(SHORT_POLL_SECONDS)
                if self._is_closed.is_set():
                    break
            self._pieces.put(None)
        except OSError as error:
            self._pieces.put(error)


@contextmanager
def started(api: docker.APIClient, config: Json) -> Iterator[RunningContainer]:
    """Runs a container for the length of the block, and then removes it. `config` is in the engine's own format."""
    with ExitStack() as cleanup:
        with as_outage("making a container"):
            with uninterrupted():
                container = api.create_container_from_config(config)["Id"]  # type: ignore[no-untyped-call]
                cleanup.callback(_remove, api, container)
            # The streams are closed before the removal, which would otherwise wait for output that nobody reads.
            running = RunningContainer(container, Streams.attach(api, container))
            cleanup.enter_context(closing(running))
            try:
                api.start(container)
            except APIError as error:
                raise StartError(describe_error(error)) from error
        yield running


def _remove(api: docker.APIClient, container: str) -> None:
    with uninterrupted(), as_outage("removing a container"):
        remove_container(api, container)
