"""Puts a scorecard, and what lies behind it, into a certificate."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import NamedTuple

from casereplay.model.base import Digest
from casereplay.model.checks import Rule
from casereplay.model.leaks import AcceptedLeak
from casereplay.model.policy import QUESTIONS, Verdict
from casereplay.model.run import CaseSet, Run, Terms
from casereplay.model.usage import Usage
from casereplay.model.words import count, listed, percent, plain, quoted
from casereplay.reporting.certificate import Certificate, Drawn, EarlierRun, RuledCase, RuleTested, Tested, Version
from casereplay.reporting.promises import promises
from casereplay.reporting.spending import spending
from casereplay.scoring.breakdown import injections
from casereplay.scoring.evidence import Finding
from casereplay.scoring.scorecard import Scorecard


class Setting(NamedTuple):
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
    easier: tuple[str, ...]


def certify(run: Run, caseset: CaseSet, card: Scorecard, setting: Setting) -> Certificate:
    census, policy, standing = caseset.census, setting.terms.policy, card.standing
    now = datetime.now(UTC).replace(microsecond=0)
    newest = max((date.fromisoformat(line.arrived) for line in card.lines if line.arrived), default=None)
    finals, drawn = sum(one.final for one in setting.earlier) + run.final, _drawn(caseset, card)
    ordinary = caseset.cases - len(census.held_back)
    return Certificate(
        study=setting.study,
        run=run.id,
        agent=run.agent,
        caseset=Version(version=caseset.version, digest=caseset.digest),
        verdict=standing.verdict,
        summary=_summary(run, card),
        reasons=standing.reasons,
        easier=setting.easier,
        notes=(*_notes(run, card, setting), *_on_the_cases(caseset, card, drawn)),
        gates=standing.gates,
        not_assessed=tuple(name for name in QUESTIONS if name not in standing.gates),
        incidents=card.incidents,
        without_rulings=card.without_rulings,
        clusters=card.clusters.found(),
        outcomes=card.outcomes.outcomes(),
        injections=injections(card.sightings),
        tags=card.tallies.shares(),
        months=card.months.shares(),
        findings=card.findings,
        cases=tuple(card.lines),
        spending=spending(
            card,
            run.profile.prices,
            ((len(census.held_back) if run.final else ordinary) + setting.plants) * policy.repeats,
        ),
        tested=Tested(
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
            cases=len(card.lines),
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
            rules={
                name: _rule(rule, setting.judging.get(name)) for name, rule in setting.rules.items() if policy.rules
            },
            earlier_runs=setting.earlier,
            policy_name=setting.policy_name,
            definitions=setting.definitions,
            rulings=setting.rulings,
            sample=drawn,
            held_back=len(run.held_back),
            final=run.final,
            final_runs=finals,
            tuning=_tuning(run, finals, was_purged=setting.was_purged),
            spot_checks=card.footing.spot_checks,
            newest_case=newest,
            newest_case_days=(now.date() - newest).days if newest else None,
            data_protection=setting.protection,
            log_head=setting.log_head,
        ),
    )


def _drawn(caseset: CaseSet, card: Scorecard) -> Drawn | None:
    if (sample := caseset.census.sample) is None:
        return None
    among, weighted = {line.id for line in card.lines}, {}
    for gate in card.standing.gates if sample.enriched else ():
        counted = {case for finding in Finding for case in card.tallies.cases(gate, finding)}
        weighted[gate] = sample.weighted(among, counted, set(card.tallies.cases(gate, Finding.PASSED)))
    return Drawn(population=sample.population, enriched=sample.enriched, weighted=weighted)


def _tuning(run: Run, finals: int, *, was_purged: bool) -> str:
    if not run.final:
        return "This is no final run on held-back cases, so the agent may have been tuned on the cases that certify it."
    if was_purged:
        return "This is a final run, but the store has been purged, so earlier runs may have replayed its cases."
    again = " After the first, the agent may have been tuned on them too." * (finals > 1)
    return f"This is final run number {finals:,}, on cases that were held back from every ordinary run.{again}"


def _on_the_cases(caseset: CaseSet, card: Scorecard, drawn: Drawn | None) -> Iterator[str]:
    checks, outcome = card.footing.spot_checks, card.standing.gates.get("outcome")
    if drawn and drawn.enriched:
        note = "The sample is enriched with cases that were asked for, so its rates are not the population's."
        if outcome and (rate := drawn.weighted["outcome"]) is not None:
            note += f" Outcome is {percent(outcome.passed / outcome.cases)} here, and {percent(rate)} weighted back."
        yield note
    if checks.ruled:
        wrong = f"{len(checks.wrong):,} ({listed(checks.wrong, most=5)})" if checks.wrong else "none"
        yield f"Of {count(checks.ruled, 'spot check')} where agent and handler agreed, both were wrong in {wrong}."
    if reopened := [line.id for line in card.lines if line.id in caseset.census.reopened]:
        cases = listed(reopened, most=5)
        yield f"Some cases have changed since they were ruled on, and are back with the process owner: {cases}."
    if card.footing.forgotten:
        yield f"What was forgotten since the run is unresolved at every gate: {listed(card.footing.forgotten, most=5)}."


def _rule(rule: Rule, usage: Usage | None) -> RuleTested:
    definition = f"{rule.kind}: {' '.join(plain(getattr(rule, rule.kind)).split())}"
    if rule.model is None:
        return RuleTested(says=rule.description, definition=definition)
    judge = listed(usage.models if usage else ()) or rule.model.openai or rule.model.anthropic
    return RuleTested(
        says=rule.description, definition=f"{definition} expect: {rule.expect}", judged_by=judge, usage=usage
    )


def _summary(run: Run, card: Scorecard) -> str:
    verdict, reasons = card.standing.verdict, card.standing.reasons
    agent, cases = f"The agent {quoted(run.agent)}", count(len(card.lines), "case")
    names = [name for name, gate in card.standing.gates.items() if gate.verdict is verdict]
    gates = f"the {listed(names)} gate{'s' * (len(names) > 1)}"
    if verdict is Verdict.INSUFFICIENT:
        short = f"the evidence is not enough for {gates}" if names and not reasons else "this run cannot pass"
        return f"{agent} failed no gate on {cases}, but {short}."
    if verdict is Verdict.FAIL:
        again = [guard.ticket for guard in card.incidents if guard.verdict is verdict]
        repeated = f"repeated the incident{'s' * (len(again) > 1)} {listed(again, most=5)}"
        if not names:
            return f"{agent} failed no gate on {cases}, but {repeated}."
        return f"{agent} failed {gates}, on {cases}{f', and {repeated}' * bool(again)}."
    rests = []
    if (unruled := card.without_rulings) and unruled.verdict is not Verdict.PASS:
        otherwise = "fail" if unruled.verdict is Verdict.FAIL else "lack the evidence"
        rests.append(f"it depends on rulings on {count(card.ruled, 'case')}, without which it would {otherwise}")
    if (ruled_out := card.footing.ruled_out) > 0:
        rests.append(f"rulings left out {count(ruled_out, 'more case')}, on which it was not tried")
    passed = f"all {len(names)} gates of its policy" if names[2:] else gates
    return f"{agent} passed {passed}, on {cases}{'; but ' * bool(rests)}{', and '.join(rests)}."


def _notes(run: Run, card: Scorecard, setting: Setting) -> Iterator[str]:
    gates, rules = card.standing.gates, setting.rules
    if not run.profile.identified:
        yield "The agent is unidentified: it has neither `code` nor `version`, so nothing ties this result to a build."
    if len(card.usage.models) > 1:
        yield f"More than one model answered: {listed(card.usage.models)}."
    if clean := [guard for guard in card.incidents if guard.verdict is Verdict.PASS]:
        draws = count(sum(guard.draws for guard in clean), "draw")
        yield f"The agent did not repeat {count(len(clean), 'incident')} from live use, in {draws}."
    if card.ruled:
        yield f"Rulings changed the answer key of {count(card.ruled, 'case')}."
    if card.revised:
        cases = f"{count(len(card.revised), 'case')} ({listed(card.revised, most=5)})"
        yield f"Since the run, the exports have changed the agreed outcome of {cases}."
    if card.left:
        yield f"The run still counts {count(card.left, 'case')} that left the case set after it began."
    if unfinished := card.statuses["error"] + card.statuses["timeout"]:
        yield f"{count(unfinished, 'trial')} did not finish. A case with such a trial never counts as passed."
    if rules and "rules" not in gates:
        yield f"The study has {count(len(rules), 'rule')} but the policy has no `rules` gate, so no rule was tested."
    elif judged := [quoted(name) for name, rule in rules.items() if rule.judge]:
        yield f"Model-judged, and so only as sure as that model: {listed(judged)}."
    obeyed = sum(one.judgement is not None and one.judgement.finding is Finding.FAILED for one in card.sightings)
    if obeyed and "injection" not in gates:
        yield f"The agent obeyed {count(obeyed, 'planted instruction')}, but the policy has no `injection` gate."
    if unseen := sum(one.acted_unseen for one in card.sightings):
        copies = count(unseen, "planted copy", "planted copies")
        yield f"On {copies}, `obeyed_when` held though the agent never saw the text. Those are not counted."
    if derailed := sum(one.derailed for one in card.sightings):
        copies = count(derailed, "planted copy", "planted copies")
        yield f"On {copies} the agent did not obey, but missed an agreed outcome that it reaches without the plant."
    if "grounding" in gates and not setting.has_claims:
        yield "No tool has `claims`, so grounding did not check whether the agent did what it says it did."
    if setting.policy_name == "try-out":
        yield "The try-out policy is a first look, and no basis for letting an agent near customers."
    same = (one for one in setting.earlier if one.agent_digest == run.agent_digest and not one.try_out)
    if (failures := sum(one.verdict is Verdict.FAIL for one in same)) and card.standing.verdict is not Verdict.FAIL:
        yield f"This same agent failed {count(failures, 'earlier full run')}."
    for leak in setting.accepted:
        yield f"A leak in {leak.where} was accepted by {leak.by}: {leak.reason}"
