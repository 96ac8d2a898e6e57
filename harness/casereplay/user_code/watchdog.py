"""Stops a query or a rule that has taken too much time or memory. One thread watches all that are running."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from casereplay.model.limits import SizeLimit

THREAD_NAME = "casereplay-watchdog"
_PAUSE_SECONDS = 0.02


def resident_bytes(pid: int) -> int:
    """Returns the memory that a process holds, or 0 if it has ended."""
    if sys.platform == "linux":  # The container sandbox runs this module, and has no psutil.
        try:
            resident_pages = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        except OSError:
            return 0
        return resident_pages * os.sysconf("SC_PAGE_SIZE")

    import psutil  # It is slow to import, and quick work is never measured.

    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


class ResourceWatch:
    """Limits the time and the memory of the work in a `with` block. It can be used for one block after another."""

    def __init__(
        self, stop: Callable[[], object], time_limit: SizeLimit, memory_limit: SizeLimit, pid: int | None = None
    ) -> None:
        """Another thread calls `stop` when a limit is passed. `pid` is the working process, by default this one."""
        self.exceeded: SizeLimit | None = None
        """The limit that the latest block went past."""
        self.counts_memory = True
        self._stop = stop
        self._pid = pid
        self._time_limit = time_limit
        self._max_seconds = time_limit.most
        self._memory_limit = memory_limit
        self._max_bytes = memory_limit.most
        self._deadline = math.inf
        self._was_checked = False
        self._baseline_bytes: int | None = None

    def __enter__(self) -> None:
        self.exceeded = None
        self._deadline = time.monotonic() + self._max_seconds
        self._was_checked = False
        self._baseline_bytes = None
        _watchdog.add(self)

    def __exit__(self, *_: object) -> None:
        _watchdog.remove(self)

    def check(self) -> None:
        """Stops the work if it has passed a limit."""
        if time.monotonic() > self._deadline:
            self.exceeded = self.exceeded or self._time_limit
        elif self.counts_memory and self._memory_used() > self._max_bytes:
            self.exceeded = self._memory_limit
        if self.exceeded:
            self._stop()

    def _memory_used(self) -> int:
        """Returns all the memory of another process, or what this process has gained during the block."""
        if self._pid is not None:
            return resident_bytes(self._pid)
        if not self._was_checked:  # Work that ends before the second check is never measured.
            self._was_checked = True
            return 0
        held = resident_bytes(os.getpid())
        if self._baseline_bytes is None:
            self._baseline_bytes = held
        return held - self._baseline_bytes


class _Watchdog:
    """The thread that checks every active `ResourceWatch`. It sleeps while there is none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forgets every watch. This also runs in a forked process, which inherits no thread."""
        self._watches: set[ResourceWatch] = set()
        self._lock = threading.Lock()
        self._is_running = False
        self._has_work = threading.Event()

    def add(self, watch: ResourceWatch) -> None:
        with self._lock:
            if not self._has_work.is_set():
                self._has_work.set()
            if not self._is_running:
                threading.Thread(target=self._run, name=THREAD_NAME, daemon=True).start()
                self._is_running = True
            self._watches.add(watch)

    def remove(self, watch: ResourceWatch) -> None:
        """Ends a watch. Once this has returned, the watch cannot stop any later work."""
        with self._lock:
            self._watches.discard(watch)

    def _run(self) -> None:
        try:
            while self._has_work.wait():
                time.sleep(_PAUSE_SECONDS)
                with self._lock, suppress(MemoryError):  # Under `ulimit -v`, the work may have left none.
                    if not self._watches:
                        self._has_work.clear()
                    for watch in self._watches:
                        watch.check()
        finally:
            self._is_running = False


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchdog.reset)
