"""A pass cannot be bought: the reasons for which a run is at best insufficient, whatever its gates say."""

from collections import Counter
from collections.abc import Iterator, Mapping

from casereplay.answers.keys import AnswerKey
from casereplay.model.policy import Limit, Policy, Verdict, worst
from casereplay.model.run import Run, Terms
from casereplay.model.words import count, listed, percent, quoted
from casereplay.scoring.evidence import Finding, Gate
from casereplay.scoring.gate_results import gate_results
from casereplay.scoring.gates.labels import LabelGate
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from casereplay.scoring.verdicts import judge

_AGAIN = "Put it back, or run the agent again."
_DECISION_GATES = ("outcome", "refusal", "escalation")


def too_little_run(run: Run, policy: Policy, missing_trials: int) -> Iterator[str]:
    if policy.outcome is None:
        yield "The policy has no `outcome` gate. Add one under `gates`, such as `outcome: {at_least: 0.95}`."
    if run.only is not None:
        yield f"This was a try-out on {count(len(run.only), 'case')}. Only a run on every case can pass."
    if run.repeats < (needed := max(policy.repeats, run.terms.policy.repeats)):
        yield f"Each case had {count(run.repeats, 'repeat')}, and the policy asks for {needed}."
    if missing_trials > 0:
        yield f"The run is not complete: it lacks {count(missing_trials, 'trial')}."


def unsampled(run: Run, policy: Policy, share: float) -> Iterator[str]:
    """Yields a reason if the run has no case like a part of the population that could fail the outcome gate alone."""
    if policy.outcome and run.only is None and share > 1 - policy.outcome.at_least:
        yield (
            f"The sample has no case like {percent(share)} of the population, so it cannot show the agent's rate. "
            "Raise `cases.select.size`, or ask for such cases under `at_least`."
        )


def eased(then: Terms, now: Terms) -> Iterator[str]:
    return (f"{change} after the run began. {_AGAIN}" for change in easings(then, now))


def easings(then: Terms, now: Terms) -> Iterator[str]:
    """What was made easier, or changed in a way that may be."""
    old, new = then.policy, now.policy
    for key in (key for key in ("confidence", "repeats", "spot_checks") if getattr(new, key) < getattr(old, key)):
        yield f"`{key}` was lowered from {getattr(old, key):g} to {getattr(new, key):g}"
    for name, was in old.thresholds().items():
        is_now = new.thresholds().get(name)
        yield from _loosened(f"The {name} gate", was, is_now)
        for tag, limit in was.tags.items() if is_now else ():
            yield from _loosened(f"The {name} gate for {quoted(tag)}", limit, is_now and is_now.tags.get(tag))
        if is_now and name in ("refusal", "escalation") and set(old.labels(name)) != set(new.labels(name)):
            yield f"The {name} gate's `outcomes` were changed"
    for what in ("rule", "injection", "incident"):
        before, after = (getattr(terms, f"{what}s") for terms in (then, now))
        for name in (name for name in before if after.get(name) != before[name]):
            yield f"The {what} {quoted(name)} was {'changed' if name in after else 'dropped'}"
    for tag in (tag for tag in then.tags if now.tags.get(tag, then.tags[tag]) != then.tags[tag]):
        yield f"The tag {quoted(tag)}, which has a threshold of its own, was changed"
    if then.outcome != now.outcome:
        yield "`cases.outcome`, or the way that its columns are read, was changed"
    if then.group not in (None, now.group):
        yield "`cases.group` was changed"
    if then.exposure not in (None, now.exposure):
        yield "`cases.exposure` was changed"
    if old.grounding and (unwatched := {*then.looked_for, *now.ignored} - {*now.looked_for, *then.ignored}):
        yield f"Grounding was told to pass over {listed(sorted(unwatched))}"


def _loosened(subject: str, was: Limit, now: Limit | None) -> Iterator[str]:
    if now is None:
        yield f"{subject} was dropped"
        return
    if now.at_least < was.at_least:
        yield f"{subject} was loosened from {was.at_least:g} to {now.at_least:g}"
    if was.max_failures is not None and (now.max_failures is None or now.max_failures > was.max_failures):
        yield f"{subject}'s `max_failures` of {was.max_failures} was loosened"


class ConstantAgents:
    """Would an agent that reads nothing and always gives one decision pass, granted the right arguments?"""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._held = policy, policy.held_tags()
        self._counts: Counter[tuple[tuple[str, ...], ...]] = Counter()
        self._examples: dict[tuple[tuple[str, ...], ...], AnswerKey] = {}

    def add(self, key: AnswerKey, times: int = 1) -> None:
        kind = key.accepted, tuple(filter(self._held.__contains__, key.tags))
        self._counts[kind] += times
        self._examples.setdefault(kind, key)

    def counted(self, gate: Gate, tag: str | None) -> list[tuple[AnswerKey, int]]:
        """Each kind of key that counts for the gate, with its number of cases."""
        keys = self._examples.items()
        return [(key, self._counts[kind]) for kind, key in keys if gate.counts(key) and tag in (None, *key.tags)]

    def verdicts(self, label: str, gates: Mapping[str, Gate]) -> dict[str, Verdict]:
        """At each gate that looks at the decision alone."""

        def verdict(gate: OutcomeGate | LabelGate, tag: str | None, limit: Limit) -> Verdict:
            counted = self.counted(gate, tag)
            passed = sum(n for key, n in counted if gate.passes_on(label, key))
            return judge(passed, sum(n for _, n in counted) - passed, 0, limit, self._policy.confidence)[0]

        return {
            name: worst(verdict(gate, tag, limit) for tag, limit in [(None, threshold), *threshold.tags.items()])
            for name, threshold in self._policy.thresholds().items()
            if isinstance(gate := gates.get(name), OutcomeGate | LabelGate)
        }


def constant_agent_passes(evidence: RunEvidence) -> Iterator[str]:
    """Yields a reason if an agent that always gives one decision, with the right arguments, would pass too."""
    policy = evidence.policy
    if policy.outcome is None:
        return
    rows = [row for row in evidence.rows if row.accepted]
    weights = Counter[str]()
    for row in rows:
        weights.update(dict.fromkeys(row.accepted, row.weight))
    weight_needed = policy.outcome.at_least * sum(row.weight for row in rows)

    for label in sorted(label for label, weight in weights.items() if weight >= weight_needed):
        results = gate_results([_as_if_decided(label, row, policy) for row in rows], policy)
        if all(results[gate].verdict is Verdict.PASS for gate in _DECISION_GATES if gate in results):
            right = f"{results['outcome'].passed:,} of {count(len(rows), 'case')}"
            if results["outcome"].is_corrected:
                right += f", or {percent(results['outcome'].rate or 0)} when weighted"
            yield (
                f"A constant agent, which always decides {quoted(label)}, would pass too: it is right on {right}. "
                "Raise the outcome gate above that share, add a refusal or escalation gate, or add cases with other "
                "outcomes."
            )
            return


def _as_if_decided(label: str, row: CaseRow, policy: Policy) -> CaseRow:
    findings = {}
    for gate in _DECISION_GATES:
        if gate in row.findings:
            passing = row.accepted if gate == "outcome" else policy.labels(gate)
            findings[gate] = Finding.PASSED if label in passing else Finding.FAILED
    return CaseRow(id=row.id, findings=findings, weight=row.weight, group=row.group, tags=row.tags)
