"""A recording that went wrong, the rules that it is held to, and what has been shown of it."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AwareDatetime, Field, model_validator

from casereplay.model.base import Digest, Frozen, digest_of
from casereplay.model.policy import Verdict
from casereplay.model.recording import Recording

Mode: TypeAlias = Literal["observation", "action", "fresh"]
Privacy: TypeAlias = Literal["unredacted", "needs personal data", "redacted", "declared free"]
CauseKind: TypeAlias = Literal["environment", "policy", "grader", "instrumentation"]
Count: TypeAlias = Annotated[int, Field(ge=0, le=10**9)]


class DrawCounts(Frozen):
    draws: Count
    failed: Count
    unresolved: Count

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.failed + self.unresolved > self.draws:
            raise ValueError("more draws failed or are unresolved than were made.\nMend the counts.")
        return self

    @property
    def passed(self) -> int:
        return self.draws - self.failed - self.unresolved

    def at_worst(self) -> "DrawCounts":
        return DrawCounts(draws=self.draws, failed=self.failed + self.unresolved, unresolved=0)


class FailureRate(DrawCounts):
    """How often an agent failed."""

    agent: str
    agent_digest: Digest
    rule: str
    """The one that was broken most often."""


class MinimiserTrial(DrawCounts):
    """One candidate that the minimiser tried."""

    removed: tuple[str, ...]
    accepted: bool


class Minimal(Frozen):
    from_step: Count
    measure: FailureRate
    """On the fresh draws that confirmed it."""
    parts_before: int
    parts_after: int
    one_minimal: bool
    guards: bool = False
    """A fix has been proven on it too, so checks replay it before the whole recording."""
    recording: Recording
    history: tuple[MinimiserTrial, ...] = ()


class Cause(Frozen):
    kind: CauseKind
    change: str
    """What `whatif` changed. It quotes no value."""
    agent: str
    before: DrawCounts
    after: DrawCounts
    p_value: float


class IncidentProof(Frozen):
    mode: Mode
    old: str
    new: str
    new_digest: Digest
    draws: int
    p_value: float


class Incident(Frozen):
    format: Literal[1]
    ticket: str = Field(pattern=r"\S")
    mode: Mode
    """The one in which it guards."""
    rules: tuple[str, ...]
    """With none, it is held to each of the study's rules that can be put to it."""
    from_step: Count
    """0 starts at the customer's first message."""
    prompt_hash: Digest | None = None
    """Of the prompt as it was recorded, before any redaction."""
    imported_at: AwareDatetime
    privacy: Privacy
    privacy_note: str = ""
    measures: dict[Mode, FailureRate] = {}
    causes: tuple[Cause, ...] = ()
    proof: IncidentProof | None = None
    minimal: Minimal | None = None
    recording: Recording
    file_digest: Digest | None = None
    """In the store: of the exported file that this revision follows on from."""

    @model_validator(mode="after")
    def _starts_within(self) -> Self:
        for one in filter(None, [self, self.minimal]):
            if one.from_step > len(one.recording.calls) + 1:
                raise ValueError(f"the recording has no step {one.from_step}.\nMend `from_step`.")
        return self

    @property
    def is_shareable(self) -> bool:
        return self.privacy in ("redacted", "declared free")

    def minimised(self) -> "Incident":
        """The same incident, with its minimal recording as the whole."""
        if (small := self.minimal) is None:
            return self
        own = {"recording": small.recording, "from_step": small.from_step, "measures": {self.mode: small.measure}}
        return self.model_copy(update={**own, "minimal": None})

    def guards(self) -> list["Incident"]:
        """The whole always: a later agent may go wrong on a part that the minimiser cut."""
        return [self.minimised(), self] if self.minimal and self.minimal.guards else [self]

    @property
    def digest(self) -> Digest:
        """Of the recording, and what it is held to."""
        return digest_of([self.recording.canonical(), self.from_step, self.mode, sorted(self.rules)])


class IncidentResult(DrawCounts):
    """How an agent fared on one incident. It quotes nothing of the recording."""

    ticket: str
    digest: Digest
    mode: Mode | None = None
    verdict: Verdict
    why: str
