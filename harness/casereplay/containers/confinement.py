"""All that the engine is told about a cell's two containers, in the words of its API.

They are not built by the SDK's helpers, which would add the user's proxy settings, passwords included.
"""

from collections.abc import Mapping
from importlib.resources import files

from casereplay.containers import DOOR_PORT, tunnel
from casereplay.model.base import Frozen, Json

# They differ, so the agent can neither signal the door nor open its files.
AGENT_USER = "65534:65534"
_DOOR_USER = "65533:65533"
_DOOR_MEMORY = 256 * 2**20
_DOOR_PROCESSES = 16


class AgentContainerSpec(Frozen):
    """All that a worker needs to run an agent's image."""

    address: str
    api_version: str
    labels: Mapping[str, str]
    image: str
    volumes: Mapping[str, str]
    """For each path that the image declares a volume, the run's read-only copy of what the image has there."""
    door_image: str
    door_volumes: tuple[str, ...]
    memory: int
    processes: int


def door_config(cell: AgentContainerSpec) -> Json:
    """No network but a loopback of its own."""
    program = files(__package__).joinpath("door.pl").read_text(encoding="utf-8")
    limits = (DOOR_PORT, tunnel.MOST_CONNECTIONS, tunnel.MOST_BYTES, tunnel.WINDOW)
    return {
        **_confined(cell),
        "Image": cell.door_image,
        "User": _DOOR_USER,
        "Entrypoint": ["perl", "-e", program],
        "Cmd": [str(limit) for limit in limits],
        "Env": ["LC_ALL=C", "PERL5OPT="],
        "WorkingDir": "/",
        # The agent shares this name. Libraries that look up their own host then find it.
        "Hostname": "localhost",
        "HostConfig": {
            **_limited(_DOOR_MEMORY, _DOOR_PROCESSES),
            "NetworkMode": "none",
            "Init": True,
            "Tmpfs": dict.fromkeys(cell.door_volumes, "ro,size=4k"),
        },
    }


def agent_config(cell: AgentContainerSpec, door: str, environment: Mapping[str, str]) -> Json:
    """On the door's loopback, and under the door's init: when a worker dies its door exits, and takes the agent."""
    return {
        **_confined(cell),
        "Image": cell.image,
        "User": AGENT_USER,
        "Env": [f"{name}={value}" for name, value in {"HOME": "/tmp", **environment}.items()],
        "HostConfig": {
            **_limited(cell.memory, cell.processes),
            "NetworkMode": f"container:{door}",
            "PidMode": f"container:{door}",
            # Programs that unpack themselves run from here.
            "Tmpfs": {"/tmp": "rw,exec,nosuid,nodev,size=64m,mode=1777"},
            "Mounts": [
                {
                    "Type": "volume",
                    "Source": name,
                    "Target": path,
                    "ReadOnly": True,
                    "VolumeOptions": {"Labels": dict(cell.labels)},
                }
                for path, name in cell.volumes.items()
            ],
        },
    }


def _confined(cell: AgentContainerSpec) -> Json:
    return {
        "Labels": dict(cell.labels),
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "Healthcheck": {"Test": ["NONE"]},
    }


def _limited(memory: int, processes: int) -> Json:
    return {
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "IpcMode": "private",
        "Memory": memory,
        "MemorySwap": memory,  # Memory and swap together.
        "MemorySwappiness": 0,  # For kernels that do not count swap.
        "PidsLimit": processes,
        "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
        "LogConfig": {"Type": "none"},
    }
