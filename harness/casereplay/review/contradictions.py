"""Past decisions that contradict each other: the same facts, and different outcomes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice

from casereplay.answers.keys import AnswerKey
from casereplay.model.base import Json, compact, digest
from casereplay.model.scene import ChunkSource, Columns, Scene
from casereplay.model.words import pairs
from casereplay.review.columns import CASE
from casereplay.review.rows import lines_of
from casereplay.study.load import fold

WIDTHS = {"Set": 7, CASE: 12, "Arrived": 12, "Outcome": 18, "Notes": 36, "Request": 44, "The same facts": 70}
_MOST_SETS, _MOST_OF_AN_OUTCOME = 200, 5
Facts = Mapping[str, list[Json]]
Pair = tuple[Scene, AnswerKey]


def plain_facts(scene: Scene, chunks: ChunkSource | None, ids: Collection[str]) -> Facts:
    """A scene without what merely says whose it is, and when. With no `chunks`, the request alone."""

    def telling(columns: Columns, rows: Iterable[Mapping[str, Json]]) -> list[Json]:
        kept = [name for name, kind in columns.items() if kind not in ("date", "time") and fold(name) not in ids]
        return [{name: row[name] for name in kept} for row in rows]

    tables = {name: chunks(chunk) for name, chunk in scene.tables.items()} if chunks else {}
    return {"request": telling(scene.request_columns, [scene.request])} | {
        n: telling(c.columns, c.named_rows()) for n, c in tables.items()
    }


def contradictions(cases: Iterable[Pair], *siftings: Callable[[Scene], Facts]) -> Iterator[dict[str, str]]:
    """Each of `siftings` tells cases apart more finely than the last, which spares most of them the slowest."""
    sets: Iterable[Iterable[Pair]] = [cases]
    for facts_of in siftings:
        sets = _split(sets, facts_of)
    for number, alike in enumerate(islice(sets, _MOST_SETS), start=1):
        shown, facts = Counter[str](), ""
        for scene, key in sorted(alike, key=lambda pair: (pair[1].expected, pair[0].now)):
            facts = facts or "\n".join(
                "\n  ".join([name, *lines_of(rows, bare=True)]) for name, rows in siftings[-1](scene).items()
            )
            shown[key.expected] += 1
            if shown[key.expected] <= _MOST_OF_AN_OUTCOME:
                cells = [str(number), scene.id, f"{scene.local_now:%Y-%m-%d}", " or ".join(key.accepted)]
                yield dict(
                    zip(WIDTHS, [*cells, pairs(key.reveals, "\n"), pairs(scene.request, "\n"), facts], strict=True)
                )


def _split(sets: Iterable[Iterable[Pair]], facts_of: Callable[[Scene], Facts]) -> Iterator[list[Pair]]:
    for cases in sets:
        alike: dict[str, list[Pair]] = {}
        for pair in cases:
            alike.setdefault(digest(compact(facts_of(pair[0]))), []).append(pair)
        for own in alike.values():
            if not set.intersection(*(set(key.accepted) for _, key in own)):
                yield own
