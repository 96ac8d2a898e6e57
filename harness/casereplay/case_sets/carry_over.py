"""Reads from the store what a build must respect: rulings, forgotten cases, and the cases that have to stay."""

from collections.abc import Collection, Sequence
from functools import partial

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import Ruling, Rulings
from casereplay.case_sets.build_constraints import (
    BuildConstraints,
    KeptCase,
    as_defined_today,
    definitions_of,
    shape_of,
)
from casereplay.store import casesets, log, runs
from casereplay.store.database import Store
from casereplay.study.load import StudyFile


def stored_rulings(store: Store, after_version: int | None = None) -> Rulings:
    return Rulings(map(Ruling.model_validate_json, casesets.rulings(store, after_version)))


def logged(entries: Sequence[log.LogEntry], *lists: str) -> set[str]:
    """The cases that the log has under `failed`, `added` or `kept`."""
    return {
        case
        for entry in entries
        if entry.kind in ("score", "pin")
        for name in lists
        for case in entry.details.get(name, ())
    }


def remembered(
    store: Store, study: StudyFile, rulings: Rulings, added: Collection[str] = (), *, keeps_all: bool = False
) -> BuildConstraints:
    """`keeps_all`: every pinned case stays though the exports lose it, and not only those that a refresh has kept."""
    select, entries = study.settings.cases.select, log.entries(store)
    known = logged(entries, "added").union(added)
    pinned = known | logged(entries, "failed") | {ruling.case for ruling in rulings.all}
    if select and select.hold_back:
        ordinary = [run for run in runs.runs(store) if not run.final]
        # A run that saw a case has seen its group, though the case has since been forgotten.
        is_grouped = study.settings.cases.group is not None
        versions = {run.caseset for run in ordinary}
        members = {version: casesets.members(store, version, with_forgotten=is_grouped) for version in versions}
        known.update(*(run.cases(members[run.caseset]) for run in ordinary))
    latest = casesets.caseset(store) if pinned and not keeps_all else None
    return BuildConstraints(
        rulings,
        forgotten=frozenset(casesets.forgotten(store)),
        # Left empty where they can change nothing, so that a run does not cause a rebuild.
        pinned=frozenset(pinned if select and (select.size or select.between) else ()),
        seen=frozenset(known if select and select.hold_back else ()),
        kept=_kept(store, study, pinned if keeps_all else logged(entries, "kept")),
        due=frozenset(pinned & casesets.members(store, latest.version).keys() if latest else ()),
        stored_groups=partial(_stored_groups, store, study),
        held_before=partial(_held_before, store, study),
    )


def _stored_groups(store: Store, study: StudyFile, cases: Collection[str]) -> set[str]:
    """Returns the group that each of these cases last had, under today's `cases.group`."""
    wanted = set(cases)
    answers: set[str] = set()
    for version in range(casesets.last_version(store), 0, -1):
        caseset = casesets.caseset(store, version) if wanted else None
        if caseset and caseset.census.definitions.get("group") == definitions_of(study).get("group"):
            members = casesets.members(store, version)
            answers.update(members[case].answer for case in wanted & members.keys())
            wanted -= members.keys()
    keys = map(AnswerKey.model_validate_json, casesets.blobs(store, answers).values())
    return {key.group for key in keys if key.group}


def _held_before(store: Store, study: StudyFile) -> set[str]:
    """Returns the cases that have been held back since `cases.group` was last changed or `hold_back` was lowered."""
    select = study.settings.cases.select
    share = select.hold_back if select else 0
    held: set[str] = set()
    for census in casesets.censuses_newest_first(store):
        if census.definitions.get("group") != definitions_of(study).get("group") or census.held_share > share:
            break
        share = census.held_share
        held.update(census.held_back)
    return held


def _kept(store: Store, study: StudyFile, wanted: set[str]) -> dict[str, KeptCase]:
    """Each as the last version that had it did, since a build may have dropped it before a refresh."""
    kept: dict[str, KeptCase] = {}
    for version in range(casesets.last_version(store) if wanted else 0, 0, -1):
        caseset = casesets.caseset(store, version)
        if caseset is None or caseset.census.shape != shape_of(study) or wanted <= kept.keys():
            break
        members = [m for case, m in casesets.members(store, version).items() if case in wanted and case not in kept]
        texts, held = casesets.blobs(store, [member.answer for member in members]), set(caseset.census.held_back)
        for case, scene, answer in members:
            key = as_defined_today(AnswerKey.model_validate_json(texts[answer]), caseset.census.definitions, study)
            kept[case] = KeptCase(scene, key, caseset.census.unruled.get(case, key.accepted), case in held)
    return kept
