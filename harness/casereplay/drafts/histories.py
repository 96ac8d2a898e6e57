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


def guess_history(
    profile: ExportProfile, link: ColumnFacts | None, logs: list[ChangeLogGuess], section: DraftSection
) -> list[ColumnFacts]:
    """Drafts `history`, and returns the columns that it accounts for. A log that it uses is taken off the list."""
    first = profile.facts[0]
    times = [fact for fact in profile.facts if fact.is_time and fact.is_full and not fact.says(BIRTH)]
    key = first if first.is_full and not first.is_time else link
    if key and key.distinct == profile.height and times:
        for log in logs:
            if logs_changes_to(log, profile, key):
                logs.remove(log)
                put_changes(section, profile, key, link, log)
                return profile.facts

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
    put_zone(section, profile, named)
    return named


def _versions(
    profile: ExportProfile,
    key: ColumnFacts | None,
    times: list[ColumnFacts],
    recorded: ColumnFacts | None,
    section: DraftSection,
) -> list[ColumnFacts]:
    """Drafts a history of versions and returns its columns, or returns none if the table has another shape."""
    starts = [fact for fact in times if fact.says(_BEGINS)]
    if not starts or not key or not key.is_full:
        return []
    begins = min(starts, key=lambda fact: fact.says("updat|modif"))
    ends = [fact for fact in profile.find(_ENDS, times=True) if _never_before(fact, begins)][:1]
    if not ends:  # In a first snapshot, no version has ended yet.
        ends = [fact for fact in profile.find("valid (to|until)") if not fact.filled][:1]
    if key.is_unique and not ends and not begins.says("updat|modif|in force|effective"):
        return []
    keys = [key]
    if not recorded and key.repeats_with(begins):  # Two rows begin at once, so something else tells them apart.
        others = [fact for fact in profile.facts if fact.type == "text" and fact.is_full and not fact.is_unique]
        keys += [fact for fact in others if fact is not key and not key.repeats_with(begins, fact)][:1]
    history: dict[str, object] = {"shape": "versions", "key": [fact.name for fact in keys], "valid_from": begins.name}
    if ends:
        history["valid_to"] = ends[0].name
    rows = f"{count(profile.height, 'row')} for {count(key.distinct, key.name, 'values of ' + key.name)}"
    section.put("history", history, f"{begins.name} says when a state began; {rows}")
    # A table with ends is updated in place, so its order says nothing of when its rows were written.
    if not ends and is_newest_first(keys, recorded or begins):
        history["newest_first"] = True
        section.put("history", history, "The times fall from one row of a record to its next, so the newest is first.")
    if begins.type == "date" and begins.says("in force|effective"):
        section.put("ties", "show", "by its name, a row counts from the morning of its date")
    return [*keys, begins, *ends]


def _events(
    key: ColumnFacts | None, link: ColumnFacts | None, times: list[ColumnFacts], section: DraftSection
) -> list[ColumnFacts]:
    """Drafts a history of events and returns its column, or returns none if the table has another shape."""
    has_one_row_each = key is not None and key.is_unique and link in (key, None)
    if not times or (has_one_row_each and link and not times[0].says("creat|open")):
        return []
    at = min(times, key=lambda fact: (fact.says(r"due|\w*duedate|next|expir"), fact.says(CLOSING)))
    notes = [f"each row has its own time, {at.name}"]
    if has_one_row_each or at.says("creat|open"):
        notes.append("CHECK THIS: if a row was changed after that, it shows today's values.")
    section.put("history", {"shape": "events", "at": at.name}, *notes)
    return [at]


def _never_before(end: ColumnFacts, start: ColumnFacts) -> bool:
    return (end.column.spans["end"] > start.column.spans["start"]).all()
