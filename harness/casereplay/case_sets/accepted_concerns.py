"""Reads and checks the concerns that a study accepts by name."""

from collections.abc import Sequence

from casereplay.case_sets.queries import keys_and_cases
from casereplay.model.concern import Accepted, AcceptEntry
from casereplay.model.errors import InputError
from casereplay.model.run import Census
from casereplay.model.words import listed, quoted
from casereplay.scoring.concerns import KINDS
from casereplay.scoring.slices import NO_VALUE
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold
from casereplay.study.references import OVERTURNED

_ENTRY = "`{concern: ID, reason: WHY, by: NAME}`"
_PLACEHOLDERS = ("WHY", "NAME")


def accepted_concerns(study: StudyFile, census: Census) -> dict[str, Accepted]:
    """Gives the acceptances by id. An entry under `audit.accept` accepts the matching `suspected-leak`."""
    leaks = {fold(entry.where): entry for entry in study.settings.audit.accept}
    accepted = {}
    for suspect in census.suspects or ():
        if entry := leaks.get(fold(suspect.where)):
            accepted[f"suspected-leak:{suspect.where}"] = Accepted(reason=entry.reason, by=entry.by)
    for own in study.settings.accept:
        accepted[own.concern] = Accepted(reason=own.reason, by=own.by)
    return accepted


def check_acceptances(study: StudyFile, census: Census, store: Store) -> None:
    """Refuses an entry that lacks a reason or a name, or whose id no run of this study could raise.

    An entry need not match a concern of the run in hand, since one study serves several agents.
    """
    if not study.settings.accept:
        return
    scorings = [entry for entry in log.entries(store) if entry.kind == "score"]
    raised_before = {concern for entry in scorings for concern in entry.details.get("concerns", ())}
    for index, entry in enumerate(study.settings.accept):
        problem = _missing_keys(entry)
        if not problem and entry.concern not in raised_before and not _is_possible(entry.concern, study, census, store):
            problem = f"there is no concern {quoted(entry.concern)}."
        if problem:
            raise InputError(f"{study.place / 'accept' / index}: {problem}", _current_concerns(scorings))


def _missing_keys(entry: AcceptEntry) -> str | None:
    missing = [f"no `{key}`" for key, value in entry if value in ("", *_PLACEHOLDERS)]
    return f"this entry has {listed(missing)}. Write it as {_ENTRY}, in your own words." if missing else None


def _is_possible(concern: str, study: StudyFile, census: Census, store: Store) -> bool:
    settings = study.settings
    tags = (*settings.cases.tags, OVERTURNED)
    kind, has_subject, subject = concern.partition(":")
    name, has_value, value = subject.partition("=")
    match kind:
        case "uncovered-action":
            return subject in settings.tools
        case "plant-in-reply":
            return subject in settings.injections
        case "weak-slice" if name == "outcome":
            return value in census.outcomes
        case "weak-slice" if name == "tag":
            return value in tags
        case "weak-slice" | "unequal-errors" if name in settings.cases.attributes:
            known = _stored_values(name, store)
            return value in known if known else bool(has_value)
        case "weak-slice":
            return bool(has_value) and name in census.policy_changes
        case "unequal-errors":
            return False
        case "stale-cases":
            return subject in settings.tables
        case "thin-tag":
            return subject in tags
        case "suspected-leak":
            suspects = {leak.where for leak in (*census.leaks, *(census.suspects or ()))}
            return subject in suspects or set(subject.split("+")) <= _shown(census)
        case "earlier-failure":
            return any(run.id == subject for run in runs.runs(store))
        case "unpinned-file":
            return bool(subject) and (study.folder / subject).is_file()
    return kind in KINDS and not has_subject


def _stored_values(attribute: str, store: Store) -> set[str]:
    """Gives the attribute's values in the latest case set. There are none if no build has read it yet."""
    version = casesets.last_version(store)
    keys = keys_and_cases(store, version, casesets.members(store, version)) if version else ()
    return {key.attributes[attribute] or NO_VALUE for key, _ in keys if attribute in key.attributes}


def _shown(census: Census) -> set[str]:
    tables = {"request": census.layout.request, **census.layout.tables}
    columns = {f"{table}.{column}" for table, columns in tables.items() for column in columns}
    return {"case.id", *census.layout.tables, *columns}


def _current_concerns(scorings: Sequence[log.LogEntry]) -> str:
    """Lists what the latest scoring of each agent raised."""
    latest = {entry.details["agent"]: entry.details.get("concerns", ()) for entry in scorings}
    current = dict.fromkeys(concern for concerns in latest.values() for concern in concerns)
    if current:
        return f"The current concerns are {listed(current, most=50)}."
    return f"There are no current concerns. The kinds are {listed(KINDS, most=len(KINDS))}."
