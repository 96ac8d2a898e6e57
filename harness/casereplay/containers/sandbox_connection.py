"""Connects a process to the run's container sandbox, by starting a SQL server of its own inside it.

The server is reached through the engine, as with `docker exec`. So the container needs no network and no port.
"""

from collections.abc import Collection, Iterator
from contextlib import closing

from casereplay.containers.client import as_outage, connect
from casereplay.containers.streams import STDOUT, Streams
from casereplay.model.base import Frozen
from casereplay.sql.remote.client import SqlClient
from casereplay.sql.remote.launch import server_command, server_environment

PYTHON = "python3"
_SILENCE_SECONDS = 20.0
_MAX_SEND_BYTES = 2**20
"""The timeout applies to a whole send, so a large table is sent in pieces."""
_KEPT_ERROR_BYTES = 300


class SandboxAddress(Frozen):
    """All that a worker needs to reach the container sandbox."""

    engine: str
    api_version: str
    container: str


def connect_to_sandbox(address: str, written: Collection[str], silence_seconds: float = _SILENCE_SECONDS) -> SqlClient:
    """Starts a SQL server in the container, and returns its client. The server ends when this process does.

    `address` is the JSON of a `SandboxAddress`, and `written` names the tables that effects change. The server sends a
    heartbeat even during a long query, so `silence_seconds` without one is an outage.
    """
    sandbox = SandboxAddress.model_validate_json(address)
    with as_outage("reaching the container sandbox"), closing(connect(sandbox.engine, sandbox.api_version)) as client:
        process = client.api.exec_create(
            sandbox.container, server_command(PYTHON), stdin=True, environment=server_environment()
        )
        # The server writes nothing until it has been sent its code, so the HTTP client cannot read any output ahead.
        handle = client.api.exec_start(process["Id"], socket=True)
    return SqlClient(_ContainerChannel(Streams(handle, handle, timeout=silence_seconds)), written)


class _ContainerChannel:
    """The `ServerChannel` of a server in the container."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _MAX_SEND_BYTES):
            self._streams.send(data[start : start + _MAX_SEND_BYTES])

    def read_lines(self) -> Iterator[bytes]:
        unfinished_line = bytearray()
        error_output = b""
        try:
            for stream, data in self._streams.output():
                if stream != STDOUT:
                    error_output = (error_output + data)[-_KEPT_ERROR_BYTES:]
                    continue
                for part in data.splitlines(keepends=True):
                    unfinished_line += part
                    if part.endswith(b"\n"):
                        yield bytes(unfinished_line)
                        unfinished_line.clear()
        except TimeoutError:
            raise ConnectionError("its SQL server no longer answers") from None
        finally:
            self._streams.hang_up()
            self._streams.close()
        if error_output.strip():
            last_line = error_output.decode(errors="replace").strip().splitlines()[-1]
            raise ConnectionError(f"its SQL server ended with {last_line}")

    def close(self) -> None:
        self._streams.hang_up()
