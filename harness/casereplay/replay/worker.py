"""The inside of a worker process: it loads the agent, and runs each job in a sandbox of its own.

The parent sends pickles: the set-up, and then lists of jobs. The worker sends lines of JSON, first `ready` or `unfit`.
For each job it sends `begin` and `end`, and between them every `call`, `trying` before a Python tool, each `reply`
but the last, a model's `usage`, printed `output`, and each stop and start of the `timer`. A job that came early
and has waited long goes `back`, and one whose tools outlived it is `free` once they are gone.
A worker that has run out of memory says that it is `full`, and ends.
To show whose fault its end is, a worker that trials share also sends a steady `beat`, `blocks` for a
job that holds up the event loop, and `exit` for one that calls `os._exit`.
"""

import gc
import os
import pickle
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context, ContextVar
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple, NoReturn

from pydantic_core import to_json

from casereplay.agents import started
from casereplay.agents.live_trial import AgentDriver
from casereplay.agents.secrets import agent_secrets
from casereplay.model.base import Digest, Json
from casereplay.model.errors import InputError, OutageError, Place
from casereplay.model.limits import SizeLimit
from casereplay.model.scene import Chunk, Scene
from casereplay.model.words import visible
from casereplay.privacy.secret_masks import masked
from casereplay.privacy.secret_values import remember
from casereplay.replay.conversation import TrialEnding, TrialLimits, converse
from casereplay.replay.file_watch import FileWatch, OpenedFiles
from casereplay.replay.masked_trial import MaskedTrial
from casereplay.replay.setup import WorkerSetup
from casereplay.replay.study_files import StudyFiles
from casereplay.sandbox.arguments import whole_text
from casereplay.sandbox.trial_sandbox import ToolRuntime
from casereplay.system.processes import end_this_worker
from casereplay.user_code.loader import ran_out_of_memory
from casereplay.user_code.output_capture import Capture
from casereplay.user_code.tools import tool_functions

_CURRENT: ContextVar[int | None] = ContextVar("job", default=None)
_PATIENCE_SECONDS = 0.5
_BLIND_FIX = "Give it what it needs through a tool. A Python tool may open any file when it is called."


class _Job(NamedTuple):
    number: int
    scene: Scene
    chunks: Mapping[str, Chunk]
    start_by: float | None


class _Parent:
    """The pipes to the parent, moved out of the agent's way: its input is empty, and its output is captured."""

    def __init__(self) -> None:
        self.inbox: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._outbox = os.fdopen(os.dup(1), "wb")
        self.lanes, given = pickle.load(self.inbox)
        self.setup = WorkerSetup.model_validate_json(given)
        remember(agent_secrets(self.setup.plan.agent))
        self._lock = threading.RLock()  # a finaliser may print in the middle of a message
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._terminal = os.dup(2)
        self.capture = Capture()
        sys.excepthook = lambda _kind, crash, _frames: self.show_crash(crash)

    def show_crash(self, crash: BaseException | None) -> None:
        """Shows an error in casereplay itself, which belongs to no trial."""
        os.write(self._terminal, visible(masked("".join(traceback.format_exception(crash)))).encode())

    def tell(self, *message: Json) -> None:
        """The message is in the pipe when this returns, and survives the worker's death."""
        line = to_json(message) + b"\n"
        with self._lock:
            try:
                self._outbox.write(line)
                self._outbox.flush()
            except BrokenPipeError:  # the parent has gone
                end_this_worker()


def main() -> None:
    WorkerSetup.model_rebuild()  # before it waits for the parent, which may still be loading
    try:
        parent = _Parent()
    except EOFError:
        end_this_worker()
    gc.freeze()  # so that no search for cycles goes through the modules again
    lanes, setup = parent.lanes, parent.setup
    jobs: SimpleQueue[_Job] = SimpleQueue()
    threading.Thread(target=_receive, args=(parent, jobs, Path.cwd()), daemon=True).start()
    try:
        limits = TrialLimits(setup.plan.agent.timeout, SizeLimit.REPLY.most)
        watch = _file_watch(setup)
        with _loaded(setup, watch) as (agent, bench):
            if lanes > 1:
                _report_exits(parent)
                threading.Thread(target=_beat, args=(parent, agent), daemon=True).start()
            lane = (parent, jobs, bench, agent, limits, watch)
            for _ in range(lanes - 1):
                threading.Thread(target=_serve, args=lane, daemon=True).start()
            parent.tell("ready")
            _serve(*lane)
    except (InputError, OutageError) as fault:
        parent.tell("unfit", masked(whole_text(str(fault))))
    end_this_worker()


def _file_watch(setup: WorkerSetup) -> FileWatch:
    if setup.file_rules is None:
        return FileWatch(None)
    return FileWatch(StudyFiles(setup.file_rules, setup.study_file.parent, setup.plan.profile.code))


@contextmanager
def _loaded(setup: WorkerSetup, watch: FileWatch) -> Iterator[tuple[AgentDriver, ToolRuntime]]:
    """The agent is imported before the tools, so that what a module of both reads on import counts as the agent's."""
    functions: dict[str, Callable[..., object]] = {}

    def call_tool(name: str, /, *scene: object, **arguments: object) -> object:
        with watch.tool():
            return functions[name](*scene, **arguments)

    bench = _bench(setup, {name: partial(call_tool, name) for name, tool in setup.tools.items() if tool.python})
    with ExitStack() as stack:
        reads = OpenedFiles()
        try:
            with watch.agent(reads):
                agent = stack.enter_context(started(setup.plan, bench))
        finally:
            if reads.private_file:  # it also explains an import that failed
                problem = f"{setup.plan.place}: the agent opens {reads.private_file}, as it is imported."
                raise InputError(problem, f"It would not be tested blind. {_BLIND_FIX}")
        with watch.tool():
            place = Place(setup.study_file.name) / "tools"
            functions |= stack.enter_context(tool_functions(setup.tools, setup.study_file.parent, place))
        yield agent, bench


def _with_reads(ending: TrialEnding, reads: OpenedFiles) -> TrialEnding:
    if reads.unpinned_files:
        ending = ending._replace(unpinned_files=reads.unpinned_files)
    if reads.private_file and not ending.halt:
        error = f"The agent opened {reads.private_file}, so it was not tested blind. {_BLIND_FIX}"
        ending = ending._replace(status="error", error=whole_text(error))
    return ending


def _bench(setup: WorkerSetup, functions: Mapping[str, Callable[..., object]]) -> ToolRuntime:
    records = None
    if setup.database:
        from casereplay.containers.sandbox_connection import connect_to_sandbox  # an extra

        records = connect_to_sandbox(setup.database, setup.written).open
    return ToolRuntime(
        setup.tools, setup.written, setup.plan.agent.max_calls, functions, records, setup.told, setup.plan.agent.timeout
    )


def _beat(parent: _Parent, agent: AgentDriver) -> None:
    def blocked(by: Context) -> None:
        parent.tell("blocks", by.get(_CURRENT), None)

    while True:
        time.sleep(0.1)
        agent.wait_for_loop(blocked)
        parent.tell("beat")


def _report_exits(parent: _Parent) -> None:
    leave, worker = os._exit, os.getpid()

    def report_and_leave(status: int) -> NoReturn:
        if os.getpid() == worker:
            parent.tell("exit", _CURRENT.get(), None)
        leave(status)

    os._exit = report_and_leave


def _receive(parent: _Parent, jobs: "SimpleQueue[_Job]", folder: Path) -> None:
    held: dict[Digest, Chunk] = {}
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                for number, is_early, news in pickle.load(parent.inbox):
                    if news:  # or else it is the last job's scene again
                        text, new, dropped = news
                        scene = Scene.model_validate_json(text)
                        held |= {name: Chunk(content) for name, content in new.items()}
                        chunks = {table: held[name] for table, name in scene.tables.items()}
                        for name in dropped:
                            del held[name]
                    jobs.put(_Job(number, scene, chunks, time.monotonic() + _PATIENCE_SECONDS if is_early else None))
    finally:
        # The parent has finished; or has died, and cannot remove the folder that it made for this worker.
        shutil.rmtree(folder, ignore_errors=True)
        end_this_worker()


def _serve(
    parent: _Parent,
    jobs: "SimpleQueue[_Job]",
    bench: ToolRuntime,
    agent: AgentDriver,
    limits: TrialLimits,
    watch: FileWatch,
) -> None:
    def tell(number: int, kind: str, detail: Json = None) -> None:
        parent.tell(kind, number, detail)

    freed: list[int] = []
    try:
        while True:
            job, began = jobs.get(), time.monotonic()
            if job.start_by and began > job.start_by:  # trials have turned slow, so another worker may be free
                tell(job.number, "back", _PATIENCE_SECONDS)
                continue
            _CURRENT.set(job.number)
            let_go = partial(freed.append, job.number)  # it may be called in the middle of a message
            trial = MaskedTrial(partial(tell, job.number), bench.tools, job.scene, job.chunks)
            with parent.capture.trial(partial(trial.tell, "output")), watch.trial() as reads:
                ending = converse(agent, bench, job.scene, job.chunks, limits, trial.tell, let_go)
            if ran_out_of_memory.is_set():
                raise MemoryError
            trial.tell("end", _with_reads(ending, reads))
            while freed:
                tell(freed.pop(), "free")
    except MemoryError:
        parent.tell("full")
        end_this_worker()
    finally:
        # Only a fault of casereplay's own leads here. A lane that died quietly would pass for an agent that hangs.
        try:
            parent.show_crash(sys.exception())
        finally:
            end_this_worker()
