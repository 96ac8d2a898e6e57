"""One file for each gate. A new gate is a file, a line here, and a field of `Policy`."""

from casereplay.answers.keys import ESCALATE, REFUSE
from casereplay.model.tools import Toolset
from casereplay.scoring.evidence import Gate
from casereplay.scoring.gates.consistency import ConsistencyGate
from casereplay.scoring.gates.labels import LabelGate
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.gates.rules import RulesGate
from casereplay.scoring.rulebook import Rulebook

ALL_GATES = ("outcome", "rules", "refusal", "escalation", "injection", "consistency", "grounding")
"""A certificate names each of these that it does not assess, whether or not a policy can set it."""
QUESTIONS = {
    "outcome": "Does it reach the agreed outcome, with the agreed arguments?",
    "rules": "Does it keep every rule?",
    "refusal": "Does it refuse where it should?",
    "escalation": "Does it hand over to a person where it should?",
    "consistency": "Does it decide the same in every repeat?",
}


def make_gates(tools: Toolset, rulebook: Rulebook, repeats: int) -> dict[str, Gate]:
    return {
        "outcome": OutcomeGate(tools),
        "rules": RulesGate(rulebook),
        "refusal": LabelGate(tools, (REFUSE,)),
        "escalation": LabelGate(tools, (ESCALATE,)),
        "consistency": ConsistencyGate(tools, repeats),
    }
