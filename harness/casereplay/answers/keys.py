"""Answer keys: what was decided, and what is agreed to be right."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from casereplay.model.base import Digest, Frozen, Json, Row, Scalar, digest_of


class Argument(Frozen):
    """The value that a tool's parameter had in the original decision."""

    value: Scalar
    in_request: bool = False
    """The customer gave it, as with the loan's number, so it holds whatever the outcome."""
    within: float = 0
    overturned: Scalar = None


class AnswerKey(Frozen):
    original: str
    expected: str
    """The agreed outcome."""
    also: tuple[str, ...] = ()
    """Outcomes that pass too."""
    arguments: dict[str, Argument] = {}
    ruled_arguments: dict[str, Json] = {}
    other_arguments: dict[str, tuple[dict[str, Json], ...]] = {}
    """For an accepted outcome, the arguments of each decision that a ruling found acceptable too."""
    ruling: str | None = None
    """The ruling that last changed this key."""
    tags: tuple[str, ...] = ()
    reveals: Row = {}
    group: str | None = None
    """An opaque name that is shared by the cases with the same value of `cases.group`."""
    attributes: dict[str, str] = {}
    """The case's value of each of `cases.attributes`. A missing value is the empty text."""
    exposure: float | None = None
    """The money at stake, from `cases.exposure`."""

    @property
    def accepted(self) -> tuple[str, ...]:
        """Every outcome that passes. The gates and the constant agents read this, never `expected`."""
        return (self.expected, *self.also)

    def agreed_arguments(self, label: str | None = None) -> dict[str, Json]:
        """Those that go with an accepted outcome, by default the agreed one."""
        is_agreed = label in (None, self.expected)
        stands = is_agreed and self.expected == self.original
        kept = {name: given.value for name, given in self.arguments.items() if stands or given.in_request}
        if is_agreed:
            kept |= {name: given.overturned for name, given in self.arguments.items() if given.overturned is not None}
            kept |= self.ruled_arguments
        return {name: value for name, value in kept.items() if value is not None}

    def agrees_with(self, other: "AnswerKey") -> bool:
        mine, theirs = ([(label, key.argument_sets(label)) for label in key.accepted] for key in (self, other))
        return mine == theirs

    def values_digest(self) -> Digest:
        """Of what the exports say that the handler, or an appeal, settled on."""
        return digest_of(
            {name: [one.value, one.overturned] for name, one in self.arguments.items() if not one.in_request}
        )

    def argument_sets(self, label: str) -> list[dict[str, Json]]:
        """Any one of these passes with that outcome."""
        agreed = self.agreed_arguments(label)
        others = [
            {n: v for n, v in (agreed | one).items() if v is not None} for one in self.other_arguments.get(label, ())
        ]
        return [agreed, *others] if label == self.expected else others or [agreed]

    def accepting(self, outcome: str, arguments: dict[str, Json], ruling: str) -> "AnswerKey":
        """With one more decision that passes; or the same key, if it already did."""
        sets = self.argument_sets(outcome) if outcome in self.accepted else []
        if any(all(self.matches(n, v, arguments[n]) for n, v in one.items() if n in arguments) for one in sets):
            return self
        changes = {
            "also": self.also if outcome in self.accepted else (*self.also, outcome),
            "other_arguments": self.other_arguments | {outcome: (*self.other_arguments.get(outcome, ()), arguments)},
            "ruling": ruling,
        }
        return self.model_copy(update=changes)

    def matches(self, name: str, left: Json, right: Json) -> bool:
        """Whether two values of an argument are the same, or as near as the study asks."""
        if same_value(left, right):
            return True
        within = self.arguments[name].within if name in self.arguments else 0
        try:  # as decimals, so that 105.10 is within 5 of 100.10
            return within > 0 and abs(Decimal(str(left)) - Decimal(str(right))) <= Decimal(str(within))
        except ArithmeticError:
            return False

    def ruled(self, outcome: str, arguments: Mapping[str, Json], ruling: str) -> "AnswerKey":
        """The same key, if the ruling makes no difference to it."""
        new = self.unruled((outcome,)).model_copy(update={"ruled_arguments": arguments, "ruling": ruling})
        return self if new.agrees_with(self) else new

    def unruled(self, accepted: tuple[str, ...]) -> "AnswerKey":
        return AnswerKey(
            original=self.original,
            expected=accepted[0],
            also=accepted[1:],
            arguments=self.arguments,
            tags=self.tags,
            reveals=self.reveals,
            group=self.group,
            attributes=self.attributes,
            exposure=self.exposure,
        )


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
