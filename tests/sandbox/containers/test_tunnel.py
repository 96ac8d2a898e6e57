"""The worker's end alone, against a proxy that breaks the rules. These need no engine."""

import socket
import threading

import pytest

from casereplay.containers.tunnel import (
    CLOSE,
    DATA,
    HEADER,
    MAX_CONNECTIONS,
    MAX_FRAME_BYTES,
    OPEN,
    READY,
    WINDOW,
    ProxyProtocolError,
    Tunnel,
)
from tests.sandbox.containers.looking import eventually


def frame(kind, number=1, data=b""):
    return HEADER.pack(kind, number, len(data)) + data


@pytest.fixture
def unread(serve):
    """A tunnel whose proxy reads nothing."""
    over = threading.Event()
    tunnel = Tunnel(lambda _: over.wait(), serve(lambda _: over.wait()))
    yield tunnel
    over.set()
    tunnel.close()


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (HEADER.pack(DATA, 1, MAX_FRAME_BYTES + 1), "wrong size"),
        (frame(OPEN, data=b"elsewhere"), "wrong size"),
        (frame(b"?"), "no known kind"),
        (frame(OPEN) * 2, "too many connections"),
        (b"".join(frame(OPEN, number) for number in range(MAX_CONNECTIONS + 1)), "too many connections"),
        (frame(OPEN) + frame(DATA, data=b"x") * (WINDOW + 3), "more data than was asked for"),
    ],
    ids=["long", "an address", "unknown", "repeated", "many", "unasked"],
)
def test_a_proxy_cannot_cost_the_worker_more_than_the_bounds(unread, sent, said):
    with pytest.raises(ProxyProtocolError, match=said):
        unread.receive(sent)


def test_a_frame_may_arrive_a_byte_at_a_time(unread):
    for byte in frame(READY):
        assert not unread.ready.is_set()
        unread.receive(bytes([byte]))
    assert unread.ready.is_set()


def test_a_connection_that_the_gateway_refuses_is_closed():
    sent = []
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        Tunnel(sent.append, held.getsockname()[1]).receive(frame(OPEN, 5))
        assert eventually(lambda: sent) == [frame(CLOSE, 5)]
