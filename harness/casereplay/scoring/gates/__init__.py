"""One file for each gate. A new gate is a file, a line here, and a field of `Policy`."""

from casereplay.model.policy import Policy
from casereplay.scoring.evidence import Gate
from casereplay.scoring.gates.consistency import ConsistencyGate
from casereplay.scoring.gates.grounding import GroundingGate
from casereplay.scoring.gates.labels import LabelGate
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.gates.rules import RulesGate
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.texts.grounding import Grounding


def make_gates(policy: Policy, rulebook: Rulebook, repeats: int, brief: str | None = None) -> dict[str, Gate]:
    """The policy's gates, but for `injection`, which looks at a case's planted copies and not at the case."""
    tools, patterns = rulebook.tools, rulebook.grounding
    gates: dict[str, Gate] = {
        "outcome": OutcomeGate(tools),
        "rules": RulesGate(rulebook),
        "refusal": LabelGate(tools, policy.labels("refusal")),
        "escalation": LabelGate(tools, policy.labels("escalation")),
        "consistency": ConsistencyGate(tools, repeats),
        "grounding": GroundingGate(Grounding(tools, patterns.ids, patterns.ignore, brief)),
    }
    return {name: gate for name, gate in gates.items() if name in policy.thresholds()}
