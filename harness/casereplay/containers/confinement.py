"""The settings that confine an agent's container and its proxy, in the format of the engine's API.

They are not built by the SDK's helpers, which would add the user's HTTP proxy settings, passwords included.
"""

from collections.abc import Mapping
from importlib.resources import files

from casereplay.containers import PROXY_PORT, tunnel
from casereplay.model.base import Frozen, Json

# The two users differ, so the agent can neither signal the proxy nor open its files.
AGENT_USER = "65534:65534"
_PROXY_USER = "65533:65533"
_PROXY_MEMORY = 256 * 2**20
_PROXY_PROCESSES = 16
UNUSABLE_FOLDER = "ro,size=4k"
"""The options of a tmpfs that covers one of an image's volumes, so that the engine makes no folder on its disk."""


class AgentContainerSpec(Frozen):
    """All that a worker needs to run an agent's image."""

    address: str
    api_version: str
    labels: Mapping[str, str]
    image: str
    volumes: Mapping[str, str]
    """For each path that the image declares as a volume, the name of the run's read-only copy of what is there."""
    proxy_image: str = ""
    proxy_volumes: tuple[str, ...] = ()
    memory: int
    processes: int


def proxy_config(spec: AgentContainerSpec) -> Json:
    """Returns the settings of the proxy's container, which has no network but its own loopback."""
    program = files(__package__).joinpath("proxy.pl").read_text(encoding="utf-8")
    arguments = (PROXY_PORT, tunnel.MAX_CONNECTIONS, tunnel.MAX_FRAME_BYTES, tunnel.WINDOW)
    return {
        **_common_config(spec),
        "Image": spec.proxy_image,
        "User": _PROXY_USER,
        "Entrypoint": ["perl", "-e", program],
        "Cmd": [str(argument) for argument in arguments],
        "Env": ["LC_ALL=C", "PERL5OPT="],
        "WorkingDir": "/",
        # The agent shares this name, so libraries that look up their own host find it.
        "Hostname": "localhost",
        "HostConfig": {
            **_common_host_config(_PROXY_MEMORY, _PROXY_PROCESSES),
            "NetworkMode": "none",
            "Init": True,
            "Tmpfs": dict.fromkeys(spec.proxy_volumes, UNUSABLE_FOLDER),
        },
    }


def agent_config(spec: AgentContainerSpec, proxy_id: str, environment: Mapping[str, str]) -> Json:
    """Returns the settings of the agent's container.

    It shares the proxy's loopback, and runs under the proxy's init process. So when a worker dies, its proxy exits and
    the agent ends with it.
    """
    variables = {"HOME": "/tmp", **environment}
    return {
        **_common_config(spec),
        "Image": spec.image,
        "User": AGENT_USER,
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "HostConfig": {
            **_common_host_config(spec.memory, spec.processes),
            "NetworkMode": f"container:{proxy_id}",
            "PidMode": f"container:{proxy_id}",
            # This allows `exec`, because programs that unpack themselves run from here.
            "Tmpfs": {"/tmp": "rw,exec,nosuid,nodev,size=64m,mode=1777"},
            "Mounts": [_read_only_volume(name, path, spec.labels) for path, name in spec.volumes.items()],
        },
    }


def _read_only_volume(name: str, path: str, labels: Mapping[str, str]) -> Json:
    return {
        "Type": "volume",
        "Source": name,
        "Target": path,
        "ReadOnly": True,
        "VolumeOptions": {"Labels": dict(labels)},
    }


def _common_config(spec: AgentContainerSpec) -> Json:
    return {
        "Labels": dict(spec.labels),
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "Healthcheck": {"Test": ["NONE"]},
    }


def _common_host_config(memory: int, processes: int) -> Json:
    return {
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "IpcMode": "private",
        "Memory": memory,
        "MemorySwap": memory,  # This is the limit on memory and swap together.
        "MemorySwappiness": 0,  # This is for kernels that do not count swap.
        "PidsLimit": processes,
        "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
        "LogConfig": {"Type": "none"},
    }
