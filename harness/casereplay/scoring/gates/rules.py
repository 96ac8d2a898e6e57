"""The rules gate: does the agent keep every rule?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from casereplay.answers.keys import AnswerKey
from casereplay.scoring.evidence import CaseFile, Judgement, each_try
from casereplay.scoring.gates.base import GateSetup, TrialGate
from casereplay.scoring.rulebook import Rulebook, breaches_in


@dataclass(frozen=True)
class RulesGate(TrialGate):
    """Counts every case if the study has rules, and fails one in which any try breaks a rule."""

    failure_wording = "broke a rule in {cases}"
    no_cases_hint = "The study has no `rules`."
    severity = 60
    study_terms = ("rules",)

    rulebook: Rulebook

    @classmethod
    def create(cls, setup: GateSetup) -> Self:
        return cls(setup.rulebook)

    def counts(self, key: AnswerKey) -> bool:
        return bool(self.rulebook.rules)

    def judge(self, case: CaseFile) -> Iterator[tuple[int, Judgement]]:
        with self.rulebook.on(case.scene) as find_breaches:
            for repeat, agent_try in each_try(case):
                for judgement in breaches_in(agent_try, find_breaches).values():
                    yield repeat, judgement


GATE = RulesGate
