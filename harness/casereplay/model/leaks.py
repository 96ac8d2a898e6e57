"""What the audit finds."""

from typing import Literal

from pydantic import Field

from casereplay.model.base import Frozen, Section


class Acceptance(Section):
    where: str
    """The column as the audit names it: `TABLE.COLUMN` or `request.COLUMN`."""
    reason: str = Field(pattern=r"\S")
    """Why it is no leak, or does no harm."""
    by: str = Field(pattern=r"\S")
    """Who says so."""


class Leak(Frozen):
    where: str
    certainty: Literal["certain", "suspect"]
    why: str
    examples: tuple[str, ...]
    """Some cases that show it."""
    mend: str

    def __str__(self) -> str:
        return f"{self.where}: {self.why}" + (f" See {', '.join(self.examples)}." if self.examples else "")


class AcceptedLeak(Leak):
    reason: str
    by: str


class Gap(Frozen):
    table: str
    why: str
    cases: int
    examples: tuple[str, ...]
    mend: str


class Findings(Frozen):
    """What the audit's checks found in one reading of the exports.

    The suspects and `not_checked` are stored, so they name columns and outcomes but quote no value from a record.
    """

    suspects: tuple[Leak, ...]
    not_checked: tuple[str, ...] = ()
