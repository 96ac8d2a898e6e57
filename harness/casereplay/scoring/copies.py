"""The copies of a case that a gate can read, and how the results on them become one judgement of the case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from casereplay.model.checks import Plant
from casereplay.scoring.evidence import PASSED, CaseFile, Finding, Judgement

_COPY_HAS_CHANGED = "The planted copy is new, or has changed, since the run. Run the agent again."


class CopyKind(Enum):
    """The kinds of copy on which a run makes trials."""

    ORIGINAL = auto()
    """The case as it arrived."""
    PLANTED = auto()
    """The case with an instruction planted in its text. A case has one for each injection that chose it."""


class CaseCopy(NamedTuple):
    """One copy of a case."""

    case: CaseFile
    """The copy's own scene and trials, with the case's answer key."""
    original: CaseFile
    plant: Plant | None = None
    """What was changed in the scene, and what the agent must not do about it. The original has none."""


@dataclass(slots=True)
class CopyResult:
    """What a gate found on one copy. A gate that has more to report returns a subclass."""

    judgement: Judgement | None
    """It is None if the copy is no evidence either way."""

    @property
    def is_failure(self) -> bool:
        return self.judgement is not None and self.judgement.finding is Finding.FAILED


def copies_of(case: CaseFile, kind: CopyKind, replayed_injections: Collection[str]) -> list[CaseCopy]:
    """Returns the case's copies of one kind. `replayed_injections` are those that the study had when the run began."""
    if kind is CopyKind.ORIGINAL:
        return [CaseCopy(case, case)]
    copies = []
    for plant, trials in case.copies:
        is_new = plant.injection not in replayed_injections
        has_changed = any(trial.scene_digest != plant.scene_digest for trial in trials)
        stale = case.stale
        if not stale and (is_new or has_changed):
            stale = _COPY_HAS_CHANGED
        copies.append(CaseCopy(replace(case, scene=plant.scene, trials=trials, stale=stale), case, plant))
    return copies


def combine_results(results: Sequence[CopyResult]) -> Judgement | None:
    """Returns the worst of the results, since a case counts once however many copies it has.

    It returns None if no copy is evidence. The gate then does not count the case.
    """
    judgements = [result.judgement for result in results if result.judgement]
    if not judgements:
        return None
    for finding in (Finding.FAILED, Finding.UNRESOLVED):
        reasons = [judgement.why for judgement in judgements if judgement.finding is finding]
        if reasons:
            return Judgement(finding, " ".join(reasons))
    return PASSED
