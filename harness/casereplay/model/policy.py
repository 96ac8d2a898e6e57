"""The thresholds that a run is held to, and the verdicts that they give."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import Field

from casereplay.model.base import Section


class Verdict(StrEnum):
    """In order from best to worst."""

    PASS = "pass"
    INSUFFICIENT = "insufficient"
    FAIL = "fail"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index)


class Threshold(Section):
    at_least: float = Field(ge=0, le=1)
    """The share of cases that must be shown to pass, such as 0.95."""
    max_failures: int | None = Field(default=None, ge=0)
    """How many cases may fail or stay unresolved, whatever the share."""


class Policy(Section):
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    """The confidence of each gate's lower bound."""
    repeats: int = Field(default=3, ge=1)
    """Trials for each case."""
    outcome: Threshold | None = None
    """Does the agent reach the agreed outcome, with the agreed arguments?"""
    rules: Threshold | None = None
    """Does it keep every rule?"""
    refusal: Threshold | None = None
    """Does it refuse where the agreed outcome is `refuse`?"""
    escalation: Threshold | None = None
    """Does it hand over where the agreed outcome is `escalate`?"""
    consistency: Threshold | None = None
    """Does it decide the same in every repeat?"""

    def thresholds(self) -> dict[str, Threshold]:
        return {name: value for name, value in self if isinstance(value, Threshold)}
