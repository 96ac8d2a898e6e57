"""Names the version of each unlinked `versions` table, such as the policy, under which a case arrived."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime

from casereplay.model.base import Frozen

_OLDER = "(earlier)"


class PolicyVersion(Frozen):
    """One version of a table."""

    since: AwareDatetime
    name: str
    """The local date on which it began, with the time if another version began on the same day."""


def versions_until(
    now: datetime, changes: Mapping[str, Sequence[datetime]], timezone: str
) -> dict[str, tuple[PolicyVersion, ...]]:
    """Gives the versions that have begun by now, for each table that has had more than one."""
    versions = {}
    for table, instants in changes.items():
        starts = [instant.astimezone(ZoneInfo(timezone)) for instant in instants if instant <= now]
        if len(starts) < 2:
            continue
        days_differ = len({start.date() for start in starts}) == len(starts)
        layout = "%Y-%m-%d" if days_differ else "%Y-%m-%dT%H:%M:%S"
        versions[table] = tuple(PolicyVersion(since=start, name=start.strftime(layout)) for start in starts)
    return versions


def newest_of(versions: Mapping[str, Sequence[PolicyVersion]]) -> tuple[tuple[str, str], ...]:
    """Gives each table with the name of its current version."""
    return tuple((table, history[-1].name) for table, history in versions.items())


def versions_at(arrival: datetime, versions: Mapping[str, Sequence[PolicyVersion]]) -> tuple[tuple[str, str], ...]:
    """Gives each table with the name of its version at the arrival."""
    names = []
    for table, history in versions.items():
        begun = bisect_right(history, arrival, key=lambda version: version.since)
        if begun:
            names.append((table, history[begun - 1].name))
        else:
            names.append((table, _OLDER))
    return tuple(names)
