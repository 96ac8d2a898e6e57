"""Takes measures of many scenes, reading each chunk once and keeping none."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from casereplay.model.base import Scalar
from casereplay.model.scene import ChunkSource, Columns, Scene
from casereplay.scoring.failure_groups.measures import REQUEST, Field, SceneMeasure, measures_of

LETTERS = "a-zÀ-\u1fff"
"""A class that means the same to `re` and to SQLite's glob: the alphabets that put spaces between words."""
_WORD = re.compile(f"[{LETTERS}]{{3,}}")
_MOST_CELLS = 3_000_000
_MOST_SHARED = 500_000
"""A table of more characters that several scenes share is for reference, and says nothing of any one of them."""
_DAY = timedelta(days=1)

Readings: TypeAlias = dict[SceneMeasure, list[Any]]
"""A set or a number for each case. A missing number is NaN, which like NULL meets no comparison."""


class Tagged(NamedTuple):
    scene: Scene
    tags: tuple[str, ...]


class _Table:
    def __init__(self, columns: Columns, rows: Sequence[Sequence[Scalar]]) -> None:
        self.size, self.cells = len(rows), len(rows) * len(columns)
        # A case that has left the case set may lack a column, or have it under another type. It reads as empty.
        self._columns: dict[tuple[str, str], Sequence[Any]] = defaultdict(lambda: [None] * len(rows))
        self._columns.update(zip(columns.items(), zip(*rows, strict=True), strict=False))
        self._timelines: dict[Field, list[datetime]] = {}
        self._totals: dict[tuple[Field, Field], list[float]] = {}

    def measure(self, measure: SceneMeasure, scenes: Sequence[Scene]) -> list[Any]:
        """For each of the scenes that share this table."""
        if measure.kind == "age":
            times = self._timeline(measure.field)
            return [(_now(scene, measure.field) - times[-1]) / _DAY if times else math.nan for scene in scenes]
        if measure.period is None:
            return [self._timeless(measure)] * len(scenes)
        clock, length = measure.period.field, measure.period.days * _DAY
        times, nows = self._timeline(clock), [_now(scene, clock) for scene in scenes]
        spans = [(bisect_right(times, now - length), bisect_right(times, now)) for now in nows]
        if measure.kind == "count":
            return [end - start for start, end in spans]
        running = self._running_total(clock, measure.field)
        return [round(running[end] - running[start], 6) for start, end in spans]

    def _timeless(self, measure: SceneMeasure) -> object:
        if measure.kind == "count":
            return self.size
        values = self._columns[measure.field]
        if measure.kind == "highest":
            return max((value for value in values if value is not None), default=math.nan)
        if measure.kind == "total":
            return round(sum(filter(None, values)), 6)
        if measure.kind == "words":
            # Through bytes, because SQLite's lower() changes only ASCII.
            return frozenset(_WORD.findall((values[0] or "").encode(errors="replace").lower().decode()))
        # Of a number or a time, all that counts here is whether it is missing.
        return frozenset(values if measure.field.type in ("text", "boolean") else [None] * (None in values))

    def _timeline(self, field: Field) -> list[datetime]:
        if field not in self._timelines:
            self._timelines[field] = sorted(map(datetime.fromisoformat, filter(None, self._columns[field])))
        return self._timelines[field]

    def _running_total(self, clock: Field, field: Field) -> list[float]:
        if (clock, field) not in self._totals:
            rows = zip(self._columns[clock], self._columns[field], strict=True)
            dated = sorted((datetime.fromisoformat(at), amount or 0) for at, amount in rows if at)
            self._totals[clock, field] = [0, *accumulate(amount for _, amount in dated)]
        return self._totals[clock, field]


def survey(cases: Sequence[Tagged], chunks: ChunkSource) -> Readings:
    """Every measure that the newest scene's columns allow, but for tables too large to search."""
    newest = max((case.scene for case in cases), key=lambda scene: scene.now)
    layout = {REQUEST: newest.request_columns} | {
        name: chunks(digest).columns for name, digest in newest.tables.items() if not _is_reference(name, cases, chunks)
    }
    measures = [measure for table, columns in layout.items() for measure in measures_of(table, columns)]
    return read([*measures, SceneMeasure("tags")], cases, chunks, _MOST_CELLS)


def _is_reference(table: str, cases: Sequence[Tagged], chunks: ChunkSource) -> bool:
    [(commonest, scenes)] = Counter(s.tables[table] for s, _ in cases if table in s.tables).most_common(1)
    return scenes > 1 and len(chunks(commonest).text) > _MOST_SHARED


def read(
    measures: Collection[SceneMeasure], cases: Sequence[Tagged], chunks: ChunkSource, most_cells: float = math.inf
) -> Readings:
    readings: Readings = {m: [case.tags if m.kind == "tags" else None for case in cases] for m in measures}
    for name in {measure.table for measure in measures}:
        own = [(m, readings[m]) for m in measures if m.table == name and m.kind != "tags"]
        cells = 0
        for table, places in _tables(name, cases, chunks):
            if (cells := cells + table.cells) > most_cells:
                readings = {m: values for m, values in readings.items() if m.table != name}
                break
            scenes = [cases[place].scene for place in places]
            for measure, values in own:
                for place, value in zip(places, table.measure(measure, scenes), strict=True):
                    values[place] = value
    return readings


def _tables(name: str, cases: Sequence[Tagged], chunks: ChunkSource) -> Iterator[tuple[_Table, list[int]]]:
    """Each distinct content of a table, with the places of the cases that have it."""
    sharing: defaultdict[str | None, list[int]] = defaultdict(list)
    for place, (scene, _) in enumerate(cases):
        if name == REQUEST:
            yield _Table(scene.request_columns, [[scene.request[c] for c in scene.request_columns]]), [place]
        else:
            sharing[scene.tables.get(name)].append(place)
    for digest, places in sharing.items():
        chunk = chunks(digest) if digest else None
        yield _Table(chunk.columns, chunk.rows) if chunk else _Table({}, []), places


def _now(scene: Scene, clock: Field) -> datetime:
    """A date is compared with the local date of arrival, as :today is."""
    return datetime.combine(scene.local_now.date(), time()) if clock.type == "date" else scene.now
