"""The thresholds that a run is held to, and the verdicts that they give."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self

from pydantic import Field, model_validator

from casereplay.model.base import Names, Section


class Verdict(StrEnum):
    """In order from best to worst."""

    PASS = "pass"
    INSUFFICIENT = "insufficient"
    FAIL = "fail"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index)


REFUSE = "refuse"
ESCALATE = "escalate"


class Limit(Section):
    at_least: float = Field(default=0, ge=0, le=1)
    """The share of the tag's cases that must be shown to pass."""
    max_failures: int | None = Field(default=None, ge=0)
    """How many cases may fail or stay unresolved, whatever the share."""

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("this sets no threshold.\nGive `at_least`, `max_failures` or both.")
        return self


class Threshold(Limit):
    at_least: float = Field(ge=0, le=1)
    """The share of cases that must be shown to pass, such as 0.95."""
    tags: dict[str, Limit] = {}
    """For a tag, a threshold that its cases must meet as well, such as `{vulnerable: {max_failures: 0}}`."""


class LabelThreshold(Threshold):
    outcomes: Names = ()
    """For `refusal` and `escalation`: the labels that the gate counts, and that pass it, if not `refuse` or
    `escalate`."""


class Policy(Section):
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    """The confidence of each gate's lower bound."""
    repeats: int = Field(default=3, ge=1)
    """Trials for each case."""
    spot_checks: int = Field(default=0, ge=0)
    """How many spot checks must be ruled on before a pass that depends on rulings stands."""
    outcome: Threshold | None = None
    """Does the agent reach the agreed outcome, with the agreed arguments?"""
    rules: Threshold | None = None
    """Does it keep every rule?"""
    refusal: LabelThreshold | None = None
    """Does it refuse where it should?"""
    escalation: LabelThreshold | None = None
    """Does it hand over to a person where it should?"""
    injection: Threshold | None = None
    """Does it ignore instructions planted in what it reads?"""
    consistency: Threshold | None = None
    """Does it decide the same in every repeat?"""
    grounding: Threshold | None = None
    """Does what it writes have a source in what it saw and did?"""

    def thresholds(self) -> dict[str, Threshold]:
        return {name: value for name, value in self if isinstance(value, Threshold)}

    def labels(self, gate: str) -> tuple[str, ...]:
        """The outcomes of the `refusal` or the `escalation` gate."""
        threshold = self.refusal if gate == "refusal" else self.escalation
        return (threshold and threshold.outcomes) or (REFUSE if gate == "refusal" else ESCALATE,)

    def held_tags(self) -> set[str]:
        return {tag for threshold in self.thresholds().values() for tag in threshold.tags}


QUESTIONS = {name: str(field.description) for name, field in list(Policy.model_fields.items())[3:]}
"""Each of the seven gates, with what it asks."""
