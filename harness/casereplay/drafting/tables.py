"""Guesses how each other export records time."""

from typing import NamedTuple

from casereplay.drafting.document import Section
from casereplay.drafting.links import overlap
from casereplay.drafting.profile import LATER, Fact, Profile
from casereplay.model.words import count
from casereplay.study.load import fold

_BEGINS = r"valid from|effective|in force|since|as of|updat|modif|from\b"
_ENDS = r"valid to|valid until|until|to$"
_RECORDED = r"load|record|ingest|captur|extract"


class ChangeLog(NamedTuple):
    """A file with a row for each change to a field of some other file."""

    profile: Profile
    at: Fact
    field: Fact
    old: Fact


def as_change_log(profile: Profile) -> ChangeLog | None:
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full]
    fields = [fact for fact in profile.find("field|attribute|property|column") if fact.is_full]
    olds = [fact for fact in profile.facts if fact.says(r"old|previous|from string|from value") and fact not in times]
    return ChangeLog(profile, times[0], fields[0], olds[0]) if times and fields and olds else None


def guess_history(profile: Profile, link: Fact | None, logs: list[ChangeLog], section: Section) -> list[Fact]:
    """Returns the columns that the history names. A log that it uses is taken off the list."""
    first = profile.facts[0]
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full]
    key = first if first.is_full and not first.is_time else link
    if key and key.distinct == profile.height and times:
        for log in logs:
            if logs_changes_to(log, profile, key):
                logs.remove(log)
                return _changes(profile, key, times, log, section)

    recorded = next((fact for fact in times if fact.says(_RECORDED) and len(times) > 1), None)
    times = [fact for fact in times if fact is not recorded and not fact.says(_ENDS)]
    if link and key and key.is_unique and key.says("row|version|sk|surrogate|history"):
        key = link  # The first column only numbers the rows.
    named = _versions(profile, key, times, recorded, section) or _events(key, link, times, section)
    if not named:
        why = "CHECK THIS: nothing says when a row's values were set, so today's values are taken on trust"
        section.put("history", {"shape": "static"}, why)
    elif recorded:
        section.values["history"]["recorded_at"] = recorded.name
        named.append(recorded)
    return named


def _versions(
    profile: Profile, key: Fact | None, times: list[Fact], recorded: Fact | None, section: Section
) -> list[Fact]:
    """Drafts a history of versions and returns its columns, or returns none if the table has another shape."""
    starts = [fact for fact in times if fact.says(_BEGINS)]
    if not starts or not key or not key.is_full:
        return []
    begins = min(starts, key=lambda fact: fact.says("updat|modif"))
    ends = [fact for fact in profile.find(_ENDS, times=True) if _never_before(fact, begins)][:1]
    if key.is_unique and not ends and not begins.says("updat|modif|in force|effective"):
        return []
    keys = [key]
    if not recorded and key.repeats_with(begins):  # Two rows begin at once, so something else tells them apart.
        others = [fact for fact in profile.facts if fact.type == "text" and fact.is_full and not fact.is_unique]
        keys += [fact for fact in others if fact is not key and not key.repeats_with(begins, fact)][:1]
    history = {"shape": "versions", "key": [fact.name for fact in keys], "valid_from": begins.name}
    if ends:
        history["valid_to"] = ends[0].name
    rows = f"{count(profile.height, 'row')} for {count(key.distinct, key.name, 'values of ' + key.name)}"
    section.put("history", history, f"{begins.name} says when a state began; {rows}")
    if begins.type == "date" and begins.says("in force|effective"):
        section.put("ties", "show", "by its name, a row counts from the morning of its date")
    return [*keys, begins, *ends]


def _events(key: Fact | None, link: Fact | None, times: list[Fact], section: Section) -> list[Fact]:
    """Drafts a history of events and returns its column, or returns none if the table has another shape."""
    has_one_row_each = key is not None and key.is_unique and link in (key, None)
    if not times or (has_one_row_each and link and not times[0].says("creat|open")):
        return []
    at = min(times, key=lambda fact: fact.says("due|next|expir|birth"))
    notes = [f"each row has its own time, {at.name}"]
    if has_one_row_each or at.says("creat|open"):
        notes.append("CHECK THIS: if a row was changed after that, it shows today's values.")
    section.put("history", {"shape": "events", "at": at.name}, *notes)
    return [at]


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
    created = min(times, key=lambda fact: (not fact.says("creat|open"), fact.typical_time))
    fields = set(map(fold, log.field.values()))
    theirs = _log_key(log, key)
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
    history.put("constant", [])
    if rest:
        history.put("constant", [], f"Hidden until you list them here as never changing: {', '.join(rest)}")
    section.put("history", history, f"one row for each {key.name}, and {log.profile.file} logs its changes")
    return profile.facts
