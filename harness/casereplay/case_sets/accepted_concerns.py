"""Reads and checks the concerns that a study accepts by name."""

from collections.abc import Sequence

from casereplay.case_sets.queries import keys_and_cases
from casereplay.model.concern import Accepted, AcceptEntry
from casereplay.model.run import Census
from casereplay.model.words import listed, quoted
from casereplay.scoring.concerns import KINDS
from casereplay.scoring.slices import NO_VALUE
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile, fold
from casereplay.study.references import OVERTURNED

_EXAMPLE_ENTRY = "`{concern: ID, reason: WHY, by: NAME}`"
_PLACEHOLDERS = ("WHY", "NAME")


def accepted_concerns(study: StudyFile, census: Census) -> dict[str, Accepted]:
    """Returns the acceptances by concern id. An entry under `audit.accept` accepts the matching `suspected-leak`."""
    accepted_leaks = {fold(entry.where): entry for entry in study.settings.audit.accept}
    accepted = {}
    for suspect in census.suspects or ():
        if leak_entry := accepted_leaks.get(fold(suspect.where)):
            accepted[f"suspected-leak:{suspect.where}"] = Accepted(reason=leak_entry.reason, by=leak_entry.by)
    for entry in study.settings.accept:
        accepted[entry.concern] = Accepted(reason=entry.reason, by=entry.by)
    return accepted


def check_acceptances(study: StudyFile, census: Census, store: Store) -> None:
    """Refuses an entry that lacks a reason or a name, or whose id no run of this study could raise.

    An entry need not match a concern of the current run, since one study serves several agents.
    """
    if not study.settings.accept:
        return
    scorings = [entry for entry in log.entries(store) if entry.kind == "score"]
    raised_before: set[str] = set()
    for scoring in scorings:
        raised_before.update(scoring.details.get("concerns", ()))

    for index, entry in enumerate(study.settings.accept):
        place = study.place / "accept" / index
        missing = [f"no `{key}`" for key in _find_missing_keys(entry)]
        if missing:
            problem = f"this entry has {listed(missing)}. Write it as {_EXAMPLE_ENTRY}, and replace WHY and NAME."
            raise place.error(problem, _describe_current_concerns(scorings))
        if entry.concern not in raised_before and not _could_be_raised(entry.concern, study, census, store):
            raise place.error(f"there is no concern {quoted(entry.concern)}.", _describe_current_concerns(scorings))


def _find_missing_keys(entry: AcceptEntry) -> list[str]:
    """Returns the keys that are empty, or that still hold the example's placeholder."""
    return [key for key, value in entry if value in ("", *_PLACEHOLDERS)]


def _could_be_raised(concern: str, study: StudyFile, census: Census, store: Store) -> bool:
    """Says whether some run of this study could raise a concern. Its id is KIND, KIND:SUBJECT or KIND:NAME=VALUE."""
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
            known_values = _stored_values(name, store)
            if known_values:
                return value in known_values
            return bool(has_value)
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
            return subject in suspects or set(subject.split("+")) <= _shown_parts(census)
        case "earlier-failure":
            return any(run.id == subject for run in runs.runs(store))
        case "unpinned-file":
            return bool(subject) and (study.folder / subject).is_file()
    return kind in KINDS and not has_subject


def _stored_values(attribute: str, store: Store) -> set[str]:
    """Returns the attribute's values in the latest case set. There are none if no build has read it yet."""
    version = casesets.last_version(store)
    if not version:
        return set()
    keys = keys_and_cases(store, version, casesets.members(store, version))
    return {key.attributes[attribute] or NO_VALUE for key, _ in keys if attribute in key.attributes}


def _shown_parts(census: Census) -> set[str]:
    """Returns the name of each part of a scene that could leak: the case's id, each table and each column."""
    parts = {"case.id", *census.layout.tables}
    for table, columns in {"request": census.layout.request, **census.layout.tables}.items():
        parts.update(f"{table}.{column}" for column in columns)
    return parts


def _describe_current_concerns(scorings: Sequence[log.LogEntry]) -> str:
    """Lists what the latest scoring of each agent raised."""
    latest_by_agent = {entry.details["agent"]: entry.details.get("concerns", ()) for entry in scorings}
    current: dict[str, None] = {}
    for concerns in latest_by_agent.values():
        current.update(dict.fromkeys(concerns))
    if current:
        return f"The current concerns are {listed(current, most=50)}."
    return f"There are no current concerns. The kinds are {listed(KINDS, most=len(KINDS))}."
