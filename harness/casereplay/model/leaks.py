"""The types of the audit's findings."""

from typing import Literal

from pydantic import Field

from casereplay.model.base import Frozen, Section


class LeakAcceptance(Section):
    """A named person's statement that something which the audit found is harmless."""

    where: str
    """The place as the audit names it, such as `TABLE.COLUMN`, `request.COLUMN` or `case.id`."""
    reason: str = Field(pattern=r"\S")
    """Why it is no leak, or does no harm."""
    by: str = Field(pattern=r"\S")
    """Who says so."""


class Leak(Frozen):
    """Something that an agent is shown, and that gives the outcome away or may do so."""

    where: str
    certainty: Literal["certain", "suspect"]
    why: str
    examples: tuple[str, ...]
    """Some cases that show it."""
    mend: str
    """What the user can do about it."""

    def __str__(self) -> str:
        text = f"{self.where}: {self.why}"
        if self.examples:
            text += f" See {', '.join(self.examples)}."
        return text


class AcceptedLeak(Leak):
    """A leak that the study accepts, with who accepted it and why."""

    reason: str
    by: str


class RecordGap(Frozen):
    """Cases that a table's records do not reach, or a table whose timing is in doubt."""

    where: str
    table: str
    why: str
    cases: int
    examples: tuple[str, ...]
    mend: str
    """What the user can do about it."""


class Predictor(Frozen):
    """Something that an agent is shown, and how well it predicts the outcome."""

    where: str
    strength: float
    """It is 0 for no better than a guess, and 1 if every case's outcome can be told from it."""
    timing: str
    """What the exports prove about when it was written."""


class AuditFindings(Frozen):
    """What the audit's checks found in one reading of the exports.

    The suspects and `not_checked` are stored, so they name columns and outcomes but quote no value from a record.
    """

    suspects: tuple[Leak, ...] = ()
    screen: tuple[Predictor, ...] = ()
    not_checked: tuple[str, ...] = ()
