"""Runs the trials that a run still lacks, and saves them as they finish."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from casereplay.curation.plants import Plants
from casereplay.model.checks import Plant
from casereplay.model.errors import InputError
from casereplay.model.run import Progress, Run
from casereplay.model.trial import Trial, attempts, decide
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import money
from casereplay.replay.jobs import Job
from casereplay.replay.runner import Runner
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.store.runs import Packed
from casereplay.workflows.warming import warm_up

_SAVE_SECONDS = 0.5
_IDLE_SECONDS = 0.04
_PAGE = 200


@dataclass
class Backlog:
    """For each case and each of its planted copies, the repeats that are owed, each with any interrupted try."""

    plants: Plants
    cases: dict[str, dict[str | None, dict[int, Trial | None]]] = field(default_factory=dict)
    spent: Usage = field(default_factory=Usage)
    revision: int = 0

    @classmethod
    def whole(cls, cases: Sequence[str], repeats: int, plants: Plants) -> "Backlog":
        backlog, each = cls(plants), dict.fromkeys(range(1, repeats + 1))
        unplanted: dict[str | None, dict[int, Trial | None]] = {None: each}  # one serves all such cases
        backlog.cases = {c: dict.fromkeys(backlog.copies(c), each) if c in plants.by_case else unplanted for c in cases}
        return backlog

    @classmethod
    def left_of(cls, store: Store, run: Run, cases: Sequence[str], plants: Plants) -> "Backlog":
        backlog = cls(plants, revision=runs.last_revision(store, run.id))
        for page in casesets.pages(cases, _PAGE):
            for case, trials in runs.trials(store, run.id, page).items():
                stored = {(trial.planted, trial.repeat): trial for trial in trials}
                for copy, repeat in product(backlog.copies(case), range(1, run.repeats + 1)):
                    if (cut := stored.get((copy, repeat))) is None or cut.interrupted:
                        backlog.cases.setdefault(case, {}).setdefault(copy, {})[repeat] = cut
                backlog.spent = sum((trial.usage for trial in trials if trial.usage), backlog.spent)
        return backlog

    def copies(self, case: str) -> dict[str | None, Plant | None]:
        """By the name of the injection; and the case itself, under None."""
        return {None: None, **{plant.injection: plant for plant in self.plants.by_case.get(case, ())}}

    @property
    def size(self) -> int:
        return sum(len(repeats) for copies in self.cases.values() for repeats in copies.values())


class Replay:
    def __init__(self, store: Store, pool: Runner, run: Run, backlog: Backlog, progress: Progress) -> None:
        self._store, self._pool, self._run, self._backlog, self._progress = store, pool, run, backlog, progress
        self._members, self._tools = casesets.members(store, run.caseset), run.tools_digest
        self._finished: deque[Job] = deque()
        self._unsaved: list[Packed] = []
        self._revision = backlog.revision
        self._noted: dict[Job, int] = {}
        """For each trial in flight, how much of what it has done is in the store."""
        self._done, self._total = 0, backlog.size

    def all(self, limit: tuple[float, Prices] | None, *, probe: bool) -> str | None:
        """Says why the run stopped early, if it did. `limit` is the most that the whole run may cost."""
        cases = self._jobs()
        try:
            if probe and (first := next(cases, None)):
                self._play([first[:1]], 1, limit)
                self._check_probe(first[0])
                cases = (jobs for part in ([first[1:]], cases) for jobs in part if jobs)
            self._play(cases, self._total - self._done, limit)
        except BaseException:
            self._pool.catch_up()
            self._unsaved += [self._cut_short(job) for job in self._pool.unfinished() if job.made or job.usage]
            raise
        finally:
            self._save()
        pool = self._pool
        if pool.stopped is None or not (self._done < self._total or pool.was_interrupted or pool.is_misconfigured):
            return None
        with self._store.writing():
            summary = f"Stopped run {self._run.id}. {pool.stopped.splitlines()[0]}"
            log.record(self._store, "run", summary, {"run": self._run.id, "stopped": pool.stopped})
        if pool.is_misconfigured:
            raise InputError(pool.stopped)
        return pool.stopped

    def _jobs(self) -> Iterator[list[Job]]:
        owed = self._backlog.cases
        for scene in casesets.scenes(self._store, [self._members[case] for case in owed]):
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

    def _cut_short(self, job: Job) -> Packed:
        ending = {"status": "error", "error": "The run had not finished this trial.", "interrupted": True}
        return Packed.of(self._trial(job).model_copy(update=ending))

    def _watch_cost(self, limit: tuple[float, Prices] | None) -> None:
        if limit is None or self._pool.stopped:
            return
        (most, prices), usage = limit, self._backlog.spent + self._pool.usage
        if self._pool.usage.uncounted:
            self._pool.stopped = "The model gave no count of its tokens, so --max-cost cannot be kept."
        elif prices.cost(usage) >= most:
            self._pool.stopped = f"Its cost reached --max-cost, {money(most, prices.currency)}."

    def _check_probe(self, job: Job) -> None:
        if any(call.tool in self._run.tools for call in job.calls) or self._pool.stopped:
            return
        self._pool.is_misconfigured = True
        self._pool.stopped = (
            f"The service failed its first trial, {job.scene.id}, before calling any tool. {job.error}\n"
            "Mend it, and start a new run. --allow-no-calls goes on all the same."
            if job.error
            else f"The service replied to its first trial, {job.scene.id}, without calling any of the gateway's tools, "
            "so it may be calling real systems.\nHave it use the `mcp_url` and `token`, or the `base_url`, that are "
            "posted with each case. If it already does, go on with --allow-no-calls."
        )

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
            scene_digest=job.plant.scene_digest if job.plant else self._members[job.scene.id].scene,
            tools_digest=self._tools,
            agent_digest=self._run.agent_digest,
        )

    def _pack(self) -> None:
        while self._finished:  # so that Ctrl-C drops none of them
            self._unsaved.append(Packed.of(self._trial(self._finished[0])))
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
