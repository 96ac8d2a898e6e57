"""Reads from the store what a build must respect: rulings, forgotten cases, and the cases that have to stay."""

from collections.abc import Collection, Sequence

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import Ruling, Rulings
from casereplay.curation.memory import Kept, Memory, shape_of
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
) -> Memory:
    """`keeps_all`: every pinned case stays though the exports lose it, and not only those that a refresh has kept."""
    select, entries = study.settings.cases.select, log.entries(store)
    known = logged(entries, "added").union(added)
    pinned = known | logged(entries, "failed") | {ruling.case for ruling in rulings.all}
    if select and select.hold_back:
        ordinary = [run for run in runs.runs(store) if not run.final]
        members = {version: casesets.members(store, version) for version in {run.caseset for run in ordinary}}
        known.update(*(run.cases(members[run.caseset]) for run in ordinary))
    latest = casesets.caseset(store) if pinned and not keeps_all else None
    return Memory(
        rulings,
        forgotten=frozenset(casesets.forgotten(store)),
        # Left empty where they can change nothing, so that a run does not cause a rebuild.
        pinned=frozenset(pinned if select and (select.size or select.between) else ()),
        seen=frozenset(known if select and select.hold_back else ()),
        kept=_kept(store, study, pinned if keeps_all else logged(entries, "kept")),
        due=frozenset(pinned & casesets.members(store, latest.version).keys() if latest else ()),
    )


def _kept(store: Store, study: StudyFile, wanted: set[str]) -> dict[str, Kept]:
    """Each as the last version that had it did, since a build may have dropped it before a refresh."""
    kept: dict[str, Kept] = {}
    for version in range(casesets.last_version(store) if wanted else 0, 0, -1):
        caseset = casesets.caseset(store, version)
        if caseset is None or caseset.census.shape != shape_of(study) or wanted <= kept.keys():
            break
        members = [m for case, m in casesets.members(store, version).items() if case in wanted and case not in kept]
        texts, held = casesets.blobs(store, [member.answer for member in members]), set(caseset.census.held_back)
        for case, scene, answer in members:
            key = AnswerKey.model_validate_json(texts[answer])
            kept[case] = Kept(scene, key, caseset.census.unruled.get(case, key.accepted), case in held)
    return kept
