"""The outcome gate: does the agent reach the agreed outcome, with the agreed arguments?"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from casereplay.model.policy import Policy
from casereplay.model.tools import Toolset
from casereplay.scoring.decisions import differences_from_key
from casereplay.scoring.evidence import CaseFile, Judgement
from casereplay.scoring.gates.base import DecisionGate, GateSetup


@dataclass(frozen=True)
class OutcomeGate(DecisionGate):
    """Counts every case, and fails one in which any try differs from the answer key."""

    failure_wording = "got {cases} wrong"
    severity = 30

    tools: Toolset

    @classmethod
    def create(cls, setup: GateSetup) -> Self:
        return cls(setup.rulebook.tools)

    @classmethod
    def passing_outcomes(cls, policy: Policy, accepted: Collection[str]) -> Collection[str]:
        return accepted

    def judge(self, case: CaseFile) -> list[tuple[int, Judgement]]:
        return differences_from_key(case, self.tools)


GATE = OutcomeGate
