"""Reads scenes and answer keys from a draft, which is a case set that has not been sealed yet."""

from collections.abc import Mapping

from casereplay.model.base import Digest
from casereplay.model.scene import Scene
from casereplay.store.blobs import read_blobs
from casereplay.store.casesets import UnsealedCaseSet
from casereplay.store.database import Store, expand


def scenes_in_draft(draft: UnsealedCaseSet) -> dict[str, Digest]:
    """Returns the name of each case's scene. It leaves out the cases carried over, whose scenes are in the store."""
    return {member.case: member.scene for member in draft.members if member.scene in draft.blobs}


def read_draft_scene(draft: UnsealedCaseSet, name: Digest) -> Scene:
    return Scene.model_validate_json(expand(draft.blobs[name]))


def read_texts(store: Store, draft_blobs: Mapping[Digest, bytes], names: set[Digest]) -> dict[Digest, str]:
    """Returns the text of each named blob, from the draft if it is there, and otherwise from the store."""
    texts = read_blobs(store, names - draft_blobs.keys())
    for name in names & draft_blobs.keys():
        texts[name] = expand(draft_blobs[name]).decode()
    return texts
