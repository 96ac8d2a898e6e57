"""A pass cannot be bought: the reasons for which a run is at best insufficient, whatever its gates say."""

from collections.abc import Iterator

from casereplay.model.policy import Limit, Policy
from casereplay.model.run import Run, Terms
from casereplay.model.words import count, listed, percent, quoted

_AGAIN = "Put it back, or run the agent again."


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
