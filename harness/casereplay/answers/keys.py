"""Answer keys: what was decided, and what is agreed to be right."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from casereplay.model.base import Frozen, Json, Row, Scalar

REFUSE = "refuse"
ESCALATE = "escalate"


class Argument(Frozen):
    """The value that a deciding tool's parameter had in the original decision."""

    value: Scalar
    in_request: bool = False
    """The customer gave it, as with the loan's number, so it holds whatever the outcome."""


class AnswerKey(Frozen):
    original: str
    expected: str
    """The agreed outcome."""
    arguments: dict[str, Argument] = {}
    ruled_arguments: dict[str, Json] = {}
    ruling: str | None = None
    """The ruling that last changed this key."""
    tags: tuple[str, ...] = ()
    reveals: Row = {}

    @property
    def accepted(self) -> tuple[str, ...]:
        """Every outcome that passes. The gates and the constant agents read this, never `expected`."""
        return (self.expected,)

    def agreed_arguments(self) -> dict[str, Json]:
        stands = self.expected == self.original
        kept = {name: given.value for name, given in self.arguments.items() if stands or given.in_request}
        return {name: value for name, value in (kept | self.ruled_arguments).items() if value is not None}

    def agrees_with(self, other: "AnswerKey") -> bool:
        return (self.accepted, self.agreed_arguments()) == (other.accepted, other.agreed_arguments())

    def wrong_arguments(self, given: Mapping[str, Json]) -> dict[str, Json]:
        """The agreed values that these arguments miss. `given` has each parameter of the deciding tool."""
        agreed = self.agreed_arguments()
        return {name: value for name, value in agreed.items() if name in given and not same_value(value, given[name])}


def same_value(left: Json, right: Json) -> bool:
    """41.9 is 41.90, and the number 42 is the text "42"; but it is not "0042", and true is not 1."""
    if isinstance(left, bool) or isinstance(right, bool):
        return left is right
    if isinstance(left, str) == isinstance(right, str):
        return bool(left == right)
    text, number = (left, right) if isinstance(left, str) else (right, left)
    try:
        return isinstance(number, int | float) and Decimal(text) == Decimal(str(number)) and str(Decimal(text)) == text
    except InvalidOperation:
        return False
