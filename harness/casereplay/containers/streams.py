"""A container's standard input and output, straight from the engine, which then needs to keep no log."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import docker

_HEADER = struct.Struct(">BxxxI")
_MOST_BYTES = 64 * 1024


class Streams:
    """Attach before the container starts: nothing is then missed, nor read ahead by the HTTP client.

    Each direction has a connection of its own, since TLS and Windows' pipes cannot be half closed.
    """

    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._handles = [
            api.attach_socket(container, {"stream": 1, **wanted})
            for wanted in ({"stdin": 1}, {"stdout": 1, "stderr": 1})
        ]
        self._input, self._output = map(_bare, self._handles)

    def send(self, data: bytes) -> None:
        self._input.sendall(data)

    def feed(self, data: bytes) -> None:
        """Sends all of the input and ends it. A program need not read it."""
        with suppress(OSError):
            self.send(data)
            self._input.shutdown(socket.SHUT_WR)

    def output(self) -> Iterator[tuple[int, bytes]]:
        """1 or 2, and a piece of what was written there, until the container ends."""
        while header := self._output.recv(_HEADER.size):
            while len(header) < _HEADER.size:
                header += self._more(_HEADER.size - len(header))
            stream, left = _HEADER.unpack(header)
            while left:
                data = self._more(min(left, _MOST_BYTES))
                left -= len(data)
                yield 1 if stream == 1 else 2, data

    def hang_up(self) -> None:
        """Wakes any thread that is sending or receiving, which closing does not."""
        for end in (self._input, self._output):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for handle in self._handles:
            # The SDK ties the response to the handle. Closed in any other order, it complains when collected.
            for part in (getattr(handle, "_response", handle), handle):
                with suppress(OSError):
                    part.close()

    def _more(self, most: int) -> bytes:
        if data := self._output.recv(most):
            return data
        raise ConnectionError("a container's output was cut off")


def _bare(handle: Any) -> socket.socket:
    """The SDK gives a read-only file over the socket, or for TLS and pipes something that acts as a socket."""
    end: socket.socket = getattr(handle, "_sock", handle)
    end.settimeout(None)
    return end
