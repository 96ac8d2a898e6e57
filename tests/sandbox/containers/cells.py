"""One image for many tests: it runs the Python source that it is given in a variable."""

import time
from dataclasses import dataclass, field
from textwrap import dedent

from casereplay.containers import DOOR_PORT
from casereplay.containers.agent_container import Cell, ContainerExit, plan_cell, run_in_cell

OBEDIENT = "import os; exec(os.environ['SOURCE'])"
MEMORY = 128 * 2**20
PROCESSES = 128
PRELUDE = f"import json, os, socket, sys, time\nDOOR = ('127.0.0.1', {DOOR_PORT})\n"


def plan(engine, name, door_images=(), memory=MEMORY):
    cell = plan_cell(engine, engine.image(name, "here"), door_images, memory, PROCESSES, "casereplay.yaml, line 9")
    return Cell.model_validate_json(cell.model_dump_json())


@dataclass
class Seen:
    output: dict = field(default_factory=lambda: {1: bytearray(), 2: bytearray()})
    began: int = 0
    ended: ContainerExit | None = None

    @property
    def text(self):
        assert self.ended == ContainerExit(0), self.output[2].decode()
        return self.output[1].decode()


def run(cell, source, port, stdin=b"", stop=lambda seen: False):
    # The limit is only so that a fault fails the test instead of hanging it.
    seen, deadline = Seen(), time.monotonic() + 120

    def began():
        seen.began += 1

    def should_stop():
        assert time.monotonic() < deadline
        return stop(seen)

    environment = {"SOURCE": PRELUDE + dedent(source)}
    seen.ended = run_in_cell(
        cell, environment, stdin, port, lambda stream, data: seen.output[stream].extend(data), should_stop, began
    )
    return seen


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)
