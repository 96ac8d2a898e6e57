"""Hands trials to worker processes, and replaces those that are lost."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from queue import Empty, SimpleQueue

from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.scene import ChunkSource, Scene
from casereplay.model.trial import Call
from casereplay.model.usage import Usage
from casereplay.replay.conversation import TrialEnding
from casereplay.replay.jobs import Job
from casereplay.replay.lost_workers import excused_from_full_memory, settle
from casereplay.replay.setup import WorkerSetup
from casereplay.replay.worker_connection import PAUSE_SECONDS, WorkerConnection, WorkerEvent
from casereplay.replay.worker_state import TimeAllowance, WorkerState
from casereplay.system.processes import dismiss_spares

DEFAULT_CONCURRENCY = 4
_TICK = 0.05
_LOADING_SECONDS = 30
"""The least time allowed for importing the agent, and for loading a scene."""
_DRAIN_SECONDS = 5
_LINGER_SECONDS = 0.1
_LONG_LINGER_SECONDS = 1
"""How long the run listens on for late actions. A service, or a Python agent that has kept its tools, gets longer."""
_GRACE_SECONDS = 15
"""A worker itself times out an agent that runs outside it. This much later, the parent gives up on the worker."""


class Pool:
    """Up to four Python trials at once, or one for each core, get a process each. Beyond that they share, on threads.

    Any other agent runs outside the worker, so one worker serves all of its trials, through one gateway.
    """

    def __init__(self, setup: WorkerSetup, concurrency: int) -> None:
        self.usage = Usage()
        self.stopped: str | None = None
        """Why no more trials start. Those in flight still finish."""
        self.was_interrupted = self.is_misconfigured = False
        self._setup, self._concurrency, self._agent = setup, concurrency, (agent := setup.plan.agent)
        loading, grace = max(_LOADING_SECONDS, agent.timeout), 0 if agent.python else _GRACE_SECONDS
        self._allowed = TimeAllowance(loading, agent.timeout, grace)
        # Only where no cost cap or outage can stop the run, since a job that has been sent will start.
        self._sends_early = agent.python is not None and setup.database is None
        self._events: SimpleQueue[WorkerEvent] = SimpleQueue()
        self._unheard: deque[tuple[float, WorkerConnection, list[Json]]] = deque()
        self._workers: dict[WorkerConnection, WorkerState] = {}
        self._alone: deque[Job] = deque()
        self._returned: deque[Job] = deque()
        """Sent early, and never begun."""
        self._finished: list[Job] = []
        self._held: dict[int, Job] = {}
        """Every trial that has ended and whose tools the agent still has, since it may yet act."""
        self._numbers = count()
        self._watched = 0.0
        self._most_growth = SizeLimit.WORKER_GROWTH.most

    def start(self) -> None:
        """Returns once a worker has imported the agent."""
        processes = min(self._concurrency, max(DEFAULT_CONCURRENCY, os.cpu_count() or 1) if self._agent.python else 1)
        for index in range(processes):
            self._spawn(len(range(index, self._concurrency, processes)))
        dismiss_spares()
        while all(worker.ready_by for worker in self._workers.values()):
            self._step()

    def close(self) -> None:
        for link in self._workers:
            link.kill()
        while self._workers:
            self._workers.popitem()[0].close()

    def run(self, cases: Iterable[list[Job]], trials: int, chunks: ChunkSource) -> Iterator[list[Job]]:
        """Yields the trials that have just finished; and often none, so that the caller can save on time.

        An empty list among `cases` means that no more trials may start yet.
        """
        # A case's repeats stay with the worker that holds its scene, unless that would leave lanes idle.
        batches = (
            batch
            for jobs in cases
            for batch in ([jobs] if trials >= len(jobs) * self._concurrency else [[j] for j in jobs])
        )
        left, until = trials, 0.0
        while (is_busy := left and not self._has_drained()) or time.monotonic() < until:
            for link, worker in self._workers.items():
                if not (worker.ready_by or link.killed_at):
                    link.send(self._supply(worker, batches), chunks)
                    link.is_supplied = len(worker.early) > 8
            self._step(_TICK if is_busy else max(0, min(_TICK, until - time.monotonic())))
            until = time.monotonic() + self._linger() if is_busy else until
            finished, self._finished = list(dict.fromkeys(self._finished)), []
            for job in finished:
                left -= not job.revision
                job.revision += 1
            yield finished

    def unfinished(self) -> list[Job]:
        """The trials that have begun and have not been yielded."""
        jobs = [job for worker in self._workers.values() for job in (*worker.active.values(), *worker.waiting)]
        jobs += [*self._alone, *self._finished]
        jobs += [other for job in jobs if job.inquiry for other in job.inquiry.suspects]
        return [job for job in dict.fromkeys(jobs) if not job.revision and (job.began or job.cut_tries)]

    def catch_up(self) -> None:
        """Hears the calls that have come by now, as a run is cut short."""
        time.sleep(5 * PAUSE_SECONDS)
        self._collect(self._events.qsize())
        while self._unheard:
            now, link, message = self._unheard.popleft()
            if link in self._workers and message[0] in ("begin", "call", "trying", "reply", "usage"):
                self._hear(now, link, message)

    def _linger(self) -> float:
        may_act = self._agent.http or (self._agent.python and any(j.status == "done" for j in self._held.values()))
        return _LONG_LINGER_SECONDS if may_act else _LINGER_SECONDS

    def _has_drained(self) -> bool:
        """A trial that was cut short must be run again and saved, or its attempts would be lost."""
        owed = (w.active or any(job.cut_tries for job in w.waiting) for w in self._workers.values())
        return self.stopped is not None and not self._alone and not any(owed)

    def _supply(self, worker: WorkerState, batches: Iterator[list[Job]]) -> Iterator[tuple[int, Scene, bool]]:
        while len(worker.active) < worker.lanes and not worker.wants_no_company:
            is_alone = self._alone and not worker.active
            if not (is_alone or self._has_next(worker, batches)):
                return
            job = (self._alone if is_alone else worker.waiting).popleft()
            worker.start(number := next(self._numbers), job, time.monotonic())
            yield number, job.scene, False
        if self._sends_early and not (self._alone or worker.wants_no_company):
            # Topped up only when half has gone, so that one message carries many jobs.
            for _ in range(worker.room_ahead if worker.room_ahead >= len(worker.early) else 0):
                if not self._has_next(worker, batches) or worker.waiting[0].cut_tries:
                    return
                worker.early[number := next(self._numbers)] = job = worker.waiting.popleft()
                yield number, job.scene, True

    def _has_next(self, worker: WorkerState, batches: Iterator[list[Job]]) -> bool:
        if self.stopped:
            worker.waiting = deque(job for job in worker.waiting if job.cut_tries)
            self._returned.clear()
        elif not worker.waiting:
            worker.waiting.extend([self._returned.popleft()] if self._returned else next(batches, ()))
        return bool(worker.waiting)

    def _spawn(self, lanes: int) -> WorkerState:
        worker = WorkerState(lanes, self._allowed, ready_by=time.monotonic() + self._allowed.loading)
        self._workers[WorkerConnection(self._setup, lanes, self._events)] = worker
        return worker

    def _collect(self, events: int, timeout: float | None = None) -> None:
        for _ in range(events):
            now, link, messages = self._events.get(timeout=timeout)
            self._unheard.extend([(now, link, message) for message in messages])

    def _step(self, timeout: float = _TICK) -> None:
        # Deadlines are held against the time when a message came, so a busy parent times nobody out.
        try:
            self._collect(max(1, self._events.qsize()), timeout)
        except Empty:
            now = time.monotonic()
        while self._unheard:
            now, link, message = self._unheard.popleft()
            if link in self._workers:
                self._hear(now, link, message)
        if now > self._watched + _TICK:
            self._watched = now
            self._watch(now)

    def _hear(self, now: float, link: WorkerConnection, message: list[Json]) -> None:
        worker = self._workers[link]
        match message:
            case ["usage", number, counts]:
                self.usage += (usage := Usage(**counts))
                if job := worker.active.get(number) or self._held.get(number):
                    job.usage = (job.usage or Usage()) + usage
                    self._finished += [job] if job.revision else []
            case [kind, number, detail] if number in worker.active or number in worker.early:
                if kind == "back":
                    self._returned.append(worker.release(number, now, detail))
                elif kind == "end":
                    self._end(now, worker, number, TrialEnding(*detail))
                else:
                    worker.hear(now, kind, number, detail)
            case ["call", number, call] if number in self._held:
                job = self._held[number]
                job.calls.append(Call(**call))
                if job.status == "done":
                    job.status, job.error = "error", f"The agent called {call['tool']} after it had returned."
                self._finished += [job] if job.revision else []
            case ["free", number, _]:
                self._held.pop(number, None)
            case ["beat"]:
                worker.beat(now)
            case ["full"]:
                worker.is_out_of_memory = True
            case ["ready"]:
                worker.ready_by = None
            case ["unfit", str(problem)]:
                raise InputError(problem)
            case ["gone"]:
                self._bury(now, link)

    def _end(self, now: float, worker: WorkerState, number: int, ending: TrialEnding) -> None:
        (worker.active.get(number) or worker.early[number]).add_unpinned(ending.unpinned_files)
        if number in worker.active and now > worker.active[number].deadline:  # it is settled when the worker goes
            worker.active[number].overdue = True
            return
        job = worker.release(number, now, ending.seconds)
        if ending.is_held:
            self._held[number] = job
        job.finish((job.began or now) + ending.seconds, ending.status, ending.reply, ending.error)
        job.interrupted = ending.halt is not None
        self.was_interrupted |= job.interrupted
        if ending.halt and not self.is_misconfigured:
            self.stopped, self.is_misconfigured = ending.error, ending.halt == "set-up"
        self._finished += job.inquiry.report(lost_its_worker=False) if job.inquiry else [job]

    def _watch(self, now: float) -> None:
        for link, worker in list(self._workers.items()):
            if worker.ready_by and now > worker.ready_by:
                late = f"the agent was still importing after {self._allowed.loading:g} seconds."
                mend = "Move slow work into its function, or raise its `timeout`."
                raise InputError(f"{self._setup.plan.place}: {late}", mend)
            if link.killed_at is None:
                if worker.is_stuck(now) or link.has_exited() or self._should_retire(now, link, worker):
                    link.kill()
            elif now > link.killed_at + _DRAIN_SECONDS:  # a child that left the group still holds the pipe
                self._bury(now, link)

    def _should_retire(self, now: float, link: WorkerConnection, worker: WorkerState) -> bool:
        """A worker whose agent leaks is replaced between trials, before it can fill the machine's memory."""
        if not (self._agent.python and worker.is_used):
            return False
        worker.weigh(link.resident_bytes(), self._most_growth)
        is_idle = not (worker.active or worker.early)
        return worker.is_bloated and is_idle and now > worker.last_ended_at + self._linger()

    def _bury(self, now: float, link: WorkerConnection) -> None:
        """Every call that the worker sent has been heard by now."""
        worker = self._workers.pop(link)
        ending = link.close()
        if worker.ready_by:
            problem = f"{self._setup.plan.place}: the agent's process {ending} while importing it."
            raise InputError(problem, "Run the file by itself to see why.")
        jobs = list(worker.active.values())
        excused = []
        if worker.is_out_of_memory:
            ending = "ran out of memory (MemoryError)"
            excused = excused_from_full_memory(jobs, worker_was_used=worker.is_used)
        settled = settle([job for job in jobs if job not in excused], now, ending, self._agent.timeout)
        self._finished += settled.finished
        self._alone += settled.alone
        self._returned += worker.early.values()
        self._spawn(worker.lanes).waiting = deque([*excused, *settled.again, *worker.waiting])
