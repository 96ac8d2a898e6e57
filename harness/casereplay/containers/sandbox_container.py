"""Starts the container sandbox, which is one disposable container for a run, made from a Python image.

The container itself only waits. Each worker starts a SQL server in it, which keeps its trials' records in memory. The
container has no network, can write no file and keeps no log, so no record stays on the engine.
"""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from docker.errors import APIError
from docker.models.containers import Container
from docker.types import LogConfig, Ulimit
from testcontainers.core.container import DockerContainer

from casereplay.containers.client import (
    ENGINE_ERRORS,
    as_outage,
    client_settings,
    declared_volumes,
    describe_error,
    image_config,
    remove_container,
)
from casereplay.containers.confinement import UNUSABLE_FOLDER
from casereplay.containers.engine import Engine, Image, quote_image
from casereplay.containers.interrupts import uninterrupted
from casereplay.containers.sandbox_connection import PYTHON, SandboxAddress
from casereplay.containers.sandbox_image import default_image, postgres_image_error
from casereplay.model.errors import InputError
from casereplay.model.words import quoted

_USER = "65532:65532"
_OLDEST_PYTHON = "3.11"
_OLDEST_SQLITE = "3.36"
"""Large tables are shared between databases in memory, which older versions cannot do."""
# These two programs run on any Python 3, so that one that is too old can be told from one that is missing.
_WAIT_FOR_EVER = "import signal; signal.pause()"
_PRINT_VERSIONS = "import sys, sqlite3; print('%d.%d' % sys.version_info[:2], sqlite3.sqlite_version)"


class SandboxContainer(NamedTuple):
    """The running container sandbox."""

    address: str
    """What `connect_to_sandbox` takes."""
    python_version: str
    sqlite_version: str

    def suggest_matching_image(self) -> str:
        """Returns the fix for SQL that runs in the embedded sandbox, and not in this container."""
        own_python = f"{sys.version_info.major}.{sys.version_info.minor}"
        return (
            f"The image has SQLite {self.sqlite_version} and Python {self.python_version}. Name one in `sandbox.image` "
            f"that has SQLite {sqlite3.sqlite_version} and Python {own_python}, as this machine does. "
            "Or use `--sandbox embedded`."
        )


@contextmanager
def start_sandbox(engine: Engine, image: Image, place: str) -> Iterator[SandboxContainer]:
    """Runs the container sandbox for the length of the block. Raises `InputError` if the image cannot serve as one.

    `place` says where the image is named, for messages.
    """
    _refuse_remote_engine(engine.address)
    container = None
    try:
        with as_outage("starting the container sandbox"):
            container = _PythonContainer(engine, image, place)
            sandbox = container.start().describe()
        yield sandbox
    finally:
        # If this fails, the engine tries again when it closes, and reports the error then.
        with uninterrupted(), suppress(*ENGINE_ERRORS):
            if container:
                container.remove()


class _PythonContainer(DockerContainer):
    """A testcontainers container that uses the run's own connection to the engine, and the run's own clean-up."""

    def __init__(self, engine: Engine, image: Image, place: str) -> None:
        settings = client_settings(engine.address, engine.client.api.api_version)
        with _restore_variable("DOCKER_HOST"):
            super().__init__(image.id, docker_client_kw=settings)
        self.get_docker_client().client.close()
        self.get_docker_client().client = engine.client
        self._engine = engine
        self._image = image
        self._place = place

    def start(self) -> "_PythonContainer":
        """Starts the container.

        The inherited method would also start Ryuk, a clean-up container that needs an image of its own. It can be
        turned off only for every user of testcontainers in the process.
        """
        # If its client is interrupted, an engine still makes the container, and too late for the clean-up to see it.
        with uninterrupted():
            self._container = self._create()
        try:
            self.get_docker_client().start(self._container)
        except APIError as error:
            raise self._unusable(f"cannot start {PYTHON}: {describe_error(error)}") from None
        return self

    def describe(self) -> SandboxContainer:
        """Returns the container's address and versions. Raises `InputError` if either version is too old."""
        python_version, sqlite_version = self._read_versions()
        if _parse_version(python_version) < _parse_version(_OLDEST_PYTHON):
            raise self._unusable(f"has Python {python_version}, which is too old")
        if _parse_version(sqlite_version) < _parse_version(_OLDEST_SQLITE):
            raise self._unusable(f"has SQLite {sqlite_version}, which is too old")
        address = SandboxAddress(
            engine=self._engine.address,
            api_version=self._engine.client.api.api_version,
            container=self.get_container_id(),
        )
        return SandboxContainer(address.model_dump_json(), python_version, sqlite_version)

    def remove(self) -> None:
        if self._container is not None:
            remove_container(self._engine.client.api, self.get_container_id())

    def _create(self) -> Container:
        volumes = declared_volumes(self._engine.client.api, self._image.id)
        return self.get_docker_client().create(
            self._image.id,
            entrypoint=[PYTHON, "-I", "-S", "-c"],
            command=[_WAIT_FOR_EVER],
            labels=self._engine.labels,
            user=_USER,
            working_dir="/",
            network=None,  # Otherwise testcontainers chooses a network, which may be the host's.
            network_mode="none",
            ipc_mode="none",  # This leaves out /dev/shm, which would be writable.
            read_only=True,
            tmpfs=dict.fromkeys(volumes, UNUSABLE_FOLDER),
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
        )

    def _read_versions(self) -> tuple[str, str]:
        try:
            result = self.exec([PYTHON, "-I", "-S", "-c", _PRINT_VERSIONS])
        except APIError:
            raise self._unusable(f"has a {PYTHON} that exits at once") from None
        last_line = result.output.decode(errors="replace").strip().rpartition("\n")[2]
        versions = last_line.split()
        if result.exit_code != 0 or len(versions) != 2:
            raise self._unusable(f"cannot run Python's sqlite3 module: {quoted(last_line)}")
        return versions[0], versions[1]

    def _unusable(self, problem: str) -> InputError:
        variables = image_config(self._engine.client.api, self._image.id).get("Env") or []
        if any(variable.startswith("PGDATA=") for variable in variables):
            return postgres_image_error(self._image.name, self._place)
        return InputError(
            f"{self._place}: the image {quote_image(self._image.name)} {problem}.",
            f"Name an image, such as {default_image()}, in which any user can run `{PYTHON}`. "
            f"It needs Python {_OLDEST_PYTHON} and SQLite {_OLDEST_SQLITE}, or later.",
        )


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def _refuse_remote_engine(address: str) -> None:
    url = address if "://" in address else f"tcp://{address}"
    parts = urlsplit(url)
    is_on_network = parts.scheme in ("tcp", "http", "https", "ssh")
    if is_on_network and parts.hostname not in (None, "localhost", "127.0.0.1", "::1"):
        raise InputError(
            f"The container engine at {address} is on another machine, and the container sandbox would send the "
            "scenes' records there.",
            "Run casereplay on the engine's own machine, or use `--sandbox embedded`.",
        )


@contextmanager
def _restore_variable(variable: str) -> Iterator[None]:
    """Puts an environment variable back after the block.

    testcontainers writes the engine's address into the environment, where agents would inherit it.
    """
    previous = os.environ.get(variable)
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = previous
