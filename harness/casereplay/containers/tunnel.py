"""The worker's end of an agent's proxy. It joins each connection that the proxy carries to the gateway's port.

The two ends exchange frames. A frame has a kind, a connection's number, a length and that many bytes. The proxy may
come from the agent's own image, so it is not trusted: no frame can name an address, and what it can cost is limited.
"""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

MAX_CONNECTIONS = 64
MAX_FRAME_BYTES = 64 * 1024
WINDOW = 8
"""How many frames of one connection may be unacknowledged. So a connection that is not being read holds up no other."""

HEADER = struct.Struct(">cII")
READY = b"R"  # The proxy is listening.
OPEN = b"O"  # The agent has connected.
DATA = b"D"
ACK = b"A"  # One frame of data has been passed on, so another may be sent.
END = b"E"  # No more data will come in this direction.
CLOSE = b"X"  # From the proxy: the agent takes no more data. From the worker: the connection is over.
FINISH = b"F"  # From the worker: reply when no connection is left. From the proxy: none is left.


class ProxyProtocolError(Exception):
    """The proxy sent something that proxy.pl never would."""


class Tunnel:
    """Reads the frames from one proxy, and carries each of its connections on threads of its own."""

    def __init__(self, send: Callable[[bytes], None], port: int | None) -> None:
        """`send` writes to the proxy. `port` is the gateway's; with none, every connection is closed at once."""
        self.ready = threading.Event()
        self.finished = threading.Event()
        self._send = send
        self._port = port
        self._send_lock = threading.Lock()
        self._received = bytearray()
        self._connections: dict[int, _ProxiedConnection] = {}

    def receive(self, data: bytes) -> None:
        """Takes a piece of the proxy's output. It never blocks, so the proxy can always write."""
        self._received += data
        while len(self._received) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self._received)
            has_body = size > 0
            if size > MAX_FRAME_BYTES or has_body != (kind == DATA):
                raise ProxyProtocolError("a frame of the wrong size")
            frame_end = HEADER.size + size
            if len(self._received) < frame_end:
                return
            body = bytes(self._received[HEADER.size : frame_end])
            del self._received[:frame_end]
            self._handle_frame(kind, number, body)

    def send(self, kind: bytes, number: int = 0, data: bytes = b"") -> None:
        """Sends one frame. If the proxy has gone, the thread that reads from it will notice."""
        with self._send_lock, suppress(OSError):
            if kind == CLOSE:
                # This is under the lock, so a proxy that reads nothing cannot start new threads while old ones wait.
                del self._connections[number]
            self._send(HEADER.pack(kind, number, len(data)) + data)

    def close(self) -> None:
        """Ends every connection. Call it when the proxy's output has ended."""
        for connection in list(self._connections.values()):
            connection.abort()

    def _handle_frame(self, kind: bytes, number: int, body: bytes) -> None:
        if kind == READY:
            self.ready.set()
        elif kind == FINISH:
            self.finished.set()
        elif kind == OPEN:
            self._open_connection(number)
        elif kind in (DATA, END, ACK, CLOSE):
            connection = self._connections.get(number)
            if connection:  # Otherwise the frame was sent before our CLOSE arrived.
                connection.handle_frame(kind, body)
        else:
            raise ProxyProtocolError("a frame of no known kind")

    def _open_connection(self, number: int) -> None:
        if number in self._connections or len(self._connections) >= MAX_CONNECTIONS:
            raise ProxyProtocolError("too many connections")
        connection = _ProxiedConnection(self, number)
        self._connections[number] = connection
        threading.Thread(target=connection.run, args=(self._port,), daemon=True).start()


class _ProxiedConnection:
    """One connection of the agent's, and the socket that continues it to the gateway."""

    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self._tunnel = tunnel
        self._number = number
        self._gateway = socket.socket()
        self._close_lock = threading.Lock()
        self._from_agent: SimpleQueue[bytes] = SimpleQueue()
        self._frames_allowed = threading.Semaphore(WINDOW)
        self._agent_is_reading = True

    def handle_frame(self, kind: bytes, body: bytes) -> None:
        if kind in (DATA, END):
            if self._from_agent.qsize() > WINDOW:
                raise ProxyProtocolError("more data than was asked for")
            self._from_agent.put(body)  # The empty body of END ends the copying.
            return
        if kind == CLOSE:
            self._agent_is_reading = False
        self._frames_allowed.release()

    def abort(self) -> None:
        """Wakes both of the connection's threads, and makes them end."""
        self._agent_is_reading = False
        self._frames_allowed.release()
        self._from_agent.put(b"")
        with self._close_lock, suppress(OSError):
            self._gateway.shutdown(socket.SHUT_RDWR)

    def run(self, port: int | None) -> None:
        try:
            with suppress(OSError):
                if port is not None:
                    self._copy_both_ways(port)
        finally:
            with self._close_lock:
                self._gateway.close()
            self._tunnel.send(CLOSE, self._number)

    def _copy_both_ways(self, port: int) -> None:
        self._gateway.settimeout(None)  # The user's code may have set a default timeout for the whole process.
        self._gateway.connect(("127.0.0.1", port))
        self._gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        to_gateway = threading.Thread(target=self._copy_to_gateway, daemon=True)
        to_gateway.start()
        self._copy_to_agent()
        to_gateway.join()

    def _copy_to_gateway(self) -> None:
        with suppress(OSError):
            while data := self._from_agent.get():
                self._gateway.sendall(data)
                self._tunnel.send(ACK, self._number)
            self._gateway.shutdown(socket.SHUT_WR)

    def _copy_to_agent(self) -> None:
        with suppress(OSError):
            while True:
                self._frames_allowed.acquire()
                if not self._agent_is_reading:
                    break
                data = self._gateway.recv(MAX_FRAME_BYTES)
                if not data:
                    break
                self._tunnel.send(DATA, self._number, data)
        self._tunnel.send(END, self._number)
