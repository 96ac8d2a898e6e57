"""Holds a run back until its agent has called one of the study's tools.

An agent that runs the user's own code may still be wired to its own backend. Each of its trials would then act for
real, so only a few are started until one of them shows that the agent uses the study's tools.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from casereplay.agents.kinds import find_kind
from casereplay.model.run import Run
from casereplay.model.words import count, listed
from casereplay.replay.jobs import Job

PROBE_TRIALS = 5


def could_act_for_real(run: Run) -> bool:
    """Says whether the run needs a probe. If the study has no tool, an agent that calls none is not suspect."""
    return find_kind(run.profile.kind).no_calls_fix is not None and bool(run.tools)


def choose_varied_cases(cases_by_outcome: Iterable[Sequence[str]]) -> list[str]:
    """Chooses the cases of a probe, taking each outcome in turn, and cases that lie far apart within it.

    A correct agent may need no tool for one outcome, or for a stretch of similar cases.
    """
    spread_out = []
    for cases in cases_by_outcome:
        step = max(1, len(cases) // PROBE_TRIALS)
        spread_out.append(cases[::step])
    interleaved = (case for case in chain.from_iterable(zip_longest(*spread_out)) if case is not None)
    return list(islice(interleaved, PROBE_TRIALS))


class ToolCallProbe:
    """Follows a run's trials until one of them calls a tool of the study."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._kind = find_kind(run.profile.kind)
        self._probe_jobs: list[Job] = []
        self._has_started_all = False
        self._replied_without_calls: list[Job] = []
        self._was_call_seen = False

    def admit(self, probe_jobs: Iterable[Job], batches: Iterable[list[Job]]) -> Iterator[list[Job]]:
        """Yields the probe's jobs, and then the other jobs. An empty batch means that nothing may start yet."""
        for job in probe_jobs:
            if self._has_seen_call():
                break
            self._probe_jobs.append(job)
            yield [job]
        self._has_started_all = True
        while not (self._has_seen_call() or self._has_only_crashes()):
            yield []
        started = {job.identity for job in self._probe_jobs}
        for batch in batches:
            not_started = [job for job in batch if job.identity not in started]
            if not_started or not batch:
                yield not_started

    def note(self, finished: Sequence[Job]) -> None:
        """Takes in the trials that have just finished."""
        if self._has_seen_call():
            return
        self._was_call_seen = any(map(self._has_called_a_tool, finished))
        self._replied_without_calls += [job for job in finished if job.status == "done"]

    def reason_to_stop(self) -> str | None:
        """Returns a message once the probe's trials have ended and none has called a tool."""
        if self._has_seen_call() or not self._has_probe_ended():
            return None
        if self._has_only_crashes() and len(self._replied_without_calls) < PROBE_TRIALS:
            return None
        return self.warning() or self._describe_service_failure()

    def warning(self) -> str | None:
        """Says what was seen, if the agent has replied and has never called a tool."""
        jobs = self._replied_without_calls
        if self._has_seen_call() or not jobs:
            return None
        cases = listed(sorted({job.scene.id for job in jobs}), most=PROBE_TRIALS)
        return (
            f"The agent replied in {count(len(jobs), 'trial')} ({cases}) and never called any of the study's "
            "tools, so it may be acting for real. Check whether it has been calling real systems.\n"
            f"{self._kind.no_calls_fix} If it already does, go on with --allow-no-calls."
        )

    def _describe_service_failure(self) -> str:
        return (
            f"The service failed its first {count(len(self._probe_jobs), 'trial')} before calling any tool. "
            f"{self._probe_jobs[0].error}\nFix it, and start a new run. --allow-no-calls goes on all the same."
        )

    def _has_called_a_tool(self, job: Job) -> bool:
        return any(call.tool in self._run.tools for call in chain(job.all_calls, *job.cut_tries))

    def _has_seen_call(self) -> bool:
        """Looks at the trials in flight too, so that a slow trial does not hold the others back after its call."""
        if not self._was_call_seen:
            self._was_call_seen = any(map(self._has_called_a_tool, self._probe_jobs))
        return self._was_call_seen

    def _has_probe_ended(self) -> bool:
        return self._has_started_all and all(job.times_reported for job in self._probe_jobs)

    def _has_only_crashes(self) -> bool:
        """Says whether all the probe's trials failed. The run then goes on, and reports the errors.

        This never holds for a service, because its error says too little about what it had already done.
        """
        if self._kind.is_service or not self._has_probe_ended():
            return False
        return all(job.status != "done" for job in self._probe_jobs)
