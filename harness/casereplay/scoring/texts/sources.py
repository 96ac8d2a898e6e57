"""Holds what an agent saw, as sources for the ids and amounts that it wrote."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from casereplay.model.base import Json, Scalar
from casereplay.model.tools import Tool
from casereplay.model.trial import Call
from casereplay.scoring.texts.amounts import read_money_values
from casereplay.scoring.texts.ids import Id
from casereplay.scoring.texts.normal_form import tidy
from casereplay.scoring.texts.numbers import to_pence
from casereplay.scoring.texts.text_index import TextIndex, keep_alphanumerics

# These tell from a field's name whether it holds money.
_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_MONEY_NAME = re.compile(r"\b(?:amount|balance|price|fee|cost|charge|paid|spend|spent|premium|income|limit|per)s?\b")
_OTHER_NAME = re.compile(
    r"""
    \b (?: id|number|no|ref|reference|code|zip|postcode|phone                     # an identifier
         | day|month|year|age|count|seat|quantity|qty|percent|pct|version ) s? \Z    # a number of something else
    """,
    re.VERBOSE,
)
_NEVER_MONEY = re.compile(r"\b(?:id|count)\Z")
_IN_PENCE = re.compile(r"\b(?:pence|pennies|cents|minor)\b")

_FAILURE = re.compile(
    r"""
      \W{0,3} (?: error|exception|fail|invalid|unknown|sorry|no[ ]|cannot|could[ ]not )
    | .{0,80} (?: not.found | not[ ]exist | no[ ]such )
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches the start of a tool's result that reports a failure."""
_PHONE_DIGITS = 9
_COUNTRY_CODE_LENGTHS = (1, 2, 3)


class Leaf(NamedTuple):
    """A single value inside JSON, with the keys and indexes that lead to it."""

    path: tuple[str | int, ...]
    value: Scalar


class Figures(NamedTuple):
    """The amounts in one source, in pence."""

    amounts: set[int]
    records: list[set[int]]
    """Each set holds the amounts that stand together in one row or one text."""
    totals: set[int]
    """The total of each column."""


def walk_leaves(value: Json) -> Iterator[Leaf]:
    """Yields each single value, in order. It does not recurse, since an agent chooses how deep its arguments go."""
    stack: list[tuple[tuple[str | int, ...], Json]] = [((), value)]
    while stack:
        path, item = stack.pop()
        if isinstance(item, dict):
            stack += reversed([((*path, key), child) for key, child in item.items()])
        elif isinstance(item, list | tuple):
            stack += reversed([((*path, index), child) for index, child in enumerate(item)])
        else:
            yield Leaf(path, item)


class SeenText:
    """One thing that an agent saw. It is read for ids and amounts only when something needs a source.

    An id or amount that is also in `echoing` does not count, because the agent supplied it.
    """

    def __init__(self, content: Json, echoing: Json = None) -> None:
        self._content = content
        self._echo = SeenText(echoing) if echoing else None

    def has(self, id_: Id) -> bool:
        """Says whether this is a source for the id."""
        return self._contains(id_) and not (self._echo and self._echo.has(id_))

    def _contains(self, id_: Id) -> bool:
        if id_.is_ending:
            return self._index.has_ending(id_.written)
        if self._index.has(id_.written):
            return True
        # +44 20 7946 0000 is the same phone number as 020 7946 0000.
        digits = keep_alphanumerics(id_.written)
        is_international = id_.written.startswith("+") and len(digits) > _PHONE_DIGITS
        return is_international and any(self._index.has("0" + digits[length:]) for length in _COUNTRY_CODE_LENGTHS)

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return list(walk_leaves(self._content))

    @cached_property
    def _index(self) -> TextIndex:
        keys = [key for leaf in self._leaves for key in _column_of(leaf)]
        values = [str(leaf.value) for leaf in self._leaves if leaf.value is not None]
        distinct_texts = dict.fromkeys(keys + values)
        return TextIndex(tidy("\n".join(distinct_texts)))

    @cached_property
    def figures(self) -> Figures:
        """Gives the amounts for which this is a source."""
        echoed: set[int] = set()
        if self._echo:
            echoed = self._echo.figures.amounts
        records: dict[tuple[str | int, ...], set[int]] = defaultdict(set)
        totals: dict[tuple[str, ...], int] = defaultdict(int)
        scales: dict[tuple[str, ...], Decimal | None] = {}
        for leaf in self._leaves:
            column = _column_of(leaf)
            if column not in scales:
                scales[column] = _choose_scale(column)
            scale = scales[column]
            if scale is None:
                continue
            amounts = [to_pence(number * scale) for number in read_money_values(leaf.value)]
            amounts = [amount for amount in amounts if amount not in echoed]
            records[leaf.path[:-1]].update(amounts)
            if len(amounts) != 1:
                continue
            if str(leaf.value).startswith("-"):
                totals[column] -= amounts[0]
            else:
                totals[column] += amounts[0]
        return Figures(
            amounts=set().union(*records.values()),
            records=[record for record in records.values() if len(record) > 1],
            totals=set(map(abs, totals.values())),
        )


def read_result(call: Call, tool: Tool | None) -> SeenText:
    """Makes a source of a call's result.

    A row that a look-up found is a source for its id. An error or an action's receipt only repeats what the agent sent.
    """
    if tool is None or tool.is_action or _is_failure(call.result):
        return SeenText(call.result, echoing=call.arguments)
    return SeenText(call.result)


def _column_of(leaf: Leaf) -> tuple[str, ...]:
    """Gives a leaf's path without its indexes, which is the same in every row."""
    return tuple(key for key in leaf.path if isinstance(key, str))


def _is_failure(result: Json) -> bool:
    if not isinstance(result, dict):
        return isinstance(result, str) and bool(_FAILURE.match(result))
    if result.get("error") or result.get("errors"):
        return True
    if result.get("found") is False or result.get("ok") is False:
        return True
    return any(_is_failure(result.get(key)) for key in ("status", "message", "detail"))


def _choose_scale(column: tuple[str, ...]) -> Decimal | None:
    """Gives the factor that turns a field's numbers into money, or None for a field such as a count of seats."""
    for key in reversed(column[-2:]):
        name = " ".join(_NAME_WORDS.findall(key)).lower()
        if _IN_PENCE.search(name):
            return Decimal("0.01")
        if _MONEY_NAME.search(name) and not _NEVER_MONEY.search(name):
            return Decimal(1)
        if _OTHER_NAME.search(name):
            return None
    return Decimal(1)
