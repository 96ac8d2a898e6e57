"""Chooses between readings of an export, and says why. The user's word comes before any guess."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

Value = TypeVar("Value")

Ask: TypeAlias = Callable[[str, Sequence[str]], int]
"""Takes a question and its possible answers, the likeliest first. Returns the index of the right answer."""

_CLOSE = 0.75
"""Two readings are close if their scores differ by less than this. One piece of evidence is worth about 1."""
_MOST_RUNNERS_UP = 3


@dataclass(frozen=True)
class UserHints:
    """What the user has said of the exports."""

    cases: Path | None = None
    id: str | None = None
    arrived: str | None = None
    outcome: str | None = None
    formats: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Candidate(Generic[Value]):
    """One possible reading, with the evidence for and against it."""

    value: Value
    name: str
    score: float = 0
    reasons: list[str] = field(default_factory=list)

    def add(self, weight: float, reason: str) -> None:
        self.score += weight
        self.reasons.append(reason)

    @property
    def evidence(self) -> str:
        return "; ".join(self.reasons) or "there is no evidence for it"

    def __str__(self) -> str:
        return f"{self.name} ({self.evidence})"


@dataclass(frozen=True)
class Choice(Generic[Value]):
    """The reading that was taken, and the comments that explain it."""

    value: Value
    score: float
    notes: list[str]
    is_doubtful: bool = False


def choose(
    question: str, candidates: Sequence[Candidate[Value]], ask: Ask | None, *, flag: str | None = None
) -> Choice[Value]:
    """Takes the best candidate, or the first of equals. If others are close to it, the user is asked."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)
    chosen = ranked[0]
    close = [candidate for candidate in ranked[: _MOST_RUNNERS_UP + 1] if chosen.score - candidate.score < _CLOSE]
    is_doubtful = len(close) > 1 and ask is None
    grounds = f"Evidence: {chosen.evidence}." if chosen.reasons else "There is no evidence for this guess."
    if len(close) > 1 and ask is not None:
        chosen = close[ask(question, [str(candidate) for candidate in close])]
        notes = [f"You chose it: {chosen.evidence}."]
    elif is_doubtful:
        notes = [f"CHECK THIS, since {close[1].name} is about as likely. {grounds}"]
    else:
        notes = [grounds]
    others = [candidate for candidate in ranked if candidate is not chosen and candidate.score > 0]
    notes += [f"Runner-up: {candidate}." for candidate in others[:_MOST_RUNNERS_UP]]
    if flag and others:
        notes.append(f"To overrule it, draft again with {flag}.")
    return Choice(chosen.value, chosen.score, notes, is_doubtful)


def overruled(candidate: Candidate[Value], flag: str) -> Choice[Value]:
    """Takes the reading that the user named. It keeps its score, by which files are compared."""
    return Choice(candidate.value, candidate.score, [f"You named it with {flag}."])
