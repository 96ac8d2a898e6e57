"""The inside of a worker process: it loads the agent, and runs each job in a sandbox of its own.

Both ways, a message is one line of JSON. The parent sends the set-up and then jobs. The worker sends `ready`
or `unfit`. For each job it sends `begin` and `end`, and between them every `call`, `trying` before a Python tool,
each `reply` but the last, a model's `usage`, and each stop and start of the `timer`. To show whose fault its end is,
one that trials share also sends a steady `beat`, and `exit` for a job that calls `os._exit`.
"""

import json
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple, NoReturn, TextIO

from casereplay.agents import started
from casereplay.agents.environment import Secrets
from casereplay.agents.live import Player
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError, OutageError, Place
from casereplay.model.scene import Chunk, Scene
from casereplay.processes import end_this_worker
from casereplay.replay.conversation import converse
from casereplay.replay.setup import Setup
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.embedded import Workbench
from casereplay.usercode.tools import tool_functions

_CURRENT: ContextVar[int | None] = ContextVar("job", default=None)


class _Job(NamedTuple):
    number: int
    scene: Scene
    chunks: Mapping[str, Chunk]


class _Parent:
    """The pipes to the parent, moved out of the agent's way: its input is empty, and its output is stderr."""

    def __init__(self) -> None:
        self.inbox: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._outbox = os.fdopen(os.dup(1), "wb")
        self.lanes, given = json.loads(self.inbox.readline())
        self.setup = Setup.model_validate_json(given)
        self._secrets = Secrets(self.setup.plan.agent)
        self._lock = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = _output()

    def tell(self, *message: Json) -> None:
        """The message is in the pipe when this returns, and survives the worker's death."""
        text = json.dumps(message)
        line = (json.dumps(self._secrets.hidden(message)) if self._secrets.are_in(text) else text).encode() + b"\n"
        with self._lock:
            self._outbox.write(line)
            self._outbox.flush()


def _output() -> TextIO:
    return open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


def main() -> None:
    parent = _Parent()
    lanes, setup = parent.lanes, parent.setup
    jobs: SimpleQueue[_Job] = SimpleQueue()
    threading.Thread(target=_receive, args=(parent, jobs, Path.cwd()), daemon=True).start()
    try:
        with (
            tool_functions(setup.tools, setup.study_file.parent, Place(setup.study_file.name) / "tools") as functions,
            started(setup.plan, bench := _bench(setup, functions)) as agent,
        ):
            if lanes > 1:
                _report_exits(parent)
                threading.Thread(target=_beat, args=(parent, agent), daemon=True).start()
            lane = (parent, jobs, bench, agent)
            for _ in range(lanes - 1):
                threading.Thread(target=_serve, args=lane, daemon=True).start()
            parent.tell("ready")
            _serve(*lane)
    except (InputError, OutageError) as fault:
        parent.tell("unfit", whole_text(str(fault)))
    end_this_worker()


def _bench(setup: Setup, functions: Mapping[str, Callable[..., object]]) -> Workbench:
    records = None
    if setup.database:
        from casereplay.sandbox.postgres.server import Server  # an extra

        records = Server(setup.database, setup.tools, setup.written).open
    return Workbench(setup.tools, setup.written, setup.plan.agent.max_calls, functions, records, setup.told)


def _beat(parent: _Parent, agent: Player) -> None:
    while True:
        time.sleep(0.1)
        agent.wait_for_loop()
        parent.tell("beat")


def _report_exits(parent: _Parent) -> None:
    leave, worker = os._exit, os.getpid()

    def report_and_leave(status: int) -> NoReturn:
        if os.getpid() == worker:
            parent.tell("exit", _CURRENT.get())
        leave(status)

    os._exit = report_and_leave


def _receive(parent: _Parent, jobs: "SimpleQueue[_Job]", folder: Path) -> None:
    held: dict[Digest, Chunk] = {}
    try:
        for line in parent.inbox:
            number, text, new, dropped = json.loads(line)
            scene = Scene.model_validate_json(text)
            held |= {name: Chunk(content) for name, content in new.items()}
            jobs.put(_Job(number, scene, {table: held[name] for table, name in scene.tables.items()}))
            for name in dropped:
                del held[name]
    finally:
        # The parent has finished; or has died, and cannot remove the folder that it made for this worker.
        shutil.rmtree(folder, ignore_errors=True)
        end_this_worker()


def _serve(parent: _Parent, jobs: "SimpleQueue[_Job]", bench: Workbench, agent: Player) -> None:
    def tell(number: int, kind: str, *details: Json) -> None:
        parent.tell(kind, number, *details)

    try:
        while True:
            job = jobs.get()
            _CURRENT.set(job.number)
            for stream in ("stdout", "stderr"):
                if getattr(getattr(sys, stream), "closed", True):  # by an earlier trial
                    setattr(sys, stream, _output())
            seconds = parent.setup.plan.agent.timeout
            ending = converse(agent, bench, job.scene, job.chunks, seconds, partial(tell, job.number))
            if not getattr(sys.stdout, "closed", True):
                sys.stdout.flush()
            parent.tell("end", job.number, ending)
    finally:
        # Only a fault of casereplay's own leads here. A lane that died quietly would pass for an agent that hangs.
        try:
            traceback.print_exc()
        finally:
            end_this_worker()
