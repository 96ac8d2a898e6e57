"""The inside of a worker process: it loads the agent, and runs each job in a sandbox of its own.

Both ways, a message is one line of JSON. The parent sends the set-up and then jobs. The worker sends `ready`
or `unfit`, and for each job `begin`, every `call` and `end`.
"""

import json
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple

from casereplay.agents.python import PythonAgent
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError
from casereplay.model.scene import Case, Chunk, Scene
from casereplay.replay.processes import end_this_worker
from casereplay.replay.setup import Setup
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.embedded import Sandbox, Tools, Workbench
from casereplay.usercode.loading import guarded, loaded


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
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    def tell(self, *message: Json) -> None:
        """The message is in the pipe when this returns, and survives the worker's death."""
        line = json.dumps(message).encode() + b"\n"
        with self._lock:
            self._outbox.write(line)
            self._outbox.flush()


def main() -> None:
    parent = _Parent()
    lanes, given = json.loads(parent.inbox.readline())
    setup = Setup.model_validate_json(given)
    jobs: SimpleQueue[_Job] = SimpleQueue()
    threading.Thread(target=_receive, args=(parent, jobs), daemon=True).start()
    bench = Workbench(setup.tools, setup.written, setup.agent.max_calls)
    try:
        with loaded(Path(setup.file), setup.function, ("case", "tools"), setup.place) as function:
            lane = (parent, jobs, bench, PythonAgent(function))
            for _ in range(lanes - 1):
                threading.Thread(target=_serve, args=lane, daemon=True).start()
            parent.tell("ready")
            _serve(*lane)
    except InputError as fault:
        parent.tell("unfit", whole_text(str(fault)))
    end_this_worker()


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
    parent.tell("begin", job.number)
    try:
        reply, crash = guarded(lambda: agent.reply(Case.of(job.scene), Tools(sandbox)))
    except KeyboardInterrupt:  # Ctrl-C never reaches a worker, so the agent raised it
        reply, crash = None, "KeyboardInterrupt"
    sandbox.close()
    parent.tell("end", job.number, reply or "", sandbox.fault or (crash and whole_text(f"The agent raised {crash}.")))
