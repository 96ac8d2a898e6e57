"""A compiled expression, and SQLite's rules for converting and comparing values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, TypeAlias

from casereplay.model.base import Scalar
from casereplay.model.scene import ColumnType
from casereplay.sandbox.postgres.syntax import refusal

Kind: TypeAlias = Literal["null", "number", "text"]
Affinity: TypeAlias = Literal["none", "text", "integer", "real", "unsure"]
Collation: TypeAlias = Literal["binary", "instant", "nocase"]

AFFINITIES: dict[ColumnType, Affinity] = {
    "text": "text",
    "date": "text",
    "time": "text",
    "integer": "integer",
    "boolean": "integer",
    "number": "real",
    "money": "real",
}
ONE_KIND = "Make them alike with `cast(… as text)`, `cast(… as integer)` or `cast(… as real)`"


@dataclass(frozen=True)
class Value:
    sql: str
    """Of the type `numeric` or `bytea`, as numbers.sql and texts.sql explain."""
    kind: Kind
    affinity: Affinity = "none"
    collation: Collation | None = None
    """A column has one, and most expressions have none."""
    boolean: bool = False
    """It comes straight from a boolean column, so a result shows it as true or false."""
    test: str | None = None
    """The same as PostgreSQL's own boolean, which its planner can use for a join."""

    @property
    def number(self) -> str:
        return {"null": NULL.sql, "number": self.sql, "text": f"to_number({self.sql})"}[self.kind]

    @property
    def text(self) -> str:
        return {"null": "null::bytea", "number": f"to_text({self.sql})", "text": self.sql}[self.kind]

    @property
    def truth(self) -> str:
        return self.test or f"({self.number} <> 0)"

    @property
    def key(self) -> str:
        """What it is sorted and grouped by."""
        return self.keyed(self.kind, self.collation)

    def of(self, kind: Kind) -> str:
        return self.text if kind == "text" else self.number

    def keyed(self, kind: Kind, collation: Collation | None) -> str:
        return (
            f"{collation}_key({self.text})" if kind == "text" and collation not in (None, "binary") else self.of(kind)
        )


NULL = Value("null::numeric", "null")


def tested(test: str) -> Value:
    return Value(f"({test})::int::numeric", "number", test=f"({test})")


def column_value(sql: str, declared: ColumnType) -> Value:
    affinity = AFFINITIES[declared]
    kind: Kind = "text" if affinity == "text" else "number"
    return Value(sql, kind, affinity, "instant" if declared == "time" else "binary", declared == "boolean")


def constant(given: str | int | float) -> Value:
    if isinstance(given, str):
        return Value(f"'\\x{given.encode().hex()}'::bytea", "text")
    return Value(f"'{numeral(given)}'::numeric", "number")


def common_kind(values: Sequence[Value], construct: str) -> Kind:
    kinds = {value.kind for value in values if value.kind != "null"}
    if len(kinds) > 1:
        raise refusal(f"{construct} over both texts and numbers", ONE_KIND)
    return kinds.pop() if kinds else "null"


def comparable(left: Value, right: Value, collation: Collation | None = None) -> tuple[str, str]:
    """Two keys that compare in PostgreSQL as the values do in SQLite."""
    kinds, affinities = {left.kind, right.kind}, {left.affinity, right.affinity}
    if kinds == {"text", "number"}:
        if affinities & {"integer", "real"}:
            a, b = (f"number_or_last({side.sql})" if side.kind == "text" else side.sql for side in (left, right))
            return a, b
        if "unsure" in affinities:
            raise refusal("comparing a number with a text from a union", ONE_KIND)
        if "text" not in affinities:  # nothing is converted, and any number is less than any text
            a, b = (f"case when {s.sql} is not null then {int(s.kind == 'text')} end" for s in (left, right))
            return a, b
    kind: Kind = "text" if "text" in kinds else "number"
    collation = collation or left.collation or right.collation
    return left.keyed(kind, collation), right.keyed(kind, collation)


def kind_of(given: Scalar) -> Kind:
    if given is None or (isinstance(given, float) and math.isnan(given)):
        return "null"
    return "text" if isinstance(given, str) else "number"


def numeral(number: int | float) -> str:
    """The twin of `of_float` in numbers.sql."""
    if isinstance(number, int):
        return str(int(number))
    if number == 0:
        return "0.00" if math.copysign(1, number) < 0 else "0.0"
    if math.isinf(number):
        return str(Decimal(number))
    return f"{int(number)}.0" if abs(number) >= 2**53 else repr(number)


def encoded(given: Scalar) -> bytes | str | None:
    if given is None or kind_of(given) == "null":
        return None
    return given.encode() if isinstance(given, str) else numeral(given)


def decoded(stored: bytes | Decimal | None) -> Scalar:
    if stored is None or isinstance(stored, bytes):
        return None if stored is None else stored.decode()
    exponent = stored.as_tuple().exponent
    if exponent == 0:
        return int(stored)
    return -0.0 if exponent == -2 and not stored else float(stored)
