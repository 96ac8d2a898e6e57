"""Finds the earlier case set versions in which a case saw other rows of a static table than it does now."""

from collections.abc import Iterator

from casereplay.model.base import Digest
from casereplay.model.run import Census
from casereplay.model.scene import Scene
from casereplay.store import casesets
from casereplay.store.casesets import UnsealedCaseSet
from casereplay.store.database import Store, expand


def earlier_static_columns(store: Store, draft: UnsealedCaseSet, census: Census) -> Iterator[dict[str, Digest]]:
    """Gives each earlier version's digests of the columns of those tables.

    A table that has only gained rows for new cases has not changed for any old one, so it is left out.
    """
    if not census.static_columns:
        return
    for version in range(1, casesets.last_version(store) + 1):
        earlier = casesets.caseset(store, version)
        if earlier is None or earlier.census.static_columns == census.static_columns:
            continue
        changed = _tables_changed_since(store, version, draft)
        columns = earlier.census.static_columns
        yield {where: content for where, content in columns.items() if where.partition(".")[0] in changed}


def _tables_changed_since(store: Store, version: int, draft: UnsealedCaseSet) -> set[str]:
    """The tables whose rows differ in the scene of some case that both the version and the draft have."""
    # A case that was carried over from an earlier version has no scene in the draft.
    scenes = {member.case: member.scene for member in draft.members if member.scene in draft.blobs}
    members = casesets.members(store, version).values()
    differing = [member for member in members if scenes.get(member.case, member.scene) != member.scene]
    changed: set[str] = set()
    for then in casesets.scenes(store, differing):
        now = Scene.model_validate_json(expand(draft.blobs[scenes[then.id]]))
        changed.update(name for name, chunk in now.tables.items() if then.tables.get(name) != chunk)
    return changed
