"""An export as texts, before any value has a type. Every format comes through here, so all give the same scenes."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from casereplay.model.errors import InputError
from casereplay.model.limits import SizeLimit
from casereplay.model.names import unique_names
from casereplay.model.words import listed, quoted
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings

MOST_EMPTY_CELLS = 50_000_000
"""A small file with scattered values must not become a grid that fills the memory."""
_PYTHON_ROWS = 50_000


class ReadRequest(NamedTuple):
    """What a reader is asked for."""

    path: Path
    file: str
    """The name for messages."""
    wanted: Collection[str]
    """The columns that the study names, which help to find the header."""
    settings: SourceSettings
    warn: Callable[[str], None]


@dataclass(frozen=True)
class RawTable:
    file: str
    cells: pl.DataFrame
    """Texts under the file's own headers. Empty rows are gone, and an empty cell is null."""
    origins: pl.DataFrame
    """Each row's `number`, as a spreadsheet shows it, and the `label` that goes before that."""
    decimal_hint: str | None = "."
    """The decimal mark that the format implies."""
    has_numbers: bool = True
    """The format has numbers of its own, so its hint outranks anything in its texts."""
    has_header: bool = True
    """If not, a column that no row fills is simply absent."""

    def row(self, index: int) -> str:
        label, number = self.origins.select("label", "number").row(index)
        return f"{label} {number}"


def from_report(
    file: str, header: Sequence[str], body: pl.DataFrame, first: int, end: int, warn: Callable[[str], None]
) -> RawTable:
    """For a table that is laid out for people. Its footer starts at the index `end`, and is left out."""
    if end < body.height:
        warn(f"{file}: the totals or notes from row {first + end} on are a footer, and were left out.")
        body = body.head(end)
    body = _without_repeated_header(body, header)
    names = []
    columns = []
    for name, group in groupby(zip(header, body, strict=True), key=lambda pair: pair[0].strip()):
        repeats = [column for _, column in group]
        if name and len(repeats) > 1:
            repeats = [_as_lists(repeats)]
        names += [name] * len(repeats)
        columns += repeats
    return tabulate(file, names, pl.DataFrame(columns), first)


def _without_repeated_header(body: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Empties each row that repeats the header, as one does where pages or files were joined."""
    headings = [(column, name) for column, name in zip(body.columns, header, strict=True) if name.strip()]
    if len(headings) < 2:
        return body
    repeats = body.select(pl.all_horizontal(pl.col(column).eq_missing(name) for column, name in headings)).to_series()
    return body.select(pl.when(~repeats).then(pl.all()).name.keep()) if repeats.any() else body


def _as_lists(columns: list[pl.Series]) -> pl.Series:
    """Joins neighbours that share a heading, as Jira writes a field with several values, into one JSON list."""
    rows = ([cell for cell in row if cell is not None] for row in zip(*columns, strict=True))
    return pl.Series(columns[0].name, [as_text(cells) if cells else None for cells in rows], pl.String)


def tabulate(file: str, header: Sequence[str], body: pl.DataFrame, first: int, unit: str = "row") -> RawTable:
    """Names the columns, and drops the rows and the nameless columns that hold nothing. Blank cells must be null."""
    if not header:
        raise InputError(f"{file} is empty.", "Export it again.")
    columns: dict[str, pl.Series] = {}
    for number, (given, column) in enumerate(zip(header, body.iter_columns(), strict=True), start=1):
        name = given.strip() or unique_names([*header, f"column_{number}"], key=fold)[-1]
        SizeLimit.CELL.check(len(name), f"{file}, the header of column {number}")
        check_lengths(column, name, lambda row: f"{file}, {unit} {first + row}")
        if fold(name) in columns:
            raise InputError(f"{file}: two columns are headed {quoted(name)}.", "Rename one.")
        if given.strip() or column.null_count() < len(column):
            columns[fold(name)] = column.alias(name)
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    origins = pl.DataFrame({"number": filled.arg_true().cast(pl.Int64) + first})
    origins = origins.with_columns(label=pl.lit(f"{file}, {unit}"))
    cells = pl.DataFrame(list(columns.values()))
    return RawTable(file, cells if filled.all() else cells.filter(filled), origins)


def check_lengths(cells: pl.Series, column: str, row: Callable[[int], str]) -> None:
    most = SizeLimit.CELL.most
    if (cells.str.len_bytes() > most).any():  # far quicker than counting characters
        for index in (cells.str.len_chars() > most).arg_true():
            raise SizeLimit.CELL.refusal(f"{row(index)}, column {column}")


def without_blanks(body: pl.DataFrame) -> pl.DataFrame:
    """Makes each blank cell null."""
    columns = []
    for cells in body:
        blank = ~cells.str.contains(r"^\s*\S")
        columns.append(cells.set(blank.fill_null(False), None) if blank.any() else cells)
    return pl.DataFrame(columns)


def from_rows(width: int, rows: Iterator[Sequence[str | None]]) -> pl.DataFrame:
    """A batch at a time, since Python's own texts take several times the memory."""
    schema = {str(n): pl.String for n in range(width)}
    batches = iter(lambda: list(islice(rows, _PYTHON_ROWS)), [])
    return pl.concat([pl.DataFrame(schema=schema), *(pl.DataFrame(batch, schema, orient="row") for batch in batches)])


def from_texts(file: str, header: Sequence[str], body: pl.DataFrame, first: int, unit: str = "row") -> RawTable:
    """For a format whose texts may hold any line ends."""
    SizeLimit.COLUMNS.check(len(header), file)
    texts = (column.cast(pl.String) for column in body)
    alike = [c.str.replace_all("\r\n?", "\n") if c.str.contains("\r", literal=True).any() else c for c in texts]
    return tabulate(file, header, without_blanks(pl.DataFrame(alike)), first, unit)


def from_records(file: str, records: Iterable[Mapping[str, str | None]], unit: str) -> RawTable:
    """For a format in which each row names its own columns."""
    columns: dict[str, list[str | None]] = {}
    height = given = 0
    for height, record in enumerate(records, start=1):
        given += len(record)
        if height * len(columns) > max(MOST_EMPTY_CELLS, given * 200):
            problem = f"{file}, {unit} {height}: by here it has {len(columns):,} columns, nearly all of them empty."
            raise InputError(problem, "Export it with the same fields in each record, and no ids among their names.")
        for name, text in record.items():
            cells = columns.setdefault(name, [])
            cells += [None] * (height - 1 - len(cells))
            cells.append(text)
    body = [pl.Series(str(n), c + [None] * (height - len(c)), pl.String) for n, c in enumerate(columns.values())]
    return replace(from_texts(file, list(columns), pl.DataFrame(body), 1, unit), has_header=False)


def as_text(value: object) -> str | None:
    """A typed value, as a clean CSV file would have it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if value != value else format(Decimal(repr(value)), "f").removesuffix(".0")
    if isinstance(value, Decimal):
        return format(value, "f") if abs(value.adjusted()) < 400 else str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
    return value.hex() if isinstance(value, bytes) else str(value)


def joined(pattern: str, parts: Sequence[RawTable]) -> RawTable:
    """The parts of a split export, one after another. Their columns may be in any order."""
    spellings = {fold(name): name for part in reversed(parts) for name in part.cells.columns}
    for part in parts:
        if part.has_header and (lacking := spellings.keys() - set(map(fold, part.cells.columns))):
            names = listed(quoted(spellings[name]) for name in sorted(lacking))
            problem = f"{part.file} lacks {names}, which other parts have."
            raise InputError(problem, f"Export every part with the same columns, or narrow {quoted(pattern)}.")
    frames = [pl.DataFrame([c.alias(spellings[fold(c.name)]) for c in part.cells.iter_columns()]) for part in parts]
    hints = {part.decimal_hint for part in parts}
    return RawTable(
        pattern,
        pl.concat(frames, how="diagonal"),
        pl.concat([part.origins for part in parts]),
        hints.pop() if len(hints) == 1 else None,
        all(part.has_numbers for part in parts),
    )
