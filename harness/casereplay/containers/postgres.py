"""A PostgreSQL server that lasts one run, with its data in memory and its port on loopback."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
from docker.errors import APIError
from docker.models.containers import Container
from docker.types import LogConfig
from testcontainers.community.postgres import PostgresContainer

from casereplay.containers.client import FAULTS, as_outage, client_settings, declared_volumes, reason, remove_container
from casereplay.containers.engine import Engine, Image
from casereplay.containers.interrupts import uninterrupted
from casereplay.model.errors import InputError
from casereplay.model.words import quoted

DEFAULT_IMAGE = "postgres:17-bookworm"

# The official images moved their data folder in version 18. One of our own is the same in all.
_MEMORY = "/casereplay"
_SETTINGS = {
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    # The write-ahead log takes memory too, and nothing will ever read it.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "128MB",
    "jit": "off",
    # The server's log is on the engine's disk, and statements and their errors quote customers' records.
    "log_statement": "none",
    "log_min_error_statement": "panic",
    "log_min_messages": "fatal",
    "log_error_verbosity": "terse",
}
_SPARE_CONNECTIONS = 20
_START_SECONDS = 120
_ASK_INSIDE_SECONDS = 2
_NO_SUCH_COMMAND = (126, 127)
_USE_OFFICIAL = f"Name the official PostgreSQL image, such as {DEFAULT_IMAGE}, or one built on it."
_USE_LOCAL = (
    "Run casereplay on the engine's own machine, or in a container with `--network host`. Or use the embedded sandbox."
)


@contextmanager
def postgres(engine: Engine, image: Image, connections: int) -> Iterator[str]:
    """Gives the superuser's URL, once the server takes connections."""
    _refuse_remote(engine.address)
    server = None
    try:
        with as_outage("starting PostgreSQL"):
            server = _Server(engine, image, connections)
            url = server.start().url
        yield url
    finally:
        # If this fails, the engine tries again when it closes, and says so.
        with uninterrupted(), suppress(*FAULTS):
            if server and server.made:
                remove_container(engine.client.api, server.get_container_id())


class _Server(PostgresContainer):
    def __init__(self, engine: Engine, image: Image, connections: int) -> None:
        settings = client_settings(engine.address, engine.client.api.api_version)
        with _keeping("DOCKER_HOST"):
            super().__init__(
                username="postgres", password=secrets.token_hex(24), dbname="postgres", docker_client_kw=settings
            )
        self.get_docker_client().client.close()
        self.get_docker_client().client = engine.client
        self._engine, self._image, self._connections = engine, image, connections
        self.url = ""

    @property
    def made(self) -> bool:
        return self._container is not None

    def start(self) -> "_Server":
        """The inherited method starts Ryuk, unless that is turned off for every user of testcontainers."""
        self._configure()
        # An engine carries on making a container when its client is interrupted, too late for the clearing to see.
        with uninterrupted():
            self._container = self._create()
        try:
            self.get_docker_client().start(self._container)
        except APIError as fault:
            raise self._unfit(f"could not be started as PostgreSQL: {reason(fault)}") from None
        self._wait(self._container)
        return self

    def _create(self) -> Container:
        settings = {**_SETTINGS, "max_connections": str(self._connections + _SPARE_CONNECTIONS)}
        folders = [_MEMORY, *declared_volumes(self._engine.client.api, self._image.id)]
        return self.get_docker_client().create(
            self._image.id,
            command=["postgres", *(word for name, value in settings.items() for word in ("-c", f"{name}={value}"))],
            environment={
                **self.env,
                "PGDATA": f"{_MEMORY}/data",
                # Left alone, initdb trusts loopback, which is where some engines' forwarded ports arrive from.
                "POSTGRES_INITDB_ARGS": "--no-sync --encoding=UTF8 --auth-host=scram-sha-256",
                "POSTGRES_HOST_AUTH_METHOD": "scram-sha-256",
            },
            ports={f"{self.port}/tcp": ("127.0.0.1", 0)},
            labels=self._engine.labels,
            tmpfs=dict.fromkeys(folders, "mode=1777"),
            shm_size="256m",
            network=None,  # Or testcontainers chooses one, which may be the host's.
            security_opt=["no-new-privileges"],
            log_config=LogConfig(type="json-file", config={"max-size": "1m"}),
            use_config_proxy=False,
        )

    def _wait(self, container: Container) -> None:
        """Connects as the run will, where the inherited wait runs psql inside once a second."""
        began = asked = time.monotonic()
        ready_inside = False
        while time.monotonic() < began + _START_SECONDS:
            container.reload()
            if container.status not in ("created", "running"):
                raise self._unfit(f"exited with code {container.attrs['State']['ExitCode']} before PostgreSQL was up")
            if not (refusal := self._try_connecting(container)):
                return
            if ready_inside:
                raise InputError(f"PostgreSQL is up in its container, but cannot be reached: {refusal}", _USE_LOCAL)
            if time.monotonic() > asked + _ASK_INSIDE_SECONDS:
                ready_inside, asked = self._is_ready_inside(container), time.monotonic()
            time.sleep(0.05)
        raise self._unfit(f"did not start PostgreSQL in {_START_SECONDS} seconds")

    def _try_connecting(self, container: Container) -> str:
        """Why not, or nothing if it worked."""
        if not (bound := container.ports.get(f"{self.port}/tcp")):
            return "the engine published no port for it."
        address = f"127.0.0.1:{bound[0]['HostPort']}"
        # Said outright, so that a PGSSLMODE meant for a real database does not apply.
        self.url = f"postgresql://{self.username}:{self.password}@{address}/{self.dbname}?sslmode=disable"
        try:
            psycopg.connect(self.url, connect_timeout=10).close()
        except psycopg.OperationalError as error:
            return str(error).partition("\n")[0]
        return ""

    def _is_ready_inside(self, container: Container) -> bool:
        try:
            code = container.exec_run(["pg_isready", "--host", "127.0.0.1"]).exit_code
        except APIError:
            return False  # It has just exited, which the next look will find.
        container.reload()
        if code in _NO_SUCH_COMMAND and container.status == "running":
            raise self._unfit("has no `pg_isready`, so it is not PostgreSQL")
        return code == 0

    def _unfit(self, problem: str) -> InputError:
        output = self.get_wrapped_container().logs(tail=10).decode(errors="replace").strip()[-2000:]
        last = f" Its last output:\n{output.replace(self.password, '…')}" if output else ""
        return InputError(f"The image {quoted(self._image.name, 200)} {problem}.{last}", _USE_OFFICIAL)


def _refuse_remote(address: str) -> None:
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    local = parts.hostname in (None, "localhost", "127.0.0.1", "::1")
    if parts.scheme in ("tcp", "http", "https", "ssh") and not local:
        raise InputError(
            f"The container engine at {address} is on another machine. PostgreSQL's port is opened on that machine's "
            "loopback alone, so it cannot be reached from here.",
            _USE_LOCAL,
        )


@contextmanager
def _keeping(variable: str) -> Iterator[None]:
    """Testcontainers writes the address that it finds into the environment, where agents would inherit it."""
    before = os.environ.get(variable)
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before
