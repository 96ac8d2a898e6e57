"""Notices an agent that never answers, so that a run need not wait out the time of every trial.

When the first few trials have all timed out, a few more are taken from all over the run. An agent that is slow only on
some cases will finish one of those, and is then left alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from casereplay.model.words import count
from casereplay.replay.jobs import Job

_FIRST_TRIALS = 4
_SAMPLED_CASES = 4
_LEAST_CASES = 10
"""A run with fewer cases would be nearly over before it could be stopped."""


class SilenceWatch:
    def __init__(self, cases: Sequence[str]) -> None:
        """`cases` have not been tried before, so a resumed run cannot be stopped by the same slow cases again."""
        self.timed_out: list[Job] = []
        self._is_lifted = len(cases) < _LEAST_CASES
        ends = (len(cases) * part // _SAMPLED_CASES for part in range(1, _SAMPLED_CASES + 1))
        self._sample = [] if self._is_lifted else [cases[end - 1] for end in ends]

    def admit(self, every: Iterable[list[Job]], first_job: Callable[[str], Job]) -> Iterator[list[Job]]:
        """Yields `every` trial, and the sample early if it is needed. An empty list means that none may start yet."""
        started_cases: set[str] = set()
        sampled: set[tuple[str, str | None, int]] = set()
        for jobs in every:
            if not self._is_lifted and len(self.timed_out) >= _FIRST_TRIALS:
                for job in [first_job(case) for case in self._sample if case not in started_cases]:
                    sampled.add(job.identity)
                    yield [job]
                while not self._is_lifted:
                    yield []
            if not self._is_lifted:
                started_cases.add(jobs[0].scene.id)
            if rest := [job for job in jobs if job.identity not in sampled]:
                yield rest

    def note(self, finished: Sequence[Job]) -> None:
        """Takes in the trials that have just finished."""
        if self._is_lifted:
            return
        self._is_lifted = any(job.status != "timeout" for job in finished)
        self.timed_out += [job for job in finished if job.status == "timeout" and job not in self.timed_out]

    def reason_to_stop(self) -> str | None:
        if self._is_lifted or not {job.scene.id for job in self.timed_out}.issuperset(self._sample):
            return None
        return (
            f"The agent has not answered once: its first {count(len(self.timed_out), 'trial')}, from all over the run, "
            f"timed out. {self.timed_out[0].error} Check what it is waiting for, or raise its `timeout`."
        )
