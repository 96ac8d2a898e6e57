"""Guesses whether an export holds the cases, and how."""

import re
from typing import NamedTuple

import polars as pl

from casereplay.drafting.document import Section
from casereplay.drafting.profile import Fact, Profile, slug, some
from casereplay.model.names import unique_names
from casereplay.model.policy import ESCALATE, REFUSE
from casereplay.model.tools import NO_DECISION
from casereplay.model.words import count

IDS = r"id\b|number\b|no\b|ref|key\b|ticket\b|case concept name"
LATER = r"clos|resol|outcome|decision|decided|result|verdict|final|settle|appeal|overturn|grant|paid\b|handler|respons"
_NOTES = r"note|comment|remark|rationale|response"
_OUTCOMES = {
    r"outcome|decision|verdict|result|disposition": 5,
    r"resolution|response|clos\w* (code|reason)": 4,
    "status|state|approved": 2,
}
_ENDS = re.compile(r"(closed|resolved|done|completed|approved|declined|rejected|denied|cancell?ed)$", re.IGNORECASE)
_LABELS = {REFUSE: r"declin|reject|refus|den(y|ied)|not (upheld|approved)", ESCALATE: r"refer|escalat"}
"""How a value starts that stands for one of these."""
_UNDECIDED = re.compile(r"(open|pending|new|in progress|under review)$", re.IGNORECASE)
_MOST_MAPPED = 25


class CaseGuess(NamedTuple):
    strength: float
    profile: Profile
    id: Fact
    section: Section
    labels: list[str]
    """The outcomes, the commonest first."""


def guess_cases(profile: Profile) -> CaseGuess | None:
    ids = [f for f in profile.facts if f.is_full and f.is_short and f.type in ("text", "integer")]
    ids = [f for f in ids if f.says(IDS) or f is profile.facts[0]]
    stem = re.escape(slug(profile.file.rpartition("/")[2])[:4])
    counters = "event|row|log|sys|column|unnamed|index"  # these number a log's rows, not its cases
    ids.sort(key=lambda f: (not f.is_unique or f.says(counters), not f.says(IDS), not f.says(f"{stem}|case")))
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full]
    if not ids or not times:
        return None
    key, section, outcome = ids[0], profile.options.copy(), Section()
    state, deciding = None, None
    if key.is_unique:
        section.put("id", key.name, f"different in each of the {count(profile.height, 'row')}")
        arrival = min(
            times, key=lambda f: (not f.says("receiv|arriv|open|creat|submit"), f.column.spans["start"].median())
        )
        section.put("arrived_at", arrival.name, "by its name, and then the earliest of the times that every row has")
    else:
        arrival = min(times, key=lambda f: (not f.varies_within(key), not f.says("updat|timestamp|chang")))
        if (end := _guess_end(profile, key, arrival, outcome)) is None:
            return None
        state, deciding = end
        section.put("log", True, f"{count(profile.height, 'row')} share {count(key.distinct, 'id')}")
        section.put("id", key.name)
        section.put("arrived_at", arrival.name, "it differs between the rows of one id")
    used = [key, arrival]
    later = (f for f in profile.find("clos|resol|decid|decision|complet", times=True) if f is not arrival)
    if closing := next((f for f in later if (f.column.spans["end"] >= arrival.column.spans["start"]).all()), None):
        section.put("closed_at", closing.name, "by its name, and never before the arrival")
        used.append(closing)

    choices = [
        f for f in profile.facts if f not in used and not f.is_time and f.type != "number" and 0 < f.distinct <= 100
    ]
    choices = [f for f in choices if f.is_short and not f.says("appeal|overturn|" + IDS)]
    if not choices:
        return None
    decision = max(reversed(choices), key=lambda f: (_outcome_score(f) or 3 * (f is state), f.filled))
    values = decision.values(deciding)
    if key.is_unique and (waiting := list(filter(_UNDECIDED.match, values))):
        values = [value for value in values if value not in waiting]
        section.put("exclude", {"undecided": _is_among(decision, waiting)}, "these are no outcomes")
    if not values:
        return None
    labels = _put_outcome(profile, decision, values, choices, outcome, used)

    hidden = [
        f for f in profile.facts if f not in used and (f.says(LATER) or _outcome_score(f) or f is state or not f.filled)
    ]
    notes = [
        f"Hidden: {f.name}, " + ("whose name suggests that it was written later" if f.filled else "which is empty")
        for f in hidden
    ]
    section.put("show", [f.name for f in profile.facts if f not in (*used, *hidden)], "The request.", *notes)
    section.put("outcome", outcome)
    return CaseGuess(_outcome_score(decision) + key.is_unique + key.says(IDS), profile, key, section, labels)


def _outcome_score(fact: Fact) -> float:
    by_name = max((score for pattern, score in _OUTCOMES.items() if fact.says(pattern)), default=0)
    if fact.says("status|state") and fact.distinct > 15:  # a state of the Union
        return 0
    yes_or_no = {value.lower() for value in fact.column.distinct.head(3)} <= {"yes", "no", "y", "n", "true", "false"}
    return by_name and by_name - 0.5 * yes_or_no - (fact.distinct < 2) - 3 * fact.says(r"note|comment|by\b")


def _guess_end(profile: Profile, key: Fact, time: Fact, outcome: Section) -> tuple[Fact, pl.Series] | None:
    """A log's column of states, and the rows in which it ends a case."""
    states = [f for f in profile.facts if f.type == "text" and 1 < f.distinct <= 50 and f.varies_within(key)]
    for state in sorted(states, key=lambda f: not f.says("state|status|activity|concept name|event|step")):
        steps = pl.DataFrame({"id": key.column.trimmed, "at": time.column.spans["start"], "state": state.column.cells})
        steps = steps.sort("at", maintain_order=True).with_columns(last=pl.col("id").is_last_distinct()).drop_nulls()
        shares = dict(steps.group_by("state").agg(pl.mean("last")).sort("state").rows())
        ends = [value for value, share in shares.items() if share >= 0.8 or _ENDS.match(value)]
        if ends and len(ends) < len(shares):
            outcome.put("when", _is_among(state, ends), "these usually come last for an id, or speak of an end")
            return state, state.column.cells.is_in(ends)
    return None


def _put_outcome(
    profile: Profile, decision: Fact, values: list[str], choices: list[Fact], outcome: Section, used: list[Fact]
) -> list[str]:
    rivals = [f.name for f in choices if f is not decision and _outcome_score(f) > 0]
    how = "by its name" if _outcome_score(decision) else "CHECK THIS, a guess"
    outcome.put(
        "column",
        decision.name,
        f"{how}: {count(len(values), 'value')}, {some(values)}",
        *[f"It could also be {some(rivals)}."] * bool(rivals),
    )
    used.append(decision)
    labels = _labels(values)
    if len(values) <= _MOST_MAPPED or set(values) & set(NO_DECISION):
        outcome.put("map", Section(**labels), f"CHECK THIS: `{REFUSE}` and `{ESCALATE}` have gates of their own")
    else:
        labels = {value: value for value in values}
    for appeal in profile.find("appeal|overturn"):
        if appeal.filled and set(appeal.values()) <= set(values) and "overturned_to" not in outcome.values:
            outcome.put(
                "overturned_to", appeal.name, f"by its name; it has the same values, in {count(appeal.filled, 'row')}"
            )
            used.append(appeal)
    if notes := [
        fact for fact in profile.find(_NOTES) if fact not in used and fact.type == "text" and fact.distinct > 2
    ]:
        outcome.put(
            "reveals",
            [fact.name for fact in notes],
            "by name, written by the handler. If by the customer, move it to `show`",
        )
        used += notes
    return list(dict.fromkeys(labels.values()))


def _labels(values: list[str]) -> dict[str, str]:
    """Only refusals share a label, and hand-overs."""
    labels: dict[str, str] = {}
    for value in values:
        name = slug(value)
        label = next((label for label, start in _LABELS.items() if re.match(start, value, re.IGNORECASE)), None)
        taken = [*NO_DECISION, *dict.fromkeys(labels.values())]
        if name in taken:
            name = f"{name}_{len(labels) + 1}"
        labels[value] = label or unique_names([*taken, name])[-1]
    return labels


def _is_among(fact: Fact, values: list[str]) -> str:
    name = fact.name if fact.name.isidentifier() else '"' + fact.name.replace('"', '""') + '"'
    return f"{name} in (" + ", ".join("'" + value.replace("'", "''") + "'" for value in values) + ")"
