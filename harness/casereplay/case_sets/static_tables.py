"""Finds the earlier case set versions in which a case saw other rows of a static table than it does now."""

from collections.abc import Iterator

from casereplay.case_sets.unsealed import read_draft_scene, scenes_in_draft
from casereplay.model.base import Digest
from casereplay.model.run import Census
from casereplay.store import casesets
from casereplay.store.casesets import UnsealedCaseSet
from casereplay.store.database import Store


def earlier_static_columns(store: Store, draft: UnsealedCaseSet, census: Census) -> Iterator[dict[str, Digest]]:
    """Yields, for each earlier version, the digests of the columns of the static tables that have changed since.

    A table that has only gained rows for new cases has not changed for any old one, so it is left out.
    """
    if not census.static_columns:
        return
    for version in range(1, casesets.last_version(store) + 1):
        earlier = casesets.caseset(store, version)
        if earlier is None or earlier.census.static_columns == census.static_columns:
            continue
        changed_tables = _tables_changed_since(store, version, draft)
        columns = earlier.census.static_columns
        yield {column: content for column, content in columns.items() if column.partition(".")[0] in changed_tables}


def _tables_changed_since(store: Store, version: int, draft: UnsealedCaseSet) -> set[str]:
    """Returns the tables whose rows differ in the scene of some case that both the version and the draft have."""
    new_scenes = scenes_in_draft(draft)
    in_both = [member for member in casesets.members(store, version).values() if member.case in new_scenes]
    differing = [member for member in in_both if member.scene != new_scenes[member.case]]
    changed: set[str] = set()
    for old_scene in casesets.scenes(store, differing):
        new_scene = read_draft_scene(draft, new_scenes[old_scene.id])
        changed.update(table for table, chunk in new_scene.tables.items() if old_scene.tables.get(table) != chunk)
    return changed
