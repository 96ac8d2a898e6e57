"""The container runner: no network, a read-only root, no capabilities, and nothing of the user's files."""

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
from casereplay.bundles.runners import ARGUMENTS, LOG_BYTES, PACKAGE, RunnerName, RunnerOutput, as_line, libraries
from casereplay.bundles.runtime import probe_of
from casereplay.bundles.secret_filter import SecretFilter
from casereplay.containers.client import as_outage, declared_volumes, inspect_image
from casereplay.containers.confinement import AGENT_USER, AgentContainerSpec, agent_config
from casereplay.containers.engine import Engine, open_engine
from casereplay.containers.running_container import StartError, started
from casereplay.model.base import Json
from casereplay.model.errors import InputError, OutageError
from casereplay.model.limits import SizeLimit

EMPTY_IMAGE = "casereplay-empty:1"
_MEMORY, _PROCESSES = 4 << 30, 1024
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


@dataclass(frozen=True)
class ContainerRunner:
    engine: Engine
    image: str
    python: str
    mounts: dict[str, str]
    """For each path inside, the one on this machine."""
    paths: dict[str, list[str]]
    runtime: str
    name: RunnerName = "container"

    def start(self, job: dict[str, Json], seconds: float) -> RunnerOutput:
        report, log, deadline = bytearray(), bytearray(), time.monotonic() + seconds
        try:
            with started(self.engine.client.api, self._config()) as running:
                running.spawn(lambda: running.streams.feed(as_line(job | self.paths | {"isolate": False})))
                for piece in running.output():
                    if time.monotonic() > deadline or len(report) > SizeLimit.BUNDLE_SIZE.most:
                        return RunnerOutput(b"", bytes(log))
                    if piece:
                        (report if piece[0] == 1 else log).extend(piece[1])
                        del log[:-LOG_BYTES]
        except StartError as fault:
            raise InputError(str(fault), "An image needs `python3` on its PATH, which any user may run.") from None
        return RunnerOutput(bytes(report), bytes(log))

    def _config(self) -> Json:
        engine = self.engine
        cell = AgentContainerSpec(
            address=engine.address,
            api_version="",
            labels=engine.labels,
            image=self.image,
            volumes={},
            memory=_MEMORY,
            processes=_PROCESSES,
        )
        config = agent_config(cell, "", {})
        with as_outage("reading an image"):
            volumes = dict.fromkeys(declared_volumes(engine.client.api, self.image), "ro,size=4k")
        own = {
            "NetworkMode": "none",
            "PidMode": "",
            "Tmpfs": volumes | {"/tmp": "rw,exec,nosuid,nodev,mode=1777"},
            "Mounts": [{"Type": "bind", "Source": s, "Target": t, "ReadOnly": True} for t, s in self.mounts.items()],
        }
        return config | {
            # This user can read its own interpreter, where nobody else may.
            "User": f"{os.getuid()}:{os.getgid()}" if self.mounts and os.getuid() else AGENT_USER,
            "Entrypoint": [self.python],
            "Cmd": list(ARGUMENTS),
            "WorkingDir": "/tmp",
            "Hostname": "localhost",
            "HostConfig": config["HostConfig"] | own,
        }


@contextmanager
def container_runner(python: str, image: str | None) -> Iterator[ContainerRunner]:
    try:
        with open_engine() as engine:
            is_here = sys.platform == "linux" and engine.address.startswith("unix://")
            yield _in_image(engine, image, is_here) if image else _in_nothing(engine, python, is_here)
    except OutageError as outage:
        raise InputError(str(outage), "Check the container engine with `docker info`, and try again.") from None


def pinned(image: str) -> str:
    try:
        with open_engine() as engine:
            found = engine.image(image, "--image")
    except OutageError as outage:
        raise InputError(str(outage), "Check the container engine with `docker info`, and try again.") from None
    # A registry's name may be an internal address. The id pins the same content, and names nothing.
    return found.digest if SecretFilter((), ()).text(f"//{found.digest}") == f"//{found.digest}" else found.id


def _in_image(engine: Engine, image: str, is_here: bool) -> ContainerRunner:
    """The image's own packages come first. This machine's follow, so that it need not hold casereplay."""
    with as_outage("looking for an image"):
        try:  # Never pulled: the name is a stranger's, and so is the registry in it.
            found = inspect_image(engine.client.api, image)["Id"]
        except ImageNotFound:
            why = f"Its image, {image}, is not on the container engine. Pull or load it."
            raise BundleError("MISSING_INPUT", why) from None
    mounts = {f"/lent/{n}": path for n, path in enumerate(libraries(sys.executable)[1])} if is_here else {}
    lent = ["/lent/own", *mounts] if is_here else []
    mounts |= {f"/lent/own/{PACKAGE.name}": str(PACKAGE)} if is_here else {}
    runtime = f"the image {image}" + ", and after its own packages this machine's, read-only" * is_here
    return ContainerRunner(engine, found, "python3", mounts, {"first": [], "lent": lent}, runtime)


def _in_nothing(engine: Engine, python: str, is_here: bool) -> ContainerRunner:
    if not is_here:
        problem = "The bundle names no image, and only an engine on this Linux machine can borrow its interpreter."
        raise InputError(problem, "Make the bundle with --image NAME, or use --runner local.")
    first, lent = libraries(python)
    probe = None if python == sys.executable else probe_of(python)
    prefixes = probe.prefixes if probe else (sys.prefix, sys.base_prefix)
    link = Path(python)
    ways = [str(link := link.parent / link.readlink()) for _ in range(5) if link.is_symlink()]
    wanted = {*_SYSTEM, *prefixes, *lent, *[str(PACKAGE)] * bool(first), *map(os.path.normpath, ways[-1:])}
    found = [path for path in map(Path, sorted(wanted)) if path.exists() and len(path.parts) > 1]
    mounts = {str(path): str(path.resolve()) for path in found if not set(path.parents) & set(found)}
    runtime = "this machine's programs, interpreter and packages, read-only in an empty image"
    return ContainerRunner(engine, _empty_image(engine), python, mounts, {"first": first, "lent": lent}, runtime)


def _empty_image(engine: Engine) -> str:
    api, content = engine.client.api, io.BytesIO()
    with as_outage("making an empty image"):
        with suppress(ImageNotFound):
            return str(inspect_image(api, EMPTY_IMAGE)["Id"])
        with tarfile.open(fileobj=content, mode="w") as archive:
            entry, users = tarfile.TarInfo("etc/passwd"), b"nobody:x:65534:65534::/tmp:/bin/false\n"
            entry.size = len(users)
            archive.addfile(entry, io.BytesIO(users))
            folder = tarfile.TarInfo("tmp")  # memory that is mounted on a folder takes that folder's mode
            folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(folder)
        name, _, tag = EMPTY_IMAGE.partition(":")
        api.import_image_from_data(content.getvalue(), repository=name, tag=tag)
        return str(inspect_image(api, EMPTY_IMAGE)["Id"])
