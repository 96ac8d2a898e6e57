"""Tells whether the cases in a store are those of a study's exports."""

from collections import Counter
from enum import Enum, auto

from casereplay.answers.rulings import Rulings
from casereplay.case_sets.build_constraints import BuildConstraints
from casereplay.case_sets.carry_over import stored_rulings
from casereplay.model.errors import InputError
from casereplay.model.run import silent
from casereplay.model.scene import Scene
from casereplay.store import casesets, runs
from casereplay.store.casesets import UnsealedCaseSet
from casereplay.store.database import Store, expand
from casereplay.study.cases import NO_CASES
from casereplay.study.load import StudyFile

OWN_STORE = "Give this study a store of its own, with --store DIR or CASEREPLAY_STORE."
_COMPARED = 200


class CaseMatch(Enum):
    SAME = auto()
    OTHER = auto()
    """The same ids stand for other cases."""
    DOUBTFUL = auto()
    """No id is in both, or the cases have little in common but their ids and times."""
    UNKNOWN = auto()
    """The exports cannot be read, or one side has no cases."""


def match_cases(store: Store, study: StudyFile) -> CaseMatch:
    """Compares the exports with each version that was ruled on, or else with the latest."""
    from casereplay.case_sets.assembly import curate  # polars is slow to import
    from casereplay.records.history import rebuild

    if study.settings.cases is NO_CASES:
        return CaseMatch.DOUBTFUL
    forgotten = frozenset(casesets.forgotten(store))
    try:
        draft, _ = curate(rebuild(study, silent, forgotten=forgotten), BuildConstraints(Rulings(())), silent)
    except InputError:
        return CaseMatch.UNKNOWN
    return match_draft(store, draft)


def check_ruled_cases(store: Store, draft: UnsealedCaseSet) -> None:
    """Refuses exports that have other cases under the store's ids, since those would inherit its rulings."""
    if casesets.rulings(store) and match_draft(store, draft) is CaseMatch.OTHER:
        problem = f"The store {store.name} has rulings, and the exports have other cases under the same ids."
        raise InputError(problem, OWN_STORE)


def match_draft(store: Store, draft: UnsealedCaseSet) -> CaseMatch:
    exported = {member.case: member.scene for member in draft.members if member.scene in draft.blobs}
    ruled_runs = {ruling.run for ruling in stored_rulings(store).all}
    ruled_versions = {run.caseset for run in runs.runs(store) if run.id in ruled_runs}
    latest = casesets.last_version(store)

    if not (exported and casesets.members(store, latest)):
        return CaseMatch.UNKNOWN

    match = CaseMatch.DOUBTFUL
    for version in ruled_versions or {latest}:
        shared = [member for case, member in casesets.members(store, version).items() if case in exported][:_COMPARED]
        found: Counter[CaseMatch] = Counter()
        for stored in casesets.scenes(store, shared):
            today = Scene.model_validate_json(expand(draft.blobs[exported[stored.id]]))
            found[_match_case(stored, today)] += 1
        if found[CaseMatch.OTHER] > len(shared) / 2:
            return CaseMatch.OTHER
        if found[CaseMatch.SAME] > len(shared) / 2:
            match = CaseMatch.SAME
    return match


def _match_case(stored: Scene, today: Scene) -> CaseMatch:
    """A corrected setting changes some of a case's values, and `protect` may change all but its time of arrival."""
    columns = stored.request.keys() & today.request.keys()
    agreements = [stored.now == today.now, *(stored.request[name] == today.request[name] for name in columns)]
    if sum(agreements) >= len(agreements) / 2:
        return CaseMatch.SAME
    return CaseMatch.DOUBTFUL if stored.now == today.now or not columns else CaseMatch.OTHER
