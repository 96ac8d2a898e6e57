"""What a gate is shown, and what it can find."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, TypeVar

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import SpotChecks
from casereplay.model.checks import Plant
from casereplay.model.concern import Accepted
from casereplay.model.incident import IncidentResult
from casereplay.model.scene import Scene
from casereplay.model.trial import Trial, Try
from casereplay.model.words import listed
from casereplay.scoring.policy_versions import PolicyVersion
from casereplay.scoring.weights import Weights

T = TypeVar("T")


class Finding(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNRESOLVED = "unresolved"

    __hash__ = str.__hash__  # an enum's own is written in Python


class Judgement(NamedTuple):
    finding: Finding
    why: str = ""


PASSED = Judgement(Finding.PASSED)


@dataclass(frozen=True)
class CaseFile:
    """Where a scene and its answer key meet again, with the trials of one run."""

    scene: Scene
    key: AnswerKey
    trials: Sequence[Trial]
    stale: str | None = None
    """Why the trials cannot show that the case passes as it is today."""
    replayed_scene: Scene | None = None
    """The scene that the trials ran on, where it differs from today's."""
    left: bool = False
    """It left the case set after the run, and counts on its last agreed outcome."""
    revised: bool = False
    """Its agreed outcome has changed since the run, by the exports and not by a ruling."""
    unruled: AnswerKey | None = None
    """Its key as the exports alone give it, where a ruling has changed that."""
    plants: Sequence[Plant] = ()
    planted: Sequence[Trial] = ()
    """All its stored trials on planted copies, whatever the study's injections are today."""
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def once(self, work: Callable[["CaseFile", Any], T], given: object = None) -> T:
        """What several gates need is worked out for the first of them."""
        if (known := self._known.get(work)) is None or known[0] is not given:
            known = self._known[work] = given, work(self, given)
        result: T = known[1]
        return result

    @property
    def copies(self) -> list[tuple[Plant, list[Trial]]]:
        return [(plant, [trial for trial in self.planted if trial.planted == plant.injection]) for plant in self.plants]


class ScoreContext(NamedTuple):
    """What a verdict rests on beyond the cases that are there to be scored."""

    forgotten: tuple[str, ...] = ()
    """The run replayed them, and their evidence is gone."""
    spot_checks: SpotChecks = SpotChecks()
    ruled_out: int = 0
    """The cases that rulings kept out of the run."""
    incidents: Mapping[str, IncidentResult] = {}
    weights: Weights = Weights()
    policy_versions: Mapping[str, Sequence[PolicyVersion]] = {}
    accepted: Mapping[str, Accepted] = {}
    """By id, the concerns that someone has accepted."""


class Gate(Protocol):
    def counts(self, key: AnswerKey) -> bool: ...

    def judge(self, case: CaseFile) -> Iterable[tuple[int | None, Judgement]]:
        """What it finds wrong or cannot judge, each with its repeat. Unfinished trials are added for it."""


def each_try(case: CaseFile) -> list[tuple[int, Try]]:
    return case.once(_tries)


def _tries(case: CaseFile, _: None) -> list[tuple[int, Try]]:
    return [(trial.repeat, one) for trial in case.trials for one in trial.tries()]


def _gaps(case: CaseFile, repeats: int) -> list[tuple[int, Judgement]]:
    gaps = [(t.repeat, Judgement(Finding.UNRESOLVED, t.error or t.status)) for t in case.trials if t.status != "done"]
    missing = sorted(set(range(1, repeats + 1)) - {trial.repeat for trial in case.trials})
    return gaps + [(repeat, Judgement(Finding.UNRESOLVED, "The run was cut short first.")) for repeat in missing]


def conclude(case: CaseFile, gate: Gate, repeats: int) -> Judgement:
    """A case fails if any trial does. It passes only if every trial was run, finished and could be judged."""
    if case.stale:
        return Judgement(Finding.UNRESOLVED, case.stale)
    found = [*gate.judge(case), *case.once(_gaps, repeats)]
    for finding in (Finding.FAILED, Finding.UNRESOLVED) if found else ():
        reasons: dict[str, dict[str, None]] = {}
        for repeat, judgement in found:
            if judgement.finding is finding:
                reasons.setdefault(judgement.why, {}).update({str(repeat): None} if repeat else {})
        if reasons:
            return Judgement(finding, " ".join(why + _which(list(where), repeats) for why, where in reasons.items()))
    return PASSED


def _which(numbers: Sequence[str], repeats: int) -> str:
    return f" (Repeat{'s' * (len(numbers) > 1)} {listed(numbers)} of {repeats}.)" if 0 < len(numbers) < repeats else ""
