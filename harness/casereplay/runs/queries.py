"""These queries look up stored runs, their trials and the log. They read only the store, and write nothing."""

from collections.abc import Iterator, Sequence

from casereplay.case_sets.queries import choose_cases
from casereplay.case_sets.workspace import Study
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import Run
from casereplay.model.trial import Trial
from casereplay.model.words import quoted
from casereplay.store import casesets, runs
from casereplay.store.database import Store, pages
from casereplay.store.log import LogEntry, entries

_CASES_PER_PAGE = 200


def trials(study: Study, run: str | None = None, *, cases: Sequence[str] = ()) -> Iterator[Trial]:
    """Yields the trials of a run, by default the latest, in order of case and repeat.

    The trials on a planted copy follow those on its case.
    """
    with study.open_store() as store:
        stored_run = find_run(store, run)
        chosen = choose_cases(planned_cases(store, stored_run), cases, f"Run {stored_run.id}")
        for page in pages(chosen, _CASES_PER_PAGE):
            for case_trials in runs.trials(store, stored_run.id, page).values():
                yield from case_trials


def log(study: Study) -> list[LogEntry]:
    """Returns the log's entries, oldest first. They record every version, ruling, run and verdict."""
    with study.open_store() as store:
        return entries(store)


def find_run(store: Store, name: str | None) -> Run:
    """Returns the run with this id, or else the latest run of the agent with this name, or with None the latest."""
    stored_runs = runs.runs(store)
    if not stored_runs:
        raise InputError("This study has no run yet.", "Start one with `casereplay run AGENT`.")
    if name is None:
        return stored_runs[-1]

    matches = [run for run in stored_runs if run.id == name]
    if not matches:
        matches = [run for run in stored_runs if run.agent == name]
    if matches:
        return matches[-1]

    known_names = []
    for run in reversed(stored_runs):
        known_names += [run.id, run.agent]
    suggestion = nearest(str(name), known_names)
    raise InputError(f"There is no run {quoted(name)}.", f"{suggestion} `casereplay log` lists them.")


def planned_cases(store: Store, run: Run) -> list[str]:
    """Returns the cases that a run set out to replay, less any that have been forgotten since."""
    return run.cases(casesets.members(store, run.caseset))
