"""Identifies the study that a store belongs to."""

from casereplay.model.base import Digest, Frozen


class StudyIdentity(Frozen):
    """The name, place and settings that a study had when one of its commands wrote to the store."""

    name: str
    path: str
    """The absolute path of the study file."""
    path_from_store: str | None = None
    """The same path, relative to a store on disk. It stays the same when the two are moved together."""
    settings: Digest
    """A digest of the study's settings, by which a colleague's copy is recognised."""
