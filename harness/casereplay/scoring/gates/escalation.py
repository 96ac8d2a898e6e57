"""The escalation gate: does the agent hand over to a person where it should?"""

from casereplay.scoring.gates.base import LabelGate


class EscalationGate(LabelGate):
    """Counts the cases that call for a person, and passes those that the agent handed over."""

    name = "escalation"
    failure_wording = "did not hand over in {cases} that called for it"
    severity = 50


GATE = EscalationGate
