"""Guesses how each other export records time."""

from casereplay.drafts.change_logs import ChangeLogGuess, logs_changes_to, put_changes
from casereplay.drafts.column_facts import BIRTH, CLOSING, ColumnFacts
from casereplay.drafts.document import DraftSection
from casereplay.drafts.profile import ExportProfile
from casereplay.drafts.time_order import is_newest_first, put_zone
from casereplay.model.words import count

_BEGINS = r"valid from|effective|in force|since|as of|updat|modif|from\b"
_ENDS = r"valid to|valid until|until|to$"
_RECORDED = r"load|record|ingest|captur|extract"
_UPDATED = "updat|modif"
_CREATED = "creat|open"


def guess_history(
    profile: ExportProfile, link: ColumnFacts | None, logs: list[ChangeLogGuess], section: DraftSection
) -> list[ColumnFacts]:
    """Drafts `history`, and returns the columns that it accounts for. A log that it uses is taken off the list."""
    first = profile.facts[0]
    times = [fact for fact in profile.facts if fact.is_time and fact.is_mostly_filled and not fact.name_matches(BIRTH)]
    key = link
    if first.is_mostly_filled and not first.is_time:
        key = first
    if key and key.distinct == profile.height and times:
        for log in logs:
            if logs_changes_to(log, profile, key):
                logs.remove(log)
                put_changes(section, profile, key, link, log)
                return profile.facts

    recorded = _recording_time(times)
    times = [fact for fact in times if fact is not recorded and not fact.name_matches(_ENDS)]
    if link and key and key.is_unique and key.name_matches("row|version|sk|surrogate|history"):
        key = link  # The first column only numbers the rows.
    used = _put_versions(profile, key, times, recorded, section)
    if not used:
        used = _put_events(key, link, times, section)
    if not used:
        why = "CHECK THIS: nothing says when a row's values were set, so today's values are taken on trust"
        section.put("history", {"shape": "static"}, why)
    elif recorded:
        section.values["history"]["recorded_at"] = recorded.name
        used.append(recorded)
    put_zone(section, profile, used)
    return used


def _put_versions(
    profile: ExportProfile,
    key: ColumnFacts | None,
    times: list[ColumnFacts],
    recorded: ColumnFacts | None,
    section: DraftSection,
) -> list[ColumnFacts]:
    """Drafts a history of versions and returns its columns, or returns none if the table has another shape."""
    starts = [fact for fact in times if fact.name_matches(_BEGINS)]
    if not starts or not key or not key.is_mostly_filled:
        return []
    # The time of an update is used only if no other column says when a version began.
    begins = min(starts, key=lambda fact: fact.name_matches(_UPDATED))
    ends = _end_of_version(profile, begins)
    if key.is_unique and not ends and not begins.name_matches(f"{_UPDATED}|in force|effective"):
        return []
    keys = [key]
    if not recorded and key.repeats_with(begins):
        second_key = _second_key(profile, key, begins)
        if second_key:
            keys.append(second_key)

    used = [*keys, begins]
    history: dict[str, object] = {"shape": "versions", "key": [fact.name for fact in keys], "valid_from": begins.name}
    if ends:
        history["valid_to"] = ends.name
        used.append(ends)
    rows = f"{count(profile.height, 'row')} for {count(key.distinct, key.name, 'values of ' + key.name)}"
    section.put("history", history, f"{begins.name} says when a state began; {rows}")
    # A table with ends is updated in place, so its order says nothing of when its rows were written.
    if not ends and is_newest_first(keys, recorded or begins):
        history["newest_first"] = True
        section.put("history", history, "The times fall from one row of a record to its next, so the newest is first.")
    if begins.type == "date" and begins.name_matches("in force|effective"):
        section.put("ties", "show", "by its name, a row counts from the morning of its date")
    return used


def _recording_time(times: list[ColumnFacts]) -> ColumnFacts | None:
    """Returns the column that says when a row was loaded, unless it is the table's only time."""
    if len(times) < 2:
        return None
    return next((fact for fact in times if fact.name_matches(_RECORDED)), None)


def _end_of_version(profile: ExportProfile, begins: ColumnFacts) -> ColumnFacts | None:
    """Returns the column that says when a version stopped being in force."""
    for fact in profile.find(_ENDS, times=True):
        if _never_before(fact, begins):
            return fact
    # In a first snapshot, no version has ended yet, so the column is empty.
    for fact in profile.find("valid (to|until)"):
        if not fact.filled:
            return fact
    return None


def _second_key(profile: ExportProfile, key: ColumnFacts, begins: ColumnFacts) -> ColumnFacts | None:
    """Returns a column that tells apart the rows which have the same key and begin at the same time."""
    for fact in profile.facts:
        if fact is key or fact.type != "text" or not fact.is_mostly_filled or fact.is_unique:
            continue
        if not key.repeats_with(begins, fact):
            return fact
    return None


def _put_events(
    key: ColumnFacts | None, link: ColumnFacts | None, times: list[ColumnFacts], section: DraftSection
) -> list[ColumnFacts]:
    """Drafts a history of events and returns its column, or returns none if the table has another shape."""
    has_one_row_each = key is not None and key.is_unique and link in (key, None)
    if not times:
        return []
    if has_one_row_each and link and not times[0].name_matches(_CREATED):
        return []
    # A due date is the last choice, and a closing time is the last but one.
    at = min(times, key=lambda fact: (fact.name_matches(r"due|\w*duedate|next|expir"), fact.name_matches(CLOSING)))
    notes = [f"each row has its own time, {at.name}"]
    if has_one_row_each or at.name_matches(_CREATED):
        notes.append("CHECK THIS: if a row was changed after that, it shows today's values.")
    section.put("history", {"shape": "events", "at": at.name}, *notes)
    return [at]


def _never_before(end: ColumnFacts, start: ColumnFacts) -> bool:
    return (end.column.spans["end"] > start.column.spans["start"]).all()
