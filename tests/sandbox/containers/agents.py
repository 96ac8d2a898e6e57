"""One image for many tests: it runs the Python source that it is given in a variable."""

import time
from dataclasses import dataclass, field
from textwrap import dedent

from casereplay.containers import PROXY_PORT
from casereplay.containers.agent_container import AgentContainerSpec, ContainerExit, run_agent_container
from casereplay.containers.agent_planning import plan_agent_container

OBEDIENT = "import os; exec(os.environ['SOURCE'])"
MEMORY = 128 * 2**20
PROCESSES = 128
PRELUDE = f"import json, os, socket, sys, time\nPROXY = ('127.0.0.1', {PROXY_PORT})\n"


def plan(engine, name, spare_proxy_images=(), memory=MEMORY):
    spec = plan_agent_container(
        engine,
        engine.image(name, "here"),
        spare_proxy_images=spare_proxy_images,
        memory=memory,
        processes=PROCESSES,
        place="casereplay.yaml, line 9",
    )
    return AgentContainerSpec.model_validate_json(spec.model_dump_json())


@dataclass
class Seen:
    output: dict = field(default_factory=lambda: {1: bytearray(), 2: bytearray()})
    began: int = 0
    ended: ContainerExit | None = None

    @property
    def text(self):
        assert self.ended == ContainerExit(0), self.output[2].decode()
        return self.output[1].decode()


def run(spec, source, port, stdin=b"", stop=lambda seen: False):
    # The limit is only so that a bug fails the test instead of hanging it.
    seen, deadline = Seen(), time.monotonic() + 120

    def began():
        seen.began += 1

    def should_stop():
        assert time.monotonic() < deadline
        return stop(seen)

    environment = {"SOURCE": PRELUDE + dedent(source)}
    seen.ended = run_agent_container(
        spec, environment, stdin, port, lambda stream, data: seen.output[stream].extend(data), should_stop, began
    )
    return seen


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)
