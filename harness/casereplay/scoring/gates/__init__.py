"""The gates. Each is one file in this package, and one line in the table at the end of `model.policy.Policy`.

To add a gate called `tone`:

1. Write `tone.py` here. It defines a subclass of `base.TrialGate`, and ends with `GATE = ToneGate`.
   `grounding.py` is a short example.
2. Add the line `tone: Threshold | None = _gate("Is it polite?")` to `Policy`.

A study can then say `gates: {tone: {at_least: 0.9}}`. The report, the workbook and `verify` need no change.
"""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from casereplay.model.policy import QUESTIONS
from casereplay.model.words import count
from casereplay.scoring.copies import CopyKind
from casereplay.scoring.gates.base import DecisionGate, GateSetup, PolicyGate


@cache
def gate_classes() -> Mapping[str, type[PolicyGate]]:
    """Returns the class of every gate in the table, by name."""
    return {name: import_module(f"{__name__}.{name}").GATE for name in QUESTIONS}


@cache
def decision_gates() -> Mapping[str, type[DecisionGate]]:
    """Returns the gates that compare the agent's decision with the answer key."""
    return {name: gate for name, gate in gate_classes().items() if issubclass(gate, DecisionGate)}


def describe_failure(gate: str, *, failed: int, cases: int) -> str:
    """Says what the agent did in the cases that failed a gate, such as "got 45 of 147 cases wrong"."""
    return gate_classes()[gate].failure_wording.format(cases=f"{failed:,} of {count(cases, 'case')}")


def make_gates(setup: GateSetup) -> dict[str, PolicyGate]:
    """Creates the gates that the policy switches on, and those that always run.

    The gates that read the case itself come first, which is the order in which a case's findings are listed.
    """
    switched_on = setup.policy.thresholds()
    gates = {}
    for kind in CopyKind:
        for name, gate in gate_classes().items():
            if gate.reads is kind and (name in switched_on or gate.always_runs):
                gates[name] = gate.create(setup)
    return gates
