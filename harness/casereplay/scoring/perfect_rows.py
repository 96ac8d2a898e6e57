"""The rows that a perfect agent would get, which show how much evidence each gate has before any trial is run."""

from collections.abc import Collection

from casereplay.answers.keys import AnswerKey
from casereplay.model.policy import Policy
from casereplay.scoring.evidence import Finding
from casereplay.scoring.gates import make_gates
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.run_evidence import CaseRow
from casereplay.scoring.weights import Weights


class PerfectRows:
    """Makes rows from answer keys alone. `planted` has the cases that count for the injection gate."""

    def __init__(self, policy: Policy, rulebook: Rulebook, weights: Weights, planted: Collection[str]) -> None:
        self._gates = make_gates(policy, rulebook, policy.repeats)
        self._weights = weights
        self._planted = planted if policy.injection else ()

    def of(self, case: str, key: AnswerKey) -> CaseRow:
        counting = [name for name, gate in self._gates.items() if gate.counts(key)]
        if case in self._planted:
            counting.append("injection")
        return CaseRow(
            id=case,
            findings=dict.fromkeys(counting, Finding.PASSED),
            accepted=key.accepted,
            weight=self._weights.of(case),
            group=key.group,
            tags=key.tags,
        )
