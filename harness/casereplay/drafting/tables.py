"""Guesses each other export's shape, and what links it to a case."""

from collections.abc import Mapping
from typing import NamedTuple

from casereplay.drafting.cases import IDS, LATER
from casereplay.drafting.document import Section
from casereplay.drafting.profile import Fact, Profile
from casereplay.model.words import count, percent
from casereplay.study.load import fold

_BEGINS = r"valid from|effective|in force|since|as of|updat|modif|from\b"
_ENDS = r"valid to|valid until|until|to$"
_RECORDED = r"load|record|ingest|captur|extract"


class ChangeLog(NamedTuple):
    profile: Profile
    at: Fact
    field: Fact
    old: Fact


def as_change_log(profile: Profile) -> ChangeLog | None:
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full]
    fields = [fact for fact in profile.find("field|attribute|property|column") if fact.is_full]
    olds = [fact for fact in profile.facts if fact.says(r"old|previous|from string|from value") and fact not in times]
    return ChangeLog(profile, times[0], fields[0], olds[0]) if times and fields and olds else None


def overlap(ours: Fact, theirs: Fact) -> float:
    """The share of the smaller column's values that the other has too, leading zeros apart."""
    small, large = sorted((fact.column.distinct.str.strip_chars_start("0") for fact in (ours, theirs)), key=len)
    return float(small.is_in(large.implode()).sum()) / len(small) if len(small) else 0


def guess_link(profile: Profile, owners: Mapping[str, list[Fact]]) -> tuple[Fact, str, str] | None:
    """The column, what it is linked to, and the evidence. `owners` has the case first, then the linked tables."""
    for owner, theirs in owners.items():
        pairs = [
            (fold(ours.name) == fold(other.name), ours.says(IDS), overlap(ours, other), -n, ours, other)
            for n, ours in enumerate(profile.facts)
            for other in theirs
            if {ours.type, other.type} <= {"text", "integer"} and ours.is_short and (n == 0 or ours.says(IDS))
            # Small numbers overlap by chance, so they must share a name too.
            if fold(ours.name) == fold(other.name) or (ours.type == "text" and min(ours.distinct, other.distinct) > 2)
        ]
        if likely := [pair for pair in pairs if pair[2] >= 0.5]:
            *_, share, _, ours, other = max(likely, key=lambda pair: pair[:4])
            return ours, f"{owner}.{other.name}", f"{percent(share)} of the values of one are in the other"
    return None


def guess_history(profile: Profile, link: Fact | None, logs: list[ChangeLog], section: Section) -> list[Fact]:
    """Returns the columns that the history names. A log that it uses is taken off the list."""
    first = profile.facts[0]
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full]
    key = first if first.is_full and not first.is_time else link
    if (
        key
        and key.distinct == profile.height
        and times
        and (log := next((log for log in logs if logs_changes_to(log, profile, key)), None))
    ):
        logs.remove(log)
        return _changes(profile, key, times, log, section)
    recorded = next((fact for fact in times if fact.says(_RECORDED) and len(times) > 1), None)
    times = [fact for fact in times if fact is not recorded and not fact.says(_ENDS)]
    extra = {"recorded_at": recorded.name} if recorded else {}
    begins = min((f for f in times if f.says(_BEGINS)), key=lambda f: f.says("updat|modif"), default=None)
    ends = [f for f in profile.find(_ENDS, times=True) if begins and _never_before(f, begins)][:1]
    if link and key and key.is_unique and key.says("row|version|sk|surrogate|history"):
        key = link  # the first column only numbers the rows
    if begins and key and key.is_full and (ends or not key.is_unique or begins.says("updat|modif|in force|effective")):
        keys = [key]
        if not recorded and key.repeats_with(begins):  # two rows begin at once, so something else tells them apart
            others = (f for f in profile.facts if f.type == "text" and f.is_full and not f.is_unique and f is not key)
            keys += [fact for fact in others if not key.repeats_with(begins, fact)][:1]
        history = {"shape": "versions", "key": [fact.name for fact in keys], "valid_from": begins.name}
        history |= {"valid_to": ends[0].name} if ends else {}
        rows = f"{count(profile.height, 'row')} for {count(key.distinct, key.name, 'values of ' + key.name)}"
        section.put("history", history | extra, f"{begins.name} says when a state began; {rows}")
        if begins.type == "date" and begins.says("in force|effective"):
            section.put("ties", "show", "by its name, a row counts from the morning of its date")
        return [*keys, begins, *ends, *filter(None, [recorded])]
    one_each = key is not None and key.is_unique and link in (key, None)
    if times and not (one_each and link and not times[0].says("creat|open")):
        at = min(times, key=lambda fact: fact.says("due|next|expir|birth"))
        warning = ["CHECK THIS: if a row was changed after that, it shows today's values."] * (
            one_each or at.says("creat|open")
        )
        section.put(
            "history", {"shape": "events", "at": at.name} | extra, f"each row has its own time, {at.name}", *warning
        )
        return [at, *filter(None, [recorded])]
    section.put(
        "history",
        {"shape": "static"},
        "CHECK THIS: nothing says when a row's values were set, so today's values are taken on trust",
    )
    return []


def _never_before(end: Fact, start: Fact) -> bool:
    return (end.column.spans["end"] > start.column.spans["start"]).all()


def named_as_later(profile: Profile, spared: list[Fact]) -> list[Fact]:
    later = [fact for fact in profile.facts if fact not in spared and fact.says(f"{LATER}|note|comment|remark")]
    return later if len(later) < len(profile.facts) else []


def _log_key(log: ChangeLog, key: Fact) -> Fact | None:
    others = [fact for fact in log.profile.facts if fact not in log and fact.is_full and overlap(fact, key) >= 0.5]
    return min(others, key=lambda fact: fold(fact.name) != fold(key.name), default=None)


def logs_changes_to(log: ChangeLog, profile: Profile, key: Fact) -> bool:
    fields = set(map(fold, log.field.values()))
    return _log_key(log, key) is not None and any(fold(fact.name) in fields for fact in profile.facts)


def _changes(profile: Profile, key: Fact, times: list[Fact], log: ChangeLog, section: Section) -> list[Fact]:
    created = min(times, key=lambda fact: (not fact.says("creat|open"), fact.column.spans["start"].median()))
    fields, theirs = set(map(fold, log.field.values())), _log_key(log, key)
    tracked = [fact for fact in profile.facts if fold(fact.name) in fields and fact not in (key, created)]
    source = log.profile.options.copy()
    if theirs and fold(theirs.name) != fold(key.name):
        source.put("columns", {key.name: f'"{theirs.name}"'}, "the log's own name for the key")
    for name, fact in (("at", log.at), ("field", log.field), ("old", log.old)):
        source.put(name, fact.name)
    if (log.at.column.spans["start"].diff() <= 0).all() and log.at.distinct > 1:
        source.put("newest_first", True, "its times only fall")
    history = Section(shape="changes", key=[key.name], created_at=created.name, log=source)
    history.put("tracked", [fact.name for fact in tracked], "the log has changes to these")
    rest = [fact.name for fact in profile.facts if fact not in (key, created, *tracked)]
    history.put("constant", [], *[f"Hidden until you list them here as never changing: {', '.join(rest)}"] * bool(rest))
    section.put("history", history, f"one row for each {key.name}, and {log.profile.file} logs its changes")
    return profile.facts
