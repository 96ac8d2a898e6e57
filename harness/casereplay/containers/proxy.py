"""The container that runs door.pl, and is the one way out of a cell."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import docker

from casereplay.containers.client import reason
from casereplay.containers.confinement import AgentContainerSpec, door_config
from casereplay.containers.running_container import ENGINE_SECONDS, POLL_SECONDS, RunningContainer, started
from casereplay.containers.tunnel import FINISH, ProxyProtocolError, Tunnel
from casereplay.model.errors import OutageError

_DRAIN_SECONDS = 5


class ProxyError(OutageError):
    """The door did not open, or did not stay open."""


class ProxyContainer:
    def __init__(self, container: RunningContainer, gateway_port: int | None) -> None:
        self.id = container.id
        self.tunnel = Tunnel(container.streams.send, gateway_port)
        self._streams = container.streams
        self._fault = ""
        container.spawn(self._listen)

    def wait(self, event: threading.Event, seconds: float, should_stop: Callable[[], bool]) -> bool:
        """False if the time ran out."""
        deadline = time.monotonic() + seconds
        while not event.wait(POLL_SECONDS):
            if self._fault:
                raise ProxyError(f"The door of an agent's container {self._fault}.")
            if should_stop():
                break
            if time.monotonic() > deadline:
                return False
        return True

    def drain(self, should_stop: Callable[[], bool]) -> None:
        """An agent may send an attempt and exit without waiting for the answer. It must still be seen."""
        self.tunnel.finished.clear()
        # On a thread, since a door that reads nothing would block it.
        threading.Thread(target=self.tunnel.send, args=(FINISH,), daemon=True).start()
        self.wait(self.tunnel.finished, _DRAIN_SECONDS, should_stop)

    def _listen(self) -> None:
        said = b""
        try:
            for stream, data in self._streams.output():
                if stream == 1:
                    self.tunnel.receive(data)
                else:
                    said = (said + data)[-300:]
            self._fault = f"exited: {said.decode(errors='replace').strip()}" if said else "exited"
        except ProxyProtocolError as breach:
            self._fault = f"sent {breach}"
        except OSError as fault:
            self._fault = f"was cut off: {reason(fault)}"
        finally:
            self._streams.hang_up()  # The door then exits, so the agent is not left waiting on it.
            self.tunnel.close()


@contextmanager
def open_door(
    api: docker.APIClient, cell: AgentContainerSpec, gateway_port: int | None, should_stop: Callable[[], bool]
) -> Iterator[ProxyContainer]:
    with started(api, door_config(cell)) as container:
        door = ProxyContainer(container, gateway_port)
        if not door.wait(door.tunnel.ready, ENGINE_SECONDS, should_stop):
            raise ProxyError(f"The door of an agent's container did not open in {ENGINE_SECONDS} seconds.")
        yield door
