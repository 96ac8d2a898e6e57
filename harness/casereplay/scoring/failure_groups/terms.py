"""Defines a term, which is one test of a scene. A condition is a list of terms that must all hold."""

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
_BOOLEANS_TO_DIGITS = bytes.maketrans(b"\0\1", b"01")


class Term(NamedTuple):
    """Compares a measure with a value or with another measure."""

    measure: SceneMeasure
    test: str
    other: SceneMeasure | Scalar
    one_row: bool
    """No scene has a second row in the measure's table, so a description can speak of a field rather than of rows."""

    @property
    def measures(self) -> tuple[SceneMeasure, ...]:
        """Gives the measures that the term reads."""
        if isinstance(self.other, SceneMeasure):
            return (self.measure, self.other)
        return (self.measure,)

    def select_cases(self, readings: Readings) -> int:
        """Gives the cases that meet the term, as an integer whose lowest bit is the first case.

        There are thousands of terms, so no step here runs Python code for each case.
        """
        values = readings[self.measure]
        others = readings[self.other] if isinstance(self.other, SceneMeasure) else repeat(self.other)
        results = bytes(map(_TESTS[self.test], values, others))
        binary_digits = results.translate(_BOOLEANS_TO_DIGITS)[::-1]
        cases = int(binary_digits, 2)
        if self.test == "lacks":
            all_cases = (1 << len(values)) - 1
            return all_cases & ~cases
        return cases

    @property
    def sql(self) -> str:
        """Gives the SQL that selects the same cases as `select_cases`."""
        if self.test not in ("has", "lacks"):
            return f"{self.measure.sql} {self.test} {_operand_to_sql(self.other)}"
        column = quote(self.measure.field.name)
        if self.measure.kind == "words":
            where = f"lower(' ' || {column} || ' ') glob '*[^{LETTERS}]{self.other}[^{LETTERS}]*'"
        else:
            where = f"{column} is {_operand_to_sql(self.other)}"
        exists = f"exists (select 1 from {quote(self.measure.table)} where {where})"
        if self.test == "lacks":
            return f"not {exists}"
        return exists


def select_meeting_all(terms: Sequence[Term], readings: Readings) -> int:
    """Gives the cases that meet every term, with one bit for each case."""
    return reduce(operator.and_, (term.select_cases(readings) for term in terms))


def condition_to_sql(terms: Sequence[Term]) -> str | None:
    """Gives the SQL for a condition, or None if it tests a tag, which is in none of the scene's tables."""
    if any(term.measure.kind == "tags" for term in terms):
        return None
    return " and ".join(term.sql for term in terms)


def _operand_to_sql(value: SceneMeasure | Scalar) -> str:
    if isinstance(value, SceneMeasure):
        return value.sql
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if value is None:
        return "null"
    return repr(value).lower()
