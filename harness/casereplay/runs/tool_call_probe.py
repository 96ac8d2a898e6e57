"""Holds a run back until its agent has called one of the study's tools.

An agent that runs the user's own code may still be wired to its own backend. Each of its trials would then act for
real, so only a few are started until one of them shows that the agent uses the study's tools.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from casereplay.model.run import Run
from casereplay.model.words import count, listed
from casereplay.replay.jobs import Job

PROBE_TRIALS = 5

_FIXES = {
    "python": "Have it act through `tools.call`, or point its own tools at `tools.gateway`.",
    "command": "Have it use CASEREPLAY_MCP_URL and CASEREPLAY_TOKEN, or CASEREPLAY_BASE_URL.",
    "http": "Have it use the `mcp_url` and `token`, or the `base_url`, that are posted with each case.",
}
"""The kinds of agent that are probed. An image has no network, and a model is offered no other tools."""


def could_act_for_real(run: Run) -> bool:
    """Without any tool in the study, an agent that calls none is doing all that it can."""
    return run.profile.kind in _FIXES and bool(run.tools)


def varied_cases(by_outcome: Iterable[Sequence[str]]) -> list[str]:
    """Chooses the cases of a probe, taking each outcome in turn, and cases that lie far apart within it.

    A sound agent may need no tool for one outcome, or for a stretch of similar cases.
    """
    spread = [cases[:: max(1, len(cases) // PROBE_TRIALS)] for cases in by_outcome]
    in_turn = (case for case in chain.from_iterable(zip_longest(*spread)) if case is not None)
    return list(islice(in_turn, PROBE_TRIALS))


class ToolCallProbe:
    """Follows a run's trials until one of them calls a tool of the study."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._first: list[Job] = []
        self._have_first_started = False
        self._silent: list[Job] = []
        """The trials that replied without calling a tool."""
        self._has_seen_call = False

    def admit(self, first: Iterable[Job], every: Iterable[list[Job]]) -> Iterator[list[Job]]:
        """Yields the `first` trials and then the rest of `every`. An empty list means that none may start yet."""
        for job in first:
            if self._is_lifted():
                break
            self._first.append(job)
            yield [job]
        self._have_first_started = True
        while not (self._is_lifted() or self._have_all_crashed()):
            yield []
        started = {job.identity for job in self._first}
        for jobs in every:
            rest = [job for job in jobs if job.identity not in started]
            if rest or not jobs:
                yield rest

    def note(self, finished: Sequence[Job]) -> None:
        """Takes in the trials that have just finished."""
        if self._is_lifted():
            return
        self._has_seen_call = any(map(self._has_called, finished))
        self._silent += [job for job in finished if job.status == "done"]

    def reason_to_stop(self) -> str | None:
        if self._is_lifted() or not self._have_first_ended():
            return None
        if not self._have_all_crashed() or len(self._silent) >= PROBE_TRIALS:
            return self.warning() or self._service_failure()
        return None

    def warning(self) -> str | None:
        """Says what was seen, if the agent has replied and has never called a tool."""
        if self._is_lifted() or not self._silent:
            return None
        cases = listed(sorted({job.scene.id for job in self._silent}), most=PROBE_TRIALS)
        return (
            f"The agent replied in {count(len(self._silent), 'trial')} ({cases}) and never called any of the study's "
            "tools, so it may be acting for real. Check whether it has been calling real systems.\n"
            f"{_FIXES[self._run.profile.kind]} If it already does, go on with --allow-no-calls."
        )

    def _service_failure(self) -> str:
        return (
            f"The service failed its first {count(len(self._first), 'trial')} before calling any tool. "
            f"{self._first[0].error}\nFix it, and start a new run. --allow-no-calls goes on all the same."
        )

    def _has_called(self, job: Job) -> bool:
        return any(call.tool in self._run.tools for call in chain(job.made, *job.cut_tries))

    def _is_lifted(self) -> bool:
        """A call counts as soon as it is made, so a slow trial does not hold the others back."""
        self._has_seen_call = self._has_seen_call or any(map(self._has_called, self._first))
        return self._has_seen_call

    def _have_first_ended(self) -> bool:
        return self._have_first_started and all(job.revision for job in self._first)

    def _have_all_crashed(self) -> bool:
        """The run then goes on, and reports the errors. A service's error says too little of what it had done."""
        if self._run.profile.kind == "http" or not self._have_first_ended():
            return False
        return all(job.status != "done" for job in self._first)
