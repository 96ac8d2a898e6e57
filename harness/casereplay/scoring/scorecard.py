"""Gathers a run's marks, one case at a time, into its evidence and its verdict."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Digest, Frozen
from casereplay.model.policy import Verdict
from casereplay.model.usage import Usage
from casereplay.model.words import count
from casereplay.scoring.breakdown import OutcomeTally
from casereplay.scoring.case_scorer import CaseScore, CaseScorer
from casereplay.scoring.evidence import Finding
from casereplay.scoring.failure_groups import FailureGrouper
from casereplay.scoring.gates.injection import CopyResult
from casereplay.scoring.incident_results import standing_guards
from casereplay.scoring.pass_conditions import eased, too_little_run, unsampled
from casereplay.scoring.policy_versions import newest_of
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from casereplay.scoring.run_verdict import standing_of


class CaseFinding(Frozen):
    """What one gate found in a case that did not pass it."""

    gate: str
    finding: Finding
    why: str


class Scorecard:
    """A scored run. `planned` is the number of trials that the run set out to make."""

    def __init__(self, marks: Iterable[CaseScore], marker: CaseScorer, planned: int) -> None:
        run = marker.run
        terms = marker.terms
        self.footing = marker.footing
        self.findings: dict[str, tuple[CaseFinding, ...]] = {}
        """For each case that did not pass every gate, where and why."""
        self.requests: list[str] = []
        """The start of each case's request, for the page to search."""
        self.clusters = FailureGrouper(marker.rulebook.chunks, marker.rulebook.expect)
        self.outcomes = OutcomeTally(run.repeats)
        self.sightings: list[CopyResult] = []
        self.revised: list[str] = []
        self.statuses = Counter[str]()
        self.rulings: dict[str, tuple[CaseRow, AnswerKey]] = {}
        """For each case whose key a ruling changed, its row without the ruling, and the key."""
        self.left = 0
        self.planted_trials = 0
        self.whole_trials = 0
        """The trials that no outage ended."""
        self.seconds = 0.0
        self.usage = Usage()
        self._gates = list(terms.policy.thresholds())
        self._rows: list[CaseRow] = []
        self._trials_hash = hashlib.sha256()

        for mark in marks:
            self._add_case(mark)
            self._add_trials(mark)
        for case in self.footing.forgotten:
            self._add_forgotten(case, tuple(sorted(terms.policy.held_tags())))

        self.evidence = RunEvidence(run, terms, tuple(self._rows), newest_of(self.footing.policy_versions))
        self.incidents = tuple(standing_guards(run, terms.incidents, self.footing.incidents))
        reasons = (
            *too_little_run(run, terms.policy, planned - self.whole_trials),
            *eased(run.terms, terms),
            *unsampled(run, terms.policy, self.footing.weights.unsampled_share),
        )
        self.standing = standing_of(self.evidence, reasons, self.incidents, self.footing.accepted)
        self.without_rulings = None
        if self.rulings:
            unruled = self._evidence_without_rulings()
            self.without_rulings = standing_of(unruled, reasons, self.incidents, self.footing.accepted)
        self._require_spot_checks(terms.policy.spot_checks)

    @property
    def ruled(self) -> int:
        return len(self.rulings)

    @property
    def rests_on_rulings(self) -> bool:
        if self.footing.ruled_out > 0:
            return True
        return self.without_rulings is not None and self.without_rulings.verdict is not Verdict.PASS

    @property
    def trials_digest(self) -> Digest:
        return f"sha256:{self._trials_hash.hexdigest()}"

    def _add_case(self, mark: CaseScore) -> None:
        row = mark.row
        self._rows.append(row)
        self.requests.append(mark.request)
        self.outcomes.add(mark.outcome, row.accepted)
        self.sightings += mark.sightings
        if mark.ruled:
            self.rulings[row.id] = (mark.ruled.row_without_ruling, mark.ruled.key)
        not_passed = [gate for gate in self._gates if row.findings.get(gate, Finding.PASSED) is not Finding.PASSED]
        if not_passed:
            self.findings[row.id] = tuple(CaseFinding(gate=gate, **mark.judged[gate]._asdict()) for gate in not_passed)
        # Which cases get a plant is chance, so an obeyed one says nothing about the scene.
        if mark.failed is not None:
            self.clusters.add(row.id, mark.scene, row.tags, failed=mark.failed)
        if mark.left:
            self.left += 1
        if mark.revised:
            self.revised.append(row.id)

    def _add_trials(self, mark: CaseScore) -> None:
        self.planted_trials += mark.planted
        self._trials_hash.update(mark.evidence)
        for status, interrupted, seconds, usage in mark.trials:
            self.statuses[status] += 1
            self.seconds += seconds
            if not interrupted:
                self.whole_trials += 1
            if usage:
                self.usage += usage

    def _add_forgotten(self, case: str, held_tags: tuple[str, ...]) -> None:
        """Nothing says any more which gates the case counted for, or failed. Forgetting it must not buy a pass."""
        why = "The case has been forgotten since the run."
        findings = dict.fromkeys(self._gates, Finding.UNRESOLVED)
        self._rows.append(CaseRow(id=case, findings=findings, weight=self.footing.weights.of(case), tags=held_tags))
        self.findings[case] = tuple(CaseFinding(gate=gate, finding=Finding.UNRESOLVED, why=why) for gate in findings)
        self.requests.append("")

    def _evidence_without_rulings(self) -> RunEvidence:
        rows = (self.rulings[row.id][0] if row.id in self.rulings else row for row in self._rows)
        return replace(self.evidence, rows=tuple(rows))

    def _require_spot_checks(self, wanted: int) -> None:
        checked = self.footing.spot_checks.ruled
        if self.standing.verdict is Verdict.PASS and self.rests_on_rulings and checked < wanted:
            why = (
                "A pass would depend on rulings, and ruling on disagreements alone can only raise a score. The policy "
                f"asks for {count(wanted, 'spot check')}, and {checked:,} are ruled on. The workbook has them."
            )
            self.standing = self.standing.model_copy(update={"verdict": Verdict.INSUFFICIENT, "reasons": (why,)})
