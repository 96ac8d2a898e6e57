"""The inside of a worker process: it loads the agent, and runs each job in a sandbox of its own.

Both ways, a message is one line of JSON. The parent sends the set-up and then jobs. The worker sends `ready`
or `unfit`, and for each job `begin`, every `call` and `end`. To show whose fault its end is, one that trials
share also sends a steady `beat`, and `exit` for a job that calls `os._exit`.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple, NoReturn, TextIO

from casereplay.agents.python import PythonAgent
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError
from casereplay.model.scene import Case, Chunk, Scene
from casereplay.replay.processes import end_this_worker
from casereplay.replay.setup import Setup
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.embedded import Sandbox, Tools, Workbench
from casereplay.usercode.loading import guarded, loaded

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
        self._lock = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = _output()

    def tell(self, *message: Json) -> None:
        """The message is in the pipe when this returns, and survives the worker's death."""
        line = json.dumps(message).encode() + b"\n"
        with self._lock:
            self._outbox.write(line)
            self._outbox.flush()


def _output() -> TextIO:
    return open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


def main() -> None:
    parent = _Parent()
    lanes, given = json.loads(parent.inbox.readline())
    setup = Setup.model_validate_json(given)
    jobs: SimpleQueue[_Job] = SimpleQueue()
    threading.Thread(target=_receive, args=(parent, jobs), daemon=True).start()
    bench = Workbench(setup.tools, setup.written, setup.agent.max_calls)
    try:
        with loaded(Path(setup.file), setup.function, ("case", "tools"), setup.place) as function:
            agent = PythonAgent(function)
            if lanes > 1:
                _report_exits(parent)
                threading.Thread(target=_beat, args=(parent, agent), daemon=True).start()
            lane = (parent, jobs, bench, agent)
            for _ in range(lanes - 1):
                threading.Thread(target=_serve, args=lane, daemon=True).start()
            parent.tell("ready")
            _serve(*lane)
    except InputError as fault:
        parent.tell("unfit", whole_text(str(fault)))
    end_this_worker()


def _beat(parent: _Parent, agent: PythonAgent) -> None:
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


def _receive(parent: _Parent, jobs: "SimpleQueue[_Job]") -> None:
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
        end_this_worker()  # the parent has finished, or has died


def _serve(parent: _Parent, jobs: "SimpleQueue[_Job]", bench: Workbench, agent: PythonAgent) -> None:
    while True:
        _run(jobs.get(), parent, bench, agent)


def _run(job: _Job, parent: _Parent, bench: Workbench, agent: PythonAgent) -> None:
    sandbox = Sandbox(bench, job.scene, job.chunks, lambda call: parent.tell("call", job.number, vars(call)))
    _CURRENT.set(job.number)
    for stream in ("stdout", "stderr"):
        if getattr(getattr(sys, stream), "closed", True):  # by an earlier trial
            setattr(sys, stream, _output())
    parent.tell("begin", job.number)
    try:
        reply, crash = guarded(lambda: agent.reply(Case.of(job.scene), Tools(sandbox)))
    except KeyboardInterrupt:  # Ctrl-C never reaches a worker, so the agent raised it
        reply, crash = None, "KeyboardInterrupt"
    sandbox.close()
    if not getattr(sys.stdout, "closed", True):
        sys.stdout.flush()
    parent.tell("end", job.number, reply or "", sandbox.fault or (crash and whole_text(f"The agent raised {crash}.")))
