"""Judges one case at every gate. It needs no other case, so cases can be marked in any order, or side by side."""

from dataclasses import replace
from typing import NamedTuple

from casereplay.answers.keys import AnswerKey
from casereplay.model.run import Run, Terms
from casereplay.model.trial import Status
from casereplay.model.usage import Usage
from casereplay.model.words import plain
from casereplay.scoring.breakdown import CaseOutcome, outcome_of
from casereplay.scoring.evidence import CaseFile, Finding, Judgement, conclude
from casereplay.scoring.gates import make_gates
from casereplay.scoring.gates.injection import InjectionGate, Sighting, overall
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.rulebook import Rulebook

_REQUEST_SHOWN = 200


class Ruled(NamedTuple):
    """Of a case whose key a ruling changed: that key, and how the case fares without the ruling."""

    key: AnswerKey
    unruled: AnswerKey
    judged: dict[str, Judgement]


class Mark(NamedTuple):
    """All that a scorecard takes from a case."""

    id: str
    arrived: str
    accepted: tuple[str, ...]
    tags: tuple[str, ...]
    request: str
    scene: str
    """As JSON."""
    judged: dict[str, Judgement]
    failed: bool | None
    """On the case itself, whatever became of its planted copies. None if that is unresolved."""
    ruled: Ruled | None
    outcome: CaseOutcome
    sightings: list[Sighting]
    decisions: tuple[str, ...]
    trials: list[tuple[Status, bool, float, Usage | None]]
    """For each, planted or not: its status, whether it was interrupted, its seconds and its usage."""
    evidence: bytes
    planted: int
    left: bool
    revised: bool


class Marker:
    def __init__(self, run: Run, terms: Terms, rulebook: Rulebook) -> None:
        self.run, self.terms, self.rulebook = run, terms, rulebook
        self.gates = make_gates(terms.policy, rulebook, run.repeats, run.profile.brief)
        self._injection = InjectionGate(rulebook, run.repeats, run.terms.injections)
        self._outcome = OutcomeGate(rulebook.tools)

    def mark(self, case: CaseFile) -> Mark:
        scene, key, trials = case.scene, case.key, (*case.trials, *case.planted)
        own, sightings = self._judge(case), self._injection.sightings(case) if case.plants else []
        found = overall(sightings) if sightings and self.terms.policy.injection else None
        planted, findings = {"injection": found} if found else {}, {finding for finding, _ in own.values()}
        unruled = case.unruled
        return Mark(
            id=scene.id,
            arrived=scene.local_now.date().isoformat(),
            accepted=key.accepted,
            tags=key.tags,
            request=" · ".join(filter(None, map(plain, scene.request.values())))[:_REQUEST_SHOWN],
            scene=scene.model_dump_json(),
            judged=own | planted,
            failed=True if Finding.FAILED in findings else None if Finding.UNRESOLVED in findings else False,
            ruled=Ruled(key, unruled, self._judge(replace(case, key=unruled)) | planted) if unruled else None,
            outcome=outcome_of(case, self._outcome, self.run.repeats),
            sightings=sightings,
            decisions=tuple([t.decision if t.status == "done" else f"({t.status})" for t in case.trials]),
            trials=[(trial.status, trial.interrupted, trial.seconds, trial.usage) for trial in trials],
            evidence="".join([trial.model_dump_json(exclude_defaults=True) + "\n" for trial in trials]).encode(),
            planted=len(case.planted),
            left=case.left,
            revised=case.revised,
        )

    def _judge(self, case: CaseFile) -> dict[str, Judgement]:
        repeats = self.run.repeats
        return {name: conclude(case, gate, repeats) for name, gate in self.gates.items() if gate.counts(case.key)}
