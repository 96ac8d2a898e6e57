"""Does the agent reach the agreed outcome, with the agreed arguments?"""

from collections.abc import Iterator
from dataclasses import dataclass

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json, compact
from casereplay.model.tools import Toolset
from casereplay.model.trial import Decision, Try
from casereplay.model.words import count
from casereplay.privacy.secret_masks import holds_stand_in
from casereplay.scoring.evidence import CaseFile, Finding, Judgement
from casereplay.scoring.gates.decisions import decided, side_values, wrong_outcome
from casereplay.scoring.masked import WHY_UNRESOLVED


@dataclass(frozen=True)
class OutcomeGate:
    tools: Toolset

    def counts(self, key: AnswerKey) -> bool:
        return True

    def passes_on(self, label: str, key: AnswerKey) -> bool:
        return label in key.accepted

    def judge(self, case: CaseFile) -> list[tuple[int, Judgement]]:
        return case.once(_judged, self.tools)

    def _judge(self, case: CaseFile) -> Iterator[tuple[int, Judgement]]:
        key, sets = case.key, dict[str, list[dict[str, Json]]]()
        for repeat, one, decision in decided(case, self.tools):
            if decision and not (decision.is_real and self.passes_on(decision.label, key)):
                yield repeat, wrong_outcome(decision, key)
                continue
            # Until it has decided, an attempt is wrong only if it is wrong under every acceptable outcome.
            possible = [decision] if decision else [Decision(label, {}) for label in key.accepted]
            faults = []
            for each in possible:
                if each.label not in sets:
                    sets[each.label] = key.argument_sets(each.label)
                faults += [list(self._faults(one, each, agreed, key)) for agreed in sets[each.label]]
            if all(faults):
                yield from ((repeat, fault) for fault in faults[0])

    def cannot_compare(self, key: AnswerKey, label: str) -> bool:
        """Whether each tool that gives this outcome has a compared parameter with no agreed value."""
        lacking = key.arguments.keys() - key.argument_sets(label)[0].keys()
        deciders = [tool for tool in self.tools.values() if tool.can_decide(label)] if lacking else []
        return bool(deciders) and all(lacking & tool.params.keys() for tool in deciders)

    def _faults(self, one: Try, decision: Decision, right: dict[str, Json], key: AnswerKey) -> Iterator[Judgement]:
        for name, agreed in right.items():
            given = [decision.arguments[name]] if name in decision.arguments else []
            if "." in name:
                given = side_values(name, one.calls, self.tools)
                if len(given) > 1 or (one.finished and not given):
                    why = f"The agent made {count(len(given), 'attempt')} at {name.partition('.')[0]}; one was due."
                    yield Judgement(Finding.FAILED, why)
                    continue
            if holds_stand_in(given):
                yield Judgement(Finding.UNRESOLVED, f"The comparison of {name} could not be made: {WHY_UNRESOLVED}")
            elif given and not key.matches(name, agreed, value := given[0]):
                within = key.arguments[name].within if name in key.arguments else 0
                leeway = f", give or take {within:g}" if within else ""
                why = f"The agent gave {name} as {compact(value)}; the agreed value is {compact(agreed)}{leeway}."
                yield Judgement(Finding.FAILED, why)


def _judged(case: CaseFile, tools: Toolset) -> list[tuple[int, Judgement]]:
    return list(OutcomeGate(tools)._judge(case))
