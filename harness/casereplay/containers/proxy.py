"""The proxy's container, which runs proxy.pl. It is the only way out of an agent's container."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import docker

from casereplay.containers.client import describe_error
from casereplay.containers.confinement import AgentContainerSpec, proxy_config
from casereplay.containers.running_container import ENGINE_SECONDS, POLL_SECONDS, RunningContainer, started
from casereplay.containers.streams import STDOUT
from casereplay.containers.tunnel import FINISH, ProxyProtocolError, Tunnel
from casereplay.model.errors import OutageError

_DRAIN_SECONDS = 5
_KEPT_ERROR_BYTES = 300


class ProxyError(OutageError):
    """The proxy did not start, or did not keep running."""


class ProxyContainer:
    """A running proxy, joined to the gateway by a tunnel."""

    def __init__(self, container: RunningContainer, gateway_port: int | None) -> None:
        self.id = container.id
        self.tunnel = Tunnel(container.streams.send, gateway_port)
        self._streams = container.streams
        self._how_it_ended = ""
        container.spawn(self._pass_output_to_tunnel)

    def wait_for(self, event: threading.Event, seconds: float, should_stop: Callable[[], bool]) -> bool:
        """Waits until the event is set or `should_stop` is true. Returns False if the time ran out first."""
        deadline = time.monotonic() + seconds
        while not event.wait(POLL_SECONDS):
            if self._how_it_ended:
                raise ProxyError(f"The proxy of an agent's container {self._how_it_ended}.")
            if should_stop():
                break
            if time.monotonic() > deadline:
                return False
        return True

    def drain(self, should_stop: Callable[[], bool]) -> None:
        """Waits until all that the agent sent has reached the gateway.

        An agent may send an attempt and exit without waiting for the answer. That attempt must still be recorded.
        """
        self.tunnel.finished.clear()
        # This is sent from a thread, since it would block if the proxy read nothing.
        threading.Thread(target=self.tunnel.send, args=(FINISH,), daemon=True).start()
        self.wait_for(self.tunnel.finished, _DRAIN_SECONDS, should_stop)

    def _pass_output_to_tunnel(self) -> None:
        error_output = b""
        try:
            for stream, data in self._streams.output():
                if stream == STDOUT:
                    self.tunnel.receive(data)
                else:
                    error_output = (error_output + data)[-_KEPT_ERROR_BYTES:]
            self._how_it_ended = _describe_exit(error_output)
        except ProxyProtocolError as error:
            self._how_it_ended = f"sent {error}"
        except OSError as error:
            self._how_it_ended = f"was cut off: {describe_error(error)}"
        finally:
            self._streams.hang_up()  # The proxy then exits, so the agent is not left waiting for it.
            self.tunnel.close()


def _describe_exit(error_output: bytes) -> str:
    if not error_output:
        return "exited"
    return f"exited: {error_output.decode(errors='replace').strip()}"


@contextmanager
def start_proxy(
    api: docker.APIClient, spec: AgentContainerSpec, gateway_port: int | None, should_stop: Callable[[], bool]
) -> Iterator[ProxyContainer]:
    """Runs a proxy for the length of the block. It is listening by then, unless `should_stop` became true first."""
    with started(api, proxy_config(spec)) as container:
        proxy = ProxyContainer(container, gateway_port)
        if not proxy.wait_for(proxy.tunnel.ready, ENGINE_SECONDS, should_stop):
            raise ProxyError(f"The proxy of an agent's container did not start in {ENGINE_SECONDS} seconds.")
        yield proxy
