"""These queries give the verdicts of stored runs to the commands that only read, such as `report`.

They store no case set version, ask no judge and log no verdict; `run` and `score` do that. If the study has changed
in a way that only `score` can take in, they say so, and the run cannot show a pass.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from casereplay.case_sets.workspace import Study
from casereplay.model.run import Progress, Run
from casereplay.model.words import listed, quoted
from casereplay.runs.queries import find_run
from casereplay.runs.run_scorer import ScoredRun, open_scorer
from casereplay.runs.stored_version import load_stored_version
from casereplay.store.database import Store
from casereplay.study.load import StudyFile

_logger = logging.getLogger("casereplay")


@contextmanager
def read_run(study: Study, name: str | None, progress: Progress) -> Iterator[ScoredRun]:
    """Scores the run with this id or agent, by default the latest. The result can be used until the block ends."""
    file = study.load()
    with study.open_store() as store, read_runs(file, store, [find_run(store, name)], progress) as scored_runs:
        yield scored_runs[0]


@contextmanager
def read_runs(study: StudyFile, store: Store, runs: Sequence[Run], progress: Progress) -> Iterator[list[ScoredRun]]:
    """Scores several runs against the latest stored case set version, on today's rules and gates."""
    replayed_version = max(run.caseset for run in runs)
    prepared, caseset = load_stored_version(study, store, progress, replayed_version=replayed_version)
    with open_scorer(store, prepared, progress) as scorer:
        scored_runs = [scorer.score(run, caseset) for run in runs]
        for scored in scored_runs:
            _warn_of_missing_grades(scored)
        yield scored_runs


def _warn_of_missing_grades(scored: ScoredRun) -> None:
    if scored.ungraded_rules:
        _logger.warning(
            "Run %s lacks grades for %s, so some cases are unresolved. `casereplay score %s` asks for them.",
            scored.run.id,
            listed(map(quoted, scored.ungraded_rules)),
            scored.run.id,
        )
