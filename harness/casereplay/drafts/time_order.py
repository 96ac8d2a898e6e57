"""Drafts `timezone` and `newest_first`, which depend on the columns that place an export's rows in time."""

from collections.abc import Sequence

import polars as pl

from casereplay.drafts.column_facts import ColumnFacts
from casereplay.drafts.document import DraftSection
from casereplay.drafts.profile import DRAFT, ExportProfile
from casereplay.model.errors import InputError
from casereplay.model.words import listed
from casereplay.records.history_shapes.order import is_oldest_first
from casereplay.records.source import Role, named
from casereplay.records.utc_stamps import check_zone


def put_zone(section: DraftSection, profile: ExportProfile, stamps: Sequence[ColumnFacts]) -> None:
    """Drafts `timezone: UTC` if all these times look like UTC. If only some do, the build asks for the zone."""
    times = [fact for fact in stamps if fact.type == "time" and not fact.read_error]
    if times and all(fact in profile.facts and _looks_like_utc(profile, fact) for fact in times):
        why = f"{listed(fact.name for fact in times)} would usually be written in UTC, to judge by the column names"
        profile.put_guess(section, "timezone", "UTC", why)


def _looks_like_utc(profile: ExportProfile, stamp: ColumnFacts) -> bool:
    """Says whether a build would ask for this column's zone, which it does if the times seem to be in UTC."""
    source = profile.open(named(DRAFT, stamp.name, Role.STAMP))
    try:
        check_zone(source, DRAFT)
    except InputError:
        return True
    return False


def is_newest_first(keys: Sequence[ColumnFacts], time: ColumnFacts) -> bool:
    """Says whether the file has each record's rows from new to old."""
    records = pl.DataFrame({f"key{number}": key.column.trimmed for number, key in enumerate(keys)})
    starts = time.column.spans["start"]
    return is_oldest_first(records.reverse(), starts.reverse()) and not is_oldest_first(records, starts)


def put_order(section: DraftSection, keys: Sequence[ColumnFacts], time: ColumnFacts) -> None:
    """Drafts `newest_first`, if the file has each record's rows from new to old."""
    if is_newest_first(keys, time):
        section.put("newest_first", True, f"{time.name} falls from one row of a record to its next")
