import json
import threading
import time

import pytest

from tests.containers import PYTHON_IMAGE
from tests.sandbox.containers.agents import OBEDIENT, echo, plan, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("agent containers")]

PROBE = """
import json, socket
def reaches(address):
    try:
        return socket.create_connection(tuple(address), timeout=20).recv(9) == b"hello"
    except OSError:
        return False
print(json.dumps([reaches(address) for address in %s]))
"""


@pytest.fixture(scope="module")
def spec(engine, agent_image):
    return plan(engine, agent_image(OBEDIENT))


def test_a_server_on_the_host_is_reached_through_the_proxy_and_in_no_other_way(engine, spec, serve):
    port = serve(lambda connection: connection.sendall(b"hello"), host="0.0.0.0")
    ordinary = engine.client.containers.create(PYTHON_IMAGE, ["sleep", "600"], labels=engine.labels)
    try:
        ordinary.start()
        ordinary.reload()
        host = ordinary.attrs["NetworkSettings"]["Networks"]["bridge"]["Gateway"]
        assert json.loads(ordinary.exec_run(["python3", "-c", PROBE % [(host, port)]]).output) == [True]
    finally:
        ordinary.remove(force=True)
    addresses = f"[{(host, port)}, {('127.0.0.1', port)}, PROXY]"
    assert json.loads(run(spec, PROBE % addresses, port).text) == [False, False, True]


def test_large_bodies_and_half_closes_pass_both_ways(spec, serve):
    def answer_after_the_end(connection):
        connection.sendall(connection.makefile("rb").read()[::-1])

    source = """
        body = os.urandom(20_000_000)
        connection = socket.create_connection(PROXY)
        connection.sendall(body)
        connection.shutdown(socket.SHUT_WR)
        print(connection.makefile("rb").read() == body[::-1])
    """
    assert run(spec, source, serve(answer_after_the_end)).text == "True\n"


def test_more_connections_than_the_cap_are_all_served_and_kept_alive(spec, serve):
    source = """
        connections = [socket.create_connection(PROXY) for _ in range(150)]
        right = 0
        for batch in range(0, 150, 50):
            for turn in range(3):
                for number in range(batch, batch + 50):
                    connections[number].sendall(b"%03d %d" % (number, turn))
                for number in range(batch, batch + 50):
                    right += connections[number].recv(5, socket.MSG_WAITALL) == b"%03d %d" % (number, turn)
            for connection in connections[batch : batch + 50]:
                connection.close()
        print(right)
    """
    assert run(spec, source, serve(echo)).text == "450\n"


def test_a_connection_that_is_not_read_holds_up_no_other_and_its_end_reaches_the_gateway(spec, serve):
    stalled, dropped = threading.Event(), threading.Event()

    def handle(connection):
        if connection.recv(1) == b"?":
            connection.sendall(b"yes" if stalled.wait(60) else b"no!")
            connection.sendall(b"yes" if dropped.wait(60) else b"no!")
            return
        connection.settimeout(0.5)
        while not dropped.is_set():
            try:
                connection.send(bytes(65536))
            except TimeoutError:
                stalled.set()
            except OSError:
                dropped.set()

    source = """
        unread, other = socket.create_connection(PROXY), socket.create_connection(PROXY)
        unread.sendall(b"!")
        other.sendall(b"?")
        print(other.recv(3).decode())
        unread.close()
        print(other.recv(3).decode())
    """
    assert run(spec, source, serve(handle)).text == "yes\nyes\n"


def test_what_an_agent_sends_as_it_exits_has_arrived_when_the_trial_ends(spec, serve):
    arrived = []

    def slowly(connection):
        time.sleep(0.5)
        arrived.append(len(connection.makefile("rb").read()))

    source = "socket.create_connection(PROXY).sendall(bytes(1_000_000)); os._exit(0)"
    assert run(spec, source, serve(slowly)).text == ""
    assert arrived == [1_000_000]
