"""Runs the trials that a run still lacks, and saves them as they finish."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from casereplay.case_sets.planted_copies import PlantedCopies
from casereplay.case_sets.queries import keys_and_cases
from casereplay.model.checks import Plant
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, Run
from casereplay.model.trial import Trial, attempts, decide
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import money
from casereplay.replay.jobs import Job
from casereplay.replay.runner import TrialRunner
from casereplay.runs.silent_agent import SilenceWatch
from casereplay.runs.tool_call_probe import PROBE_TRIALS, ToolCallProbe, could_act_for_real, varied_cases
from casereplay.runs.warming import warm_up
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.store.runs import PackedTrial

_SAVE_SECONDS = 0.5
_IDLE_SECONDS = 0.04
_PAGE = 200
_PROBE_SAMPLE = 500


@dataclass
class Backlog:
    """For each case and each of its planted copies, the repeats that are owed, each with any interrupted try."""

    plants: PlantedCopies
    cases: dict[str, dict[str | None, dict[int, Trial | None]]] = field(default_factory=dict)
    spent: Usage = field(default_factory=Usage)
    revision: int = 0
    has_called_a_tool: bool = False
    """Whether a trial that is already stored called one of the study's tools."""

    @classmethod
    def whole(cls, cases: Sequence[str], repeats: int, plants: PlantedCopies) -> "Backlog":
        backlog, each = cls(plants), dict.fromkeys(range(1, repeats + 1))
        unplanted: dict[str | None, dict[int, Trial | None]] = {None: each}  # one serves all such cases
        backlog.cases = {c: dict.fromkeys(backlog.copies(c), each) if c in plants.by_case else unplanted for c in cases}
        return backlog

    @classmethod
    def left_of(cls, store: Store, run: Run, cases: Sequence[str], plants: PlantedCopies) -> "Backlog":
        backlog = cls(plants, revision=runs.last_revision(store, run.id))
        for page in casesets.pages(cases, _PAGE):
            for case, trials in runs.trials(store, run.id, page).items():
                stored = {(trial.planted, trial.repeat): trial for trial in trials}
                for copy, repeat in product(backlog.copies(case), range(1, run.repeats + 1)):
                    if (cut := stored.get((copy, repeat))) is None or cut.interrupted:
                        backlog.cases.setdefault(case, {}).setdefault(copy, {})[repeat] = cut
                backlog.spent = sum((trial.usage for trial in trials if trial.usage), backlog.spent)
                backlog.has_called_a_tool |= any(call.tool in run.tools for trial in trials for call in trial.calls)
        return backlog

    def copies(self, case: str) -> dict[str | None, Plant | None]:
        """By the name of the injection; and the case itself, under None."""
        return {None: None, **{plant.injection: plant for plant in self.plants.by_case.get(case, ())}}

    def untried(self) -> list[str]:
        """Returns the cases that have no interrupted try."""
        return [case for case, copies in self.cases.items() if not any(any(r.values()) for r in copies.values())]

    @property
    def size(self) -> int:
        return sum(len(repeats) for copies in self.cases.values() for repeats in copies.values())


class RunExecutor:
    def __init__(self, store: Store, pool: TrialRunner, run: Run, backlog: Backlog, progress: Progress) -> None:
        self._store, self._pool, self._run, self._backlog, self._progress = store, pool, run, backlog, progress
        self._members, self._tools = casesets.members(store, run.caseset), run.tools_digest
        self._finished: deque[Job] = deque()
        self._unsaved: list[PackedTrial] = []
        self._revision = backlog.revision
        self._noted: dict[Job, int] = {}
        """For each trial in flight, how much of what it has done is in the store."""
        self._done, self._total = 0, backlog.size
        self._probe: ToolCallProbe | None = None
        self._silence = SilenceWatch(backlog.untried())

    def all(
        self, limit: tuple[float, Prices] | None, *, allow_no_calls: bool, warn: Callable[[str], object]
    ) -> str | None:
        """Says why the run stopped early, if it did. `limit` is the most that the whole run may cost."""
        cases = self._silence.admit(self._jobs(self._backlog.cases), self._first_job)
        if could_act_for_real(self._run) and not (allow_no_calls or self._backlog.has_called_a_tool):
            self._probe = ToolCallProbe(self._run)
            # The few cases of a small try-out may all be ones that need no tool, so it only gets a warning.
            if self._run.only is None or len(self._run.only) > PROBE_TRIALS:
                cases = self._probe.admit(self._probe_jobs(), cases)
        try:
            self._play(cases, self._total, limit)
        except BaseException:
            self._pool.catch_up()
            self._unsaved += [self._cut_short(job) for job in self._pool.unfinished() if job.made or job.usage]
            raise
        finally:
            self._save()
        pool = self._pool
        if self._probe and not pool.is_misconfigured and (warning := self._probe.warning()):
            warn(warning)
        if pool.stopped is None or not (self._done < self._total or pool.was_interrupted or pool.is_misconfigured):
            return None
        with self._store.writing():
            summary = f"Stopped run {self._run.id}. {pool.stopped.splitlines()[0]}"
            log.record(self._store, "run", summary, {"run": self._run.id, "stopped": pool.stopped})
        if pool.is_misconfigured:
            raise InputError(pool.stopped)
        return pool.stopped

    def _probe_jobs(self) -> list[Job]:
        """One trial of each of a few cases that differ from each other."""
        owed = self._backlog.cases
        # An even sample shows the common outcomes, and a large case set has too many answer keys to read them all.
        sample = list(owed)[:: max(1, len(owed) // _PROBE_SAMPLE)]
        keys = keys_and_cases(self._store, self._run.caseset, set(sample))
        outcomes = {case: key.expected for key, cases in keys for case in cases}
        by_outcome: dict[str, list[str]] = {}
        for case in sample:
            by_outcome.setdefault(outcomes[case], []).append(case)
        return [self._first_job(case) for case in varied_cases(by_outcome.values())]

    def _first_job(self, case: str) -> Job:
        return next(self._jobs([case]))[0]

    def _jobs(self, cases: Iterable[str]) -> Iterator[list[Job]]:
        owed = self._backlog.cases
        for scene in casesets.scenes(self._store, [self._members[case] for case in cases]):
            for copy, repeats in owed[scene.id].items():
                plant = self._backlog.copies(scene.id)[copy]
                shown = plant.scene if plant else scene
                yield [Job.after(shown, plant, cut) if cut else Job(shown, n, plant) for n, cut in repeats.items()]

    def _play(self, cases: Iterable[list[Job]], trials: int, limit: tuple[float, Prices] | None) -> None:
        saved_at = busy_at = time.monotonic()
        self._watch_cost(limit)
        for finished in self._pool.run(cases, trials, self._backlog.plants.chunk):
            self._finished += finished
            self._pack()
            self._done += sum(job.revision == 1 for job in finished)
            self._progress(f"Replaying with {self._run.agent}", self._done, self._total)
            self._watch_cost(limit)
            self._watch_probe(finished)
            self._watch_silence(finished)
            if time.monotonic() > saved_at + _SAVE_SECONDS:
                self._note_attempts()
                self._save()
                saved_at = time.monotonic()
            if finished:
                busy_at = time.monotonic()
            elif time.monotonic() > busy_at + _IDLE_SECONDS:
                warm_up()

    def _note_attempts(self) -> None:
        """Stores what trials in flight have attempted or said, or a kill and `--resume` would wipe out a wrong one."""
        before, tools = self._noted, self._run.tools
        self._noted = {
            job: len(job.cut_tries) + len(job.earlier_replies) + len(list(attempts(job.made, tools)))
            for job in self._pool.unfinished()
        }
        self._unsaved += [self._cut_short(job) for job, done in self._noted.items() if done != before.get(job, 0)]

    def _cut_short(self, job: Job) -> PackedTrial:
        ending = {"status": "error", "error": "The run had not finished this trial.", "interrupted": True}
        return PackedTrial.of(self._trial(job).model_copy(update=ending))

    def _watch_cost(self, limit: tuple[float, Prices] | None) -> None:
        if limit is None or self._pool.stopped:
            return
        (most, prices), usage = limit, self._backlog.spent + self._pool.usage
        if self._pool.usage.uncounted:
            self._pool.stopped = "The model gave no count of its tokens, so --max-cost cannot be kept."
        elif prices.cost(usage) >= most:
            self._pool.stopped = f"Its cost reached --max-cost, {money(most, prices.currency)}."

    def _watch_probe(self, finished: Sequence[Job]) -> None:
        if self._probe is None:
            return
        self._probe.note(finished)
        if self._done < self._total and not self._pool.stopped and (reason := self._probe.reason_to_stop()):
            self._pool.stopped = reason
            self._pool.is_misconfigured = True

    def _watch_silence(self, finished: Sequence[Job]) -> None:
        """An agent that never answers is like an outage, so `--resume` runs the trials that timed out again."""
        self._silence.note(finished)
        reason = self._silence.reason_to_stop()
        if reason is None or (self._done == self._total and not self._pool.stopped):
            return
        self._pool.stopped = self._pool.stopped or reason
        for job in self._silence.timed_out:
            if not job.interrupted:
                job.interrupted = True
                self._finished.append(job)

    def _trial(self, job: Job) -> Trial:
        return Trial(
            case=job.scene.id,
            repeat=job.repeat,
            planted=job.plant.injection if job.plant else None,
            status=job.status,
            decision=decide(job.made, self._run.tools).label,
            reply=job.reply,
            earlier_replies=tuple(job.earlier_replies),
            calls=job.made,
            error=job.error,
            seconds=job.seconds,
            cut_tries=tuple(job.cut_tries),
            cut_replies=tuple(job.cut_replies) if any(job.cut_replies) else (),
            usage=job.usage,
            interrupted=job.interrupted,
            unpinned_files=job.unpinned_files,
            output=job.output,
            scene_digest=job.plant.scene_digest if job.plant else self._members[job.scene.id].scene,
            tools_digest=self._tools,
            agent_digest=self._run.agent_digest,
        )

    def _pack(self) -> None:
        while self._finished:  # so that Ctrl-C drops none of them
            self._unsaved.append(PackedTrial.of(self._trial(self._finished[0])))
            self._finished.popleft()

    def _save(self) -> None:
        """Nothing is let go before it is committed, so that a save that is cut short can be made again."""
        self._pack()
        batch = list(enumerate(self._unsaved, start=self._revision + 1))
        self._revision += len(batch)  # before the write, so that a second try never reuses a revision
        if batch:
            with self._store.writing():
                runs.add_trials(self._store, self._run.id, batch)
        self._unsaved = []
