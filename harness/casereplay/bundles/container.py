"""The container runner. A cold start there has no network, a read-only root, no capabilities and no user's files."""

import io
import os
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import ImageNotFound

from casereplay.bundles.errors import BundleError
from casereplay.bundles.runners import (
    MAX_LOG_BYTES,
    PACKAGE_FOLDER,
    PYTHON_ARGUMENTS,
    ImportPaths,
    RunnerName,
    RunnerOutput,
    encode_job,
    find_import_paths,
)
from casereplay.bundles.runtime import probe_interpreter
from casereplay.bundles.secret_filter import SecretFilter
from casereplay.containers.client import as_outage, declared_volumes, inspect_image
from casereplay.containers.confinement import AGENT_USER, AgentContainerSpec, agent_config
from casereplay.containers.engine import Engine, open_engine
from casereplay.containers.running_container import StartError, started
from casereplay.model.base import Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.limits import SizeLimit

EMPTY_IMAGE = "casereplay-empty:1"
_MEMORY_BYTES = 4 * 1024**3
_MAX_PROCESSES = 1024
_MAX_LINK_DEPTH = 5
_STDOUT = 1
_SYSTEM_PATHS = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_CASEREPLAY_PARENT = "/lent/own"
"""The folder in a container that holds the running copy of casereplay, and nothing else."""


@dataclass(frozen=True, kw_only=True)
class ContainerRunner:
    """Runs each cold start in a new container."""

    engine: Engine
    image: str
    python: str
    mounts: dict[str, str]
    """Maps a path in the container to the path on this machine that is mounted there, read-only."""
    import_paths: ImportPaths
    runtime: str
    name: RunnerName = "container"

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput:
        report = bytearray()
        log = bytearray()
        deadline = time.monotonic() + seconds
        # The container has no network to begin with, so the driver need not shut it off.
        job_line = encode_job(job | {"isolate": False}, self.import_paths)
        try:
            with started(self.engine.client.api, self._build_config()) as container:
                container.spawn(lambda: container.streams.feed(job_line))
                for output in container.output():
                    if time.monotonic() > deadline or len(report) > SizeLimit.BUNDLE_SIZE.most:
                        return RunnerOutput(b"", bytes(log))
                    if not output:
                        continue
                    stream, data = output
                    if stream == _STDOUT:
                        report.extend(data)
                    else:
                        log.extend(data)
                        del log[:-MAX_LOG_BYTES]
        except StartError as error:
            raise InputError(str(error), "An image needs `python3` on its PATH, which any user may run.") from None
        return RunnerOutput(bytes(report), bytes(log))

    def _build_config(self) -> Json:
        """Returns the settings of an agent's container, with no network and with this runner's mounts."""
        spec = AgentContainerSpec(
            address=self.engine.address,
            api_version="",
            labels=self.engine.labels,
            image=self.image,
            volumes={},
            memory=_MEMORY_BYTES,
            processes=_MAX_PROCESSES,
        )
        config = agent_config(spec, "", {})
        with as_outage("reading an image"):
            volumes = dict.fromkeys(declared_volumes(self.engine.client.api, self.image), "ro,size=4k")
        host_config = {
            "NetworkMode": "none",
            "PidMode": "",
            "Tmpfs": volumes | {"/tmp": "rw,exec,nosuid,nodev,mode=1777"},
            "Mounts": [
                {"Type": "bind", "Source": source, "Target": target, "ReadOnly": True}
                for target, source in self.mounts.items()
            ],
        }
        return config | {
            "User": self._choose_user(),
            "Entrypoint": [self.python],
            "Cmd": list(PYTHON_ARGUMENTS),
            "WorkingDir": "/tmp",
            "Hostname": "localhost",
            "HostConfig": config["HostConfig"] | host_config,
        }

    def _choose_user(self) -> str:
        """Returns the current user, who may be the only one that can read the mounts, but never root."""
        if self.mounts and os.getuid() != 0:
            return f"{os.getuid()}:{os.getgid()}"
        return AGENT_USER


@contextmanager
def open_container_runner(python: str, image: str | None) -> Iterator[ContainerRunner]:
    """Gives a runner for the bundle's image. Without an image, the runner mounts this machine's `python`."""
    with _connect_to_engine() as engine:
        if image:
            yield _runner_for_image(engine, image)
        else:
            yield _runner_for_local_python(engine, python)


def pin_image(name: str) -> str:
    """Returns a reference to the image's exact content: its registry digest, or else its id."""
    with _connect_to_engine() as engine:
        image = engine.image(name, "--image")
    # A registry's name may be an internal address. The id pins the same content, and names no host.
    address = f"//{image.digest}"
    if SecretFilter((), ()).clean_text(address) != address:
        return image.id
    return image.digest


@contextmanager
def _connect_to_engine() -> Iterator[Engine]:
    try:
        with open_engine() as engine:
            yield engine
    except OutageError as outage:
        raise InputError(str(outage), "Check the container engine with `docker info`, and try again.") from None


def _can_mount_local_files(engine: Engine) -> bool:
    return sys.platform == "linux" and engine.address.startswith("unix://")


def _runner_for_image(engine: Engine, image: str) -> ContainerRunner:
    """Returns a runner that uses the image's interpreter.

    The running copy of casereplay comes first on the path, because the image may hold an older release whose modules
    differ. The image's packages come next. This machine's packages come last, to supply what casereplay needs.
    """
    with as_outage("looking for an image"):
        try:
            # The image is never pulled, since a stranger may have chosen its name and so its registry.
            image_id = inspect_image(engine.client.api, image)["Id"]
        except ImageNotFound:
            why = f"The bundle's image, {image}, is not on the container engine. Pull or load it."
            raise BundleError("MISSING_INPUT", why) from None
    mounts = {}
    import_paths = ImportPaths(first=[], last=[])
    runtime = f"the image {image}"
    if _can_mount_local_files(engine):
        package_folders = find_import_paths(sys.executable).last
        mounts = {f"/lent/{number}": folder for number, folder in enumerate(package_folders)}
        import_paths = ImportPaths(first=[_CASEREPLAY_PARENT], last=list(mounts))
        mounts[f"{_CASEREPLAY_PARENT}/{PACKAGE_FOLDER.name}"] = str(PACKAGE_FOLDER)
        runtime += ", with this machine's casereplay before its packages and this machine's packages after, read-only"
    return ContainerRunner(
        engine=engine,
        image=image_id,
        python="python3",
        mounts=mounts,
        import_paths=import_paths,
        runtime=runtime,
    )


def _runner_for_local_python(engine: Engine, python: str) -> ContainerRunner:
    """Returns a runner that mounts this machine's programs, interpreter and packages into an empty image."""
    if not _can_mount_local_files(engine):
        problem = "The bundle names no image, and only an engine on this Linux machine can use the local interpreter."
        raise InputError(problem, "Make the bundle with --image NAME, or use --runner local.")
    import_paths = find_import_paths(python)
    needed = {*_SYSTEM_PATHS, *_find_interpreter_paths(python), *import_paths.last}
    if import_paths.first:
        needed.add(str(PACKAGE_FOLDER))
    paths = [path for path in map(Path, sorted(needed)) if path.exists() and len(path.parts) > 1]
    outermost_paths = [path for path in paths if set(path.parents).isdisjoint(paths)]
    return ContainerRunner(
        engine=engine,
        image=_ensure_empty_image(engine),
        python=python,
        mounts={str(path): str(path.resolve()) for path in outermost_paths},
        import_paths=import_paths,
        runtime="this machine's programs, interpreter and packages, read-only in an empty image",
    )


def _find_interpreter_paths(python: str) -> list[str]:
    """Returns the interpreter's installation folders and, if it is a link, the file that it leads to."""
    paths = [sys.prefix, sys.base_prefix]
    if python != sys.executable and (probe := probe_interpreter(python)):
        paths = list(probe.prefixes)
    target = Path(python)
    if target.is_symlink():
        for _ in range(_MAX_LINK_DEPTH):
            if target.is_symlink():
                target = target.parent / target.readlink()
        paths.append(os.path.normpath(target))
    return paths


def _ensure_empty_image(engine: Engine) -> str:
    """Returns the id of the empty image, after making it if the engine does not have it."""
    api = engine.client.api
    with as_outage("making an empty image"):
        with suppress(ImageNotFound):
            return str(inspect_image(api, EMPTY_IMAGE)["Id"])
        name, _, tag = EMPTY_IMAGE.partition(":")
        api.import_image_from_data(_build_empty_root(), repository=name, tag=tag)
        return str(inspect_image(api, EMPTY_IMAGE)["Id"])


def _build_empty_root() -> bytes:
    """Returns a tar file that holds only /etc/passwd and /tmp."""
    users = b"nobody:x:65534:65534::/tmp:/bin/false\n"
    passwd = tarfile.TarInfo("etc/passwd")
    passwd.size = len(users)
    tmp = tarfile.TarInfo("tmp")
    tmp.type = tarfile.DIRTYPE
    tmp.mode = 0o1777  # A tmpfs takes the mode of the folder that it is mounted on.
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(passwd, io.BytesIO(users))
        archive.addfile(tmp)
    return content.getvalue()
