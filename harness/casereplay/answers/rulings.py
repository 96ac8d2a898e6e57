"""Rulings, and what each does to an answer key."""

from collections.abc import Iterable
from enum import StrEnum

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Digest, Frozen, Json


class Kind(StrEnum):
    STANDS = "Expected outcome stands"
    AGENT_IS_RIGHT = "Agent is right"
    SEND_TO_PERSON = "Send to a person"
    OTHER = "Other outcome"
    EXCLUDE = "Exclude case"


class Ruling(Frozen):
    case: str
    kind: Kind
    outcome: str | None = None
    """The agreed outcome from now on, where the ruling sets one."""
    arguments: dict[str, Json] = {}
    reason: str = ""
    reviewer: str = ""
    run: str
    scene_digest: Digest
    """The scene that the run showed for this case."""
    workbook: str
    """The exported copy that it was made in."""
    entry: Digest
    """What was typed there. The same entry is never imported twice."""

    def apply(self, key: AnswerKey) -> AnswerKey:
        """The same key, if the ruling makes no difference to it."""
        if self.outcome is None:
            return key
        changes = {"expected": self.outcome, "ruled_arguments": self.arguments, "ruling": self.kind.value}
        ruled = key.model_copy(update=changes)
        return key if ruled.agrees_with(key) else ruled

    def __str__(self) -> str:
        outcome = f" ({self.outcome})" if self.outcome else ""
        return (
            self.kind
            + outcome
            + (f", by {self.reviewer}" if self.reviewer else "")
            + (self.reason and f": {self.reason}")
        )


class Rulings:
    """A store's rulings in the order that they were made."""

    def __init__(self, rulings: Iterable[Ruling]) -> None:
        self.all = list(rulings)
        self._by_case: dict[str, list[Ruling]] = {}
        for ruling in self.all:
            self._by_case.setdefault(ruling.case, []).append(ruling)

    def latest(self, case: str) -> Ruling | None:
        return self._by_case[case][-1] if case in self._by_case else None

    def excludes(self, case: str) -> bool:
        """A later ruling that gives an excluded case an outcome brings it back."""
        steps = [r for r in self._by_case.get(case, ()) if r.outcome is not None or r.kind is Kind.EXCLUDE]
        return bool(steps) and steps[-1].kind is Kind.EXCLUDE

    def apply(self, case: str, key: AnswerKey) -> AnswerKey:
        for ruling in self._by_case.get(case, ()):
            key = ruling.apply(key)
        return key
