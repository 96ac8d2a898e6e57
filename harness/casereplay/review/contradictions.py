"""Past decisions that contradict each other: the same facts, and different outcomes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from hashlib import sha256
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from pydantic_core import to_json

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Digest, Json
from casereplay.model.scene import ChunkSource, Columns, Scene
from casereplay.model.words import pairs
from casereplay.review.columns import CASE
from casereplay.review.rows import lines_of
from casereplay.study.load import fold

WIDTHS = {"Set": 7, CASE: 12, "Arrived": 12, "Outcome": 18, "Notes": 36, "Request": 44, "The same facts": 70}
_MOST_SETS, _MOST_OF_AN_OUTCOME = 200, 5
_PAGE = 200
Facts = Mapping[str, list[Json]]
Pair = tuple[Scene, AnswerKey]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
T = TypeVar("T")


class Likeness(Protocol):
    def glance(self, scene: Scene) -> bytes:
        """Cases that differ in this differ in their facts."""

    def closer(self, scene: Scene) -> Sequence[Callable[[Scene], bytes]]:
        """The rest of the facts of scenes such as this, the cheapest part first."""

    def facts(self, scene: Scene) -> Facts: ...


class StudyFacts:
    """Those that the study lists for the owner."""

    def __init__(self, facts: Callable[[Scene], Facts]) -> None:
        self._facts = facts

    def glance(self, scene: Scene) -> bytes:
        return _hashed(self._facts(scene))

    def closer(self, scene: Scene) -> Sequence[Callable[[Scene], bytes]]:
        return ()

    def facts(self, scene: Scene) -> Facts:
        return self._facts(scene)


class PlainFacts:
    """A scene without what merely says whose it is, and when."""

    def __init__(self, chunks: ChunkSource, ids: Collection[str]) -> None:
        self._chunks, self._is_id = chunks, lru_cache(lambda name: fold(name) in ids)
        self._of_chunk = lru_cache(maxsize=4096)(self._hashed_chunk)

    def glance(self, scene: Scene) -> bytes:
        return _hashed([self._telling(scene.request_columns, [scene.request]), list(scene.tables)])

    def closer(self, scene: Scene) -> Sequence[Callable[[Scene], bytes]]:
        tables = sorted(scene.tables, key=lambda table: len(self._chunks(scene.tables[table]).text))
        return [partial(self._of_table, table) for table in tables]

    def facts(self, scene: Scene) -> Facts:
        tables = {name: self._chunks(chunk) for name, chunk in scene.tables.items()}
        request = self._telling(scene.request_columns, [scene.request])
        return {"request": request} | {name: self._telling(c.columns, c.named_rows()) for name, c in tables.items()}

    def _of_table(self, table: str, scene: Scene) -> bytes:
        return self._of_chunk(scene.tables[table]) if table in scene.tables else b""

    def _hashed_chunk(self, name: Digest) -> bytes:
        chunk = self._chunks(name)
        return _hashed(self._telling(chunk.columns, chunk.named_rows()))

    def _telling(self, columns: Columns, rows: Iterable[Mapping[str, Json]]) -> list[Json]:
        kept = [name for name, kind in columns.items() if kind not in ("date", "time") and not self._is_id(name)]
        return [{name: row[name] for name in kept} for row in rows]


def contradictions(
    cases: Sequence[str], read: Callable[[Sequence[str]], Iterable[Pair]], likeness: Likeness, mapped: Mapper
) -> Iterator[dict[str, str]]:
    """No scene is kept, so `read` is asked again for those that need a closer look. `mapped` is as `map`."""
    for number, alike in enumerate(map(read, islice(_sets(cases, read, likeness, mapped), _MOST_SETS)), start=1):
        shown, facts = Counter[str](), ""
        for scene, key in sorted(alike, key=lambda pair: (pair[1].expected, pair[0].now)):
            facts = facts or "\n".join(
                "\n  ".join([name, *lines_of(rows, bare=True)]) for name, rows in likeness.facts(scene).items()
            )
            shown[key.expected] += 1
            if shown[key.expected] <= _MOST_OF_AN_OUTCOME:
                cells = [str(number), scene.id, f"{scene.local_now:%Y-%m-%d}", " or ".join(key.accepted)]
                yield dict(
                    zip(WIDTHS, [*cells, pairs(key.reveals, "\n"), pairs(scene.request, "\n"), facts], strict=True)
                )


def _sets(
    cases: Sequence[str], read: Callable[[Sequence[str]], Iterable[Pair]], likeness: Likeness, mapped: Mapper
) -> Iterator[list[str]]:
    def glances(page: Sequence[str]) -> list[tuple[bytes, tuple[str, ...]]]:
        return [(likeness.glance(scene), key.accepted) for scene, key in read(page)]

    def confirmed(page: Sequence[list[str]]) -> list[list[str]]:
        found, pairs_of, steps = [], iter(read(list(chain.from_iterable(page)))), None
        for ids in page:
            sets = [list(islice(pairs_of, len(ids)))]
            steps = likeness.closer(sets[0][0][0]) if steps is None else steps
            for step in steps:
                sets = [part for own in sets for part in _split(own, step)]
            found += sorted([scene.id for scene, _ in own] for own in sets)
        return found

    looks: dict[bytes, list[str]] = {}
    common: dict[bytes, tuple[str, ...]] = {}
    for case, (look, accepted) in zip(cases, chain.from_iterable(mapped(glances, _pages(cases))), strict=True):
        looks.setdefault(look, []).append(case)
        common[look] = tuple(label for label in common.get(look, accepted) if label in accepted)
    return chain.from_iterable(mapped(confirmed, _pages([ids for look, ids in looks.items() if not common[look]])))


def _pages(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _PAGE] for start in range(0, len(items), _PAGE)]


def _split(cases: Iterable[Pair], by: Callable[[Scene], bytes]) -> Iterator[list[Pair]]:
    """The parts that have no accepted outcome in common."""
    alike: dict[bytes, list[Pair]] = {}
    for pair in cases:
        alike.setdefault(by(pair[0]), []).append(pair)
    return (own for own in alike.values() if not set.intersection(*(set(key.accepted) for _, key in own)))


def _hashed(facts: Json) -> bytes:
    return sha256(to_json(facts)).digest()
