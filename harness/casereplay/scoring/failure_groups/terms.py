"""One test of a scene: which cases meet it, and the SQL that selects the same."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

from casereplay.model.base import Scalar
from casereplay.scoring.failure_groups.measurements import LETTERS, Readings
from casereplay.scoring.failure_groups.measures import SceneMeasure
from casereplay.sql.dialect import quote

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "has": operator.contains,
    "lacks": operator.contains,
}
_DIGITS = bytes.maketrans(b"\0\1", b"01")


class Term(NamedTuple):
    measure: SceneMeasure
    test: str
    other: SceneMeasure | Scalar
    one_row: bool
    """No scene has a second row in the measure's table, so words can speak of a field rather than of rows."""

    @property
    def measures(self) -> tuple[SceneMeasure, ...]:
        return (self.measure, self.other) if isinstance(self.other, SceneMeasure) else (self.measure,)

    def met(self, readings: Readings) -> int:
        """A bit for each case. No step runs Python code for each case, as there are thousands of terms."""
        values = readings[self.measure]
        others = readings[self.other] if isinstance(self.other, SceneMeasure) else repeat(self.other)
        bits = int(bytes(map(_TESTS[self.test], values, others)).translate(_DIGITS)[::-1], 2)
        return bits ^ ((1 << len(values)) - 1) if self.test == "lacks" else bits

    @property
    def sql(self) -> str:
        if self.test not in ("has", "lacks"):
            return f"{self.measure.sql} {self.test} {_literal(self.other)}"
        column = quote(self.measure.field.name)
        where = f"{column} is {_literal(self.other)}"
        if self.measure.kind == "words":
            where = f"lower(' ' || {column} || ' ') glob '*[^{LETTERS}]{self.other}[^{LETTERS}]*'"
        return f"{'not ' * (self.test == 'lacks')}exists (select 1 from {quote(self.measure.table)} where {where})"


def all_met(terms: Sequence[Term], readings: Readings) -> int:
    return reduce(operator.and_, (term.met(readings) for term in terms))


def as_sql(terms: Sequence[Term]) -> str | None:
    return None if any(term.measure.kind == "tags" for term in terms) else " and ".join(term.sql for term in terms)


def _literal(value: SceneMeasure | Scalar) -> str:
    if isinstance(value, SceneMeasure):
        return value.sql
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "null" if value is None else repr(value).lower()
