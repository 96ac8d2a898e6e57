"""Case set versions and runs, as the store describes them."""

from collections.abc import Callable, Collection
from datetime import date
from typing import Literal, TypeAlias

from pydantic import AwareDatetime, Field

from casereplay.model.agent import AgentProfile
from casereplay.model.base import Digest, Frozen, is_empty
from casereplay.model.leaks import Leak
from casereplay.model.policy import Policy
from casereplay.model.sample import Sample, Sampling
from casereplay.model.scene import Layout
from casereplay.model.tools import Tool, tools_digest

BY_RULING = "by a ruling"
"""The name under which the cases that rulings exclude are counted."""
FORGOTTEN = "forgotten"
FIRST_METHOD = 1
"""The scoring method with equal weights, no groups and no concerns. It is used only to verify old certificates."""
CURRENT_METHOD = 2
SandboxKind: TypeAlias = Literal["embedded", "container"]
Progress: TypeAlias = Callable[[str, int, int], None]
"""Told what is going on, how much of it is done, and how much there is."""


def silent(_doing: str, _done: int, _total: int) -> None:
    """The progress callback that shows nothing."""


class Arrivals(Frozen):
    """The cases that arrived in the period that a case set covers, leaving out the excluded ones."""

    first_day: date
    last_day: date
    closed: int
    open: int


class Customers(Frozen):
    """How a case set's cases are spread over the column that seems to name the customer."""

    column: str
    cases: int
    """The number of cases that have a value in the column."""
    distinct: int
    effective: float
    """Kish's effective number of customers, which is lower than `distinct` if a few have most of the cases."""


class BuildInputs(Frozen):
    """Digests of what a build read and of what read it. They tell why a later build differs."""

    reader: Digest
    """Of casereplay's own code, and of the libraries that read values."""
    settings: Digest
    exports: Digest
    """It is empty if a source is a database."""
    files: dict[str, Digest] = {}
    """The content of each export, under the name that the study's sources give it."""
    reading: Digest = ""
    """Covers the settings that turn exports into cases. Unlike `settings`, it can be computed without a key."""


class Census(Frozen):
    """What a build found in the exports, beside the cases that it kept."""

    outcomes: dict[str, int]
    """How many cases have each agreed outcome, the commonest first."""
    open: int
    exclusions: dict[str, int]
    layout: Layout
    static_tables: tuple[str, ...]
    warnings: tuple[str, ...]
    leaks: tuple[Leak, ...] = ()
    """The certain ones."""
    static_columns: dict[str, Digest] = {}
    documents: dict[str, Digest] = {}
    unruled: dict[str, tuple[str, ...]] = {}
    """For each case whose answer key a ruling changed, the outcomes that the exports alone would accept."""
    reopened: dict[str, str] = {}
    """The cases that have changed under their ruling, each with what did."""
    sample: Sample | None = None
    held_back: tuple[str, ...] = ()
    carried: tuple[str, ...] = ()
    """The cases that are no longer in the exports, and were kept from the version before."""
    protected: bool = False
    shape: Digest = ""
    """Of the settings that say what a scene shows."""
    suspects: tuple[Leak, ...] | None = None
    """The suspected leaks that the audit found, or None if this build has not been audited."""
    not_checked: tuple[str, ...] = ()
    """Sentences that say what the audit could not check."""
    audited_inputs: Digest = ""
    """A digest of what the audit read. A later build of the same inputs keeps the audit's findings."""
    arrivals: Arrivals | None = None
    customers: Customers | None = None
    policy_changes: dict[str, tuple[AwareDatetime, ...]] = {}
    """For each unlinked `versions` table, the instants from which an arriving case sees new content, in order."""
    definitions: dict[str, Digest] = {}
    """A digest of the setting behind each of `group`, `exposure` and `attributes.NAME`."""
    held_share: float = 0
    """The share that `select.hold_back` asked for."""
    inputs: BuildInputs | None = None
    usual_tables: tuple[str, ...] = ()
    """The tables of records that most scenes have a row of, and some lack."""

    def sampling(self) -> Sampling:
        return Sampling(strata=self.sample.strata if self.sample else (), carried=self.carried)


class CaseSet(Frozen):
    version: int
    digest: Digest
    cases: int
    census: Census


class Terms(Frozen):
    """What a run is judged by. Kept from its start, so that easing them afterwards shows."""

    policy: Policy
    rules: dict[str, Digest]
    outcome: Digest
    injections: dict[str, Digest] = {}
    tags: dict[str, Digest] = {}
    """Those that have a threshold of their own."""
    looked_for: tuple[str, ...] = ()
    """The ids and claims that grounding was told to look for."""
    ignored: tuple[str, ...] = ()
    """And what it was told to pass over."""
    incidents: dict[str, Digest] = Field(default={}, exclude_if=is_empty)
    scoring_method: int = FIRST_METHOD
    group: Digest | None = None
    exposure: Digest | None = None
    slices: dict[str, Digest] = {}
    """The definition of each tag and attribute, under the name "tag NAME" or "attribute NAME"."""
    covered_actions: tuple[str, ...] = ()
    """The actions that decide nothing, and that a rule or `outcome.arguments` reads."""
    harmless: tuple[str, ...] = ()
    replies: bool = True


class Run(Frozen):
    id: str
    started_at: AwareDatetime
    agent: str
    agent_version: str | None = None
    agent_digest: Digest
    caseset: int
    repeats: int
    only: tuple[str, ...] | None = None
    """The cases of a try-out."""
    held_back: tuple[str, ...] = ()
    final: bool = False
    """It replays the cases that are held back, where any other run replays the rest."""
    planted: dict[str, tuple[str, ...]] = {}
    """For each injection, the cases that got a copy, in the order in which they took its templates."""
    sandbox: SandboxKind
    sandbox_image: str | None = None
    """The digest of the container sandbox's image."""
    tools: dict[str, Tool]
    tool_code: dict[str, Digest] = {}
    profile: AgentProfile = AgentProfile()
    terms: Terms
    sampling: Sampling | None = None
    """What its cases stood for when it began. Runs from before the second method did not record this."""

    def cases(self, members: Collection[str]) -> list[str]:
        """Those that it set out to replay, of its version's members."""
        held = set(self.held_back)
        return [c for c in (members if self.only is None else self.only) if c in members and (c in held) == self.final]

    @property
    def tools_digest(self) -> Digest:
        return tools_digest(self.tools, self.tool_code)
