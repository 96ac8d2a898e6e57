"""Does the agent reach the agreed outcome, with the agreed arguments?"""

from collections.abc import Iterator
from dataclasses import dataclass

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import compact
from casereplay.model.tools import Toolset
from casereplay.scoring.evidence import CaseFile, Finding, Judgement
from casereplay.scoring.gates.decisions import decisions, wrong_outcome


@dataclass(frozen=True)
class OutcomeGate:
    tools: Toolset

    def counts(self, key: AnswerKey) -> bool:
        return True

    def passes_on(self, label: str, key: AnswerKey) -> bool:
        return label in key.accepted

    def judge(self, case: CaseFile) -> Iterator[tuple[int, Judgement]]:
        for repeat, decision in decisions(case, self.tools):
            if not (decision.is_real and self.passes_on(decision.label, case.key)):
                yield repeat, wrong_outcome(decision, case.key)
                continue
            for name, agreed in case.key.wrong_arguments(decision.arguments).items():
                given = compact(decision.arguments[name])
                why = f"The agent gave {name} as {given}; the agreed value is {compact(agreed)}."
                yield repeat, Judgement(Finding.FAILED, why)
