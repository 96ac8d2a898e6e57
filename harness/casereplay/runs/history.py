"""What came before a run in its store: the other runs, and whatever has made passing easier since the first."""

from collections.abc import Iterator, Sequence

from casereplay.case_sets.carry_over import stored_rulings
from casereplay.case_sets.queries import find_caseset
from casereplay.model.run import Run, Terms
from casereplay.model.scene import Layout
from casereplay.model.words import count, listed, quoted
from casereplay.reporting.certificate import EarlierRun
from casereplay.runs.case_files import CaseFiles
from casereplay.scoring.pass_conditions import easings
from casereplay.store import casesets, runs
from casereplay.store.database import Store
from casereplay.store.log import LogEntry


def _before(store: Store, run: Run) -> list[Run]:
    known = runs.runs(store)
    return known[: [one.id for one in known].index(run.id)]


def _is_full(store: Store, run: Run) -> bool:
    """A try-out that named every case is as good as a full run."""
    return run.only is None or len(run.only) + len(run.held_back) >= find_caseset(store, run.caseset).cases


def other_full_runs(store: Store, run: Run) -> list[Run]:
    """Gives the store's other runs on every case, earlier and later, in order."""
    return [other for other in runs.runs(store) if other.id != run.id and _is_full(store, other)]


def runs_around(
    store: Store, run: Run, entries: Sequence[LogEntry]
) -> tuple[tuple[EarlierRun, ...], tuple[EarlierRun, ...]]:
    """Gives the runs before this one, and the runs since."""
    first_verdicts = {}
    for entry in reversed(entries):
        if entry.kind == "score":
            first_verdicts[entry.details["run"]] = entry.details["verdict"]
    known = [
        EarlierRun(
            run=one.id,
            agent=one.agent,
            agent_digest=one.agent_digest,
            version=one.caseset,
            try_out=one.only is not None,
            final=one.final,
            verdict=first_verdicts.get(one.id),
        )
        for one in runs.runs(store)
    ]
    position = [one.run for one in known].index(run.id)
    return tuple(known[:position]), tuple(known[position + 1 :])


def started_by(run: Run, entries: Sequence[LogEntry]) -> str | None:
    """Gives the user who began the run."""
    return next((entry.who for entry in entries if entry.kind == "run" and entry.details.get("run") == run.id), None)


def made_easier(store: Store, run: Run, terms: Terms, files: CaseFiles, entries: Sequence[LogEntry]) -> tuple[str, ...]:
    """A new run is held only to its own terms, so the certificate must say how those came about."""
    full = [one for one in _before(store, run) if _is_full(store, one)]
    # Against every one of them: a rule that was added after the first can be dropped too.
    changes = [change for one in full for change in easings(one.terms, terms)]
    changes += [change for one in full for change in _fewer_concerns(one.terms, terms)]
    if any(one.tools_digest != run.tools_digest for one in full):
        changes.append("The tools were changed")
    versions = dict.fromkeys(one.caseset for one in (*full[:1], *full[-1:]) if one.caseset != files.caseset.version)
    for version in versions if run.only is None else ():
        changes += _of_the_cases(store, version, terms, files)
    purges = [entry.at for entry in entries if entry.kind == "purge"]
    changes += [
        f"The store was purged on {at:%Y-%m-%d}, so nothing here tells of the runs before" for at in purges[-1:]
    ]
    return tuple(f"{change}." for change in dict.fromkeys(changes))


def _fewer_concerns(then: Terms, now: Terms) -> Iterator[str]:
    """Yields the changes that leave a concern less to look at. A tag with its own threshold is among the easings."""
    for definition, digest in then.slices.items():
        what, _, name = definition.partition(" ")
        if now.slices.get(definition) != digest and not (what == "tag" and name in then.tags):
            yield f"The {what} {quoted(name)} was {'changed' if definition in now.slices else 'dropped'}"


def _of_the_cases(store: Store, version: int, terms: Terms, files: CaseFiles) -> Iterator[str]:
    then, now = find_caseset(store, version).census, files.caseset.census
    members = casesets.members(store, version, with_forgotten=True)
    gone = sorted(members.keys() - {*files.ids, *casesets.members(store, files.caseset.version)})
    for name, n in now.exclusions.items():
        if gone and n > (before := then.exclusions.get(name, 0)):
            yield f"The exclusion {quoted(name)} leaves out {count(n, 'case')}, where it left out {before or 'none'}"
    if gone:
        yield f"The selection is another: it lacks {count(len(gone), 'case')} that it had ({listed(gone, most=5)})"
    if shown := sorted(_columns(now.layout) - _columns(then.layout)):
        yield f"Scenes now show {listed(shown)}"
    since = stored_rulings(store, version)
    if revised := [case for case in files.ids if files.is_revised(case, members, since)]:
        yield f"The exports changed the agreed outcome of {count(len(revised), 'case')} ({listed(revised, most=5)})"
    if untagged := [case for case in files.ids if files.lost_tags(case, members, terms.policy.held_tags())]:
        yield f"A tag with a threshold of its own was taken from {listed(untagged, most=5)}"


def _columns(layout: Layout) -> set[str]:
    return {
        f"{table}.{name}" for table, names in {"request": layout.request, **layout.tables}.items() for name in names
    }
