"""One export as a study reads it: its columns by the study's names, typed only when they are needed."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple, TypeVar

import polars as pl

from casereplay.model.base import strings_in
from casereplay.model.errors import InputError, Place, SourceGoneError, nearest
from casereplay.model.words import plain, quoted
from casereplay.records.cells import Role, Sheet
from casereplay.records.centuries import DateUse
from casereplay.records.exports import Exports
from casereplay.records.expressions import Expression
from casereplay.records.nulls import NO_VALUE, without
from casereplay.records.numbers import sole_decimal_mark
from casereplay.records.raw import RawTable, check_lengths
from casereplay.records.spans import StampSettings
from casereplay.records.stamps import DAY, SECOND
from casereplay.records.values import Column, TypedValues, ValueConventions
from casereplay.sql.zones.kinds import ExpressionKind
from casereplay.study.load import fold
from casereplay.study.sources import ShownSource, SourceSettings

__all__ = ["ColumnReference", "Role", "Source", "named"]

Setting = TypeVar("Setting")
_WIDER_ROLES = {Role.LINK: Role.KEY, Role.END: Role.STAMP, Role.ARRIVAL: Role.STAMP}


class ColumnReference(NamedTuple):
    """A column that a study names, and where it does."""

    name: str
    place: Place
    role: Role = Role.VALUE


def named(place: Place, given: str | Iterable[str] | None, role: Role = Role.VALUE) -> list[ColumnReference]:
    if given is None or isinstance(given, str):
        return [] if given is None else [ColumnReference(given, place, role)]
    return [
        ColumnReference(name, place / (name if isinstance(given, dict) else n), role) for n, name in enumerate(given)
    ]


def _setting(by_column: Mapping[str, Setting], name: str) -> Setting | None:
    return next((setting for column, setting in by_column.items() if fold(column) == fold(name)), None)


class Source:
    def __init__(
        self,
        exports: Exports,
        settings: SourceSettings,
        place: Place,
        names: list[ColumnReference],
        reading: StampSettings,
        raw: RawTable | None = None,
    ) -> None:
        self._named = [*names, *named(place / "types", settings.types), *named(place / "formats", settings.formats)]
        self._named += named(place / "first_year", settings.first_year)
        self.raw = raw or exports.read(settings, place, [one.name for one in self._named])
        self._exports, self._settings, self._place = exports, settings, place
        self.reading = reading
        self.protect: Callable[[str, TypedValues, pl.Series | None], TypedValues] = lambda _name, column, _rows: column
        self.height = self.raw.cells.height
        self.forgotten_rows: pl.Series | None = None
        """In the case source, it marks the rows of forgotten cases. In a table, it is not known which those are."""
        self._habits = ValueConventions(
            place=place / "source",
            reading=reading,
            day_first=settings.day_first,
            decimal=settings.decimal,
            usual_decimal=cache(self._usual_decimal),
            last_arrival=self.last_arrival,
        )
        tested = re.findall(r"'([^'\s]*)'", "\n".join(strings_in(settings.model_dump(mode="json"))))
        self._sheet = Sheet(
            [text.strip() for text in settings.missing],
            self.raw.row,
            exports.warn,
            tested,
            exports.forgotten,
            self.raw.cells.row,
        )
        self._columns: dict[str, Column] = {}
        self._inputs: dict[str, list[str]] = {}
        spellings = {fold(one.name): one.name for one in reversed(self._named)}
        for cells in self.raw.cells.iter_columns():
            name = spellings.get(fold(cells.name), cells.name.lower() if cells.name.isupper() else cells.name)
            self._add(name, cells, self._sheet, self._habits)
        for name, at, _ in self._named:
            if fold(name) not in (*self._columns, *map(fold, settings.columns)):
                known = [*self.names, *settings.columns]
                raise at.error(f"{self.raw.file} has no column {quoted(name)}.", nearest(name, known))
        for name, sql in settings.columns.items():
            self._derive(name, sql, place / "columns" / name)
        self._check_stamps()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns.values()]

    @property
    def settings(self) -> SourceSettings:
        return self._settings

    def __getitem__(self, name: str) -> Column:
        return self._columns[fold(name)]

    def restated(self, raw: RawTable) -> "Source":
        """The same source, with other cells."""
        return Source(self._exports, self._settings, self._place, self._named, self.reading, raw)

    def typed(self, names: Iterable[str], rows: pl.Series | None = None) -> dict[str, TypedValues]:
        """The columns' values as they may be stored or shown: with the study's `protect` applied."""
        return {name: self.protect(name, column, rows) for name, column in self.real(names, rows).items()}

    def real(self, names: Iterable[str], rows: pl.Series | None = None) -> dict[str, TypedValues]:
        """The unprotected values, in all rows or at these indices. There, a document's path gives way to its text."""
        if rows is None:
            return {name: self[name].typed for name in names}
        return {
            name: self._documents(name, rows) if self.has(name, Role.FILE) else self[name].at(rows) for name in names
        }

    def parts(self, name: str) -> set[str]:
        """The column and all that it is derived from, folded."""
        return {fold(name)}.union(*map(self.parts, self._inputs.get(fold(name), ())))

    def origins(self, name: str) -> set[str]:
        """Those of its parts that the export itself has."""
        return self.parts(name) - self._inputs.keys()

    def marked(self, rows: pl.Series) -> pl.Series:
        """True at these indices."""
        return pl.repeat(False, self.height, eager=True).scatter(rows, True)

    def expression(self, sql: str, place: Place, *, has_clock: bool) -> Expression:
        return Expression(sql, place, self.names, self._exports.zone, has_clock=has_clock)

    def required_spans(self, name: str, rows: pl.Series | None = None) -> pl.DataFrame:
        """The spans of a column that must be filled, in all rows or in those that `rows` marks."""
        column = self[name]
        empty = column.cells.is_null() if rows is None else column.cells.is_null() & rows
        if empty.any():
            raise column.where(empty, "should hold a time", "Fill it in: without it, the row has no place in time.")
        return column.spans

    def has(self, name: str, role: Role) -> bool:
        return role in self._roles(name)

    def _roles(self, name: str) -> set[Role]:
        roles = {one.role for one in self._named if fold(one.name) == fold(name)}
        return roles | {_WIDER_ROLES[role] for role in roles & _WIDER_ROLES.keys()}

    def _add(self, name: str, cells: pl.Series, sheet: Sheet, habits: ValueConventions) -> None:
        key = fold(name)
        settings = self._settings
        roles = self._roles(name)
        scheduled = settings.scheduled if isinstance(settings, ShownSource) else ()
        use = DateUse(
            is_stamp=Role.STAMP in roles,
            may_lie_ahead=Role.END in roles or key in map(fold, scheduled),
            first_year=_setting(settings.first_year, name),
        )
        declared = _setting(settings.types, name)
        pattern = _setting(settings.formats, name)
        column = Column(name, cells, sheet, roles, self._exports.is_protected, habits, declared, pattern, use)
        self._columns[key] = column
        if Role.ARRIVAL in roles:
            self._exports.arrivals = lambda: column.spans["start"]

    def last_arrival(self) -> int:
        """Returns the day after the last arrival. While a study is drafted, it has no arrivals yet."""
        latest = self._exports.arrivals().max()
        return DAY + (latest if isinstance(latest, int) else int(datetime.now(UTC).timestamp()) * SECOND)

    def _check_stamps(self) -> None:
        """All at once, so that a user does not mend one column only to be told of the next."""
        faults = []
        for column in self._columns.values():
            try:
                if self.has(column.name, Role.STAMP):
                    column.check_stamps()
            except InputError as fault:
                faults.append(str(fault).split("\n"))
        if faults:
            lines = [*(line for fault in faults for line in fault[:-1]), *dict.fromkeys(fault[-1] for fault in faults)]
            raise InputError("\n".join(lines))

    def _documents(self, name: str, rows: pl.Series) -> TypedValues:
        column = self[name]
        paths = column.cells.gather(rows)
        if self.forgotten_rows is not None:
            paths = paths.set(self.forgotten_rows.gather(rows).fill_null(False), None)
        known_as = {}
        if self._exports.forgotten and self.forgotten_rows is None:
            places = zip(paths, rows, strict=True)
            known_as = {
                path: f"{self.raw.row(row)}, column {column.name}: the document" for path, row in places if path
            }
        faults = {path: self._exports.path_fault(path) for path in paths.drop_nulls().unique(maintain_order=True)}
        for fault in filter(None, faults.values()):
            alike = column.cells.is_in([path for path in faults if faults[path] == fault])
            fix = "Keep documents under the study's folder, by paths from there."
            raise SourceGoneError(str(column.where(self.marked(rows) & alike, fault, fix)))
        texts = {path: self._exports.document(path, known_as.get(path)) or None for path in faults}
        return TypedValues(
            "text", paths.replace_strict(texts, default=None, return_dtype=pl.String) if texts else paths
        )

    def _derive(self, name: str, sql: str, place: Place) -> None:
        if fold(name) in self._columns:
            raise place.error(f"{self.raw.file} already has a column {quoted(name)}.", "Give the new one another name.")
        expression = self.expression(sql, place, has_clock=False)
        inputs = self.real(expression.reads)
        values = expression.values(inputs, self.height)
        self._inputs[fold(name)] = expression.reads
        cells = pl.Series([text if (text := plain(value)).strip() else None for value in values], dtype=pl.String)
        check_lengths(cells, name, self.raw.row)
        times = tuple(self[read] for read in expression.reads if self[read].type == "time")
        habits = replace(
            self._habits,
            decimal="." if any(isinstance(value, float) for value in values) else self._habits.decimal,
            in_utc=bool(times) or re.search("'(unixepoch|auto)'", sql, re.IGNORECASE) is not None,
            made_from=times + tuple(self[read] for read in expression.reads if self[read].has_months),
        )
        gives = expression.gives(inputs)
        if ExpressionKind.LOCAL in gives:
            # SQL read this from a time by the study's calendar, so any other zone would shift it a second time.
            reading = replace(habits.reading, zone=self._exports.zone)
            habits = replace(habits, reading=reading, in_utc=ExpressionKind.TIME in gives)
        self._add(name, cells, replace(self._sheet, missing=[]), habits)

    def _usual_decimal(self) -> str | None:
        if self.raw.has_numbers:
            return self.raw.decimal_hint
        samples = (
            without(self[name].trimmed.drop_nulls().head(1000), NO_VALUE).drop_nulls()
            for name in self.raw.cells.columns
        )
        marks = set(map(sole_decimal_mark, samples)) - {None}
        if len(marks) == 1:
            return marks.pop()
        return None if marks else self.raw.decimal_hint
