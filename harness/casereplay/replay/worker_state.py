"""The trials of one worker, as its parent knows them: which are in hand, and which are overdue."""

import math
from collections import deque
from dataclasses import dataclass, field

from casereplay.model.base import Json
from casereplay.model.trial import Call
from casereplay.replay.jobs import Job

_STALL_SECONDS = 0.5
_AHEAD_SECONDS, _MOST_AHEAD = 0.1, 200
"""A worker whose trials are quick is sent this much work early, so that it never waits for the parent."""


@dataclass(frozen=True)
class TimeAllowance:
    """Seconds for loading, which never counts against a trial; for the trial; and for a worker to end it itself."""

    loading: float
    timeout: float
    grace: float


@dataclass
class WorkerState:
    lanes: int
    allowed: TimeAllowance
    ready_by: float | None
    """None once the agent is imported."""
    active: dict[int, Job] = field(default_factory=dict)
    early: dict[int, Job] = field(default_factory=dict)
    """Sent, and waiting in the worker for a lane."""
    waiting: deque[Job] = field(default_factory=deque)
    """Not sent yet."""
    is_out_of_memory: bool = False
    is_bloated: bool = False
    """It has grown so much that it is given no more trials, and is replaced once it is idle."""
    last_ended_at: float = 0
    _settled_bytes: int | None = None
    _last_beat: float = 0
    _pace: float = _AHEAD_SECONDS
    _ended: int = 0

    @property
    def room_ahead(self) -> int:
        return min(_MOST_AHEAD, self._ended, int(_AHEAD_SECONDS / self._pace) * self.lanes) - len(self.early)

    @property
    def wants_no_company(self) -> bool:
        return self.is_bloated or any(job.inquiry or job.overdue or job.runs_alone for job in self.active.values())

    @property
    def is_used(self) -> bool:
        return self._ended > 0

    def weigh(self, resident_bytes: int, most_growth: int) -> None:
        """Growth counts from the end of the first trial, in which an agent may load a model that it needs."""
        if self._settled_bytes is None:
            self._settled_bytes = resident_bytes
        self.is_bloated = resident_bytes > self._settled_bytes + most_growth

    def start(self, number: int, job: Job, now: float) -> None:
        self.active[number], job.deadline = job, now + self.allowed.loading

    def release(self, number: int, now: float, seconds: float) -> Job:
        """The job leaves its lane, and the next that was sent early takes it, as in the worker."""
        job = self.active.pop(number, None) or self.early.pop(number)
        self.last_ended_at = now
        self._pace, self._ended = 0.9 * self._pace + 0.1 * seconds + 1e-9, self._ended + 1
        if self.early and len(self.active) < self.lanes:
            self.start(following := next(iter(self.early)), self.early.pop(following), now)
        return job

    def hear(self, now: float, kind: str, number: int, detail: Json) -> None:
        """A message about a trial that has not ended."""
        if number in self.early:
            self.start(number, self.early.pop(number), now)
        job = self.active[number]
        match kind:
            case "call":
                job.calls.append(Call(**detail))
                job.pending = None
            case "begin":
                job.began, job.deadline = now, now + self.allowed.timeout + self.allowed.grace
            case "trying":
                job.pending = Call(**detail)
            case "reply":
                job.earlier_replies.append(detail)
            case "output":
                job.output += detail
            case "timer":
                job.deadline = math.inf if detail is None else now + detail + self.allowed.grace
            case "exit":
                job.exited = True
            case "blocks":
                for other in self.active.values():
                    other.blocks = other is job

    def beat(self, now: float) -> None:
        self._note_any_stall(now)
        self._last_beat = now
        for job in self.active.values():
            job.blocks = False

    def is_stuck(self, now: float) -> bool:
        """A hung trial's neighbours may finish first, unless the whole worker has stood still."""
        self._note_any_stall(now)
        for job in self.active.values():
            job.overdue = now > job.deadline
        overdue = [job for job in self.active.values() if job.overdue]
        return 0 < len(overdue) == len(self.active) or any(job.stalled for job in overdue)

    def _note_any_stall(self, now: float) -> None:
        for job in self.active.values():
            job.stalled |= job.began is not None and now > max(self._last_beat, job.began) + _STALL_SECONDS
