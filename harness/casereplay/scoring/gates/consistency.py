"""Does the agent decide the same in every repeat?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from casereplay.answers.keys import AnswerKey
from casereplay.model.tools import Toolset
from casereplay.model.trial import Decision
from casereplay.privacy.secret_masks import holds_stand_in
from casereplay.scoring.evidence import CaseFile, Finding, Judgement
from casereplay.scoring.gates.decisions import compared, decided, described, did, same_decision
from casereplay.scoring.masked import WHY_UNRESOLVED


@dataclass(frozen=True)
class ConsistencyGate:
    tools: Toolset
    repeats: int

    def counts(self, key: AnswerKey) -> bool:
        return self.repeats > 1

    def judge(self, case: CaseFile) -> Iterator[tuple[int | None, Judgement]]:
        real = []
        for repeat, one, decision in decided(case, self.tools):
            if decision is None:
                continue
            if not decision.is_real:
                yield repeat, Judgement(Finding.FAILED, f"{did(decision)}, which agrees with nothing.")
                continue
            label, made = own = compared(one.calls, self.tools, case.key, decision)
            if holds_stand_in(made):  # a stand-in names one secret only within its trial
                yield repeat, Judgement(Finding.UNRESOLVED, f"Consistency could not be judged: {WHY_UNRESOLVED}")
                continue
            if not one.finished:  # it may not have come to its other actions
                own = Decision(label, {name: v for name, v in made.items() if "." not in name or v is not None})
            real.append(own)
        # Written out, since by == true would be 1.
        distinct = {repr(decision): decision for decision in real}.values()
        if not all(_agree(*pair, case.key) for pair in combinations(distinct, 2)):
            differing = "; ".join(dict.fromkeys(map(described, real)))
            yield None, Judgement(Finding.FAILED, f"The repeats differ: {differing}.")


def _agree(left: Decision, right: Decision, key: AnswerKey) -> bool:
    if left.label != right.label and {left.label, right.label} <= set(key.accepted):
        # Two acceptable outcomes are one decision, which has only what the customer gave in common.
        left = Decision(right.label, {name: v for name, v in left.arguments.items() if key.arguments[name].in_request})
    return same_decision(left, right, key)
