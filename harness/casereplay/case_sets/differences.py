"""Says how a new case set differs from the version before it, and why."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from casereplay.model.base import Json
from casereplay.model.run import Census
from casereplay.model.words import count, listed
from casereplay.store import casesets
from casereplay.store.casesets import Member, UnsealedCaseSet
from casereplay.store.database import Store, expand

_SCENES_COMPARED = 200


@dataclass(frozen=True)
class VersionDifference:
    """What makes a build a new version."""

    account: str
    """A few sentences that say what changed, and which of the build's inputs did."""
    may_be_reread: bool
    """Cases have changed since another release built them, so its reading of the exports may have been corrected."""


def difference(store: Store, draft: UnsealedCaseSet, census: Census) -> VersionDifference | None:
    """Compares a draft with the latest version. Returns None if there is none, or if no case differs."""
    latest = casesets.caseset(store)
    if latest is None:
        return None
    before = casesets.members(store, latest.version)
    after = {member.case: member for member in draft.members}
    changes = list(_changes(store, draft, before, after))
    if not changes:
        return None
    causes = _causes(latest.census, census)
    account = " ".join([f"Since version {latest.version}, {listed(changes)}.", *causes])
    return VersionDifference(account, has_other_reader(latest.census, census))


def has_other_reader(before: Census, after: Census) -> bool:
    """Says whether two builds were made by different releases. The first release did not record its inputs."""
    return before.inputs is None or after.inputs is None or before.inputs.reader != after.inputs.reader


def _changes(
    store: Store, draft: UnsealedCaseSet, before: Mapping[str, Member], after: Mapping[str, Member]
) -> Iterator[str]:
    if joined := after.keys() - before.keys():
        yield f"{count(len(joined), 'case')} joined"
    if left := before.keys() - after.keys():
        yield f"{count(len(left), 'case')} left"
    pairs = [(before[case], after[case]) for case in before if case in after]
    if rebuilt := [(old, new) for old, new in pairs if old.scene != new.scene]:
        parts = _changed_parts(store, draft, rebuilt[:_SCENES_COMPARED])
        yield f"{count(len(rebuilt), 'scene')} changed (in {listed(parts, most=5)})"
    if answers := sum(old.answer != new.answer for old, new in pairs):
        yield f"{count(answers, 'answer key')} changed"


def _changed_parts(store: Store, draft: UnsealedCaseSet, pairs: Sequence[tuple[Member, Member]]) -> list[str]:
    """Names the request's columns, the tables and the other parts in which these pairs of scenes differ."""
    names = {member.scene for pair in pairs for member in pair}
    texts = casesets.blobs(store, names - draft.blobs.keys())
    texts |= {name: expand(draft.blobs[name]).decode() for name in names & draft.blobs.keys()}
    changed: dict[str, None] = {}
    for old, new in pairs:
        old_parts = _parts(json.loads(texts[old.scene]))
        new_parts = _parts(json.loads(texts[new.scene]))
        changed |= {name: None for name in new_parts | old_parts if old_parts.get(name) != new_parts.get(name)}
    return list(changed) or ["the order of the columns"]


def _parts(scene: dict[str, Json]) -> dict[str, Json]:
    parts = {"the time of arrival": [scene["now"], scene["timezone"]], "the follow-ups": scene.get("follow_ups")}
    for name, value in scene["request"].items():
        parts[f"request.{name}"] = [value, scene["request_columns"][name]]
    for name, chunk in scene["tables"].items():
        parts[f"the table {name}"] = chunk
    return parts


def _causes(before: Census, after: Census) -> Iterator[str]:
    old = before.inputs
    new = after.inputs
    has_other_settings = old.settings != new.settings if old and new else before.shape not in ("", after.shape)
    if has_other_settings:
        yield "The study's settings for its cases or tables have changed."

    are_exports_known = old is not None and new is not None and bool(old.exports and new.exports)
    has_other_exports = (old and old.exports, before.documents) != (new and new.exports, after.documents)
    if are_exports_known and has_other_exports:
        yield "The exports have changed."
    if has_other_reader(before, after):
        yield "Another release of casereplay built that version, and this one may read the same exports differently."
        if are_exports_known and not has_other_exports:
            yield "The exports have not changed."
        yield "The changelog lists the readings that were corrected."
