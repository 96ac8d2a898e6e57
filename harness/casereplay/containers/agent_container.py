"""Runs an agent's image for one turn of a trial, in a container of its own. Workers call this."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass

import docker

from casereplay.containers.client import as_outage, connect
from casereplay.containers.confinement import AgentContainerSpec, agent_config
from casereplay.containers.proxy import start_proxy
from casereplay.containers.running_container import ENGINE_SECONDS, SHORT_POLL_SECONDS, started
from casereplay.model.errors import OutageError

__all__ = ["AgentContainerSpec", "ContainerExit", "run_agent_container"]


@dataclass(frozen=True)
class ContainerExit:
    """How an agent's container ended."""

    code: int | None
    """This is None if the container was stopped."""
    out_of_memory: bool = False
    """One of its processes was killed for passing the limit on memory. If that was a child, the code may still be 0."""


def run_agent_container(
    spec: AgentContainerSpec,
    environment: Mapping[str, str],
    stdin: bytes,
    gateway_port: int,
    write: Callable[[int, bytes], None],
    should_stop: Callable[[], bool],
    began: Callable[[], None] = lambda: None,
) -> ContainerExit:
    """Runs the image's own command once, with a proxy that leads to the gateway.

    `write` is given each piece of output, with the number of its stream. `should_stop` is asked often. `began` is
    called once the agent has started. All three are called on this thread only.
    """
    with as_outage("being reached"):
        client = connect(spec.address, spec.api_version)  # Threads may not share a client.
    with closing(client), start_proxy(client.api, spec, gateway_port, should_stop) as proxy:
        if should_stop() or not proxy.tunnel.ready.is_set():
            return ContainerExit(None)
        with started(client.api, agent_config(spec, proxy.id, environment)) as agent:
            began()
            agent.spawn(lambda: agent.streams.feed(stdin))
            for piece in agent.output():
                if should_stop():
                    return ContainerExit(None)
                if piece:
                    write(*piece)
            container_exit = _wait_for_exit(client.api, agent.id, should_stop)
            proxy.drain(should_stop)
            return container_exit


def _wait_for_exit(api: docker.APIClient, container: str, should_stop: Callable[[], bool]) -> ContainerExit:
    """Waits for the engine to record a container's exit, which it does a moment after the output ends."""
    deadline = time.monotonic() + ENGINE_SECONDS
    while not should_stop():
        with as_outage("reading how an agent ended"):
            state = api.inspect_container(container)["State"]
        if not state["Running"]:
            return ContainerExit(state["ExitCode"], state["OOMKilled"])
        if time.monotonic() > deadline:
            raise OutageError("The container engine stopped passing on the output of an agent that is still running.")
        time.sleep(SHORT_POLL_SECONDS)
    return ContainerExit(None)
