"""Hands trials to worker processes, and ends those that hang."""

import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from queue import Empty, SimpleQueue

from casereplay.agents.live import too_late
from casereplay.model.base import Json
from casereplay.model.errors import InputError
from casereplay.model.scene import ChunkSource
from casereplay.model.trial import Call, Status
from casereplay.model.usage import Usage
from casereplay.replay.conversation import Ending
from casereplay.replay.jobs import Inquiry, Job
from casereplay.replay.link import Event, Link
from casereplay.replay.setup import Setup

DEFAULT_CONCURRENCY = 4
_TICK = 0.05
_LOADING_SECONDS = 30
"""The least time allowed for importing the agent, and for loading a scene. Neither counts against a trial."""
_DRAIN_SECONDS = 5
_STALL_SECONDS = 0.5
_LINGER_SECONDS = 0.1
_SERVICE_LINGER_SECONDS = 1
"""How long the run listens on for late actions. A service outlives its trials, so it gets longer."""
_GRACE_SECONDS = 15
"""A worker itself times out an agent that runs outside it. This much later, the parent gives up on the worker."""
_RECENT = 2000
"""How many ended trials are kept at hand, in case the agent still acts in one."""


@dataclass
class _Worker:
    lanes: int
    ready_by: float | None
    """None once the agent is imported."""
    active: dict[int, Job] = field(default_factory=dict)
    waiting: deque[Job] = field(default_factory=deque)
    last_beat: float = 0

    def note_any_stall(self, now: float) -> None:
        for job in self.active.values():
            job.stalled |= job.began is not None and now > max(self.last_beat, job.began) + _STALL_SECONDS


class Pool:
    """Up to four Python trials at once, or one for each core, get a process each. Beyond that they share, on threads.

    Any other agent runs outside the worker, so one worker serves all of its trials, through one gateway.
    """

    def __init__(self, setup: Setup, concurrency: int) -> None:
        self.usage = Usage()
        self.stopped: str | None = None
        """Why no more trials start. Those in flight still finish."""
        self.was_interrupted = self.is_misconfigured = False
        self._setup, self._concurrency, self._agent = setup, concurrency, setup.plan.agent
        self._loading = max(_LOADING_SECONDS, self._agent.timeout)
        self._grace = 0 if self._agent.python else _GRACE_SECONDS
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._workers: dict[Link, _Worker] = {}
        self._alone: deque[Job] = deque()
        self._finished: list[Job] = []
        self._recent: dict[int, Job] = {}
        self._numbers = count()
        self._watched = 0.0

    def start(self) -> None:
        """Returns once a worker has imported the agent."""
        processes = min(self._concurrency, max(DEFAULT_CONCURRENCY, os.cpu_count() or 1) if self._agent.python else 1)
        for index in range(processes):
            self._spawn(len(range(index, self._concurrency, processes)))
        while all(worker.ready_by for worker in self._workers.values()):
            self._step()

    def close(self) -> None:
        for link in self._workers:
            link.kill()
        while self._workers:
            self._workers.popitem()[0].close()

    def run(self, cases: Iterable[list[Job]], trials: int, chunks: ChunkSource) -> Iterator[list[Job]]:
        """Yields the trials that have just finished; and often none, so that the caller can save on time."""
        # A case's repeats stay with the worker that holds its scene, unless that would leave lanes idle.
        batches = (
            batch
            for jobs in cases
            for batch in ([jobs] if trials >= len(jobs) * self._concurrency else [[j] for j in jobs])
        )
        linger = _SERVICE_LINGER_SECONDS if self._agent.http else _LINGER_SECONDS
        left, busy_at = trials, 0.0
        while (is_busy := left and not self._has_drained()) or time.monotonic() < busy_at + linger:
            busy_at = time.monotonic() if is_busy else busy_at
            for link, worker in self._workers.items():
                while job := self._next_job(link, worker, batches):
                    job.deadline = time.monotonic() + self._loading
                    worker.active[number := next(self._numbers)] = job
                    link.send(number, job.scene, chunks)
            self._step()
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
        for _ in range(self._events.qsize()):
            now, link, message = self._events.get()
            if link in self._workers and message[0] in ("call", "trying", "reply", "usage"):
                self._hear(now, link, message)

    def _has_drained(self) -> bool:
        """A trial that was cut short must be run again and saved, or its attempts would be lost."""
        owed = (w.active or any(job.cut_tries for job in w.waiting) for w in self._workers.values())
        return self.stopped is not None and not self._alone and not any(owed)

    def _next_job(self, link: Link, worker: _Worker, batches: Iterator[list[Job]]) -> Job | None:
        if worker.ready_by or link.killed_at or len(worker.active) >= worker.lanes:
            return None
        if worker.lanes > 1 and any(job.inquiry or job.overdue for job in worker.active.values()):
            return None
        if self._alone and not worker.active:
            return self._alone.popleft()
        if self.stopped:
            worker.waiting = deque(job for job in worker.waiting if job.cut_tries)
        elif not worker.waiting:
            worker.waiting.extend(next(batches, ()))
        return worker.waiting.popleft() if worker.waiting else None

    def _spawn(self, lanes: int) -> _Worker:
        worker = _Worker(lanes, ready_by=time.monotonic() + self._loading)
        self._workers[Link(self._setup, lanes, self._events)] = worker
        return worker

    def _step(self) -> None:
        # Deadlines are held against the time when a message came, so a busy parent times nobody out.
        try:
            now, link, message = self._events.get(timeout=_TICK)
        except Empty:
            now = time.monotonic()
        else:
            if link in self._workers:
                self._hear(now, link, message)
        if now > self._watched + _TICK:
            self._watched = now
            self._watch(now)

    def _hear(self, now: float, link: Link, message: list[Json]) -> None:
        worker = self._workers[link]
        match message:
            case ["call", int(number), call] if number in worker.active:
                worker.active[number].calls.append(Call(**call))
                worker.active[number].pending = None
            case ["trying", int(number), call] if number in worker.active:
                worker.active[number].pending = Call(**call)
            case ["begin", int(number)] if number in worker.active:
                worker.active[number].began = now
                worker.active[number].deadline = now + self._agent.timeout + self._grace
            case ["end", int(number), ending] if number in worker.active:
                self._end(now, worker, number, Ending(*ending))
            case ["reply", int(number), str(reply)] if number in worker.active:
                worker.active[number].earlier_replies.append(reply)
            case ["timer", int(number), left] if number in worker.active:
                worker.active[number].deadline = math.inf if left is None else now + left + self._grace
            case ["usage", int(number), counts]:
                self.usage += (usage := Usage(**counts))
                if job := worker.active.get(number) or self._recent.get(number):
                    job.usage = (job.usage or Usage()) + usage
                    self._finished += [job] if job.revision else []
            case ["call", int(number), call] if number in self._recent:
                job = self._recent[number]
                job.calls.append(Call(**call))
                if job.status == "done":
                    job.status, job.error = "error", f"The agent called {call['tool']} after it had returned."
                self._finished += [job] if job.revision else []
            case ["exit", int(number)] if number in worker.active:
                worker.active[number].exited = True
            case ["beat"]:
                worker.note_any_stall(now)
                worker.last_beat = now
            case ["ready"]:
                worker.ready_by = None
            case ["unfit", str(problem)]:
                raise InputError(problem)
            case ["gone"]:
                self._bury(now, link)

    def _end(self, now: float, worker: _Worker, number: int, ending: Ending) -> None:
        job = worker.active[number]
        if now > job.deadline:  # too late: it is settled when the worker goes
            job.overdue = True
            return
        self._recent[number] = worker.active.pop(number)
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        job.finish(now, ending.status, ending.reply, ending.error)
        job.interrupted = ending.halt is not None
        self.was_interrupted |= job.interrupted
        if ending.halt and not self.is_misconfigured:
            self.stopped, self.is_misconfigured = ending.error, ending.halt == "set-up"
        self._finished += job.inquiry.report(lost_its_worker=False) if job.inquiry else [job]

    def _watch(self, now: float) -> None:
        for link, worker in list(self._workers.items()):
            if worker.ready_by and now > worker.ready_by:
                problem = f"{self._setup.plan.place}: the agent was still importing after {self._loading:g} seconds."
                raise InputError(problem, "Move slow work into its function, or raise its `timeout`.")
            if link.killed_at is None:
                worker.note_any_stall(now)
                for job in worker.active.values():
                    job.overdue = now > job.deadline
                # A hung trial's neighbours may finish first, unless the whole worker has stood still.
                overdue = [job for job in worker.active.values() if job.overdue]
                if link.has_exited() or 0 < len(overdue) == len(worker.active) or any(j.stalled for j in overdue):
                    link.kill()
            elif now > link.killed_at + _DRAIN_SECONDS:  # a child that left the group still holds the pipe
                self._bury(now, link)

    def _bury(self, now: float, link: Link) -> None:
        """Every call that the worker sent has been heard by now."""
        worker = self._workers.pop(link)
        ending = link.close()
        if worker.ready_by:
            problem = f"{self._setup.plan.place}: the agent's process {ending} while importing it."
            raise InputError(problem, "Run the file by itself to see why.")
        suspects = []
        for job in worker.active.values():
            job.false_starts += job.began is None
            if job.began is not None or job.false_starts > 2:
                suspects.append(job)
            else:
                (self._alone if job.inquiry else worker.waiting).appendleft(job)
        died = f"The agent's process {ending}."
        late = too_late(self._agent.timeout)
        faults: dict[bool, tuple[Status, str]] = {True: ("timeout", late), False: ("error", died)}
        culprits = suspects if len(suspects) == 1 else [job for job in suspects if job.is_to_blame]
        others = [job for job in suspects if job not in culprits]
        for job in culprits:
            status, error = faults[job.overdue]
            job.finish(now, status, "", error)
            self._finished += job.inquiry.report(lost_its_worker=True) if job.inquiry else [job]
        if any(job.exited for job in culprits):
            for job in others:
                job.start_again()
            worker.waiting.extend(others)
        elif others:
            Inquiry(others, *faults[any(job.overdue for job in others)])
            self._alone.extend(others)
        self._spawn(worker.lanes).waiting = worker.waiting
