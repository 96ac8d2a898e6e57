"""The standard input and output of a process in a container. They come straight from the engine, which keeps no log."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import docker

STDOUT = 1
STDERR = 2
_HEADER = struct.Struct(">BxxxI")
"""The engine puts this before each piece of output. It holds the number of the stream and the length of the piece."""
_MAX_PIECE_BYTES = 64 * 1024


class Streams:
    """The connections to one process's input and output."""

    def __init__(self, input_handle: Any, output_handle: Any, timeout: float | None = None) -> None:
        """The handles are from Docker's SDK, and may be the same one. `timeout` limits each wait, in seconds."""
        self._handles = [input_handle, output_handle]
        self._input = _socket_of(input_handle, timeout)
        self._output = _socket_of(output_handle, timeout)

    @classmethod
    def attach(cls, api: docker.APIClient, container: str) -> Self:
        """Attaches to a container. Do so before it starts, so that no output is missed or read by the HTTP client.

        Each direction has a connection of its own, since TLS and Windows' pipes cannot be closed in one direction.
        """
        input_handle = api.attach_socket(container, {"stream": 1, "stdin": 1})
        output_handle = api.attach_socket(container, {"stream": 1, "stdout": 1, "stderr": 1})
        return cls(input_handle, output_handle)

    def send(self, data: bytes) -> None:
        self._input.sendall(data)

    def feed(self, data: bytes) -> None:
        """Sends all of the input and ends it. It is no error if the program does not read it."""
        with suppress(OSError):
            self.send(data)
            self._input.shutdown(socket.SHUT_WR)

    def output(self) -> Iterator[tuple[int, bytes]]:
        """Yields `STDOUT` or `STDERR`, with a piece of what was written there, until the process ends."""
        while header := self._output.recv(_HEADER.size):
            while len(header) < _HEADER.size:
                header += self._receive_more(_HEADER.size - len(header))
            stream, bytes_left = _HEADER.unpack(header)
            if stream != STDOUT:
                stream = STDERR  # The engine has a third stream, for its own errors.
            while bytes_left:
                data = self._receive_more(min(bytes_left, _MAX_PIECE_BYTES))
                bytes_left -= len(data)
                yield stream, data

    def hang_up(self) -> None:
        """Ends both directions. Unlike `close`, this wakes any thread that is sending or receiving."""
        for connection in (self._input, self._output):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for handle in self._handles:
            # The SDK ties an HTTP response to the handle. Unless that is closed first, it complains when collected.
            with suppress(OSError):
                getattr(handle, "_response", handle).close()
            with suppress(OSError):
                handle.close()

    def _receive_more(self, max_bytes: int) -> bytes:
        data = self._output.recv(max_bytes)
        if not data:
            raise ConnectionError("a container's output was cut off")
        return data


def _socket_of(handle: Any, timeout: float | None) -> socket.socket:
    """The SDK gives a read-only file over the socket. For TLS and pipes, it gives something that acts as a socket."""
    connection: socket.socket = getattr(handle, "_sock", handle)
    connection.settimeout(timeout)
    return connection
