"""What can be measured of a scene, and the SQL that measures the same."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from casereplay.model.scene import Columns, ColumnType
from casereplay.sql.dialect import quote

REQUEST = "request"
PERIODS = {7: "week", 30: "30 days", 90: "90 days", 365: "year"}
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|no|num|number|ref|reference))$|[a-z](Id|ID)$")


class Field(NamedTuple):
    name: str = ""
    type: ColumnType = "text"

    @property
    def age_sql(self) -> str:
        return f"days_between({quote(self.name)}, {':today' if self.type == 'date' else ':now'})"


class Period(NamedTuple):
    """The days before arrival, by a time or date column."""

    field: Field
    days: int
    is_only_clock: bool


class SceneMeasure(NamedTuple):
    """Tags, values and words are sets. The other kinds are numbers."""

    kind: Literal["tags", "values", "words", "count", "highest", "total", "age"]
    table: str = REQUEST
    field: Field = Field()
    period: Period | None = None

    @property
    def sql(self) -> str:
        """For a measure that is a number."""
        column = quote(self.field.name)
        aggregate = {
            "count": "count(*)",
            "highest": f"max({column})",
            "total": f"round(total({column}), 6)",
            "age": f"min({self.field.age_sql})",
        }[self.kind]
        where = ""
        if self.period:
            age = self.period.field.age_sql
            where = f" where {age} >= 0 and {age} < {self.period.days}"
        return f"(select {aggregate} from {quote(self.table)}{where})"


def measures_of(table: str, columns: Columns) -> Iterator[SceneMeasure]:
    fields = [Field(name, kind) for name, kind in columns.items() if not _ID.search(name)]
    clocks = [field for field in fields if field.type in ("date", "time")]
    if table != REQUEST:
        # The longest period is first, so that it names the condition where a shorter one picks the same cases.
        periods = [Period(field, days, len(clocks) == 1) for field in clocks for days in reversed(PERIODS)]
        for period in (None, *periods):
            yield SceneMeasure("count", table, period=period)
            yield from (SceneMeasure("total", table, field, period) for field in fields if field.type == "money")
    for field in fields:
        yield SceneMeasure("values", table, field)
        if field in clocks:
            yield SceneMeasure("age", table, field)
        elif field.type in ("integer", "number", "money"):
            yield SceneMeasure("highest", table, field)
        elif field.type == "text" and table == REQUEST:
            yield SceneMeasure("words", table, field)
