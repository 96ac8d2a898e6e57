"""Drafts the keys under `columns`, for an arrival or an id that an export spreads over two columns."""

import re

import polars as pl

from casereplay.drafts.column_facts import IDS, ColumnFacts, words
from casereplay.drafts.document import DraftSection
from casereplay.drafts.profile import ExportProfile
from casereplay.model.errors import InputError

_CLOCK = r"^\d\d?:\d\d"
_DATE_OR_TIME_WORDS = r"date|day|dt|time|tm|clock|\bof\b|\s"
_LEAST_SHARE_IDENTIFIED = 0.95


def time_of_day_column(profile: ExportProfile, date: ColumnFacts) -> ColumnFacts | None:
    """Returns the column with a date's time of day, such as `Call Time` for `Call Date`."""
    if date.type != "date":
        return None
    subject = re.sub(_DATE_OR_TIME_WORDS, "", words(date.name))
    for fact in profile.facts:
        has_same_subject = re.sub(_DATE_OR_TIME_WORDS, "", words(fact.name)) == subject
        if has_same_subject and fact.filled >= date.filled and fact.column.distinct.str.contains(_CLOCK).all():
            return fact
    return None


def rest_of_id(profile: ExportProfile, key: ColumnFacts, arrival: ColumnFacts) -> ColumnFacts | None:
    """Returns the column that best tells apart the rows of one key, if it does so for nearly all of them.

    An agent sees the id, so only the arrival or a number such as `line_no` may be part of it.
    """
    numbers = [fact for fact in profile.facts if fact.could_be_id and fact.name_matches(rf"{IDS}|seq|line$")]

    def count_pairs(other: ColumnFacts) -> int:
        both = pl.DataFrame({"key": key.column.trimmed, "other": other.column.trimmed})
        return both.drop_nulls().n_unique()

    best = max([arrival, *numbers], key=count_pairs)
    if count_pairs(best) < _LEAST_SHARE_IDENTIFIED * profile.height:
        return None
    return best


def put_derived(section: DraftSection, profile: ExportProfile, name: str, sql: str, why: str) -> ColumnFacts | None:
    """Drafts a column from SQL, and returns it. It drafts nothing if a build could not read it."""
    while profile.column(name):
        name = f"full_{name}"
    columns = {**section.values.get("columns", {}), name: sql}
    try:
        column = profile.open(columns=columns)[name]
        column_type = column.typed.type
    except InputError:
        return None
    section.add_entry("columns", name, sql, why)
    return ColumnFacts(name, column_type, column)
