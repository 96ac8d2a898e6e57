"""Past decisions that contradict each other: the same facts, and different outcomes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Digest
from casereplay.model.scene import Scene
from casereplay.model.words import pairs
from casereplay.model.workbook_columns import CASE
from casereplay.review.likeness import CaseSimilarity
from casereplay.review.rows import lines_of

WIDTHS = {"Set": 7, CASE: 12, "Arrived": 12, "Outcome": 18, "Notes": 36, "Request": 44, "The same facts": 70}
_MOST_SETS, _MOST_OF_AN_OUTCOME = 200, 5
_PAGE = 200
Pair = tuple[Scene, AnswerKey]
Reader = Callable[[Sequence[str]], Iterable[Pair]]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class _Doubt(NamedTuple):
    id: str
    tables: Mapping[str, Digest]
    accepted: tuple[str, ...]


def contradictions(
    cases: Sequence[str], read: Reader, likeness: CaseSimilarity, mapped: Mapper
) -> Iterator[dict[str, str]]:
    """No scene is kept, so `read` is asked again for those that need a closer look. `mapped` is as `map`."""
    for number, alike in enumerate(islice(_sets(cases, read, likeness, mapped), _MOST_SETS), start=1):
        shown = _earliest(read(alike))
        facts = likeness.facts(shown[0][0])
        said = "\n".join("\n  ".join([name, *lines_of(rows, bare=True)]) for name, rows in facts.items())
        for scene, key in shown:
            cells = [str(number), scene.id, f"{scene.local_now:%Y-%m-%d}", " or ".join(key.accepted)]
            yield dict(zip(WIDTHS, [*cells, pairs(key.reveals, "\n"), pairs(scene.request, "\n"), said], strict=True))


def _earliest(alike: Iterable[Pair]) -> list[Pair]:
    """A few of each outcome."""
    kept: dict[str, list[Pair]] = {}
    for pair in alike:
        own = sorted([*kept.get(pair[1].expected, ()), pair], key=lambda one: one[0].now)
        kept[pair[1].expected] = own[:_MOST_OF_AN_OUTCOME]
    return [pair for outcome in sorted(kept) for pair in kept[outcome]]


def _sets(cases: Sequence[str], read: Reader, likeness: CaseSimilarity, mapped: Mapper) -> Iterator[list[str]]:
    def glances(page: Sequence[str]) -> list[tuple[bytes, tuple[str, ...]]]:
        return [(likeness.glance(scene), key.accepted) for scene, key in read(page)]

    def confirmed(page: Sequence[list[str]]) -> list[list[str]]:
        found: list[list[str]] = []
        doubts = (_Doubt(scene.id, scene.tables, key.accepted) for scene, key in read(list(chain.from_iterable(page))))
        order: Sequence[str] = ()
        for ids in page:
            sets = [list(islice(doubts, len(ids)))]
            for table in (order := order or likeness.tables(sets[0][0].tables)):
                sets = [part for own in sets for part in _split(own, table, likeness)]
            found += sorted([case.id for case in own] for own in sets)
        return found

    looks: dict[bytes, list[str]] = {}
    common: dict[bytes, tuple[str, ...]] = {}
    pages = [cases[start : start + _PAGE] for start in range(0, len(cases), _PAGE)]
    for case, (look, accepted) in zip(cases, chain.from_iterable(mapped(glances, pages)), strict=True):
        looks.setdefault(look, []).append(case)
        common[look] = tuple(label for label in common.get(look, accepted) if label in accepted)
    return chain.from_iterable(mapped(confirmed, _paged(ids for look, ids in looks.items() if not common[look])))


def _paged(sets: Iterable[list[str]]) -> list[list[list[str]]]:
    """Whole sets, as many as a page of cases holds."""
    pages: list[list[list[str]]] = []
    room = 0
    for ids in sets:
        if len(ids) > room:
            pages.append([])
            room = _PAGE
        pages[-1].append(ids)
        room -= len(ids)
    return pages


def _split(cases: Iterable[_Doubt], table: str, likeness: CaseSimilarity) -> Iterator[list[_Doubt]]:
    """The parts that are alike in this table too, and have no accepted outcome in common."""
    alike: dict[bytes, list[_Doubt]] = {}
    for case in cases:
        alike.setdefault(likeness.of_chunk(case.tables[table]) if table in case.tables else b"", []).append(case)
    return (own for own in alike.values() if not set.intersection(*(set(case.accepted) for case in own)))
