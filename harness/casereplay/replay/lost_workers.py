"""Who answers for a worker that hung or died, and who runs again."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from casereplay.agents.live_trial import too_late
from casereplay.model.trial import Status
from casereplay.replay.jobs import Job


class IsolatedRerun:
    """The trials of a worker that froze or died, with none plainly to blame. Each runs again, alone.

    If none does it again, the fault was real all the same: a second try must not turn it into a pass.
    """

    def __init__(self, suspects: list[Job], status: Status, error: str) -> None:
        self.suspects, self._open = suspects, len(suspects)
        self._status, self._error = status, error
        self._likeliest = [j for j in suspects if j.blocks] or [j for j in suspects if j.overdue] or suspects
        self._found = False
        for job in suspects:
            job.inquiry = self
            job.start_again()

    def report(self, *, lost_its_worker: bool) -> list[Job]:
        """Notes that one suspect has run alone. After the last, gives them all."""
        self._found |= lost_its_worker
        self._open -= 1
        if self._open:
            return []
        for job in [] if self._found else self._likeliest:
            job.status = self._status
            job.error = f"{self._error} It was sharing a worker, and no trial did so again when run alone."
        return self.suspects


class LostWorkerOutcome(NamedTuple):
    finished: list[Job]
    again: list[Job]
    alone: list[Job]
    """These run again too, each with a worker to itself."""


def excused_from_full_memory(jobs: Collection[Job], *, worker_was_used: bool) -> list[Job]:
    """Returns the trials that run again. Only one that had a new worker to itself answers for filling the memory."""
    if len(jobs) == 1 and not worker_was_used:
        return []
    excused = [job for job in jobs if not job.overdue]
    for job in excused:
        job.runs_alone = True
        job.start_again()
    return excused


def settle(jobs: Iterable[Job], now: float, ending: str, timeout: float) -> LostWorkerOutcome:
    """`jobs` were in the worker's lanes, and `ending` is how its process ended."""
    settled, suspects = LostWorkerOutcome([], [], []), []
    for job in jobs:
        job.false_starts += job.began is None
        if job.began is not None or job.false_starts > 2:
            suspects.append(job)
        else:
            (settled.alone if job.inquiry else settled.again).append(job)
    died = f"The agent's process {ending}."
    faults: dict[bool, tuple[Status, str]] = {True: ("timeout", too_late(timeout)), False: ("error", died)}
    culprits = suspects if len(suspects) == 1 else [j for j in suspects if j.exited or (j.overdue and not j.stalled)]
    others = [job for job in suspects if job not in culprits]
    for job in culprits:
        status, error = faults[job.overdue]
        job.finish(now, status, "", error)
        settled.finished.extend(job.inquiry.report(lost_its_worker=True) if job.inquiry else [job])
    if any(job.exited for job in culprits):
        for job in others:
            job.start_again()
        settled.again.extend(others)
    elif others:
        IsolatedRerun(others, *faults[any(job.overdue for job in others)])
        settled.alone.extend(others)
    return settled
