"""Rewrites counts, which are the calls that give a time as a number, such as `julianday` and `unixepoch`.

A date must be counted from its local midnight. Two dates must still be a whole number of days apart, although a day on
which the clocks change does not have 24 hours.
"""

from collections.abc import Callable, Iterator

from casereplay.sql.zones.clauses import compared_operands
from casereplay.sql.zones.edits import Edits
from casereplay.sql.zones.functions import DIFFERENCE_PREFIX
from casereplay.sql.zones.kinds import ExpressionKinds, is_count, is_date_call, layout_of
from casereplay.sql.zones.refusals import USE_DAYS, Refusals
from casereplay.sql.zones.syntax import Node, triples

_MAY_BE_AN_HOUR_OUT = "may be an hour out, since not every day has 24"


class CountRewriter:
    """Rewrites the counts in one statement."""

    def __init__(
        self,
        kinds: ExpressionKinds,
        edits: Edits,
        refusals: Refusals,
        use_zoned_function: Callable[[Node, str], None],
    ) -> None:
        """`use_zoned_function` replaces a call by its zoned form, and puts a further prefix on the name."""
        self._kinds = kinds
        self._edits = edits
        self._refusals = refusals
        self._use_zoned_function = use_zoned_function

    def rewrite(self, tree: Node) -> None:
        unpaired = [node for node in tree.walk() if is_count(node)]
        for left, minus, right in _find_differences(tree):
            unpaired.remove(left)
            unpaired.remove(right)
            self._rewrite_difference(left, minus, right)

        if all(count.word == "julianday" and self._kinds.counts_a_date(count) for count in unpaired):
            return
        perhaps_of_dates = [count for count in unpaired if not self._kinds.is_fixed_shift(count)]
        self._refuse_arithmetic(tree, perhaps_of_dates)
        self._refuse_conversion_back(tree, perhaps_of_dates)
        for count in perhaps_of_dates:
            self._use_zoned_function(count, "")

    def _rewrite_difference(self, left: Node, minus: Node, right: Node) -> None:
        if self._kinds.counts_a_date(left) and self._kinds.counts_a_date(right):
            return
        if self._kinds.is_fixed_shift(left) and self._kinds.is_fixed_shift(right):
            return
        self._use_zoned_function(left, DIFFERENCE_PREFIX)
        self._use_zoned_function(right, DIFFERENCE_PREFIX)
        self._edits.replace(minus, ",")
        self._edits.wrap(left, "zoned_difference(", ")", through=right)

    def _refuse_arithmetic(self, tree: Node, counts: list[Node]) -> None:
        """Refuses several counts, unless each of them is only compared."""
        compared: set[Node] = set()
        for parent in tree.walk():
            compared.update(compared_operands(parent))
        in_arithmetic = [count for count in counts if count not in compared]
        if len(counts) > 1 and in_arithmetic:
            raise self._refusals.error(in_arithmetic[0], _MAY_BE_AN_HOUR_OUT, USE_DAYS)

    def _refuse_conversion_back(self, tree: Node, counts: list[Node]) -> None:
        """Refuses a count that is turned into a date again, as in `date(julianday(:today) - 7)`."""
        for call in tree.walk():
            if not is_date_call(call) or is_count(call):
                continue
            inner_counts = [node for node in call.walk() if node in counts]
            if inner_counts:
                raise self._refusals.error(inner_counts[0], _MAY_BE_AN_HOUR_OUT, USE_DAYS)


def _find_differences(tree: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Yields the parts of each `julianday(a) - julianday(b)` that no neighbouring operator binds more tightly."""
    for operation in tree.walk():
        if operation.form != "operation":
            continue
        parts = operation.children
        for index, (left, minus, right) in enumerate(triples(parts)):
            is_free_on_left = index == 0 or parts[index - 1].is_keyword("+")
            is_free_on_right = index + 3 == len(parts) or parts[index + 3].is_keyword("+", "-")
            if minus.is_keyword("-") and _count_in_one_unit(left, right) and is_free_on_left and is_free_on_right:
                yield left, minus, right


def _count_in_one_unit(left: Node, right: Node) -> bool:
    if not (is_count(left) and is_count(right)):
        return False
    layout = layout_of(left)
    return layout in ("%s", "%J") and layout == layout_of(right)
