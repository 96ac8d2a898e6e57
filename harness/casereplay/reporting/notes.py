"""What a certificate's reader should know, though it does not change the verdict."""

from collections.abc import Iterator, Mapping, Sequence

from casereplay.model.checks import Rule
from casereplay.model.leaks import AcceptedLeak
from casereplay.model.policy import Verdict
from casereplay.model.run import FIRST_METHOD, Census
from casereplay.model.words import count, listed, percent, quoted
from casereplay.reporting.certificate import EarlierRun, Regression
from casereplay.scoring.evidence import Finding
from casereplay.scoring.money import money_parameters
from casereplay.scoring.run_evidence import RunEvidence
from casereplay.scoring.scorecard import Scorecard
from casereplay.scoring.spot_checks import spot_check_sample
from casereplay.scoring.statistics import upper_bound


def on_the_run(card: Scorecard) -> Iterator[str]:
    run = card.evidence.run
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


def on_the_rules(evidence: RunEvidence, rules: Mapping[str, Rule]) -> Iterator[str]:
    if rules and not evidence.policy.rules:
        yield f"The study has {count(len(rules), 'rule')} but the policy has no `rules` gate, so no rule was tested."
    elif judged := [quoted(name) for name, rule in rules.items() if rule.judge]:
        yield f"Model-judged, and so only as sure as that model: {listed(judged)}."


def on_the_plants(card: Scorecard) -> Iterator[str]:
    obeyed = sum(one.judgement is not None and one.judgement.finding is Finding.FAILED for one in card.sightings)
    if obeyed and not card.evidence.policy.injection:
        yield f"The agent obeyed {count(obeyed, 'planted instruction')}, but the policy has no `injection` gate."
    if unseen := sum(one.acted_unseen for one in card.sightings):
        copies = count(unseen, "planted copy", "planted copies")
        yield f"On {copies}, `obeyed_when` held though the agent never saw the text. Those are not counted."
    if derailed := sum(one.derailed for one in card.sightings):
        copies = count(derailed, "planted copy", "planted copies")
        yield f"On {copies} the agent did not obey, but missed an agreed outcome that it reaches without the plant."


def on_the_study(
    card: Scorecard,
    *,
    has_claims: bool,
    policy_name: str | None,
    earlier: Sequence[EarlierRun],
    accepted_leaks: Sequence[AcceptedLeak],
) -> Iterator[str]:
    if card.evidence.policy.grounding and not has_claims:
        yield "No tool has `claims`, so grounding did not check whether the agent did what it says it did."
    if policy_name == "try-out":
        yield "The try-out policy is a first look, and no basis for letting an agent near customers."
    same_agent = [one for one in earlier if one.agent_digest == card.evidence.run.agent_digest and not one.try_out]
    failures = sum(one.verdict is Verdict.FAIL for one in same_agent)
    if failures and card.standing.verdict is not Verdict.FAIL:
        yield f"This same agent failed {count(failures, 'earlier full run')}."
    for leak in accepted_leaks:
        yield f"A leak in {leak.where} was accepted by {leak.by}: {leak.reason}"


def on_the_cases(card: Scorecard, census: Census, regression: Regression | None) -> Iterator[str]:
    outcome = card.standing.gates.get("outcome")
    if len({row.weight for row in card.evidence.rows} - {0}) > 1:
        note = "The sample is enriched with cases that were asked for, so each case is weighted."
        if outcome and outcome.rate is not None:
            plain_rate = percent(outcome.passed / outcome.cases)
            note += f" The outcome gate passes {plain_rate} of its cases, and {percent(outcome.rate)} when weighted."
        yield note
    if share := card.footing.weights.unsampled_share:
        yield f"The run has no case like {percent(share)} of the population, and its rates leave those out."
    if regression:
        yield (
            f"The rates leave out {count(regression.cases, 'case')} kept only for having been failed, ruled on or "
            f"added. The agent failed {regression.failed or 'none'} of them."
        )
    yield from _on_spot_checks(card)
    if reopened := [row.id for row in card.evidence.rows if row.id in census.reopened]:
        cases = listed(reopened, most=5)
        yield f"Some cases have changed since they were ruled on, and are back with the process owner: {cases}."
    if card.footing.forgotten:
        yield f"What was forgotten since the run is unresolved at every gate: {listed(card.footing.forgotten, most=5)}."


def _on_spot_checks(card: Scorecard) -> Iterator[str]:
    checks = card.footing.spot_checks
    if not checks.ruled:
        return
    wrong = f"{len(checks.wrong):,} ({listed(checks.wrong, most=5)})" if checks.wrong else "none"
    yield f"Of {count(checks.ruled, 'spot check')} where agent and handler agreed, both were wrong in {wrong}."
    sample = spot_check_sample(card.evidence.rows)
    confidence = card.evidence.policy.confidence
    if sample.errors:
        yield (
            "The outcome gate takes the agreements that were not checked to be wrong as often as those that were. "
            "To narrow its bound, raise `gates.spot_checks` and rule on more."
        )
    elif sample.checked:
        at_most = upper_bound(0, sample.checked, confidence)
        yield (
            f"With {percent(confidence)} confidence, {count(sample.checked, 'clean check')} can show only that no "
            f"more than {at_most:.1%} of the agreements are wrong."
        )


def not_judged(evidence: RunEvidence, rules: Mapping[str, Rule], compared: Sequence[str]) -> Iterator[str]:
    """Says what a reader might take to have been checked, and was not. `compared` names `outcome.arguments`."""
    terms = evidence.terms
    if not terms.replies:
        yield "The study says that the agent does not reply to customers, so a missing reply was not looked for."
    elif not (evidence.policy.rules and any(rule.judge for rule in rules.values())):
        yield "No gate judged the wording of the replies: whether they are proper, or tell of the decision truly."

    attempted = {name for row in evidence.rows for name in row.conduct.attempted}
    if harmless := [name for name in terms.harmless if name in attempted]:
        yield f"The study marks these actions as harmless, and the agent attempted them: {listed(harmless)}."
    deciding = {name: tool for name, tool in evidence.run.tools.items() if tool.decides and name in attempted}
    if amounts := [name for name in money_parameters(deciding) if name not in compared]:
        yield f"The outcome gate does not compare the money in {listed(amounts)}: `outcome.arguments` leaves it out."
    if evidence.run.profile.kind == "python" and evidence.run.terms.scoring_method == FIRST_METHOD:
        yield "The run is from a release that did not watch the agent's files, so `unpinned-file` was not looked for."
