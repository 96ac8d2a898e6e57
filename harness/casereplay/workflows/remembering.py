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
    return Memory(
        rulings,
        forgotten=frozenset(casesets.forgotten(store)),
        # Left empty where they can change nothing, so that a run does not cause a rebuild.
        pinned=frozenset(pinned if select and (select.size or select.between) else ()),
        seen=frozenset(known if select and select.hold_back else ()),
        kept=_kept(store, study, pinned if keeps_all else logged(entries, "kept")),
    )


def _kept(store: Store, study: StudyFile, wanted: Collection[str]) -> dict[str, Kept]:
    latest = casesets.caseset(store) if wanted else None
    if latest is None or latest.census.shape != shape_of(study):
        return {}
    members = [member for case, member in casesets.members(store, latest.version).items() if case in wanted]
    texts, held, kept = casesets.blobs(store, [member.answer for member in members]), set(latest.census.held_back), {}
    for case, scene, answer in members:
        key = AnswerKey.model_validate_json(texts[answer])
        kept[case] = Kept(scene, key, latest.census.unruled.get(case, key.accepted), case in held)
    return kept
