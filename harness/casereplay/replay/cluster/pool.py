"""Hands a run's trials to the workers of a Dask cluster, and those of a lost worker to the others."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue

from casereplay.model.errors import InputError
from casereplay.model.scene import ChunkSource
from casereplay.model.usage import Usage
from casereplay.replay.cluster import shares
from casereplay.replay.cluster.channel import AssignedJob, Channel
from casereplay.replay.cluster.code_package import CodePackage
from casereplay.replay.cluster.messages import HostReport
from casereplay.replay.cluster.scheduler import Scheduler, UnreachableError
from casereplay.replay.jobs import Job

_TICK = 0.05
_ROLL_CALL_SECONDS = 1
_CLOSING_SECONDS = 3
_MOST_LOSSES = 3
"""A trial that was on this many lost workers may be what brings them down."""
_RECENT = 10_000
"""How many ended trials are kept at hand, in case the agent still acts in one."""


class ClusterPool:
    """Time-outs, crashes and blame are settled by each host's own pool. Cost and concurrency are settled here."""

    def __init__(self, address: str, parcel: CodePackage, concurrency: int, clear: Callable[[str], None]) -> None:
        """`clear` is given each machine's name or address, and raises if no case may go there."""
        self.usage = Usage()
        self.stopped: str | None = None
        self.was_interrupted = self.is_misconfigured = False
        self._parcel, self._concurrency, self._clear = parcel.canonical().encode(), concurrency, clear
        # A trial that costs money starts only on word from here, where the whole run's cost is known.
        self._ahead = parcel.setup.plan.agent.provider is None
        self._scheduler = Scheduler(address)
        self._reports: SimpleQueue[tuple[Channel, HostReport]] = SimpleQueue()
        self._channels: dict[str, Channel] = {}
        self._roll: list[str] = []
        self._unfit: dict[str, str] = {}
        self._again: deque[Job] = deque()
        self._losses: Counter[Job] = Counter()
        self._finished: list[Job] = []
        self._recent: dict[int, AssignedJob] = {}
        self._numbers = count()
        self._trouble, self._losses_running, self._staffed_at = "", 0, time.monotonic()
        self._shared_at, self._closed = 0.0, threading.Event()

    def start(self) -> None:
        """Returns once the workers that are there have imported the agent. One that cannot stops the run here."""
        threading.Thread(target=self._call_the_roll, daemon=True).start()
        while not (self._channels and all(channel.lanes for channel in self._channels.values())):
            self._share_out()
            self._hear(_TICK)
            for problem in [*self._unfit.values(), *filter(None, [self.stopped])]:
                raise InputError(problem)

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        for channel in self._channels.values():
            channel.close()
        until = time.monotonic() + _CLOSING_SECONDS
        for channel in self._channels.values():
            channel.wait_until_closed(until)
        self._scheduler.close()

    def run(self, cases: Iterable[list[Job]], trials: int, chunks: ChunkSource) -> Iterator[list[Job]]:
        """Yields the trials that have just finished; and often none, so that the caller can save on time."""
        batches = iter(cases)
        fresh: deque[Job] = deque()
        left = trials
        while left and not self.stopped:
            self._share_out()
            for channel in self._channels.values():
                self._fill(channel, fresh, batches, chunks)
            self._hear(_TICK)
            finished = self._collect()
            left -= sum(job.revision == 1 for job in finished)
            yield finished
        for channel in self._channels.values():
            if channel.lanes:
                channel.drain()
        while any(channel.is_draining for channel in self._channels.values()):
            self._hear(_TICK)
            yield self._collect()
        # What a lost try attempted must be saved, though there is no time left to run it again.
        for job in self._again:
            self._give_up(job, "Its worker was lost, and the run stopped before it could run again.")
        self._again.clear()
        yield self._collect()

    def unfinished(self) -> list[Job]:
        """The trials of which something is known, and which have not been yielded."""
        given = (one.job for channel in self._channels.values() for one in channel.given.values())
        jobs = dict.fromkeys([*given, *self._again, *self._finished])
        return [j for j in jobs if not j.revision and (j.calls or j.cut_tries or j.earlier_replies or j.usage)]

    def catch_up(self) -> None:
        self._hear(0)

    def _fill(self, channel: Channel, fresh: deque[Job], batches: Iterator[list[Job]], chunks: ChunkSource) -> None:
        """`fresh` holds what is left of the last batch. An empty batch means that no more trials may start yet."""
        jobs = []
        for _ in range(channel.room(ahead=self._ahead)):
            if not (self._again or fresh):
                fresh.extend(next(batches, ()))
            if not (queue := self._again or fresh):
                break
            jobs.append((next(self._numbers), queue.popleft()))
        if jobs:
            channel.send(jobs, chunks)

    def _collect(self) -> list[Job]:
        finished, self._finished = list(dict.fromkeys(self._finished)), []
        for job in finished:
            job.revision += 1
        return finished

    def _call_the_roll(self) -> None:
        while True:
            try:
                self._roll = self._scheduler.workers()
            except UnreachableError as fault:
                self._roll, self._trouble = [], f"The scheduler no longer answers: {fault}."
            if self._closed.wait(_ROLL_CALL_SECONDS if self._channels else 4 * _TICK):
                return

    def _share_out(self) -> None:
        if (now := time.monotonic()) < self._shared_at + _TICK:
            return
        self._shared_at, channels = now, self._channels
        lanes = {worker: 0 for worker in self._roll if worker not in self._unfit and worker not in channels}
        lanes |= {worker: one.lanes for worker, one in channels.items() if one.lanes == one.ordered_lanes}
        settling = {worker: one.reserved for worker, one in channels.items() if worker not in lanes}
        for worker, share in shares.changes(self._concurrency, lanes, settling).items():
            if worker not in channels:
                channels[worker] = Channel(self._scheduler, worker, self._parcel, self._clear, self._reports)
            channels[worker].resize(share)
        if channels:
            self._staffed_at = now
        elif now > self._staffed_at + self._scheduler.patience:
            address, waited = self._scheduler.address, f"{self._scheduler.patience:g} s"
            problem = f"The cluster at {address} has had no worker to run trials for {waited}."
            mend = f"Check that its scheduler is running, and start a worker with `dask worker {address}`."
            self._stop("\n".join(filter(None, [problem, self._trouble, mend])))

    def _hear(self, patience: float) -> None:
        with suppress(Empty):
            self._take_in(*self._reports.get(timeout=patience))
        for _ in range(self._reports.qsize()):
            self._take_in(*self._reports.get())

    def _take_in(self, channel: Channel, report: HostReport) -> None:
        if self._channels.get(channel.worker) is not channel:
            return  # it was given up for lost, and its trials are another's now
        for state in report.trials:
            if given := channel.given.get(state.number) or self._recent.get(state.number):
                state.add_to(given.job, given.before)
                self._finished += [given.job] * state.ended
                self.was_interrupted |= state.interrupted
            if state.ended and state.number in channel.given:
                self._recent[state.number], self._losses_running = channel.given[state.number], 0
                channel.note_end(state.number)
                if len(self._recent) > _RECENT:
                    del self._recent[next(iter(self._recent))]
        if report.usage:
            self.usage += report.usage
        if report.stopped and not self.is_misconfigured:
            self.stopped, self.is_misconfigured = report.stopped, report.is_misconfigured
        channel.lanes = report.lanes or channel.lanes
        if report.drained:
            channel.is_draining = False
            # These never began there, but may bring the attempts of a try on a worker that was lost.
            self._again += (one.job for one in channel.given.values() if one.job in self._losses)
            channel.given.clear()
        if report.unfit:
            self._unfit[channel.worker] = self._trouble = f"The worker {channel.worker}: {report.unfit}"
        elif report.lost:
            self._trouble = f"The last to be lost was {channel.worker}: {report.lost}"
        if report.unfit or report.lost:
            self._bury(channel)

    def _bury(self, channel: Channel) -> None:
        del self._channels[channel.worker]
        channel.close()
        self._roll = [worker for worker in self._roll if worker != channel.worker]
        for job, _ in channel.given.values():
            if job.made or job.earlier_replies:
                job.start_again()
            self._losses[job] += 1
            if self._losses[job] < _MOST_LOSSES:
                self._again.append(job)
            else:
                self._give_up(job, f"{_MOST_LOSSES} workers were lost, one after another, while they had this trial.")
        self._losses_running += 1
        if self._losses_running >= 10 and not self._channels:
            self._stop(f"The cluster lost {self._losses_running} workers with no trial finished.\n{self._trouble}")

    def _give_up(self, job: Job, why: str) -> None:
        job.status, job.error, job.interrupted = "error", why, True
        self.was_interrupted = True
        self._finished.append(job)

    def _stop(self, why: str) -> None:
        self.stopped = self.stopped or why
