"""Does the agent keep every rule?"""

from collections.abc import Iterator
from dataclasses import dataclass

from casereplay.answers.keys import AnswerKey
from casereplay.model.trial import Try
from casereplay.scoring.evidence import CaseFile, Finding, Judgement, each_try
from casereplay.scoring.rulebook import Rulebook


@dataclass(frozen=True)
class RulesGate:
    rulebook: Rulebook

    def counts(self, key: AnswerKey) -> bool:
        return bool(self.rulebook.rules)

    def judge(self, case: CaseFile) -> Iterator[tuple[int, Judgement]]:
        with self.rulebook.on(case.scene) as breaches:
            for repeat, one in each_try(case):
                found = breaches(one)
                if not one.finished:
                    # What doing nothing would break as well is a thing left undone, not a wrong attempt.
                    idle = breaches(Try((), "", finished=False))
                    found = {n: j for n, j in found.items() if j.finding is Finding.FAILED and idle.get(n) != j}
                yield from ((repeat, judgement) for judgement in found.values())
