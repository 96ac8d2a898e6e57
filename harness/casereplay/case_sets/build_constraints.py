"""What a build takes from the store, beside the exports."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from casereplay.answers.keys import AnswerKey
from casereplay.answers.rulings import Rulings
from casereplay.model.base import Digest, digest_of
from casereplay.study.load import StudyFile


class KeptCase(NamedTuple):
    """A case as the version before had it."""

    scene: Digest
    key: AnswerKey
    exported: tuple[str, ...]
    held_back: bool


class BuildConstraints(NamedTuple):
    rulings: Rulings
    forgotten: frozenset[str] = frozenset()
    pinned: frozenset[str] = frozenset()
    """Ruled on, failed by some run, or added. They stay in a sample."""
    seen: frozenset[str] = frozenset()
    """Replayed by an ordinary run, or added. They cannot be held back."""
    kept: Mapping[str, KeptCase] = {}
    """They stay even once the exports have lost them."""
    due: frozenset[str] = frozenset()
    """The latest version's cases that a refresh would keep. It is only for a warning."""
    stored_groups: Callable[[Collection[str]], set[str]] = lambda _: set()
    """Gives the groups that these cases had in earlier versions."""
    held_before: Callable[[], set[str]] = set
    """Gives the cases that were held back under today's `group`. Both are read only if a build needs them. Neither
    is in the digest, since a build from unchanged inputs holds back what the last one did."""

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


def definitions_of(study: StudyFile) -> dict[str, Digest]:
    """Returns a digest of each setting that describes a case in its answer key, and so is no part of the shape."""
    cases = study.settings.cases
    given = {"group": cases.group, "exposure": cases.exposure}
    given |= {f"attributes.{name}": value for name, value in cases.attributes.items()}
    return {name: digest_of(value) for name, value in given.items() if value is not None}


def as_defined_today(key: AnswerKey, then: Mapping[str, Digest], study: StudyFile) -> AnswerKey:
    """Returns a stored key without any group, attribute or exposure that the study has since removed or redefined."""
    same = {name for name, definition in definitions_of(study).items() if then.get(name) == definition}
    attributes = {
        name: key.attributes[name] if f"attributes.{name}" in same else ""
        for name in sorted(study.settings.cases.attributes)
    }
    return key.model_copy(
        update={
            "group": key.group if "group" in same else None,
            "attributes": attributes,
            "exposure": key.exposure if "exposure" in same else None,
        }
    )
