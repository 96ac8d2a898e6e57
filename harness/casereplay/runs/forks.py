"""Shares work that only reads among the cores. It is for the harness's own code, never for a user's."""

import gc
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn, TypeVar

from casereplay.replay.worker_connection import THREAD_NAME
from casereplay.user_code import watchdog

P = TypeVar("P")
T = TypeVar("T")
LEAST_PARTS = 8
_MOST_PROCESSES = 4
"""Past this many, the parent could not take the results in any faster."""


def shared_out(work: Callable[[P], T], parts: Sequence[P], prepare: Callable[[], object]) -> Generator[T, None, None]:
    """What `map` would give. `prepare` is called in each fork.

    A fork is only a short cut: if it fails, this process does its parts, and so meets any error itself.
    """
    # Only on Linux is it safe to go on in a fork.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" and len(parts) >= LEAST_PARTS and _is_alone() else 1
    turns, pipes = min(cores, _MOST_PROCESSES), dict[int, BinaryIO]()
    with ExitStack() as forks:
        for turn in range(1, turns):
            with suppress(OSError):
                pipes[turn] = _fork(forks, work, parts[turn::turns], prepare, list(pipes.values()))
        for number, part in enumerate(parts):
            if pipe := pipes.get(number % turns):
                try:
                    result = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    del pipes[number % turns]
                else:
                    yield result
                    continue
            yield work(part)


def _is_alone() -> bool:
    """A fork would wait for ever on a lock that a caller's thread held, such as SQLite's. Ours take none of those."""
    threads = threading.enumerate()
    names = (THREAD_NAME, watchdog.THREAD_NAME)
    ours = {one.ident for one in threads if one.name in names or type(one).__module__ == "rich.live"}
    return sys._current_frames().keys() <= {threading.get_ident(), *ours}


def _fork(
    forks: ExitStack, work: Callable[[P], T], parts: Sequence[P], prepare: Callable[[], object], others: list[BinaryIO]
) -> BinaryIO:
    reading, writing = os.pipe()
    pipe = forks.enter_context(os.fdopen(reading, "rb"))
    with os.fdopen(writing, "wb") as out, warnings.catch_warnings():
        # Python warns of other threads. The progress bar has one, but a fork prints nothing.
        warnings.simplefilter("ignore", DeprecationWarning)
        if (pid := os.fork()) == 0:
            _serve(work, parts, prepare, out, [pipe, *others])
    forks.callback(_end, pid)
    return pipe


def _serve(
    work: Callable[[P], T], parts: Sequence[P], prepare: Callable[[], object], out: BinaryIO, readers: list[BinaryIO]
) -> NoReturn:
    try:
        for reader in readers:  # so that a write fails once the parent has gone
            reader.close()
        gc.freeze()  # a search for cycles would make it copy all of the parent's memory
        prepare()
        for part in parts:
            out.write(pickle.dumps(work(part), pickle.HIGHEST_PROTOCOL))
            out.flush()
    finally:
        os._exit(0)  # the parent's files, locks and handlers are not its to tidy


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
