"""Rulings, and what each does to an answer key."""

from collections.abc import Collection, Iterable
from enum import StrEnum

from pydantic import Field

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Digest, Frozen, Json, is_empty

STANDING = "A standing ruling"


class RulingKind(StrEnum):
    STANDS = "Expected outcome stands"
    AGENT_IS_RIGHT = "Agent is right"
    EITHER = "Either is acceptable"
    SEND_TO_PERSON = "Send to a person"
    OTHER = "Other outcome"
    EXCLUDE = "Exclude case"


class Ruling(Frozen):
    case: str
    kind: RulingKind
    outcome: str | None = None
    """The agreed outcome from now on, where the ruling sets one."""
    arguments: dict[str, Json] = {}
    upheld: str | None = Field(default=None, exclude_if=is_empty)
    """The agreed outcome, where it let that stand."""
    reason: str = ""
    reviewer: str = ""
    run: str
    scene_digest: Digest
    """The scene that the workbook showed for this case."""
    workbook: str
    """The exported copy that it was made in."""
    entry: Digest
    """What was typed there. The same entry is never imported twice."""
    file: Digest | None = Field(default=None, exclude_if=is_empty)
    """Of the path that it was imported from, which tells one owner's copy from another's."""
    exported: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The outcomes that the exports alone accepted then."""
    values: Digest | None = Field(default=None, exclude_if=is_empty)
    """And the values that went with them."""
    as_requested: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The arguments that only repeat the request. They follow it, as when it is later pseudonymised."""
    spot_check: bool = Field(default=False, exclude_if=is_empty)

    def apply(self, key: AnswerKey) -> AnswerKey:
        """The same key, if the ruling makes no difference to it."""
        if self.outcome is None:
            # What it upheld may have been a standing ruling's outcome, which must not go when that changes.
            is_held = self.upheld and self.exported and self.upheld not in (self.exported[0], key.expected)
            return key.ruled(self.upheld, {}, self.kind.value) if self.upheld and is_held else key
        given = {name: value for name, value in self.arguments.items() if name not in self.as_requested}
        return (key.accepting if self.kind is RulingKind.EITHER else key.ruled)(self.outcome, given, self.kind.value)

    def overtaken(self, scene: Digest, exported: tuple[str, ...], values: Digest) -> str | None:
        """What has changed in the case since it was ruled on, if anything."""
        if self.exported not in ((), exported):
            now = " or ".join(exported)
            return f"Since the ruling, the exports' outcome has gone from {self.exported[0]} to {now}."
        if self.values not in (None, values):
            return "Since the ruling, the exports have changed a value of its outcome."
        return "Since the ruling, its scene has changed." if scene != self.scene_digest else None

    def __str__(self) -> str:
        outcome = f" ({self.outcome})" if self.outcome else ""
        return (
            self.kind
            + outcome
            + (f", by {self.reviewer}" if self.reviewer else "")
            + (self.reason and f": {self.reason}")
        )


class SpotChecks(Frozen):
    """Rulings on cases where agent and handler agreed."""

    ruled: int = 0
    wrong: tuple[str, ...] = ()
    """The cases where both were wrong."""
    cases: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """All the cases that were checked."""


class Rulings:
    """A store's rulings in the order that they were made."""

    def __init__(self, rulings: Iterable[Ruling]) -> None:
        self.all = list(rulings)
        self._by_case: dict[str, list[Ruling]] = {}
        for ruling in self.all:
            self._by_case.setdefault(ruling.case, []).append(ruling)

    def of(self, case: str) -> list[Ruling]:
        return self._by_case.get(case, [])

    def latest(self, case: str) -> Ruling | None:
        return self._by_case[case][-1] if case in self._by_case else None

    def excludes(self, case: str) -> bool:
        """A later ruling that gives an excluded case an outcome brings it back."""
        steps = [r for r in self._by_case.get(case, ()) if r.outcome is not None or r.kind is RulingKind.EXCLUDE]
        return bool(steps) and steps[-1].kind is RulingKind.EXCLUDE

    def spot_checks(self, among: Collection[str]) -> SpotChecks:
        checks = {r.case: r for r in self.all if r.spot_check and r.case in among and r.kind is not RulingKind.EXCLUDE}
        wrong = [case for case, ruling in checks.items() if ruling.outcome and not ruling.upheld]
        return SpotChecks(ruled=len(checks), wrong=tuple(sorted(wrong)), cases=tuple(sorted(checks)))

    def outrank(self, case: str, outcome: str) -> bool:
        """Whether the case's own ruling has let another outcome stand. One that sets an outcome needs no asking."""
        latest = self.latest(case)
        return latest is not None and latest.kind is RulingKind.STANDS and latest.upheld != outcome

    def apply(self, case: str, key: AnswerKey) -> AnswerKey:
        for ruling in self._by_case.get(case, ()):
            key = ruling.apply(key)
        return key
