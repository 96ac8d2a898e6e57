"""A run's part on one Dask worker: a thread that feeds a pool of processes like any local run's.

The run calls `begin`, `give`, `take` and `end` there. None of them raises or returns anything but JSON, since Dask
would send that back as a pickle.
"""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from weakref import WeakValueDictionary

from distributed import Worker, secede

from casereplay.model.base import Digest
from casereplay.model.errors import InputError, OutageError
from casereplay.model.scene import Chunk, Scene
from casereplay.model.trial import attempts
from casereplay.model.usage import Usage
from casereplay.replay.cluster.code_package import CodePackage, unpack
from casereplay.replay.cluster.messages import HostReport, HostRequest, TrialProgress
from casereplay.replay.jobs import Job
from casereplay.replay.pool import Pool
from casereplay.replay.setup import WorkerSetup

_REPORT_SECONDS = 0.02
_POLL_SECONDS = 1
_DRAINING = "Told to drain."
_HOSTS: dict[str, "_Host"] = {}


def begin(name: str, parcel: bytes, patience: float, dask_worker: Worker) -> None:
    logging.getLogger("distributed.worker").addFilter(_is_news)
    _HOSTS[name] = _Host(name, parcel, patience, dask_worker.local_directory)
    _HOSTS[name].thread.start()


def give(name: str, order: bytes) -> None:
    if host := _HOSTS.get(name):
        host.orders.put(order)


async def take(name: str) -> bytes:
    """The reports since the last call, one a line. It waits a moment for the first."""
    if (host := _HOSTS.get(name)) is None:
        return HostReport(lost="it had given the run up").canonical().encode()
    host.asked_at, lines = time.monotonic(), []
    with suppress(Empty):
        lines.append(await asyncio.to_thread(host.reports.get, timeout=_POLL_SECONDS))
        while True:
            lines.append(host.reports.get_nowait())
    return b"\n".join(lines)


async def end(name: str) -> None:
    if host := _HOSTS.get(name):
        host.ended.set()
        await asyncio.to_thread(host.thread.join, _POLL_SECONDS)


def attend(name: str) -> None:
    """A task that lasts as long as the host, so that the scheduler does not take its worker for idle."""
    if host := _HOSTS.get(name):
        secede()  # type: ignore[no-untyped-call]
        host.thread.join()


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs each call from a client, and a run makes many a second."""
    return not (str(record.msg).startswith("Run out-of-band") and record.args in (("give",), ("take",)))


@dataclass(eq=False)
class _Job(Job):
    number: int = 0
    chunks: list[Chunk] = field(default_factory=list)
    """Held here, so that they outlast an order to drop them."""


class _Host:
    def __init__(self, name: str, parcel: bytes, patience: float, folder: str) -> None:
        self.orders, self.reports = SimpleQueue[bytes](), SimpleQueue[bytes]()
        self.asked_at, self.ended = time.monotonic(), threading.Event()
        self.thread = threading.Thread(target=self._live, args=(name, parcel, folder), daemon=True)
        self._patience = patience
        self._held: dict[Digest, Chunk] = {}
        self._chunks: WeakValueDictionary[Digest, Chunk] = WeakValueDictionary()
        self._waiting: deque[_Job] = deque()
        self._playing = self._lanes = 0
        self._is_draining = False
        self._told: dict[Job, object] = {}

    def _live(self, name: str, parcel: bytes, under: str) -> None:
        try:
            with TemporaryDirectory(prefix="casereplay-", dir=under, ignore_cleanup_errors=True) as folder:
                setup = unpack(CodePackage.model_validate_json(parcel), Path(folder))
                while self._is_wanted():
                    if self._lanes:
                        self._serve(setup, self._lanes)
                    else:
                        self.ended.wait(_REPORT_SECONDS)
        except (InputError, OutageError, OSError) as fault:
            self._send(HostReport(unfit=str(fault)))
        finally:
            crash = sys.exception()
            self._send(
                HostReport(lost=traceback.format_exception_only(crash)[-1] if crash else "it had given the run up")
            )
            self.ended.wait(self._patience)  # for the last reports to be taken
            del _HOSTS[name]

    def _serve(self, setup: WorkerSetup, lanes: int) -> None:
        """A pool's size is fixed, so this returns when another is ordered and its trials have ended."""
        with closing(Pool(setup, lanes)) as pool:
            pool.start()
            self._send(HostReport(lanes=lanes))
            while self._lanes == lanes and self._is_wanted():
                ended, reported_at = list[Job](), 0.0
                for finished in pool.run(self._feed(lanes), sys.maxsize, self._chunks.__getitem__):
                    ended += finished
                    self._playing -= sum(job.revision == 1 for job in finished)
                    if not self._is_wanted():
                        return
                    if self._is_draining or (self._lanes != lanes and not self._playing):
                        pool.stopped = pool.stopped or _DRAINING
                    if time.monotonic() > reported_at + _REPORT_SECONDS:
                        self._report(setup, pool, ended)
                        ended, reported_at = [], time.monotonic()
                self._report(setup, pool, ended)
                # After an outage it starts nothing more, and waits to hear that the whole run is draining.
                while pool.stopped != _DRAINING and not self._is_draining and self._is_wanted():
                    self.ended.wait(_REPORT_SECONDS)
                if self._is_draining:
                    self._is_draining, self._playing = False, 0
                    self._waiting.clear()
                    self._send(HostReport(drained=True))
                pool.stopped = None

    def _is_wanted(self) -> bool:
        """Takes in the orders that have come. A run that has stopped asking for reports has died."""
        while not self.orders.empty():
            order = HostRequest.model_validate_json(self.orders.get())
            self._lanes = self._lanes if order.lanes is None else order.lanes
            self._is_draining |= order.drain
            for name, text in order.chunks.items():
                self._held[name] = self._chunks.setdefault(name, Chunk(text))
            for text, numbers in order.scenes:
                scene = Scene.model_validate_json(text)
                chunks = [self._held[name] for name in scene.tables.values()]
                self._waiting += (_Job(scene, 1, number=number, chunks=chunks) for number in numbers)
            for name in order.dropped:
                del self._held[name]
        if time.monotonic() > self.asked_at + self._patience:
            self.ended.set()
        return not self.ended.is_set()

    def _feed(self, lanes: int) -> Iterator[list[Job]]:
        waiting = self._waiting
        while True:
            jobs: list[Job] = [waiting.popleft()] if waiting and self._lanes == lanes and not self._is_draining else []
            # A case's repeats stay with the process that holds its scene, unless that would leave lanes idle.
            while jobs and len(waiting) > lanes and waiting[0].scene is jobs[0].scene:
                jobs.append(waiting.popleft())
            self._playing += len(jobs)
            yield jobs

    def _report(self, setup: WorkerSetup, pool: Pool, ended: list[Job]) -> None:
        """With the trials in flight that have attempted, said or cost something more, in case this machine is lost."""
        before, self._told = self._told, {}
        for job in pool.unfinished():
            deeds = len(job.cut_tries) + len(job.earlier_replies) + len(list(attempts(job.made, setup.tools)))
            if deeds or job.usage or job.made:
                # The run may be waiting to hear of a first call to one of its tools.
                self._told[job] = (deeds, job.usage, any(call.tool in setup.tools for call in job.made))
        jobs = dict.fromkeys([*ended, *(job for job, done in self._told.items() if done != before.get(job))])
        usage, pool.usage = pool.usage, Usage()
        if jobs or usage != pool.usage:
            stopped = pool.stopped if pool.stopped != _DRAINING else None
            states = tuple(TrialProgress.of(job.number, job) for job in jobs if isinstance(job, _Job))
            self._send(HostReport(trials=states, usage=usage, stopped=stopped, is_misconfigured=pool.is_misconfigured))

    def _send(self, report: HostReport) -> None:
        self.reports.put(report.model_dump_json().encode())
