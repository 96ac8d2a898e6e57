"""The verdict of every gate, tied by digest to its evidence. `docs/certificate.schema.json` is made from these."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import AwareDatetime, ConfigDict, Field

from casereplay.answers.rulings import SpotChecks
from casereplay.model.agent import AgentProfile
from casereplay.model.base import Digest, Frozen, is_empty
from casereplay.model.concern import Concern
from casereplay.model.incident import IncidentResult
from casereplay.model.leaks import AcceptedLeak
from casereplay.model.policy import Verdict
from casereplay.model.run import Terms
from casereplay.model.usage import Usage
from casereplay.reporting.costs import Spending
from casereplay.reporting.promises import Promise
from casereplay.scoring.breakdown import Injections, Outcomes
from casereplay.scoring.evidence import Finding
from casereplay.scoring.failure_groups import FailureGroup
from casereplay.scoring.gate_results import Share
from casereplay.scoring.money import MoneyInErrors
from casereplay.scoring.policy_versions import PolicyVersion
from casereplay.scoring.run_verdict import RunVerdict
from casereplay.scoring.scorecard import CaseFinding
from casereplay.scoring.slices import Slice
from casereplay.scoring.verdicts import GateResult


class Version(Frozen):
    version: int
    digest: Digest


@dataclass(frozen=True, slots=True)
class CaseLine:
    """A case in brief, with nothing of its records."""

    id: str
    arrived: str
    """The local date."""
    expected: str
    decisions: tuple[str, ...]
    """Of each repeat; or its status in brackets, if it did not finish."""
    tags: tuple[str, ...]
    weight: float = 1
    """How much it counts in a gate's rate."""


class Regression(Frozen):
    """The cases that are in the set only because they were failed, ruled on or added. They have no weight."""

    cases: int
    passed: int
    failed: int
    unresolved: int
    passed_cases: tuple[str, ...]
    failed_cases: tuple[str, ...]
    """Those that failed any gate."""
    unresolved_cases: tuple[str, ...]


class EarlierRun(Frozen):
    """Another run in the same store."""

    run: str
    agent: str
    agent_digest: Digest
    version: int
    try_out: bool
    final: bool = False
    verdict: Verdict | None
    """When it was first scored, if it ever was."""


class RuleTested(Frozen):
    says: str
    """Its description."""
    definition: str = ""
    judged_by: str | None = None
    """The model, where the rule is model-judged."""
    usage: Usage | None = None


class RuledCase(Frozen):
    case: str
    was: str
    now: str
    ruling: str
    """With who made it, and why."""


class Drawn(Frozen):
    """How the cases were chosen from all that had closed."""

    population: int
    enriched: bool
    weighted: dict[str, float | None] = {}
    """If the sample is enriched: each gate's rate, weighted back to the population."""


class Tested(Frozen):
    started_at: AwareDatetime
    scored_at: AwareDatetime
    casereplay: str
    replayed_version: int
    """The case set version that the trials ran on. `caseset` is the one that they were scored against."""
    agent_version: str | None
    agent_digest: Digest
    tools_digest: Digest
    sandbox: str
    confidence: float
    repeats: int
    cases: int
    trials: dict[str, int]
    open: int
    exclusions: dict[str, int]
    ruled: int
    """The cases whose answer key a ruling changed."""
    static_tables: tuple[str, ...]
    accepted_leaks: tuple[AcceptedLeak, ...] = ()
    profile: AgentProfile = AgentProfile()
    """What the agent was."""
    sandbox_image: str | None = None
    python_tools: tuple[str, ...] = ()
    promises: tuple[Promise, ...] = ()
    planted_trials: int = 0
    """Those of `trials` that were on planted copies."""
    trials_digest: Digest | None = None
    terms: Terms | None = None
    """What the trials were scored by."""
    scored_tools_digest: Digest | None = None
    """The study's tools when they were. If that is not `tools_digest`, every case is unresolved."""
    rules: dict[str, RuleTested] = {}
    earlier_runs: tuple[EarlierRun, ...] = ()
    later_runs: tuple[EarlierRun, ...] = ()
    """The runs that began after this one, and before it was scored."""
    policy_versions: dict[str, tuple[PolicyVersion, ...]] = {}
    """The versions of each unlinked `versions` table that has had several."""
    audit_not_checked: tuple[str, ...] = ()
    """What the audit could not check."""
    policy_name: str | None = None
    definitions: dict[str, str] = {}
    """The settings that say what a gate means, as the study has them."""
    rulings: tuple[RuledCase, ...] = ()
    sample: Drawn | None = None
    held_back: int = 0
    final: bool = False
    final_runs: int = 0
    """Every final run that the store had when this run was scored."""
    tuning: str = ""
    """Whether the agent's makers could learn from the cases that certify it."""
    spot_checks: SpotChecks = SpotChecks()
    newest_case: date | None = None
    newest_case_days: int | None = None
    """Its age when the run was scored."""
    data_protection: str = ""
    log_head: Digest | None = None
    """Of the store's log at the time."""


class Signature(Frozen):
    """Ed25519, over the certificate's digest, the time and the name."""

    public_key: str
    signed_at: str
    by: str
    signature: str


class Certificate(Frozen):
    model_config = ConfigDict(title="casereplay certificate")

    format: Literal[1] = 1
    study: str
    run: str
    agent: str
    caseset: Version
    verdict: Verdict
    summary: str
    reasons: tuple[str, ...]
    """Why the run cannot pass, whatever its gates say."""
    concerns: tuple[Concern, ...] = ()
    """Evidence that a pass would mislead. One that nobody has accepted holds a pass back."""
    ruled_by: tuple[str, ...] = ()
    """Sentences on who made the rulings that favour the agent, and how."""
    not_judged: tuple[str, ...] = ()
    """Sentences on what a reader might take to have been checked, and was not."""
    easier: tuple[str, ...] = ()
    """What may have made passing easier since the store's first full run."""
    notes: tuple[str, ...]
    """What a reader should know, though it does not change the verdict."""
    gates: dict[str, GateResult]
    not_assessed: tuple[str, ...]
    incidents: tuple[IncidentResult, ...] = Field(default=(), exclude_if=is_empty)
    without_rulings: RunVerdict | None = None
    """The same trials on the exports' own outcomes, where rulings have changed any."""
    clusters: tuple[FailureGroup, ...] = ()
    outcomes: Outcomes = Outcomes()
    injections: Injections | None = None
    slices: tuple[Slice, ...] = ()
    money: MoneyInErrors | None = None
    regression: Regression | None = None
    tags: dict[str, dict[str, Share]]
    months: dict[str, dict[str, Share]] = {}
    tested: Tested
    spending: Spending = Spending()
    findings: dict[str, tuple[CaseFinding, ...]]
    cases: tuple[CaseLine, ...] = ()
    digest: Digest | None = Field(default=None, exclude_if=is_empty)
    """In a file: of all the rest but `signatures`."""
    signatures: tuple[Signature, ...] = Field(default=(), exclude_if=is_empty)

    def unresolved(self, most: int) -> list[tuple[str, int]]:
        """The commonest reasons, each with its number of cases."""
        whys = ({f.why for f in found if f.finding is Finding.UNRESOLVED} for found in self.findings.values())
        return Counter(why for own in whys for why in sorted(own)).most_common(most)
