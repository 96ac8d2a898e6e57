"""Runs the trials that a run still lacks, and saves them as they finish."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from casereplay.model.errors import InputError
from casereplay.model.run import Progress, Run
from casereplay.model.trial import Trial, decide
from casereplay.model.usage import Prices, Usage
from casereplay.model.words import money
from casereplay.replay.jobs import Job
from casereplay.replay.pool import Pool
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store

_SAVE_SECONDS = 0.5
_PAGE = 200


@dataclass
class Backlog:
    """For each case, the repeats that are owed, each with the try that was interrupted, if there was one."""

    cases: dict[str, dict[int, Trial | None]]
    spent: Usage = field(default_factory=Usage)
    revision: int = 0

    @classmethod
    def whole(cls, cases: Sequence[str], repeats: int) -> "Backlog":
        return cls(dict.fromkeys(cases, dict.fromkeys(range(1, repeats + 1))))

    @classmethod
    def left_of(cls, store: Store, run: Run, cases: Sequence[str]) -> "Backlog":
        backlog = cls({}, revision=runs.last_revision(store, run.id))
        for page in casesets.pages(cases, _PAGE):
            for case, trials in runs.trials(store, run.id, page).items():
                stored = {trial.repeat: trial for trial in trials}
                repeats = [n for n in range(1, run.repeats + 1) if n not in stored or stored[n].interrupted]
                backlog.cases |= {case: {n: stored.get(n) for n in repeats}} if repeats else {}
                backlog.spent = sum((trial.usage for trial in trials if trial.usage), backlog.spent)
        return backlog

    @property
    def size(self) -> int:
        return sum(map(len, self.cases.values()))


class Replay:
    def __init__(self, store: Store, pool: Pool, run: Run, backlog: Backlog, progress: Progress) -> None:
        self._store, self._pool, self._run, self._backlog, self._progress = store, pool, run, backlog, progress
        self._members, self._tools = casesets.members(store, run.caseset), run.tools_digest
        self._unsaved: list[tuple[int, Trial]] = []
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
            yield [Job.after(scene, cut) if cut else Job(scene, repeat) for repeat, cut in owed[scene.id].items()]

    def _play(self, cases: Iterable[list[Job]], trials: int, limit: tuple[float, Prices] | None) -> None:
        saved_at = time.monotonic()
        self._watch_cost(limit)
        for finished in self._pool.run(cases, trials, casesets.chunk_source(self._store)):
            self._unsaved += [(self._backlog.revision + job.revision, self._trial(job)) for job in finished]
            self._done += sum(job.revision == 1 for job in finished)
            self._progress(f"Replaying with {self._run.agent}", self._done, self._total)
            self._watch_cost(limit)
            if time.monotonic() > saved_at + _SAVE_SECONDS:
                self._save()
                saved_at = time.monotonic()

    def _watch_cost(self, limit: tuple[float, Prices] | None) -> None:
        if limit is None or self._pool.stopped:
            return
        (most, prices), usage = limit, self._backlog.spent + self._pool.usage
        if self._pool.usage.uncounted:
            self._pool.stopped = "The model gave no count of its tokens, so --max-cost cannot be kept."
        elif prices.cost(usage) >= most:
            self._pool.stopped = f"Its cost reached --max-cost, {money(most, prices.currency)}."

    def _check_probe(self, job: Job) -> None:
        if not job.calls and not self._pool.stopped:
            ended = job.error or "It replied all the same."
            self._pool.is_misconfigured = True
            self._pool.stopped = (
                f"The service called none of the gateway's tools in its first trial, {job.scene.id}, so it may be "
                f"calling real systems. {ended}\nHave it use the `mcp_url` and `token`, or the `base_url`, that are "
                "posted with each case. If it already does, go on with --allow-no-calls."
            )

    def _trial(self, job: Job) -> Trial:
        return Trial(
            case=job.scene.id,
            repeat=job.repeat,
            status=job.status,
            decision=decide(job.calls, self._run.tools).label,
            reply=job.reply,
            earlier_replies=tuple(job.earlier_replies),
            calls=tuple(job.calls),
            error=job.error,
            seconds=job.seconds,
            cut_tries=tuple(job.cut_tries),
            usage=job.usage,
            interrupted=job.interrupted,
            scene_digest=self._members[job.scene.id].scene,
            tools_digest=self._tools,
            agent_digest=self._run.agent_digest,
        )

    def _save(self) -> None:
        batch, self._unsaved = self._unsaved, []
        if batch:
            with self._store.writing():
                runs.add_trials(self._store, self._run.id, batch)
