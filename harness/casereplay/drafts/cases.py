"""Guesses whether an export holds the cases, and which columns are their id, arrival and outcome."""

import re
from typing import NamedTuple

from casereplay.case_sets.customers import heading_rank
from casereplay.drafts.choices import Ask, Candidate, Choice, UserHints, choose, overruled
from casereplay.drafts.column_facts import BIRTH, CLOSING, IDS, ColumnFacts, determines, earliest_first, slug, some
from casereplay.drafts.derived import clock_of, put_derived, rest_of_id
from casereplay.drafts.document import DraftSection
from casereplay.drafts.event_log import EventLog, as_event_log
from casereplay.drafts.hidden_columns import put_request
from casereplay.drafts.outcomes import (
    could_be_outcome,
    doubt_about_endings,
    put_labels,
    put_later_columns,
    reads_like_outcome,
    undecided_values,
    weigh_outcome,
)
from casereplay.drafts.profile import ExportProfile
from casereplay.drafts.time_order import put_order, put_zone
from casereplay.model.errors import InputError
from casereplay.model.words import count, percent
from casereplay.records.stamps import DAY

_CASE_WORDS = "case|trace|ticket|request|claim|complaint|application|incident|dispute"
_COUNTER_WORDS = r"event|row|log\b|sys\b|column|unnamed|index|step|seq"
"""Such a column numbers a file's rows, and not its cases."""
_ARRIVAL_WORDS = "receiv|arriv|open|creat|submit|report|appli|request|issue|filed|lodged|raised|purchase"
_BACKGROUND_WORDS = r"due\b|expir|since|join|incept|bind|earliest|last\b|next\b"
_JOINED_ID = r"\w{3,}(?<!pa)id$"
"""Matches a name such as `loanid`, but not `amountpaid`."""
_XES_CASE = "case:concept:name"


class NotCasesError(InputError):
    """A file cannot be read as a list of cases."""


class CaseGuess(NamedTuple):
    """A file read as the case source."""

    strength: float
    """The weight of the evidence that this file, and not another, holds the cases."""
    profile: ExportProfile
    id: ColumnFacts
    outcome: ColumnFacts
    section: DraftSection
    labels: list[str]
    """The outcomes, the commonest first."""
    summary: str
    warnings: list[str]
    """What to tell the user if this file is chosen."""


def guess_cases(profile: ExportProfile, given: UserHints, ask: Ask | None) -> CaseGuess:
    """Drafts the keys under `cases` from this file, or raises `NotCasesError`."""
    section = profile.options.copy()
    times = _arrival_columns(profile, given)
    id_choice = _choose_id(profile, times, given, ask)
    key = id_choice.value

    arrivals = [_weigh_arrival(fact, profile, times, key) for fact in times]
    if given.arrived:
        arrival_choice = overruled(arrivals[0], "--arrived")
    else:
        arrival_choice = choose("Which column says when a case arrived?", arrivals, ask, flag="--arrived")
    arrival, parts = _with_time_of_day(section, profile, arrival_choice.value)

    log = None if key.is_unique else _steps_of(profile, key, arrival)
    if log is None and not key.is_unique:
        key = _put_two_part_id(section, profile, key, arrival)
    section.put("id", key.name, *id_choice.notes)
    section.put("arrived_at", arrival.name, *arrival_choice.notes)
    used = [key, arrival, *parts]
    if log:
        _put_log(section, profile, log)
    closing = profile.closing_time(arrival)
    if closing and not closing.refusal:
        section.put("closed_at", closing.name, "by its name, and never before the arrival")
        used.append(closing)
    put_zone(section, profile, used)

    outcomes = [weigh_outcome(fact, arrival, closing, log) for fact in _outcome_columns(profile, used, log)]
    if given.outcome:
        named = _named_outcome(profile, given.outcome, used)
        outcome_choice = overruled(weigh_outcome(named, arrival, closing, log), "--outcome")
    elif outcomes:
        outcome_choice = choose("Which column holds the outcome?", outcomes, ask, flag="--outcome")
    else:
        raise NotCasesError(f"{profile.file} has no column that looks like an outcome.", "Name one with --outcome.")
    decision = outcome_choice.value
    used.append(decision)
    outcome = DraftSection()
    values = _put_deciding_rows(outcome, log, decision) if log else _put_undecided(section, decision, closing)
    if not values:
        raise NotCasesError(
            f"{profile.file}: no case has an outcome in {decision.name}.", "Name another with --outcome."
        )
    outcome.put("column", decision.name, f"It has {count(len(values), 'value')}: {some(values)}.")
    outcome.put("column", decision.name, *outcome_choice.notes)
    warnings = []
    if log and decision is log.activity:
        doubt = doubt_about_endings(log, values, [fact for fact in profile.facts if fact not in used])
    elif outcome_choice.score <= 0 and not given.outcome:
        doubt = (
            f"no column looks like an outcome, so {decision.name} is a guess and the request may show the real one. "
            "Name it with --outcome."
        )
    else:
        doubt = None
    if doubt:
        outcome.put("column", decision.name, f"CHECK THIS: {doubt}")
        warnings.append(doubt)
    labels = put_labels(outcome, values)
    used += put_later_columns(outcome, profile, values, used)

    rivals = [candidate.value for candidate in outcomes if candidate.score > 1]
    warnings += put_request(section, profile, used, rivals=rivals, arrival=arrival, closing=closing, log=log)
    section.put("outcome", outcome)
    strength = outcome_choice.score + id_choice.value.is_unique + id_choice.value.says(IDS)
    summary = f"it has ids in {key.name}, arrivals in {arrival.name} and outcomes in {decision.name}"
    return CaseGuess(strength, profile, key, decision, section, labels, summary, warnings)


def _named_column(profile: ExportProfile, name: str, flag: str) -> ColumnFacts:
    if fact := profile.column(name):
        return fact
    raise NotCasesError(f"{flag}: {profile.file} has no column {some([name])}.", profile.nearest_column(name))


def _arrival_columns(profile: ExportProfile, given: UserHints) -> list[ColumnFacts]:
    """Returns the columns that could say when a case arrived, the earliest first."""
    if given.arrived:
        fact = _named_column(profile, given.arrived, "--arrived")
        if not fact.is_time:
            fix = f'Give its layout. For dates such as 31-12-24, that is --format "{fact.name}=%d-%m-%y".'
            raise NotCasesError(f"--arrived: the column {fact.name} of {profile.file} cannot be read as times.", fix)
        return [fact]
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full and not fact.says(BIRTH)]
    if not times:
        fix = "Name the column with --arrived, and give its layout with --format COLUMN=LAYOUT."
        raise NotCasesError(f"{profile.file} has no time of arrival that is filled in most rows.", fix)
    return earliest_first(times)


def _choose_id(
    profile: ExportProfile, times: list[ColumnFacts], given: UserHints, ask: Ask | None
) -> Choice[ColumnFacts]:
    if given.id:
        return overruled(_weigh_id(_named_column(profile, given.id, "--id"), profile, times), "--id")
    columns = [
        fact
        for fact in profile.facts
        if fact.could_be_id
        and fact.is_full
        and (_is_named_like_id(fact) or fact.says("case$|trace$") or fact is profile.facts[0])
    ]
    if not columns:
        raise NotCasesError(f"{profile.file} has no column that looks like an id.", "Name one with --id.")
    candidates = [_weigh_id(fact, profile, times) for fact in columns]
    return choose("Which column identifies a case?", candidates, ask, flag="--id")


def _is_named_like_id(fact: ColumnFacts) -> bool:
    return fact.says(IDS) or (fact.is_unique and fact.says(_JOINED_ID))


def _weigh_id(fact: ColumnFacts, profile: ExportProfile, times: list[ColumnFacts]) -> Candidate[ColumnFacts]:
    candidate = Candidate(fact, fact.name)
    is_customer = heading_rank(fact.name) == 0
    if fact.name == _XES_CASE:
        candidate.add(10, "it names the trace in an event log")
    elif fact.says(f"{_CASE_WORDS}|{re.escape(slug(profile.stem)[:4])}") and not fact.says(_COUNTER_WORDS):
        candidate.add(3, "it is named like the id of a case")
    elif _is_named_like_id(fact):
        candidate.add(2, "it is named like an id")
    if fact.says(_COUNTER_WORDS):
        candidate.add(-2, "its name says that it numbers the rows")
    if is_customer:
        candidate.add(-1, "it names a customer")
    if fact.is_unique:
        candidate.add(2, f"it has {count(fact.distinct, 'value')} in {count(profile.height, 'row')}")
    elif not is_customer:
        log = as_event_log(profile, fact, max(times, key=lambda time: time.distinct))
        if log and log.follows_a_process():
            candidate.add(2.5, f"its rows go from a start to an end in {log.activity.name}")
    return candidate


def _weigh_arrival(
    fact: ColumnFacts, profile: ExportProfile, times: list[ColumnFacts], key: ColumnFacts
) -> Candidate[ColumnFacts]:
    candidate = Candidate(fact, fact.name)
    if not key.is_unique:
        if fact.varies_within(key):
            candidate.add(3, "it differs between the rows of one id")
        if fact.says("updat|timestamp|chang"):
            candidate.add(1, "it is named like the time of an event")
        return candidate
    candidate.add(1, f"it is a time, filled in {count(fact.filled, 'row')}")
    if fact.says(_ARRIVAL_WORDS):
        candidate.add(2, "it is named like an arrival")
    if fact.says(f"{_BACKGROUND_WORDS}|{CLOSING}"):
        candidate.add(-2, "it is named like some other date")
    if any(other.filled > fact.filled for other in times):
        candidate.add(-1, "some rows have another time but not this one")
    if owner := _owner_of_old_date(fact, profile, times):
        candidate.add(-3, f"it is fixed for each {owner.name}, and is usually over a year before another time")
    if fact is times[0] and len(times) > 1:
        candidate.add(0.5, "it is the earliest")
    return candidate


def _owner_of_old_date(fact: ColumnFacts, profile: ExportProfile, times: list[ColumnFacts]) -> ColumnFacts | None:
    """Returns the id of what an old date belongs to, such as the shop that opened long before each of its visits."""
    gaps = [(other.column.spans["start"] - fact.column.spans["start"]).drop_nulls() for other in times]
    if not any(2 * (gap > 365 * DAY).sum() > len(gap) for gap in gaps):
        return None
    ids = [other for other in profile.facts if other.could_be_id and other.says(IDS)]
    return next((other for other in ids if determines(other.column.trimmed, fact.column.trimmed)), None)


def _with_time_of_day(
    section: DraftSection, profile: ExportProfile, arrival: ColumnFacts
) -> tuple[ColumnFacts, list[ColumnFacts]]:
    """Joins a date to its time of day, if another column has that. Returns the arrival, and any parts of it."""
    if clock := clock_of(profile, arrival):
        sql = f"{arrival.sql_name} || ' ' || {clock.sql_name}"
        why = f"{clock.name} has the time of day for {arrival.name}."
        if joined := put_derived(section, profile, "arrival_time", sql, why):
            return joined, [arrival, clock]
    return arrival, []


def _steps_of(profile: ExportProfile, key: ColumnFacts, arrival: ColumnFacts) -> EventLog | None:
    """Returns the file as a log, unless the rows of one id are separate cases."""
    log = as_event_log(profile, key, arrival)
    if log is None or not log.has_steps():
        return None
    if not log.alternatives and not log.ends():
        problem = f"{profile.file}: the values of {key.name} repeat, but no activity marks the end of a case."
        raise NotCasesError(problem, "Name the column that identifies a case with --id.")
    return log


def _put_two_part_id(
    section: DraftSection, profile: ExportProfile, key: ColumnFacts, arrival: ColumnFacts
) -> ColumnFacts:
    """Drafts an id for a file in which each row is a case, though no one column identifies it."""
    joined = None
    if rest := rest_of_id(profile, key, arrival):
        sql = f"{key.sql_name} || '/' || {rest.sql_name}"
        why = f"{key.name} repeats, and its rows are no steps of one case. With {rest.name}, it identifies a row."
        joined = put_derived(section, profile, "case_key", sql, why)
    if joined is None:
        raise NotCasesError(
            f"{profile.file}: the values of {key.name} repeat, even together with {arrival.name}, "
            "and its rows are not the steps of a case.",
            "Name the column that identifies a case with --id. If there is none, remove any repeated rows and add one.",
        )
    if not key.has_few_values:
        section.put("group", key.name, "Cases that share it are not independent evidence.")
    return joined


def _put_log(section: DraftSection, profile: ExportProfile, log: EventLog) -> None:
    section.put("log", True, f"{count(profile.height, 'row')} share {count(log.key.distinct, 'id')}")
    put_order(section, [log.key], log.time)
    if start := log.start():
        activity, share = start
        why = f"It starts {percent(share)} of the cases. A case that never has it is left out."
        section.put("arrives_when", _is_among(log.activity, [activity]), why)


def _named_outcome(profile: ExportProfile, name: str, used: list[ColumnFacts]) -> ColumnFacts:
    fact = _named_column(profile, name, "--outcome")
    if fact in used:
        problem = f"--outcome: {fact.name} is the id of a case in {profile.file}, or one of its times."
        raise NotCasesError(problem, "Name the column that holds the decision.")
    return fact


def _outcome_columns(profile: ExportProfile, used: list[ColumnFacts], log: EventLog | None) -> list[ColumnFacts]:
    """Returns the columns that could hold the outcome, in the order that settles a tie."""
    columns = []
    for fact in profile.facts:
        if fact in used:
            continue
        is_activity = log is not None and fact is log.activity
        if is_activity or (could_be_outcome(fact) and (reads_like_outcome(fact) or not profile.time_behind(fact))):
            columns.append(fact)
    # Of equals, the fullest wins, and then the last, since exports tend to end with what was written last.
    columns.reverse()
    columns.sort(key=lambda fact: -fact.filled)
    return columns


def _put_deciding_rows(outcome: DraftSection, log: EventLog, decision: ColumnFacts) -> list[str]:
    """Drafts `when`, and returns the outcomes of the rows that it marks."""
    if log.alternatives and (decision is log.activity or not log.ends()):
        activities = log.alternatives
        why = "a case seldom has more than one of these"
    else:
        activities = log.ends()
        why = "these usually come last for an id, or speak of an end"
    condition = _is_among(log.activity, activities)
    rows = log.activity.column.trimmed.is_in(activities)
    if decision.column.cells.filter(rows).has_nulls():
        condition += f" and {decision.sql_name} is not null"
    outcome.put("when", condition, why)
    if others := [name for name in log.ends() if name not in activities]:
        outcome.put("when", condition, f"Runners-up, which can end a case too: {some(others)}.")
    return decision.values(rows)


def _put_undecided(section: DraftSection, decision: ColumnFacts, closing: ColumnFacts | None) -> list[str]:
    """Leaves out the cases that still wait for a decision, and returns the outcomes of the others."""
    values = decision.values()
    waiting = undecided_values(decision, closing)
    if waiting:
        section.put("exclude", {"undecided": _is_among(decision, waiting)}, "these cases are still open")
    return [value for value in values if value not in waiting]


def _is_among(fact: ColumnFacts, values: list[str]) -> str:
    name = fact.sql_name
    if not fact.column.cells.equals(fact.column.trimmed):
        name = f"trim({name})"
    literals = ["'" + value.replace("'", "''") + "'" for value in values]
    return f"{name} in ({', '.join(literals)})"
