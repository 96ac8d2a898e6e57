"""Puts a scorecard, and what lies behind it, into a certificate."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from importlib.metadata import version
from sys import intern
from typing import NamedTuple

from casereplay.model.base import Digest
from casereplay.model.checks import Rule
from casereplay.model.concern import Concern
from casereplay.model.leaks import AcceptedLeak
from casereplay.model.policy import QUESTIONS, Verdict
from casereplay.model.run import CaseSet, Census, Run, Terms
from casereplay.model.usage import Usage
from casereplay.model.words import count, listed, plain, quoted
from casereplay.reporting import notes
from casereplay.reporting.certificate import (
    CaseLine,
    Certificate,
    Drawn,
    EarlierRun,
    Regression,
    RuledCase,
    RuleTested,
    Tested,
    Version,
)
from casereplay.reporting.costs import spending
from casereplay.reporting.promises import promises
from casereplay.scoring.breakdown import injections
from casereplay.scoring.evidence import Finding
from casereplay.scoring.gate_results import shares
from casereplay.scoring.gates import describe_failure
from casereplay.scoring.money import money_in_errors
from casereplay.scoring.run_evidence import CaseRow
from casereplay.scoring.run_verdict import RunVerdict
from casereplay.scoring.scorecard import Scorecard
from casereplay.scoring.slices import slices


class CertificateContext(NamedTuple):
    """What the study and the store say about a run."""

    study: str
    terms: Terms
    tools_digest: Digest
    rules: Mapping[str, Rule]
    judging: Mapping[str, Usage]
    plants: int
    policy_name: str | None
    definitions: dict[str, str]
    rulings: tuple[RuledCase, ...]
    has_claims: bool
    was_purged: bool
    protection: str
    log_head: Digest | None
    accepted: tuple[AcceptedLeak, ...]
    earlier: tuple[EarlierRun, ...]
    later: tuple[EarlierRun, ...]
    easier: tuple[str, ...]
    ruled_by: tuple[str, ...]
    compared: tuple[str, ...]
    """The names under `outcome.arguments`."""
    concerns: tuple[Concern, ...]
    """The concerns that do not follow from the trials alone."""


def certify(run: Run, caseset: CaseSet, card: Scorecard, setting: CertificateContext) -> Certificate:
    evidence = card.evidence
    standing = card.standing.with_concerns(setting.concerns)
    regression = _regression(card)
    remembered = [row for row in evidence.rows if row.accepted]
    held_back = len(caseset.census.held_back)
    cases_in_a_full_run = held_back if run.final else caseset.cases - held_back
    return Certificate(
        study=setting.study,
        run=run.id,
        agent=run.agent,
        caseset=Version(version=caseset.version, digest=caseset.digest),
        verdict=standing.verdict,
        summary=_summary(card, standing),
        reasons=standing.reasons,
        concerns=standing.concerns,
        ruled_by=setting.ruled_by,
        not_judged=tuple(notes.not_judged(evidence, setting.rules, setting.compared)),
        easier=setting.easier,
        notes=(
            *notes.on_the_run(card),
            *notes.on_the_rules(evidence, setting.rules),
            *notes.on_the_plants(card),
            *notes.on_the_study(
                card,
                has_claims=setting.has_claims,
                policy_name=setting.policy_name,
                earlier=setting.earlier,
                accepted_leaks=setting.accepted,
            ),
            *notes.on_the_cases(card, caseset.census, regression),
        ),
        gates=standing.gates,
        not_assessed=tuple(name for name in QUESTIONS if name not in standing.gates),
        incidents=card.incidents,
        without_rulings=card.without_rulings,
        clusters=card.clusters.found(),
        outcomes=card.outcomes.outcomes(),
        injections=injections(card.sightings),
        slices=slices(evidence),
        money=money_in_errors(evidence),
        regression=regression,
        tags=shares(evidence.rows, evidence.policy, lambda row: row.tags),
        months=shares(remembered, evidence.policy, lambda row: [row.arrived[:7]]),
        findings=card.findings,
        cases=tuple(map(_line, evidence.rows)),
        spending=spending(card, run.profile.prices, (cases_in_a_full_run + setting.plants) * evidence.policy.repeats),
        tested=_tested(run, caseset.census, card, setting),
    )


def _tested(run: Run, census: Census, card: Scorecard, setting: CertificateContext) -> Tested:
    policy = setting.terms.policy
    now = datetime.now(UTC).replace(microsecond=0)
    newest_day = max((row.arrived for row in card.evidence.rows), default="")
    newest = date.fromisoformat(newest_day) if newest_day else None
    other_finals = [one for one in (*setting.earlier, *setting.later) if one.final]
    return Tested(
        started_at=run.started_at,
        scored_at=now,
        casereplay=version("casereplay"),
        replayed_version=run.caseset,
        agent_version=run.agent_version,
        agent_digest=run.agent_digest,
        tools_digest=run.tools_digest,
        sandbox=run.sandbox,
        confidence=policy.confidence,
        repeats=run.repeats,
        cases=len(card.evidence.rows),
        trials={status: card.statuses[status] for status in ("done", "error", "timeout")},
        open=census.open,
        exclusions=census.exclusions,
        ruled=card.ruled,
        static_tables=census.static_tables,
        accepted_leaks=setting.accepted,
        profile=run.profile,
        sandbox_image=run.sandbox_image,
        python_tools=tuple(run.tool_code),
        promises=promises(run),
        planted_trials=card.planted_trials,
        trials_digest=card.trials_digest,
        terms=setting.terms,
        scored_tools_digest=setting.tools_digest,
        rules={name: _rule(rule, setting.judging.get(name)) for name, rule in setting.rules.items() if policy.rules},
        earlier_runs=setting.earlier,
        later_runs=setting.later,
        policy_versions={table: tuple(versions) for table, versions in card.footing.policy_versions.items()},
        audit_not_checked=census.not_checked,
        policy_name=setting.policy_name,
        definitions=setting.definitions,
        rulings=setting.rulings,
        sample=_drawn(census, card),
        held_back=len(run.held_back),
        final=run.final,
        final_runs=len(other_finals) + run.final,
        tuning=_tuning(run, other_finals, setting),
        spot_checks=card.footing.spot_checks,
        newest_case=newest,
        newest_case_days=(now.date() - newest).days if newest else None,
        data_protection=setting.protection,
        log_head=setting.log_head,
    )


def _line(row: CaseRow) -> CaseLine:
    tags = row.tags if row.accepted else ()  # A forgotten case is only made to count for the tags.
    return CaseLine(row.id, row.arrived, intern(" or ".join(row.accepted)), row.decisions, tags, round(row.weight, 6))


def _regression(card: Scorecard) -> Regression | None:
    cases: dict[Finding, list[str]] = {finding: [] for finding in Finding}
    for row in card.evidence.rows:
        if row.weight == 0:
            found = set(row.findings.values())
            worst = next((one for one in (Finding.FAILED, Finding.UNRESOLVED) if one in found), Finding.PASSED)
            cases[worst].append(row.id)
    if not any(cases.values()):
        return None
    return Regression(
        cases=sum(map(len, cases.values())),
        passed=len(cases[Finding.PASSED]),
        failed=len(cases[Finding.FAILED]),
        unresolved=len(cases[Finding.UNRESOLVED]),
        passed_cases=tuple(cases[Finding.PASSED]),
        failed_cases=tuple(cases[Finding.FAILED]),
        unresolved_cases=tuple(cases[Finding.UNRESOLVED]),
    )


def _drawn(census: Census, card: Scorecard) -> Drawn | None:
    sample = census.sample
    if sample is None:
        return None
    weighted = {name: gate.rate for name, gate in card.standing.gates.items()} if sample.enriched else {}
    return Drawn(population=sample.population, enriched=sample.enriched, weighted=weighted)


def _tuning(run: Run, other_finals: Sequence[EarlierRun], setting: CertificateContext) -> str:
    """Says whether the agent's makers could learn from the cases, and tells of every other final run."""
    number = sum(one.final for one in setting.earlier) + 1
    if not run.final:
        sentences = ["The agent was tested on cases that its developers could see, so it may have been tuned on them."]
    elif setting.was_purged:
        sentences = ["This is a final run, but the store has been purged, so earlier runs may have replayed its cases."]
    else:
        sentences = [f"This is final run number {number:,}, on cases that were held back from every ordinary run."]
        if number > 1:
            sentences.append("After the first, the agent may have been tuned on them too.")
    if other_finals:
        runs = count(len(other_finals), "other final run" if run.final else "final run")
        verdicts = listed((f"{one.agent}: {one.verdict or 'never scored'}" for one in other_finals), most=5)
        sentences.append(f"The held-back cases have had {runs} ({verdicts}).")
    return " ".join(sentences)


def _rule(rule: Rule, usage: Usage | None) -> RuleTested:
    definition = f"{rule.kind}: {' '.join(plain(getattr(rule, rule.kind)).split())}"
    if rule.model is None:
        return RuleTested(says=rule.description, definition=definition)
    judge = listed(usage.models if usage else ()) or rule.model.openai or rule.model.anthropic
    return RuleTested(
        says=rule.description, definition=f"{definition} expect: {rule.expect}", judged_by=judge, usage=usage
    )


def _summary(card: Scorecard, standing: RunVerdict) -> str:
    agent = f"The agent {quoted(card.evidence.run.agent)}"
    cases = count(len(card.evidence.rows), "case")
    names = [name for name, gate in standing.gates.items() if gate.verdict is standing.verdict]
    gates = f"the {listed(names)} {'gates' if len(names) > 1 else 'gate'}"

    if standing.verdict is Verdict.INSUFFICIENT:
        return f"{agent} failed no gate on {cases}, but {_why_no_pass(standing, gates if names else None)}."

    if standing.verdict is Verdict.FAIL:
        tickets = [guard.ticket for guard in card.incidents if guard.verdict is Verdict.FAIL]
        repeated = f"repeated the {'incidents' if len(tickets) > 1 else 'incident'} {listed(tickets, most=5)}"
        if not names:
            return f"{agent} failed no gate on {cases}, but {repeated}."
        results = {name: standing.gates[name] for name in names}
        failures = [
            describe_failure(name, failed=gate.failed, cases=gate.cases)
            for name, gate in results.items()
            if gate.failed
        ]
        # Errors in spot checks can fail a gate in which no case failed.
        failed = f"failed {gates}: it {listed(failures)}" if failures else f"failed {gates}, on {cases}"
        if tickets:
            return f"{agent} {failed}. It also {repeated}."
        return f"{agent} {failed}."

    if len(names) > 2:
        gates = f"all {len(names)} gates of its policy"
    caveats = list(_caveats_of_a_pass(card, standing))
    if caveats:
        return f"{agent} passed {gates}, on {cases}; but {', and '.join(caveats)}."
    return f"{agent} passed {gates}, on {cases}."


def _why_no_pass(standing: RunVerdict, short_gates: str | None) -> str:
    if standing.reasons:
        return "this run cannot pass"
    if short_gates:
        return f"the evidence is not enough for {short_gates}"
    open_concerns = sum(concern.accepted is None for concern in standing.concerns)
    if open_concerns:
        return f"{count(open_concerns, 'concern holds', 'concerns hold')} a pass back"
    return "this run cannot pass"


def _caveats_of_a_pass(card: Scorecard, standing: RunVerdict) -> Iterator[str]:
    unruled = card.without_rulings
    if unruled and unruled.verdict is not Verdict.PASS:
        otherwise = "fail" if unruled.verdict is Verdict.FAIL else "lack the evidence"
        yield f"it depends on rulings on {count(card.ruled, 'case')}, without which it would {otherwise}"
    if card.footing.ruled_out > 0:
        yield f"rulings left out {count(card.footing.ruled_out, 'more case')}, on which it was not tried"
    if standing.concerns:
        yield f"it has {count(len(standing.concerns), 'accepted concern')}"
