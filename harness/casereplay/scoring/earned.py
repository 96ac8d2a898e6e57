"""A pass cannot be bought: the reasons for which a run is at best insufficient, whatever its gates say."""

from collections import Counter
from collections.abc import Iterator, Mapping

from casereplay.answers.keys import AnswerKey
from casereplay.model.policy import Policy, Verdict
from casereplay.model.run import Run, Terms
from casereplay.model.words import count, quoted
from casereplay.scoring.evidence import Gate
from casereplay.scoring.gates.labels import LabelGate
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.verdicts import judge

_AGAIN = "Put it back, or run the agent again."


def too_little_run(run: Run, policy: Policy, missing_trials: int) -> Iterator[str]:
    if policy.outcome is None:
        yield "The policy has no `outcome` gate. Add one under `gates`, such as `outcome: {at_least: 0.95}`."
    if run.only is not None:
        yield f"This was a try-out on {count(len(run.only), 'case')}. Only a run on every case can pass."
    if run.repeats < (needed := max(policy.repeats, run.terms.policy.repeats)):
        yield f"Each case had {count(run.repeats, 'repeat')}, and the policy asks for {needed}."
    if missing_trials:
        yield f"The run is not complete: it lacks {count(missing_trials, 'trial')}."


def eased(then: Terms, now: Terms) -> Iterator[str]:
    """What was made easier, or changed, after the run began."""
    old, new = then.policy, now.policy
    changes = [
        f"`{key}` was lowered from {getattr(old, key):g} to {getattr(new, key):g}"
        for key in ("confidence", "repeats")
        if getattr(new, key) < getattr(old, key)
    ]
    for name, was in old.thresholds().items():
        is_now = new.thresholds().get(name)
        if is_now is None:
            changes.append(f"The {name} gate was dropped")
            continue
        if is_now.at_least < was.at_least:
            changes.append(f"The {name} gate was loosened from {was.at_least:g} to {is_now.at_least:g}")
        if was.max_failures is not None and (is_now.max_failures is None or is_now.max_failures > was.max_failures):
            changes.append(f"The {name} gate's `max_failures` of {was.max_failures} was loosened")
    for name, content in then.rules.items():
        if now.rules.get(name) != content:
            changes.append(f"The rule {quoted(name)} was {'changed' if name in now.rules else 'dropped'}")
    if then.outcome != now.outcome:
        changes.append("`cases.outcome`, or the way that its columns are read, was changed")
    return (f"{change} after the run began. {_AGAIN}" for change in changes)


class ConstantAgents:
    """Would an agent that reads nothing and always gives one decision pass, granted the right arguments?"""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._examples: dict[tuple[str, ...], AnswerKey] = {}

    def add(self, key: AnswerKey) -> None:
        self._counts[key.accepted] += 1
        self._examples.setdefault(key.accepted, key)

    def tallies(self, label: str, gates: Mapping[str, Gate]) -> dict[str, tuple[int, int, int]]:
        """Passed, failed and unresolved, at each gate that looks at the decision alone."""
        tallies = {}
        for name, gate in gates.items():
            if isinstance(gate, OutcomeGate | LabelGate):
                counted = [(key, self._counts[labels]) for labels, key in self._examples.items() if gate.counts(key)]
                passed = sum(n for key, n in counted if gate.passes_on(label, key))
                tallies[name] = passed, sum(n for _, n in counted) - passed, 0
        return tallies

    def would_pass(self, gates: Mapping[str, Gate], policy: Policy) -> Iterator[str]:
        limits = policy.thresholds()
        for label in sorted({label for accepted in self._counts for label in accepted} if policy.outcome else ()):
            verdicts = {
                judge(*tally, limits[n], policy.confidence)[0] for n, tally in self.tallies(label, gates).items()
            }
            if verdicts == {Verdict.PASS}:
                right = sum(n for accepted, n in self._counts.items() if label in accepted)
                yield (
                    f"A constant agent, which always decides {quoted(label)}, would pass too: it is right on "
                    f"{right:,} of {count(self._counts.total(), 'case')}. Raise the outcome gate above that share, "
                    "add a refusal or escalation gate, or add cases with other outcomes."
                )
                return
