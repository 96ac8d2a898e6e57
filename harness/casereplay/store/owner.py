"""What a store records about the study that it belongs to."""

from casereplay.model.base import Digest, Frozen


class StudyIdentity(Frozen):
    """A study as one of its commands found it."""

    name: str
    path: str
    """The absolute path of the study file."""
    path_from_store: str | None = None
    """The same path, relative to a store on disk. It stays the same when the two are moved together."""
    settings: Digest
    """A digest of the study's settings, by which a colleague's copy is recognised."""
