"""What a build takes from the store, beside the exports."""

from collections.abc import Mapping
from typing import NamedTuple

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import Rulings
from casereplay.model.base import Digest, digest_of
from casereplay.study.load import StudyFile


class Kept(NamedTuple):
    """A case as the version before had it."""

    scene: Digest
    key: AnswerKey
    exported: tuple[str, ...]
    held_back: bool


class Memory(NamedTuple):
    rulings: Rulings
    forgotten: frozenset[str] = frozenset()
    pinned: frozenset[str] = frozenset()
    """Ruled on, failed by some run, or added. They stay in a sample."""
    seen: frozenset[str] = frozenset()
    """Replayed by an ordinary run, or added. They cannot be held back."""
    kept: Mapping[str, Kept] = {}
    """They stay even once the exports have lost them."""
    due: frozenset[str] = frozenset()
    """The latest version's cases that a refresh would keep. It is only for a warning."""

    def digest(self) -> Digest:
        return digest_of([sorted(cases) for cases in (self.forgotten, self.pinned, self.seen, self.kept)])


def shape_of(study: StudyFile) -> Digest:
    """A scene that was built under other settings than these may hold what the study now hides."""
    settings = study.settings
    tables = {
        name: table.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
        for name, table in settings.tables.items()
    }
    cases = settings.cases.model_dump(
        mode="json", exclude_defaults=True, include={"show", "files", "columns", "arrived_at", "follow_ups"}
    )
    of_keys = settings.cases.outcome.model_dump(mode="json", exclude_defaults=True, exclude={"override"})
    return digest_of([settings.timezone, cases, tables, settings.protect.canonical(), of_keys])
