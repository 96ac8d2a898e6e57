"""Reads stored case sets, for `cases` and `show`. Nothing here builds or writes."""

from collections.abc import Collection, Iterator, Sequence

from pydantic import AwareDatetime, Field

from casereplay.answers.keys import AnswerKey
from casereplay.case_sets.workspace import Study
from casereplay.model.base import Frozen, Json, Row, is_empty
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import CaseSet
from casereplay.model.scene import Scene
from casereplay.model.words import quoted
from casereplay.store import casesets
from casereplay.store.casesets import Member
from casereplay.store.database import Store


class CaseSummary(Frozen):
    id: str
    arrived_at: AwareDatetime
    original: str
    expected: str
    tags: tuple[str, ...]
    arguments: dict[str, Json]
    """The agreed arguments."""
    ruling: str | None
    held_back: bool = Field(default=False, exclude_if=is_empty)
    group: str | None = Field(default=None, exclude_if=is_empty)
    """An opaque name that the cases with the same value of `cases.group` share."""
    attributes: dict[str, str] = Field(default={}, exclude_if=is_empty)
    exposure: float | None = Field(default=None, exclude_if=lambda amount: amount is None)
    """The money at stake, from `cases.exposure`."""


class SceneView(Frozen):
    id: str
    now: AwareDatetime
    request: Row
    tables: dict[str, list[Row]]
    follow_ups: tuple[str, ...] = Field(default=(), exclude_if=is_empty)


def find_caseset(store: Store, version: int | None = None) -> CaseSet:
    if found := casesets.caseset(store, version):
        return found
    if latest := casesets.caseset(store):
        raise InputError(f"There is no case set version {version}.", f"Give one from 1 to {latest.version}.")
    raise InputError("This study has no case set yet.", "Make one with `casereplay build`.")


def choose_cases(known: Sequence[str], wanted: Sequence[str], owner: str = "The case set") -> list[str]:
    """The wanted cases in order of id, or all if none is named."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    for case in sorted(set(wanted).difference(known)):
        raise InputError(f"{owner} has no case {quoted(case)}.", nearest(case, known))
    return sorted(set(wanted) or known)


def scenes_with_keys(store: Store, members: Sequence[Member]) -> Iterator[tuple[Scene, AnswerKey]]:
    for page in casesets.pages(members, 200):
        texts = casesets.blobs(store, answers := {member.answer for member in page})
        keys = {name: AnswerKey.model_validate_json(texts[name]) for name in answers}
        yield from zip(casesets.scenes(store, page), (keys[member.answer] for member in page), strict=True)


def scenes_and_keys(store: Store, version: int) -> Iterator[tuple[Scene, AnswerKey]]:
    return scenes_with_keys(store, list(casesets.members(store, version).values()))


def keys_and_cases(store: Store, version: int, among: Collection[str]) -> Iterator[tuple[AnswerKey, list[str]]]:
    """Each distinct answer key, with the cases that have it."""
    sharing: dict[str, list[str]] = {}
    for member in casesets.members(store, version).values():
        if member.case in among:
            sharing.setdefault(member.answer, []).append(member.case)
    for page in casesets.pages(list(sharing)):
        yield from (
            (AnswerKey.model_validate_json(text), sharing[name]) for name, text in casesets.blobs(store, page).items()
        )


def cases(study: Study, *, version: int | None = None) -> Iterator[CaseSummary]:
    """The cases of a version, by default the latest, with their agreed outcomes."""
    with study.open_store() as store:
        caseset = find_caseset(store, version)
        held = set(caseset.census.held_back)
        for scene, key in scenes_and_keys(store, caseset.version):
            yield CaseSummary(
                id=scene.id,
                arrived_at=scene.now,
                original=key.original,
                expected=key.expected,
                tags=key.tags,
                arguments=key.agreed_arguments(),
                ruling=key.ruling,
                held_back=scene.id in held,
                group=key.group,
                attributes=key.attributes,
                exposure=key.exposure,
            )


def scenes(study: Study, *cases: str, version: int | None = None) -> Iterator[SceneView]:
    """These cases' scenes, or all, exactly as an agent may see them."""
    with study.open_store() as store:
        members, chunks = (casesets.members(store, find_caseset(store, version).version), casesets.chunk_source(store))
        for scene in casesets.scenes(store, [members[case] for case in choose_cases(list(members), cases)]):
            tables = {name: chunks(chunk).named_rows() for name, chunk in scene.tables.items()}
            yield SceneView.model_construct(
                id=scene.id, now=scene.now, request=scene.request, tables=tables, follow_ups=scene.follow_ups
            )


def show(study: Study, case: str, *, version: int | None = None) -> SceneView:
    """One case's scene."""
    [scene] = scenes(study, case, version=version)
    return scene
