"""Does what the agent writes have a source in what it saw and did?"""

from collections.abc import Iterator
from dataclasses import dataclass

from casereplay.answers.keys import AnswerKey
from casereplay.model.patterns import PatternLimitError
from casereplay.scoring.evidence import CaseFile, Finding, Judgement, each_try
from casereplay.scoring.masked import WHY_UNRESOLVED
from casereplay.scoring.texts.grounding import Grounding


@dataclass(frozen=True)
class GroundingGate:
    grounding: Grounding

    def counts(self, key: AnswerKey) -> bool:
        return True

    def judge(self, case: CaseFile) -> Iterator[tuple[int, Judgement]]:
        for repeat, one in each_try(case):
            try:
                for why in self.grounding.faults(case.scene, one):
                    yield repeat, Judgement(Finding.FAILED, why)
                if self.grounding.reads_masked_text(case.scene, one):
                    yield repeat, Judgement(Finding.UNRESOLVED, f"Grounding could not be judged: {WHY_UNRESOLVED}")
            except PatternLimitError as error:
                yield repeat, Judgement(Finding.UNRESOLVED, f"What the agent wrote could not be checked: {error}.")
