"""The verdict of every gate, tied by digest to its evidence."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

from pydantic import AwareDatetime

from casereplay.model.agent import Profile
from casereplay.model.base import Digest, Frozen
from casereplay.model.leaks import AcceptedLeak
from casereplay.model.policy import Policy, Verdict
from casereplay.model.run import CaseSet, Run
from casereplay.model.words import count, listed, quoted
from casereplay.reporting.promises import Promise, promises
from casereplay.reporting.spending import Spending, spending
from casereplay.scoring.gates import ALL_GATES
from casereplay.scoring.scorecard import CaseFinding, Scorecard, Share
from casereplay.scoring.verdicts import GateResult


class Version(Frozen):
    version: int
    digest: Digest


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
    profile: Profile = Profile()
    """What the agent was."""
    sandbox_image: str | None = None
    python_tools: tuple[str, ...] = ()
    promises: tuple[Promise, ...] = ()


class Certificate(Frozen):
    format: Literal[1] = 1
    study: str
    run: str
    agent: str
    caseset: Version
    verdict: Verdict
    summary: str
    reasons: tuple[str, ...]
    """Why the run cannot pass, whatever its gates say."""
    notes: tuple[str, ...]
    """What a reader should know, though it does not change the verdict."""
    gates: dict[str, GateResult]
    not_assessed: tuple[str, ...]
    tags: dict[str, dict[str, Share]]
    tested: Tested
    spending: Spending = Spending()
    findings: dict[str, tuple[CaseFinding, ...]]


def certify(
    study: str,
    run: Run,
    caseset: CaseSet,
    policy: Policy,
    card: Scorecard,
    rules: int,
    accepted: tuple[AcceptedLeak, ...],
) -> Certificate:
    census = caseset.census
    return Certificate(
        study=study,
        run=run.id,
        agent=run.agent,
        caseset=Version(version=caseset.version, digest=caseset.digest),
        verdict=card.verdict,
        summary=_summary(run, card),
        reasons=card.reasons,
        notes=(
            *_notes(run, card, rules),
            *(f"A leak in {a.where} was accepted by {a.by}: {a.reason}" for a in accepted),
        ),
        gates=card.gates,
        not_assessed=tuple(name for name in ALL_GATES if name not in card.gates),
        tags=card.tags,
        findings=card.findings,
        spending=spending(card, run.profile.prices, caseset.cases * policy.repeats),
        tested=Tested(
            started_at=run.started_at,
            scored_at=datetime.now(UTC).replace(microsecond=0),
            casereplay=version("casereplay"),
            replayed_version=run.caseset,
            agent_version=run.agent_version,
            agent_digest=run.agent_digest,
            tools_digest=run.tools_digest,
            sandbox=run.sandbox,
            confidence=policy.confidence,
            repeats=run.repeats,
            cases=card.cases,
            trials=card.trials,
            open=census.open,
            exclusions=census.exclusions,
            ruled=card.ruled,
            static_tables=census.static_tables,
            accepted_leaks=accepted,
            profile=run.profile,
            sandbox_image=run.sandbox_image,
            python_tools=tuple(run.tool_code),
            promises=promises(run),
        ),
    )


def _summary(run: Run, card: Scorecard) -> str:
    agent, cases = f"The agent {quoted(run.agent)}", count(card.cases, "case")
    names = [name for name, gate in card.gates.items() if gate.verdict is card.verdict]
    gates = f"the {listed(names)} gate{'s' * (len(names) > 1)}"
    if card.verdict is Verdict.INSUFFICIENT:
        short = f"the evidence is not enough for {gates}" if names and not card.reasons else "this run cannot pass"
        return f"{agent} failed no gate on {cases}, but {short}."
    if card.verdict is Verdict.PASS:
        return f"{agent} passed {f'all {len(names)} gates of its policy' if names[2:] else gates}, on {cases}."
    return f"{agent} failed {gates}, on {cases}."


def _notes(run: Run, card: Scorecard, rules: int) -> Iterator[str]:
    if not run.profile.identified:
        yield "The agent is unidentified: it has neither `code` nor `version`, so nothing ties this result to a build."
    if card.usage and len(card.usage.models) > 1:
        yield f"More than one model answered: {listed(card.usage.models)}."
    if card.ruled:
        yield f"Rulings changed the answer key of {count(card.ruled, 'case')}."
    if card.revised:
        cases = f"{count(len(card.revised), 'case')} ({listed(card.revised, most=5)})"
        yield f"Since the run, the exports have changed the agreed outcome of {cases}, with no ruling."
    if card.left:
        yield f"The run still counts {count(card.left, 'case')} that left the case set after it began."
    if unfinished := card.trials["error"] + card.trials["timeout"]:
        yield f"{count(unfinished, 'trial')} did not finish. A case with such a trial never counts as passed."
    if rules and "rules" not in card.gates:
        yield f"The study has {count(rules, 'rule')} but the policy has no `rules` gate, so no rule was tested."
