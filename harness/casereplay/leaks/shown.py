"""Everything that an agent is shown, laid out with a value for each case of a sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from casereplay.leaks import names
from casereplay.leaks.followups import FOLLOW_UPS, follow_up_texts, follow_ups_fix
from casereplay.leaks.predictors import commonest
from casereplay.leaks.surfaces import REQUEST, ShownTable
from casereplay.leaks.write_times import WriteTime, column_timing, row_count_timing
from casereplay.model.words import yaml_text
from casereplay.records.history import RebuiltHistory
from casereplay.records.source import Role
from casereplay.records.stamps import DAY
from casereplay.records.values import TypedValues
from casereplay.study.links import CASE, targets
from casereplay.study.load import fold

MOST_ROWS = 20
"""How many of a case's rows in one table are read, counting back from the last."""
_FEW_VALUES = 20
_FIRST_PERSON = r"(?i)\b(?:i|my|me|please)\b|\?"


class ShownKind(Enum):
    CASE_ID = auto()
    ROW_COUNT = auto()
    NUMBER = auto()
    DATE = auto()
    CODE = auto()
    PARTY = auto()
    """The id or the name of a customer or an account."""
    CUSTOMER_TEXT = auto()
    """A message or a document."""
    OFFICE_TEXT = auto()
    """Any other prose, such as a note."""


@dataclass(frozen=True)
class ShownValue:
    """One thing that scenes show: a column, a table's number of rows, the case id or the follow-ups."""

    where: str
    kind: ShownKind
    timing: WriteTime
    values: pl.Series
    """Each case's value. In a table, it is that of the last row. A date is its distance from the arrival, in days."""
    fix: str
    """A sentence that says how to stop showing it."""
    column: str = ""
    table: str = ""
    every_row: pl.Series | None = None
    """For a table's text column, a list of the values in each case's rows."""
    has_row: pl.Series | None = None
    """For a table's column, whether each case has any row."""
    arrivals: pl.Series | None = None
    """For the case id, when each case arrived."""


def case_id(past: RebuiltHistory, sample: pl.Series) -> ShownValue:
    column = yaml_text(past.study.settings.cases.id)
    fix = f"Give the cases ids that say nothing, such as a running number, in place of those in the column {column}."
    cases = past.cases.rows.select("id", "arrival")[sample]
    return ShownValue("case.id", ShownKind.CASE_ID, WriteTime.CASE_FILE, cases["id"], fix, arrivals=cases["arrival"])


def follow_ups(past: RebuiltHistory, sample: pl.Series) -> ShownValue:
    texts = follow_up_texts(past).gather(sample)
    return ShownValue(
        f"{REQUEST}.{FOLLOW_UPS}", ShownKind.CUSTOMER_TEXT, WriteTime.AFTER_ARRIVAL, texts, follow_ups_fix(past)
    )


def shown_in(surface: ShownTable, sample: pl.Series) -> Iterator[ShownValue]:
    """`sample` has the positions of the cases that are screened, in order."""
    pieces = _pieces_of_cases(surface, sample)
    last_piece = pieces.list.last()
    has_row = None
    if surface.views is not None:
        has_row = last_piece.is_not_null()
        sizes = surface.views.sizes.gather(surface.views.of_case.gather(sample))
        yield ShownValue(
            surface.name, ShownKind.ROW_COUNT, row_count_timing(surface), sizes, surface.how_to_date_rows()
        )
    for name, column in surface.values.items():
        values = column.values.gather(last_piece)
        kind = _kind(surface, name, TypedValues(column.type, values))
        every_row = None
        if kind is ShownKind.DATE:
            values = _days_from_arrival(values, surface.past.cases.rows["arrival"].gather(sample))
        elif column.type == "text" and (pieces.list.len() > 1).any():
            every_row = _gather_lists(column.values, pieces)
        yield ShownValue(
            where=f"{surface.name}.{name}",
            kind=kind,
            timing=column_timing(surface, name),
            values=values,
            fix=f"{surface.how_to_hide(name)}.",
            column=name,
            table=surface.name,
            every_row=every_row,
            has_row=has_row,
        )


def _pieces_of_cases(surface: ShownTable, sample: pl.Series) -> pl.Series:
    """For each case, a list of the pieces that bear its id, or else of the last ones that its link finds."""
    cases = sample.to_frame("case")
    views = surface.views
    pairs = cases.with_columns(piece="case")
    if surface.own_rows is not None and surface.own_rows.height:
        pairs = surface.own_rows
    elif views is not None:
        wanted = cases.with_columns(view=views.of_case.gather(sample))
        pairs = surface.last_rows(wanted["view"], MOST_ROWS).join(wanted, on="view")
    lists = pairs.group_by("case").agg(pl.col("piece").sort().tail(MOST_ROWS))
    return cases.join(lists, on="case", how="left", maintain_order="left")["piece"]


def _gather_lists(values: pl.Series, positions: pl.Series) -> pl.Series:
    flat = positions.to_frame("position").with_row_index("case").explode("position")
    flat = flat.with_columns(value=values.gather(flat["position"]))
    return flat.group_by("case", maintain_order=True).agg(pl.col("value").drop_nulls())["value"]


def _days_from_arrival(stamps: pl.Series, arrivals: pl.Series) -> pl.Series:
    days = stamps.cast(pl.String).str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
    return days - arrivals // DAY


def _kind(surface: ShownTable, name: str, column: TypedValues) -> ShownKind:
    if column.type in ("date", "time"):
        return ShownKind.DATE
    if column.type == "boolean":
        return ShownKind.CODE
    if surface.source.has(name, Role.FILE):
        return ShownKind.CUSTOMER_TEXT
    if column.type != "text":
        return (
            ShownKind.PARTY
            if column.type == "integer" and _is_party(surface, name, column.values)
            else ShownKind.NUMBER
        )
    if surface.views is None and names.speaks_of_a_message(name) and not names.speaks_of_afterwards(name):
        return ShownKind.CUSTOMER_TEXT
    if _is_prose(column.values):
        return ShownKind.CUSTOMER_TEXT if _is_by_the_customer(surface, name, column.values) else ShownKind.OFFICE_TEXT
    return ShownKind.PARTY if _is_party(surface, name, column.values) else ShownKind.CODE


def _is_prose(texts: pl.Series) -> bool:
    filled = texts.drop_nulls()
    is_long = (filled.str.count_matches(r"\p{L}{2,}") >= 3) | (filled.str.count_matches(r"\p{Han}") >= 5)
    is_path_or_code = filled.str.contains(r"^[[:graph:]]+$")  # ASCII with no space, as in scans/paid/17.pdf
    return (is_long & ~is_path_or_code).sum() * 2 > len(filled)


def _is_by_the_customer(surface: ShownTable, name: str, texts: pl.Series) -> bool:
    """The text is mostly in the first person, or it is varied and is the only prose in the request."""
    if texts.str.contains(_FIRST_PERSON).sum() * 2 > texts.count():
        return True
    if surface.views is not None or texts.n_unique() <= _FEW_VALUES:
        return False
    others = (column for other, column in surface.values.items() if other != name and column.type == "text")
    return not any(_is_prose(column.values.head(1000)) for column in others)


def _is_party(surface: ShownTable, name: str, values: pl.Series) -> bool:
    """A customer's cases often end alike, so a customer's id must not be taken for a code. No id is common."""
    tables = surface.past.study.settings.tables
    owner = CASE if surface.views is None else surface.name
    linked = [target for table in tables.values() for other, target in targets(table).values() if other == owner]
    keys = [*linked, *getattr(surface.settings, "link", ())]
    is_named = fold(name) in map(fold, keys) or (names.speaks_of_a_party(name) and not values.dtype.is_numeric())
    in_commonest = values.is_in(commonest(values, 5).implode()).sum()
    return is_named and in_commonest * 2 < values.count()
