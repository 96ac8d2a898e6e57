"""This module prepares the screen's input: everything that an agent is shown, with a value for each sampled case.

In each function, `sample` has the positions of the cases that are screened, in order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from casereplay.leaks import column_names
from casereplay.leaks.follow_ups import FOLLOW_UPS, follow_up_texts, how_to_fix_follow_ups
from casereplay.leaks.predictors import commonest
from casereplay.leaks.shown_tables import REQUEST, ShownTable, fold_names
from casereplay.leaks.write_times import WriteTime, write_time_of_column, write_time_of_rows
from casereplay.model.words import yaml_text
from casereplay.records.history import RebuiltHistory
from casereplay.records.source import Role
from casereplay.records.stamps import DAY
from casereplay.records.values import TypedValues
from casereplay.study.links import CASE, targets
from casereplay.study.load import fold

MOST_ROWS = 20
"""The screen reads this many of a case's rows in one table, counting back from the last."""
_MOST_STOCK_TEXTS = 20
_FEWEST_WORDS_IN_PROSE = 3
_FEWEST_HAN_CHARACTERS_IN_PROSE = 5
_TEXTS_TESTED_FOR_PROSE = 1000
_COMMONEST_VALUES_COUNTED = 5
_FIRST_PERSON = r"(?i)\b(?:i|my|me|please)\b|\?"
_PATH_OR_CODE = r"^[[:graph:]]+$"
"""Matches ASCII text with no space, such as scans/paid/17.pdf."""


class ShownKind(Enum):
    """Says what a shown value is, which decides the forms in which the screen tries it."""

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
    """Holds one thing that scenes show: a column, a table's number of rows, the case id or the follow-ups."""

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


def shown_case_id(past: RebuiltHistory, sample: pl.Series) -> ShownValue:
    """Returns the ids of the cases, which an agent sees too."""
    column = yaml_text(past.study.settings.cases.id)
    cases = past.cases.rows.select("id", "arrival")[sample]
    return ShownValue(
        where="case.id",
        kind=ShownKind.CASE_ID,
        timing=WriteTime.CASE_FILE,
        values=cases["id"],
        fix=f"Give the cases ids that say nothing, such as a running number, in place of those in the column {column}.",
        arrivals=cases["arrival"],
    )


def shown_follow_ups(past: RebuiltHistory, sample: pl.Series) -> ShownValue:
    """Returns the customer's later messages, as one text for each case."""
    return ShownValue(
        where=f"{REQUEST}.{FOLLOW_UPS}",
        kind=ShownKind.CUSTOMER_TEXT,
        timing=WriteTime.AFTER_ARRIVAL,
        values=follow_up_texts(past).gather(sample),
        fix=how_to_fix_follow_ups(past),
    )


def shown_in_table(table: ShownTable, sample: pl.Series) -> Iterator[ShownValue]:
    """Yields the table's number of rows, unless it is the request, and then each of its shown columns."""
    pieces = _pieces_of_cases(table, sample)
    last_piece = pieces.list.last()
    has_row = None
    if table.views is not None:
        has_row = last_piece.is_not_null()
        yield ShownValue(
            where=table.name,
            kind=ShownKind.ROW_COUNT,
            timing=write_time_of_rows(table),
            values=table.views.sizes.gather(table.views.of_case.gather(sample)),
            fix=table.how_to_date_rows(),
        )
    for name, column in table.values.items():
        values = column.values.gather(last_piece)
        kind = _kind_of_column(table, name, TypedValues(column.type, values))
        every_row = None
        if kind is ShownKind.DATE:
            values = _days_from_arrival(values, table.past.cases.rows["arrival"].gather(sample))
        elif column.type == "text" and (pieces.list.len() > 1).any():
            every_row = _gather_lists(column.values, pieces)
        yield ShownValue(
            where=f"{table.name}.{name}",
            kind=kind,
            timing=write_time_of_column(table, name),
            values=values,
            fix=f"{table.how_to_hide(name)}.",
            column=name,
            table=table.name,
            every_row=every_row,
            has_row=has_row,
        )


def _pieces_of_cases(table: ShownTable, sample: pl.Series) -> pl.Series:
    """Returns a list for each case: the pieces that bear its id, or else the last ones that its link finds."""
    cases = sample.to_frame("case")
    if table.views is None:
        pairs = cases.with_columns(piece="case")
    elif table.has_own_rows:
        pairs = table.rows_about_cases
    else:
        view_of_case = cases.with_columns(view=table.views.of_case.gather(sample))
        pairs = table.last_pieces(view_of_case["view"], most=MOST_ROWS).join(view_of_case, on="view")
    lists = pairs.group_by("case").agg(pl.col("piece").sort().tail(MOST_ROWS))
    return cases.join(lists, on="case", how="left", maintain_order="left")["piece"]


def _gather_lists(values: pl.Series, positions: pl.Series) -> pl.Series:
    """Turns each list of positions into a list of the filled values at those positions."""
    flat = positions.to_frame("position").with_row_index("case").explode("position")
    flat = flat.with_columns(value=values.gather(flat["position"]))
    return flat.group_by("case", maintain_order=True).agg(pl.col("value").drop_nulls())["value"]


def _days_from_arrival(times: pl.Series, arrivals: pl.Series) -> pl.Series:
    dates = times.cast(pl.String).str.head(len("YYYY-MM-DD")).str.to_date("%Y-%m-%d", strict=False)
    return dates.cast(pl.Int64) - arrivals // DAY


def _kind_of_column(table: ShownTable, name: str, column: TypedValues) -> ShownKind:
    if column.type in ("date", "time"):
        return ShownKind.DATE
    if column.type == "boolean":
        return ShownKind.CODE
    if table.source.has(name, Role.FILE):
        return ShownKind.CUSTOMER_TEXT
    if column.type == "text":
        return _kind_of_text(table, name, column.values)
    if column.type == "integer" and _is_party(table, name, column.values):
        return ShownKind.PARTY
    return ShownKind.NUMBER


def _kind_of_text(table: ShownTable, name: str, texts: pl.Series) -> ShownKind:
    if table.is_request and column_names.suggests_message(name) and not column_names.suggests_result(name):
        return ShownKind.CUSTOMER_TEXT
    if _is_prose(texts):
        if _is_by_the_customer(table, name, texts):
            return ShownKind.CUSTOMER_TEXT
        return ShownKind.OFFICE_TEXT
    if _is_party(table, name, texts):
        return ShownKind.PARTY
    return ShownKind.CODE


def _is_prose(texts: pl.Series) -> bool:
    """Says whether most of the filled texts have several words."""
    filled = texts.drop_nulls()
    has_words = filled.str.count_matches(r"\p{L}{2,}") >= _FEWEST_WORDS_IN_PROSE
    has_han_characters = filled.str.count_matches(r"\p{Han}") >= _FEWEST_HAN_CHARACTERS_IN_PROSE
    is_prose = (has_words | has_han_characters) & ~filled.str.contains(_PATH_OR_CODE)
    return is_prose.sum() > len(filled) / 2


def _is_by_the_customer(table: ShownTable, name: str, texts: pl.Series) -> bool:
    """Says whether the texts are mostly in the first person, or are varied and are the only prose in the request."""
    if texts.str.contains(_FIRST_PERSON).sum() > texts.count() / 2:
        return True
    if not table.is_request or texts.n_unique() <= _MOST_STOCK_TEXTS:
        return False
    for other_name, other in table.values.items():
        if other_name != name and other.type == "text" and _is_prose(other.values.head(_TEXTS_TESTED_FOR_PROSE)):
            return False
    return True


def _is_party(table: ShownTable, name: str, values: pl.Series) -> bool:
    """Says whether the column identifies a customer or an account.

    A customer's cases often end alike, so a customer's id must not be taken for a code. The two differ in that a
    code's commonest values cover most of the cases.
    """
    is_link_key = fold(name) in _link_keys(table)
    has_party_name = column_names.suggests_party(name) and not values.dtype.is_numeric()
    common_values = commonest(values, _COMMONEST_VALUES_COUNTED)
    cases_with_common_value = values.is_in(common_values.implode()).sum()
    return (is_link_key or has_party_name) and cases_with_common_value < values.count() / 2


def _link_keys(table: ShownTable) -> set[str]:
    """Returns the folded names of this table's columns that are at either end of a link."""
    own_name = CASE if table.is_request else table.name
    keys = list(table.link_columns)
    for settings in table.past.study.settings.tables.values():
        for owner, target in targets(settings).values():
            if owner == own_name:
                keys.append(target)
    return fold_names(keys)
