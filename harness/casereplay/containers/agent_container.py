"""An agent's own container: planned once by the parent, and run by a worker for each trial."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import docker

from casereplay.containers.client import as_outage, connect, declared_volumes, inspect_image
from casereplay.containers.confinement import AGENT_USER, AgentContainerSpec, agent_config
from casereplay.containers.proxy import ProxyError, open_door
from casereplay.containers.running_container import ENGINE_SECONDS, POLL_SECONDS, StartError, started
from casereplay.model.base import Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.words import listed, quoted

if TYPE_CHECKING:  # It imports testcontainers, which a worker has no use for.
    from casereplay.containers.engine import Engine, Image

__all__ = ["AgentContainerSpec", "ContainerExit", "plan_cell", "run_in_cell"]

_LEAST_MEMORY = 16 * 2**20
_LEAST_PROCESSES = 8  # The engine's own launcher has several threads.


@dataclass(frozen=True)
class ContainerExit:
    code: int | None
    """None if it was stopped."""
    out_of_memory: bool = False
    """One of its processes was killed for passing the cap. It may have been a child, and the code 0."""


def run_in_cell(
    cell: AgentContainerSpec,
    environment: Mapping[str, str],
    stdin: bytes,
    gateway_port: int,
    write: Callable[[int, bytes], None],
    should_stop: Callable[[], bool],
    began: Callable[[], None] = lambda: None,
) -> ContainerExit:
    """Runs the image's own command once. The three callbacks are called on this thread alone."""
    with as_outage("being reached"):
        client = connect(cell.address, cell.api_version)  # Its own, since threads may not share one.
    api = client.api
    with closing(client), open_door(api, cell, gateway_port, should_stop) as door:
        if should_stop() or not door.tunnel.ready.is_set():
            return ContainerExit(None)
        with started(api, agent_config(cell, door.id, environment)) as agent:
            began()
            agent.spawn(lambda: agent.streams.feed(stdin))
            for piece in agent.output():
                if should_stop():
                    return ContainerExit(None)
                if piece:
                    write(*piece)
            ended = _exit_of(api, agent.id, should_stop)
            door.drain(should_stop)
            return ended


def _exit_of(api: docker.APIClient, container: str, should_stop: Callable[[], bool]) -> ContainerExit:
    """Its output ends a moment before the engine records its exit."""
    deadline = time.monotonic() + ENGINE_SECONDS
    while not should_stop():
        with as_outage("reading how an agent ended"):
            state = api.inspect_container(container)["State"]
        if not state["Running"]:
            return ContainerExit(state["ExitCode"], state["OOMKilled"])
        if time.monotonic() > deadline:
            raise OutageError("The container engine stopped passing on the output of an agent that is still running.")
        time.sleep(POLL_SECONDS / 5)
    return ContainerExit(None)


def plan_cell(
    engine: "Engine", image: "Image", door_images: Sequence[str], memory: int, processes: int, place: str
) -> AgentContainerSpec:
    """Finds before the first trial all that would fail in every one. `memory` is in bytes."""
    if memory < _LEAST_MEMORY or processes < _LEAST_PROCESSES:
        # To an engine, 0 means no cap at all.
        raise InputError(
            f"{place}: no container can start in {memory:,} bytes of memory and {processes:,} processes.",
            f"Allow at least {_LEAST_MEMORY // 2**20} MiB and {_LEAST_PROCESSES} processes.",
        )
    api, refusals = engine.client.api, []
    with as_outage("checking an agent's image"):
        _check_engine(api.info(), place)
        _check_command(inspect_image(api, image.id), image.name, place)
        paths = [path for path in declared_volumes(api, image.id) if path != "/tmp"]
        # Empty memory there would hide what the image put in the folder, and so test another agent than the real one.
        volumes = {path: f"casereplay-{secrets.token_hex(8)}" for path in paths}
        for name in dict.fromkeys([image.name, *door_images]):
            try:
                door_image = image if name == image.name else engine.image(name, "For the door")
            except InputError as absent:
                refusals.append(str(absent).partition("\n")[0])
                continue
            cell = AgentContainerSpec(
                address=engine.address,
                api_version=api.api_version,
                labels=engine.labels_for_workers(),
                image=image.id,
                volumes=volumes,
                door_image=door_image.id,
                door_volumes=tuple(declared_volumes(api, door_image.id)),
                memory=memory,
                processes=processes,
            )
            try:
                with open_door(api, cell, None, lambda: False) as door:
                    _rehearse(api, agent_config(cell, door.id, {}), image.name, place)
                return cell
            except (ProxyError, StartError) as fault:
                refusals.append(f"With {quoted(name, 200)}: {fault}")
    raise InputError(
        "\n".join(
            [f"{place}: the agent's only way out is a small Perl program, and no image could run it.", *refusals]
        ),
        "Install Perl in the agent's image (Debian's images have it)"
        + (f", or pull {listed(door_images)}." if door_images else "."),
    )


def _check_engine(info: Json, place: str) -> None:
    """An engine that cannot enforce a cap starts the container without it."""
    if info.get("OSType") != "linux":
        raise InputError(f"{place}: the container engine does not run Linux containers.", "Switch it to those.")
    if lacking := [cap for cap, key in (("memory", "MemoryLimit"), ("processes", "PidsLimit")) if not info.get(key)]:
        raise InputError(
            f"{place}: the container engine cannot cap a container's {listed(lacking)}.",
            "Turn on the memory and pids cgroups. A rootless engine needs cgroup v2, with those two delegated to it.",
        )


def _check_command(found: Json, name: str, place: str) -> None:
    config = found.get("Config") or {}
    if not any([*(config.get("Entrypoint") or []), *(config.get("Cmd") or [])]):
        raise InputError(
            f"{place}: the image {quoted(name, 200)} has no command.", "Add a CMD or ENTRYPOINT that starts the agent."
        )


def _rehearse(api: docker.APIClient, config: Json, name: str, place: str) -> None:
    """Starts the agent with no case and no gateway, and removes it at once."""
    try:
        with started(api, config) as agent:
            mounts = api.inspect_container(agent.id)["Mounts"]
    except StartError as fault:
        raise InputError(
            f"{place}: the image {quoted(name, 200)} does not start: {fault.why}.",
            f"Check its CMD, ENTRYPOINT and WORKDIR. It runs as user {AGENT_USER}, who must be able to read its files.",
        ) from None
    if writable := [mount["Destination"] for mount in mounts if mount["RW"] and mount["Type"] != "tmpfs"]:
        raise InputError(
            f"{place}: the image {quoted(name, 200)} could write to the engine's disk at {listed(writable)}.",
            "Remove that VOLUME from the image, or give it as an absolute path.",
        )
