"""Plans an agent's container once for a run, and finds before the first trial all that would fail in every trial."""

import secrets
from collections.abc import Sequence

import docker

from casereplay.containers.client import as_outage, declared_volumes, image_config
from casereplay.containers.confinement import AGENT_USER, AgentContainerSpec, agent_config
from casereplay.containers.engine import Engine, Image, quote_image
from casereplay.containers.proxy import ProxyError, start_proxy
from casereplay.containers.running_container import StartError, started
from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.words import listed

_MIN_MEMORY_MIB = 16
_MIN_PROCESSES = 8
"""The engine's own launcher has several threads, and each counts as a process."""
_LIMIT_FLAGS = {"memory": "MemoryLimit", "processes": "PidsLimit"}
"""For each limit, the flag in the engine's `info` that says whether it can enforce it."""


def plan_agent_container(
    engine: Engine, image: Image, *, spare_proxy_images: Sequence[str], memory: int, processes: int, place: str
) -> AgentContainerSpec:
    """Returns what workers need to run the image. Raises `InputError` if the image cannot be run confined.

    The proxy runs from the agent's own image if that has Perl, and otherwise from the first of `spare_proxy_images`
    that does. `memory` is in bytes. `place` says where the study names the image, for messages.
    """
    _check_limits(memory, processes, place)
    api = engine.client.api
    with as_outage("checking an agent's image"):
        _check_engine(api.info(), place)
        _check_command(image_config(api, image.id), image, place)
        spec = AgentContainerSpec(
            address=engine.address,
            api_version=api.api_version,
            labels=engine.labels_for_workers(),
            image=image.id,
            volumes=_name_volumes(api, image),
            memory=memory,
            processes=processes,
        )
        return _choose_proxy_image(engine, spec, image, spare_proxy_images, place)


def _name_volumes(api: docker.APIClient, image: Image) -> dict[str, str]:
    """Gives each of the image's volumes a name, under which the run keeps a read-only copy of its content.

    Covering a volume with an empty tmpfs would hide what the image put there, and so test a different agent.
    """
    paths = [path for path in declared_volumes(api, image.id) if path != "/tmp"]
    return {path: f"casereplay-{secrets.token_hex(8)}" for path in paths}


def _choose_proxy_image(
    engine: Engine, spec: AgentContainerSpec, image: Image, spare_images: Sequence[str], place: str
) -> AgentContainerSpec:
    """Returns the spec with the first image that can run the proxy, after starting the agent once behind that proxy."""
    api = engine.client.api
    failures = []
    for name in dict.fromkeys([image.name, *spare_images]):
        proxy_image = image
        if name != image.name:
            try:
                proxy_image = engine.image(name, "For the proxy")
            except InputError as error:
                failures.append(str(error).partition("\n")[0])
                continue
        proxy_volumes = tuple(declared_volumes(api, proxy_image.id))
        candidate = spec.model_copy(update={"proxy_image": proxy_image.id, "proxy_volumes": proxy_volumes})
        try:
            with start_proxy(api, candidate, gateway_port=None, should_stop=lambda: False) as proxy:
                _try_starting(api, agent_config(candidate, proxy.id, {}), image, place)
        except (ProxyError, StartError) as error:
            failures.append(f"With {quote_image(name)}: {error}")
        else:
            return candidate

    problem = f"{place}: the agent's only way out is a small Perl program, and no image could run it."
    fix = "Install Perl in the agent's image (Debian's images have it)"
    if spare_images:
        fix += f", or pull {listed(spare_images)}"
    raise InputError("\n".join([problem, *failures]), f"{fix}.")


def _check_limits(memory: int, processes: int, place: str) -> None:
    """Refuses limits that are too low. That includes 0, which to an engine means no limit at all."""
    if memory < _MIN_MEMORY_MIB * 2**20 or processes < _MIN_PROCESSES:
        raise InputError(
            f"{place}: no container can start in {memory:,} bytes of memory and {processes:,} processes.",
            f"Allow at least {_MIN_MEMORY_MIB} MiB and {_MIN_PROCESSES} processes.",
        )


def _check_engine(info: Json, place: str) -> None:
    """Refuses an engine that cannot enforce a limit, since it would start the container without that limit."""
    if info.get("OSType") != "linux":
        raise InputError(f"{place}: the container engine does not run Linux containers.", "Switch it to those.")
    unenforced = [limit for limit, flag in _LIMIT_FLAGS.items() if not info.get(flag)]
    if unenforced:
        raise InputError(
            f"{place}: the container engine cannot cap a container's {listed(unenforced)}.",
            "Turn on the memory and pids cgroups. A rootless engine needs cgroup v2, with those two delegated to it.",
        )


def _check_command(config: Json, image: Image, place: str) -> None:
    entrypoint = config.get("Entrypoint") or []
    command = config.get("Cmd") or []
    if not any(entrypoint + command):
        raise InputError(
            f"{place}: the image {quote_image(image.name)} has no command.",
            "Add a CMD or ENTRYPOINT that starts the agent.",
        )


def _try_starting(api: docker.APIClient, config: Json, image: Image, place: str) -> None:
    """Starts the agent with no case and no gateway, checks its mounts, and removes it at once."""
    try:
        with started(api, config) as agent:
            mounts = api.inspect_container(agent.id)["Mounts"]
    except StartError as error:
        raise InputError(
            f"{place}: the image {quote_image(image.name)} does not start: {error.why}.",
            f"Check its CMD, ENTRYPOINT and WORKDIR. It runs as user {AGENT_USER}, who must be able to read its files.",
        ) from None
    writable = [mount["Destination"] for mount in mounts if mount["RW"] and mount["Type"] != "tmpfs"]
    if writable:
        raise InputError(
            f"{place}: the image {quote_image(image.name)} could write to the engine's disk at {listed(writable)}.",
            "Remove that VOLUME from the image, or give it as an absolute path.",
        )
