"""A concern is evidence that a pass would mislead, although no gate failed."""

from pydantic import Field, field_validator, model_validator

from casereplay.model.base import Frozen, Section


class AcceptEntry(Section):
    """An entry in the study that accepts a concern.

    Its keys are checked later than the rest of the study, so that the error can list the current concerns.
    """

    concern: str = ""
    """The concern's id, as `run` and `score` print it."""
    reason: str = ""
    """Why a pass does not mislead in spite of it. It is required."""
    by: str = ""
    """Who says so. It is required."""

    @model_validator(mode="before")
    @classmethod
    def _fill_blanks(cls, entry: object) -> object:
        """Reads a bare id, or a key with no value, as an entry that lacks something."""
        if isinstance(entry, str):
            return {"concern": entry}
        if isinstance(entry, dict):
            blanks = {key: "" for key, value in entry.items() if value is None}
            return entry | blanks
        return entry

    @field_validator("concern", "reason", "by")
    @classmethod
    def _strip(cls, text: str) -> str:
        return text.strip()


class Accepted(Frozen):
    """Who accepted a concern, and why."""

    reason: str
    by: str


class Concern(Frozen):
    """One concern about one run. Unless someone has accepted it, it holds a pass back."""

    id: str
    """The kind, followed by a colon and a subject where there can be several."""
    kind: str
    why: str
    """What was seen."""
    mend: str
    """How to remove the cause."""
    accepted: Accepted | None = None
    computed: bool = Field(default=True, exclude_if=bool)
    """False if the concern could not be computed. It then holds a pass back as if it had been seen."""

    @property
    def advice(self) -> str:
        """Says who accepted the concern and why, or else how to remove its cause."""
        if self.accepted:
            return f"Accepted by {self.accepted.by}: {self.accepted.reason}"
        return self.mend
