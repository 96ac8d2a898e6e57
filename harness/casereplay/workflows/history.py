"""What came before a run in its store: the other runs, and whatever has made passing easier since the first."""

from collections.abc import Iterator

from casereplay.model.run import Run, Terms
from casereplay.model.words import count, listed, quoted
from casereplay.reporting.certificate import EarlierRun
from casereplay.scoring.earned import easings
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.workflows.browsing import find_caseset
from casereplay.workflows.building import stored_rulings
from casereplay.workflows.casefiles import CaseFiles


def _before(store: Store, run: Run) -> list[Run]:
    known = runs.runs(store)
    return known[: [one.id for one in known].index(run.id)]


def earlier_runs(store: Store, run: Run) -> tuple[EarlierRun, ...]:
    verdicts = {entry.details["run"]: entry.details["verdict"] for entry in log.entries(store) if entry.kind == "score"}
    return tuple(
        EarlierRun(
            run=one.id,
            agent=one.agent,
            agent_digest=one.agent_digest,
            version=one.caseset,
            try_out=one.only is not None,
            verdict=verdicts.get(one.id),
        )
        for one in _before(store, run)
    )


def made_easier(store: Store, run: Run, terms: Terms, files: CaseFiles) -> tuple[str, ...]:
    """A new run is held only to its own terms, so the certificate must say how those came about."""
    first = next((one for one in _before(store, run) if one.only is None), None)
    return tuple(f"{change}." for change in _changes(store, first, run, terms, files)) if first else ()


def _changes(store: Store, first: Run, run: Run, terms: Terms, files: CaseFiles) -> Iterator[str]:
    yield from easings(first.terms, terms)
    if first.tools_digest != run.tools_digest:
        yield "The tools were changed"
    if first.caseset == files.caseset.version or run.only is not None:
        return
    then, members = find_caseset(store, first.caseset).census, casesets.members(store, first.caseset)
    gone = sorted(members.keys() - files.ids)
    for name, n in files.caseset.census.exclusions.items():
        if gone and n > (before := then.exclusions.get(name, 0)):
            yield f"The exclusion {quoted(name)} leaves out {count(n, 'case')}, where it left out {before or 'none'}"
    if gone:
        yield f"The selection is another: it lacks {count(len(gone), 'case')} that it had ({listed(gone, most=5)})"
    since = stored_rulings(store, first.caseset)
    if revised := [case for case in files.ids if files.is_revised(case, members, since)]:
        yield f"The exports changed the agreed outcome of {count(len(revised), 'case')} ({listed(revised, most=5)})"
