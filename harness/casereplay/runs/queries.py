"""Reads stored runs and the log, for `trials` and `log`. Nothing here builds or writes."""

from collections.abc import Iterator, Sequence

from casereplay.case_sets.queries import choose_cases
from casereplay.case_sets.workspace import Study
from casereplay.model.trial import Trial
from casereplay.runs.case_files import find_run, planned_cases
from casereplay.store import casesets, runs
from casereplay.store.log import LogEntry, entries


def trials(study: Study, run: str | None = None, *, cases: Sequence[str] = ()) -> Iterator[Trial]:
    """The trials of a run, by default the latest, in order of case and repeat. Planted copies follow their case."""
    with study.open_store() as store:
        found = find_run(store, run)
        for page in casesets.pages(choose_cases(planned_cases(store, found), cases, f"Run {found.id}"), 200):
            for own in runs.trials(store, found.id, page).values():
                yield from own


def log(study: Study) -> list[LogEntry]:
    """Every version, ruling, run and verdict, oldest first."""
    with study.open_store() as store:
        return entries(store)
