"""Defines what can be measured of a scene, and the SQL that measures the same."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from casereplay.model.scene import Columns, ColumnType
from casereplay.sql.dialect import quote

REQUEST = "request"
PERIODS = {7: "week", 30: "30 days", 90: "90 days", 365: "year"}
DECIMAL_PLACES = 6
"""Totals are rounded, so that Python and SQLite agree on them."""
_ID_NAME = re.compile(
    r"""
      (?i: (^|[\W_]) (id|uuid|guid|key|no|num|number|ref|reference) ) $    # loan_id
    | [a-z] (Id|ID) $                                                      # loanId
    """,
    re.VERBOSE,
)


class Field(NamedTuple):
    """A column of the request or of a table."""

    name: str = ""
    type: ColumnType = "text"

    @property
    def age_sql(self) -> str:
        """Gives the SQL for the days from this date or time to the case's arrival."""
        if self.type == "date":
            return f"days_between({quote(self.name)}, :today)"
        return f"days_between({quote(self.name)}, :now)"


class Period(NamedTuple):
    """The last few days before a case's arrival, by a time or date column."""

    field: Field
    days: int
    is_only_time_field: bool
    """It is true if the table has no other time or date column, so a description need not name this one."""


class SceneMeasure(NamedTuple):
    """One thing to measure of each scene. Tags, values and words are sets, and the other kinds are numbers."""

    kind: Literal["tags", "values", "words", "count", "highest", "total", "age"]
    table: str = REQUEST
    field: Field = Field()
    period: Period | None = None

    @property
    def sql(self) -> str:
        """Gives the subquery for a measure that is a number."""
        column = quote(self.field.name)
        aggregates = {
            "count": "count(*)",
            "highest": f"max({column})",
            "total": f"round(total({column}), {DECIMAL_PLACES})",
            "age": f"min({self.field.age_sql})",
        }
        where = ""
        if self.period:
            age = self.period.field.age_sql
            where = f" where {age} >= 0 and {age} < {self.period.days}"
        return f"(select {aggregates[self.kind]} from {quote(self.table)}{where})"


def list_measures(table: str, columns: Columns) -> Iterator[SceneMeasure]:
    """Yields the measures that a table's columns allow. Columns that are named like ids are left out."""
    fields = [Field(name, column_type) for name, column_type in columns.items() if not _ID_NAME.search(name)]
    time_fields = [field for field in fields if field.type in ("date", "time")]
    if table != REQUEST:
        for period in (None, *_list_periods(time_fields)):
            yield SceneMeasure("count", table, period=period)
            for field in fields:
                if field.type == "money":
                    yield SceneMeasure("total", table, field, period)
    for field in fields:
        yield SceneMeasure("values", table, field)
        if field in time_fields:
            yield SceneMeasure("age", table, field)
        elif field.type in ("integer", "number", "money"):
            yield SceneMeasure("highest", table, field)
        elif field.type == "text" and table == REQUEST:
            yield SceneMeasure("words", table, field)


def _list_periods(time_fields: list[Field]) -> Iterator[Period]:
    for field in time_fields:
        # The longest period is first, so that it names the condition if a shorter one picks the same cases.
        for days in reversed(PERIODS):
            yield Period(field, days, is_only_time_field=len(time_fields) == 1)
