"""The worker's end of a cell's door: it joins each connection that the door carries to the gateway's port.

A frame is a kind, a connection's number, a length and that many bytes. No frame can name an address, and all that
one can cost is bounded, since the door may have come from the agent's own image.
"""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

MOST_CONNECTIONS = 64
MOST_BYTES = 64 * 1024
WINDOW = 8
"""Frames of one connection that may be on their way, so that one that is not being read holds up no other."""

HEADER = struct.Struct(">cII")
READY = b"R"  # The door is listening.
OPEN = b"O"  # The agent has connected.
DATA = b"D"
ACK = b"A"  # One frame of data has been passed on, so another may be sent.
END = b"E"  # No more data will come this way.
CLOSE = b"X"  # From the door: the agent takes no more data. From the worker: the connection is over.
FINISH = b"F"  # From the worker: say when no connection is left. From the door: none is.


class ProxyProtocolError(Exception):
    """The door sent what door.pl never would."""


class Tunnel:
    def __init__(self, send: Callable[[bytes], None], port: int | None) -> None:
        """With no port, every connection is closed at once."""
        self.ready = threading.Event()
        self.finished = threading.Event()
        self._send, self._port = send, port
        self._sending = threading.Lock()
        self._received = bytearray()
        self._connections: dict[int, _Connection] = {}

    def receive(self, data: bytes) -> None:
        """Takes the door's output. It never blocks, so the door can always write."""
        self._received += data
        while len(self._received) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self._received)
            if size > MOST_BYTES or (size > 0) != (kind == DATA):
                raise ProxyProtocolError("a frame of the wrong size")
            if len(self._received) < HEADER.size + size:
                return
            body = bytes(self._received[HEADER.size : HEADER.size + size])
            del self._received[: HEADER.size + size]
            self._take(kind, number, body)

    def send(self, kind: bytes, number: int = 0, data: bytes = b"") -> None:
        # A door that has gone is noticed by whoever reads from it.
        with self._sending, suppress(OSError):
            if kind == CLOSE:
                # Under the lock, so that a door that reads nothing cannot have new threads while old ones wait.
                del self._connections[number]
            self._send(HEADER.pack(kind, number, len(data)) + data)

    def close(self) -> None:
        """For when the door's output has ended."""
        for connection in list(self._connections.values()):
            connection.cut()

    def _take(self, kind: bytes, number: int, body: bytes) -> None:
        if kind == READY:
            self.ready.set()
        elif kind == FINISH:
            self.finished.set()
        elif kind == OPEN:
            if number in self._connections or len(self._connections) >= MOST_CONNECTIONS:
                raise ProxyProtocolError("too many connections")
            self._connections[number] = opened = _Connection(self, number)
            threading.Thread(target=opened.run, args=(self._port,), daemon=True).start()
        elif kind not in (DATA, END, ACK, CLOSE):
            raise ProxyProtocolError("a frame of no known kind")
        elif connection := self._connections.get(number):  # Else it crossed our CLOSE on the way.
            connection.take(kind, body)


class _Connection:
    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self._tunnel, self._number = tunnel, number
        self._gateway = socket.socket()
        self._closing = threading.Lock()
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._credit = threading.Semaphore(WINDOW)
        self._heard = True

    def take(self, kind: bytes, body: bytes) -> None:
        if kind in (DATA, END):
            if self._inbox.qsize() > WINDOW:
                raise ProxyProtocolError("more data than was asked for")
            self._inbox.put(body)
        else:
            self._heard = self._heard and kind == ACK
            self._credit.release()

    def cut(self) -> None:
        self._heard = False
        self._credit.release()
        self._inbox.put(b"")
        with self._closing, suppress(OSError):
            self._gateway.shutdown(socket.SHUT_RDWR)

    def run(self, port: int | None) -> None:
        try:
            with suppress(OSError):
                if port is not None:
                    self._carry(port)
        finally:
            with self._closing:
                self._gateway.close()
            self._tunnel.send(CLOSE, self._number)

    def _carry(self, port: int) -> None:
        self._gateway.settimeout(None)  # Whatever default an agent's code has set for the process.
        self._gateway.connect(("127.0.0.1", port))
        self._gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upward = threading.Thread(target=self._to_gateway, daemon=True)
        upward.start()
        self._to_agent()
        upward.join()

    def _to_gateway(self) -> None:
        with suppress(OSError):
            while data := self._inbox.get():
                self._gateway.sendall(data)
                self._tunnel.send(ACK, self._number)
            self._gateway.shutdown(socket.SHUT_WR)

    def _to_agent(self) -> None:
        with suppress(OSError):
            while self._credit.acquire() and self._heard and (data := self._gateway.recv(MOST_BYTES)):
                self._tunnel.send(DATA, self._number, data)
        self._tunnel.send(END, self._number)
