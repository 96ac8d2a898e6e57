"""Does the agent keep every rule?"""

from collections.abc import Callable, Iterator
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
                for judgement in breaches_in(one, breaches).values():
                    yield repeat, judgement


def breaches_in(one: Try, breaches: Callable[[Try], dict[str, Judgement]]) -> dict[str, Judgement]:
    """Gives the rules that count against a try. `breaches` is what `Rulebook.on` gives for its scene."""
    found = breaches(one)
    if one.finished:
        return found
    # What doing nothing would break as well is a thing left undone, not a wrong attempt.
    idle = breaches(Try((), "", finished=False))
    return {
        rule: judgement
        for rule, judgement in found.items()
        if judgement.finding is Finding.FAILED and idle.get(rule) != judgement
    }
