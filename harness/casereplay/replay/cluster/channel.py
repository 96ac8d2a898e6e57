"""The run's end of one host."""

import platform
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import groupby
from queue import SimpleQueue
from typing import NamedTuple

from pydantic import ValidationError

from casereplay.model.base import Digest
from casereplay.model.errors import InputError
from casereplay.model.scene import ChunkSource
from casereplay.replay.cluster import host
from casereplay.replay.cluster.code_package import edition
from casereplay.replay.cluster.messages import HostReport, HostRequest, TrialProgress
from casereplay.replay.cluster.scheduler import Scheduler, UnreachableError, host_of
from casereplay.replay.jobs import Job

_HELD_CHARACTERS = 256_000_000
_HELD_CHUNKS = 20_000
_SLOWEST_BYTES_A_SECOND = 200_000
_AHEAD_SECONDS = 0.5
_THIS_MACHINE = platform.node()


class AssignedJob(NamedTuple):
    job: Job
    before: TrialProgress


class Channel:
    """Threads do the talking, so a worker that is stuck cannot block the run, and a busy run loses no worker."""

    def __init__(
        self,
        scheduler: Scheduler,
        worker: str,
        parcel: bytes,
        clear: Callable[[str], None],
        reports: "SimpleQueue[tuple[Channel, HostReport]]",
    ) -> None:
        self.worker = worker
        self.lanes = self.ordered_lanes = 0
        """Those that the host has, and those that it is to have."""
        self.given: dict[int, AssignedJob] = {}
        self.is_draining = False
        self._scheduler, self._reports, self._name = scheduler, reports, secrets.token_hex(8)
        self._orders: SimpleQueue[HostRequest | None] = SimpleQueue()
        self._held: dict[Digest, int] = {}
        """The size of each chunk that the host holds, the one last used coming last."""
        self._held_characters = 0
        self._ended_at: deque[float] = deque()
        self._is_closed = False
        self._writer = threading.Thread(target=self._write, args=(parcel, clear), daemon=True)
        self._writer.start()

    @property
    def reserved(self) -> int:
        return max(self.lanes, self.ordered_lanes)

    def room(self, *, ahead: bool) -> int:
        """With `ahead`, it is also given as many trials as it has just got through, so that it never waits."""
        while self._ended_at and self._ended_at[0] < time.monotonic() - _AHEAD_SECONDS:
            self._ended_at.popleft()
        if self.lanes != self.ordered_lanes:
            return 0
        return self.lanes + len(self._ended_at) * ahead - len(self.given)

    def note_end(self, number: int) -> None:
        del self.given[number]
        self._ended_at.append(time.monotonic())

    def resize(self, lanes: int) -> None:
        self.ordered_lanes = lanes
        self._orders.put(HostRequest(lanes=lanes))

    def drain(self) -> None:
        self.is_draining = True
        self._orders.put(HostRequest(drain=True))

    def send(self, jobs: Sequence[tuple[int, Job]], chunks: ChunkSource) -> None:
        self.given |= {number: AssignedJob(job, TrialProgress.of(number, job)) for number, job in jobs}
        held, needed = self._held, {name for _, job in jobs for name in job.scene.tables.values()}
        new = {name: chunks(name).text for name in needed if name not in held}
        self._held_characters += sum(map(len, new.values()))
        for name in needed:
            held[name] = len(new[name]) if name in new else held.pop(name)
        dropped = []
        while len(held) > len(needed) and (len(held) > _HELD_CHUNKS or self._held_characters > _HELD_CHARACTERS):
            dropped.append(next(iter(held)))
            self._held_characters -= held.pop(dropped[-1])
        groups = (list(group) for _, group in groupby(jobs, lambda pair: id(pair[1].scene)))
        scenes = tuple((group[0][1].scene.model_dump_json(), tuple(n for n, _ in group)) for group in groups)
        self._orders.put(HostRequest(chunks=new, scenes=scenes, dropped=tuple(dropped)))

    def close(self) -> None:
        """If the host cannot be told, it ends by itself once nobody asks for its reports."""
        self._is_closed = True
        self._orders.put(None)

    def wait_until_closed(self, until: float) -> None:
        self._writer.join(max(until - time.monotonic(), 0))

    def _write(self, parcel: bytes, clear: Callable[[str], None]) -> None:
        try:
            self._vet(clear)
            self._deliver(host.begin, parcel, self._scheduler.patience)
            threading.Thread(target=self._read, daemon=True).start()
            _task = self._scheduler.occupy(self.worker, host.attend, self._name)
            while (order := self._orders.get()) is not None:
                if not self._is_closed:
                    self._deliver(host.give, order.model_dump_json().encode())
        except InputError as fault:
            self._reports.put((self, HostReport(unfit=str(fault))))
            return
        except UnreachableError as fault:
            self._reports.put((self, HostReport(lost=str(fault))))
        with suppress(UnreachableError):
            self._scheduler.call(self.worker, host.end, self._name)

    def _deliver(self, function: Callable[..., None], content: bytes, *more: object) -> None:
        patience = self._scheduler.patience + len(content) / _SLOWEST_BYTES_A_SECOND
        self._scheduler.call(self.worker, function, self._name, content, *more, patience=patience)

    def _vet(self, clear: Callable[[str], None]) -> None:
        """Before the worker is sent anything of the study."""
        clear(host_of(self.worker))
        # Through a tunnel, another machine's address can be a loopback one.
        if (machine := self._scheduler.call(self.worker, platform.node)) != _THIS_MACHINE:
            clear(str(machine))
        ours = version("casereplay")
        mend = f'Install the same casereplay on every worker, as with `pip install "casereplay[cluster]=={ours}"`.'
        try:
            theirs = self._scheduler.call(self.worker, version, "casereplay")
            if theirs != ours:
                raise InputError(f"it has casereplay {theirs}, and this machine has {ours}.", mend)
            if self._scheduler.call(self.worker, edition) != edition():
                raise InputError(f"its casereplay is numbered {ours} too, but the code differs.", mend)
        except UnreachableError as fault:
            if isinstance(fault.__cause__, ImportError | AttributeError):
                raise InputError(f"it does not have this casereplay ({fault}).", mend) from None
            raise

    def _read(self) -> None:
        try:
            while not self._is_closed:
                lines = self._scheduler.call(self.worker, host.take, self._name)
                if not isinstance(lines, bytes | bytearray | memoryview):
                    raise UnreachableError("it sent something other than reports")
                for line in bytes(lines).splitlines():
                    self._reports.put((self, report := HostReport.model_validate_json(line)))
                    if report.lost:
                        return
        except UnreachableError as fault:
            self._reports.put((self, HostReport(lost=str(fault))))
        except ValidationError:
            self._reports.put((self, HostReport(lost="it sent a report that cannot be read")))
