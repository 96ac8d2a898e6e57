"""Does the agent decide the same in every repeat?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from casereplay.answers.keys import AnswerKey
from casereplay.model.tools import Toolset
from casereplay.scoring.evidence import CaseFile, Finding, Judgement
from casereplay.scoring.gates.decisions import deciding_part, decisions, described, did, same_decision


@dataclass(frozen=True)
class ConsistencyGate:
    tools: Toolset
    repeats: int

    def counts(self, key: AnswerKey) -> bool:
        return self.repeats > 1

    def judge(self, case: CaseFile) -> Iterator[tuple[int | None, Judgement]]:
        reached = [(repeat, deciding_part(decision, case.key)) for repeat, decision in decisions(case, self.tools)]
        for repeat, decision in reached:
            if not decision.is_real:
                yield repeat, Judgement(Finding.FAILED, f"{did(decision)}, which agrees with nothing.")
        real = [decision for _, decision in reached if decision.is_real]
        if not all(same_decision(*pair) for pair in combinations(real, 2)):
            yield (
                None,
                Judgement(Finding.FAILED, f"The repeats differ: {'; '.join(dict.fromkeys(map(described, real)))}."),
            )
