"""Takes measures of many scenes. It reads each chunk once, and keeps none."""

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
from casereplay.scoring.failure_groups.measures import (
    DECIMAL_PLACES,
    REQUEST,
    Field,
    Period,
    SceneMeasure,
    list_measures,
)

LETTERS = "a-zÀ-\u1fff"
"""The alphabets that put spaces between words, as a class that means the same to `re` and to SQLite's glob."""
_WORD = re.compile(f"[{LETTERS}]{{3,}}")
_MOST_CELLS = 3_000_000
_MOST_SHARED_CHARACTERS = 500_000
"""A larger table that several scenes share is reference data, and says nothing about any one of them."""
_DAY = timedelta(days=1)

Readings: TypeAlias = dict[SceneMeasure, list[Any]]
"""Holds each measure's set or number for each case. A missing number is NaN, which like NULL meets no comparison."""


class TaggedScene(NamedTuple):
    """A case's scene, with the case's tags."""

    scene: Scene
    tags: tuple[str, ...]


class _MeasuredTable:
    """The content of one table, which several scenes may share."""

    def __init__(self, columns: Columns, rows: Sequence[Sequence[Scalar]]) -> None:
        self._row_count = len(rows)
        self.cell_count = len(rows) * len(columns)
        # A case that has left the case set may lack a column, or have it under another type. It reads as empty.
        self._columns: dict[tuple[str, str], Sequence[Any]] = defaultdict(lambda: [None] * len(rows))
        values_by_column = zip(*rows, strict=True)
        self._columns.update(zip(columns.items(), values_by_column, strict=False))
        self._sorted_times: dict[Field, list[datetime]] = {}
        self._running_totals: dict[tuple[Field, Field], list[float]] = {}

    def measure(self, measure: SceneMeasure, scenes: Sequence[Scene]) -> list[Any]:
        """Gives the measure's value for each of the scenes that share this table."""
        if measure.kind == "age":
            return self._measure_age(measure.field, scenes)
        if measure.period is not None:
            return self._measure_in_period(measure, measure.period, scenes)
        return [self._measure_all_rows(measure)] * len(scenes)

    def _measure_age(self, field: Field, scenes: Sequence[Scene]) -> list[float]:
        times = self._sort_times(field)
        if not times:
            return [math.nan] * len(scenes)
        return [(_arrival(scene, field) - times[-1]) / _DAY for scene in scenes]

    def _measure_in_period(self, measure: SceneMeasure, period: Period, scenes: Sequence[Scene]) -> list[float]:
        length = period.days * _DAY
        times = self._sort_times(period.field)
        arrivals = [_arrival(scene, period.field) for scene in scenes]
        spans = [(bisect_right(times, arrival - length), bisect_right(times, arrival)) for arrival in arrivals]
        if measure.kind == "count":
            return [end - start for start, end in spans]
        totals = self._accumulate(period.field, measure.field)
        return [round(totals[end] - totals[start], DECIMAL_PLACES) for start, end in spans]

    def _measure_all_rows(self, measure: SceneMeasure) -> object:
        if measure.kind == "count":
            return self._row_count
        values = self._columns[measure.field]
        if measure.kind == "highest":
            return max((value for value in values if value is not None), default=math.nan)
        if measure.kind == "total":
            return round(sum(filter(None, values)), DECIMAL_PLACES)
        if measure.kind == "words":
            # The text goes through bytes because SQLite's lower() changes only ASCII.
            text = (values[0] or "").encode(errors="replace").lower().decode()
            return frozenset(_WORD.findall(text))
        if measure.field.type in ("text", "boolean"):
            return frozenset(values)
        # For a number or a time, all that counts here is whether it is missing.
        if None in values:
            return frozenset([None])
        return frozenset()

    def _sort_times(self, field: Field) -> list[datetime]:
        if field not in self._sorted_times:
            texts = filter(None, self._columns[field])
            self._sorted_times[field] = sorted(map(datetime.fromisoformat, texts))
        return self._sorted_times[field]

    def _accumulate(self, time_field: Field, amount_field: Field) -> list[float]:
        """Gives the running total of an amount in order of time, starting from 0."""
        key = (time_field, amount_field)
        if key not in self._running_totals:
            rows = zip(self._columns[time_field], self._columns[amount_field], strict=True)
            dated = sorted((datetime.fromisoformat(when), amount or 0) for when, amount in rows if when)
            self._running_totals[key] = [0, *accumulate(amount for _, amount in dated)]
        return self._running_totals[key]


def take_all_measures(cases: Sequence[TaggedScene], chunks: ChunkSource) -> Readings:
    """Takes every measure that the newest scene's columns allow, except of tables that are too large to search."""
    newest = max((case.scene for case in cases), key=lambda scene: scene.now)
    columns_by_table = {REQUEST: newest.request_columns}
    for table, digest in newest.tables.items():
        if not _is_reference_data(table, cases, chunks):
            columns_by_table[table] = chunks(digest).columns

    measures: list[SceneMeasure] = []
    for table, columns in columns_by_table.items():
        measures.extend(list_measures(table, columns))
    measures.append(SceneMeasure("tags"))
    return take_measures(measures, cases, chunks, most_cells=_MOST_CELLS)


def _is_reference_data(table: str, cases: Sequence[TaggedScene], chunks: ChunkSource) -> bool:
    digests = Counter(case.scene.tables[table] for case in cases if table in case.scene.tables)
    commonest, scene_count = digests.most_common(1)[0]
    return scene_count > 1 and len(chunks(commonest).text) > _MOST_SHARED_CHARACTERS


def take_measures(
    measures: Collection[SceneMeasure],
    cases: Sequence[TaggedScene],
    chunks: ChunkSource,
    *,
    most_cells: float = math.inf,
) -> Readings:
    """Takes these measures of each case. It leaves out a table whose distinct contents exceed `most_cells` in all."""
    readings: Readings = {}
    for measure in measures:
        if measure.kind == "tags":
            readings[measure] = [case.tags for case in cases]
        else:
            readings[measure] = [None] * len(cases)

    for name in {measure.table for measure in measures}:
        to_fill = [
            (measure, readings[measure]) for measure in measures if measure.table == name and measure.kind != "tags"
        ]
        cell_count = 0
        for table, positions in _read_tables(name, cases, chunks):
            cell_count += table.cell_count
            if cell_count > most_cells:
                readings = {measure: values for measure, values in readings.items() if measure.table != name}
                break
            scenes = [cases[position].scene for position in positions]
            for measure, values in to_fill:
                for position, value in zip(positions, table.measure(measure, scenes), strict=True):
                    values[position] = value
    return readings


def _read_tables(
    name: str, cases: Sequence[TaggedScene], chunks: ChunkSource
) -> Iterator[tuple[_MeasuredTable, list[int]]]:
    """Yields each distinct content of a table, with the positions of the cases that have it."""
    if name == REQUEST:
        for position, (scene, _) in enumerate(cases):
            row = [scene.request[column] for column in scene.request_columns]
            yield _MeasuredTable(scene.request_columns, [row]), [position]
        return

    positions_by_digest: defaultdict[str | None, list[int]] = defaultdict(list)
    for position, case in enumerate(cases):
        positions_by_digest[case.scene.tables.get(name)].append(position)
    for digest, positions in positions_by_digest.items():
        if digest:
            chunk = chunks(digest)
            yield _MeasuredTable(chunk.columns, chunk.rows), positions
        else:
            yield _MeasuredTable({}, []), positions


def _arrival(scene: Scene, field: Field) -> datetime:
    """Gives the moment that a field is compared with. For a date it is the local date of arrival, as `:today` is."""
    if field.type == "date":
        return datetime.combine(scene.local_now.date(), time())
    return scene.now
