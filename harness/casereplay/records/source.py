"""One export as a study reads it: its columns by the study's names, typed only when they are needed."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from casereplay.model.errors import Place, nearest
from casereplay.model.words import plain, quoted
from casereplay.records.delimited import read_delimited
from casereplay.records.expressions import Expression
from casereplay.records.numbers import sole_decimal_mark
from casereplay.records.raw import RawTable
from casereplay.records.spans import Reading
from casereplay.records.values import Column, Habits, Typed
from casereplay.study.load import fold
from casereplay.study.settings import SourceSettings

Named = list[tuple[str, Place]]
"""Columns that a study names, each with the place where it does."""


class Exports:
    """The files of one study. A file that several parts of it name is read once."""

    def __init__(self, folder: Path, zone: str) -> None:
        self.zone = zone
        self.warnings: dict[str, None] = {}
        self._folder = folder
        self._read: dict[tuple[str, str | None], RawTable] = {}

    def warn(self, warning: str) -> None:
        self.warnings[warning] = None

    def read(self, settings: SourceSettings, place: Place, wanted: Collection[str]) -> RawTable:
        key = settings.source, settings.encoding
        if key not in self._read:
            path = self._folder / settings.source
            try:
                self._read[key] = read_delimited(path, settings.source, wanted, settings.encoding)
            except OSError as fault:
                near = [file.name for file in path.parent.glob("*") if file.is_file()]
                mend = nearest(path.name, sorted(near)) if near and not path.exists() else ""
                raise (place / "source").error(
                    f"{quoted(settings.source)} cannot be read: {fault.strerror}.",
                    f"{mend} The path is relative to the study file.".strip(),
                ) from None
            for warning in self._read[key].warnings:
                self.warn(warning)
        return self._read[key]


class Source:
    def __init__(
        self,
        exports: Exports,
        settings: SourceSettings,
        place: Place,
        named: Named,
        keys: Iterable[str],
        reading: Reading,
    ) -> None:
        """`keys` are the ids, keys and link columns, which are always text."""
        named = named + [(name, place / key / name) for key in ("types", "formats") for name in getattr(settings, key)]
        self._raw = raw = exports.read(settings, place, [name for name, _ in named])
        self._settings, self._place, self._zone = settings, place, exports.zone
        self._keys = set(map(fold, keys))
        self._habits = Habits(
            place / "source",
            reading,
            [text.strip() for text in settings.missing],
            settings.day_first,
            settings.decimal,
            cache(self._usual_decimal),
            raw.row,
            exports.warn,
        )
        self.reading = reading
        self.height = raw.cells.height
        self._columns: dict[str, Column] = {}
        self._inputs: dict[str, list[str]] = {}
        spellings = {fold(name): name for name, _ in reversed(named)}
        for cells in raw.cells.iter_columns():
            name = spellings.get(fold(cells.name), cells.name.lower() if cells.name.isupper() else cells.name)
            self._add(name, cells, self._habits)
        for name, at in named:
            if fold(name) not in (*self._columns, *map(fold, settings.columns)):
                known = [*self.names, *settings.columns]
                raise at.error(f"{raw.file} has no column {quoted(name)}.", nearest(name, known))
        for name, sql in settings.columns.items():
            self._derive(name, sql, place / "columns" / name)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns.values()]

    def __getitem__(self, name: str) -> Column:
        return self._columns[fold(name)]

    def typed(self, names: Iterable[str], rows: pl.Series | None = None) -> dict[str, Typed]:
        """The columns' values, in all rows or at these indices."""
        whole = {name: self[name].typed for name in names}
        return whole if rows is None else {name: Typed(c.type, c.values.gather(rows)) for name, c in whole.items()}

    def parts(self, name: str) -> set[str]:
        """The column and all that it is derived from, folded."""
        return {fold(name)}.union(*map(self.parts, self._inputs.get(fold(name), ())))

    def marked(self, rows: pl.Series) -> pl.Series:
        """True at these indices."""
        return pl.repeat(False, self.height, eager=True).scatter(rows, True)

    def expression(self, sql: str, place: Place, *, has_clock: bool) -> Expression:
        return Expression(sql, place, self.names, self._zone, has_clock=has_clock)

    def required_spans(self, name: str, rows: pl.Series | None = None) -> pl.DataFrame:
        """The spans of a column that must be filled, in all rows or in those that `rows` marks."""
        column = self[name]
        empty = column.cells.is_null() if rows is None else column.cells.is_null() & rows
        if empty.any():
            raise column.where(empty, "should hold a time", "Fill it in: without it, the row has no place in time.")
        return column.spans

    def _add(self, name: str, cells: pl.Series, habits: Habits) -> None:
        key, settings = fold(name), self._settings
        declared = next((kind for column, kind in settings.types.items() if fold(column) == key), None)
        pattern = next((form for column, form in settings.formats.items() if fold(column) == key), None)
        if key in self._keys:
            cells, declared = cells.str.strip_chars(), "text"
        self._columns[key] = Column(name, cells, habits, declared, pattern)

    def _derive(self, name: str, sql: str, place: Place) -> None:
        if fold(name) in self._columns:
            raise place.error(
                f"{self._raw.file} already has a column {quoted(name)}.", "Give the new one another name."
            )
        expression = self.expression(sql, place, has_clock=False)
        values = expression.values(self.typed(expression.reads), self.height)
        self._inputs[fold(name)] = expression.reads
        cells = pl.Series([text if (text := plain(value)).strip() else None for value in values], dtype=pl.String)
        computed = any(isinstance(value, float) for value in values)
        times = tuple(self[read] for read in expression.reads if self[read].typed.type == "time")
        habits = replace(
            self._habits,
            missing=[],
            decimal="." if computed else self._habits.decimal,
            in_utc=bool(times) or re.search("'(unixepoch|auto)'", sql, re.IGNORECASE) is not None,
            made_from=times,
        )
        self._add(name, cells, habits)

    def _usual_decimal(self) -> str | None:
        samples = (self[name].trimmed.drop_nulls().head(1000) for name in self._raw.cells.columns)
        marks = set(map(sole_decimal_mark, samples)) - {None}
        if len(marks) == 1:
            return marks.pop()
        return None if marks else self._raw.decimal_hint
