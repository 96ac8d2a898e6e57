"""What an agent saw, read for ids and amounts only when something that it wrote needs a source."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from casereplay.model.base import Json, Scalar
from casereplay.model.tools import Tool
from casereplay.model.trial import Call
from casereplay.scoring.texts.amounts import values_of
from casereplay.scoring.texts.ids import Id
from casereplay.scoring.texts.normal_form import tidy
from casereplay.scoring.texts.numbers import pence
from casereplay.scoring.texts.text_index import TextIndex, squashed

_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_MONEY_NAME = re.compile(r"\b(?:amount|balance|price|fee|cost|charge|paid|spend|spent|premium|income|limit|per)s?\b")
_OTHER_NAME = re.compile(
    r"\b(?:id|number|no|ref|reference|code|zip|postcode|phone|day|month|year|age|count|seat|quantity|qty|percent|pct"
    r"|version)s?\Z"
)
_NEVER_MONEY = re.compile(r"\b(?:id|count)\Z")
_IN_PENCE = re.compile(r"\b(?:pence|pennies|cents|minor)\b")
_FAILURE = re.compile(
    r"\W{0,3}(?:error|exception|fail|invalid|unknown|sorry|no |cannot|could not)"
    r"|.{0,80}(?:not.found|not exist|no such)",
    re.IGNORECASE,
)
_PHONE_DIGITS = 9


class Leaf(NamedTuple):
    path: tuple[str | int, ...]
    value: Scalar


class Figures(NamedTuple):
    """In pence."""

    every: set[int]
    records: list[set[int]]
    """Those that stand together in a row or a text."""
    totals: set[int]
    """Of each column."""


def leaves(value: Json) -> Iterator[Leaf]:
    # Not by recursion, since an agent chooses how deep its arguments go.
    stack: list[tuple[tuple[str | int, ...], Json]] = [((), value)]
    while stack:
        path, item = stack.pop()
        if isinstance(item, dict | list | tuple):
            inside = item.items() if isinstance(item, dict) else enumerate(item)
            stack += reversed([((*path, key), child) for key, child in inside])
        else:
            yield Leaf(path, item)


class SeenText:
    def __init__(self, content: Json, echoing: Json = None) -> None:
        """What is also in `echoing` does not count."""
        self._content = content
        self._echo = SeenText(echoing) if echoing else None

    def has(self, one: Id) -> bool:
        return self._holds(one) and not (self._echo and self._echo.has(one))

    def _holds(self, one: Id) -> bool:
        if one.is_ending:
            return self._haystack.has_ending(one.written)
        if self._haystack.has(one.written):
            return True
        # +44 20 7946 0000 is 020 7946 0000.
        digits = squashed(one.written)
        abroad = one.written.startswith("+") and len(digits) > _PHONE_DIGITS
        return abroad and any(self._haystack.has("0" + digits[code:]) for code in (1, 2, 3))

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return list(leaves(self._content))

    @cached_property
    def _haystack(self) -> TextIndex:
        keys = {key: None for leaf in self._leaves for key in leaf.path if isinstance(key, str)}
        values = {str(leaf.value): None for leaf in self._leaves if leaf.value is not None}
        return TextIndex(tidy("\n".join(keys | values)))

    @cached_property
    def figures(self) -> Figures:
        echoed = self._echo.figures.every if self._echo else set()
        records: dict[tuple[str | int, ...], set[int]] = defaultdict(set)
        columns: dict[tuple[str, ...], list[int]] = defaultdict(list)
        scales: dict[tuple[str, ...], tuple[Decimal, ...]] = {}
        for path, value in self._leaves:
            column = tuple(key for key in path if isinstance(key, str))
            if column not in scales:
                scales[column] = _scales(column)
            for scale in scales[column]:
                found = [n for number in values_of(value) if (n := pence(number * scale)) not in echoed]
                records[path[:-1]].update(found)
                if len(found) == 1:
                    columns[column].append(-found[0] if str(value).startswith("-") else found[0])
        return Figures(
            set().union(*records.values()),
            [record for record in records.values() if len(record) > 1],
            {abs(sum(column)) for column in columns.values()},
        )


def result_of(call: Call, tool: Tool | None) -> SeenText:
    """A row that a look-up found vouches for its id. An error or a receipt only repeats what it was sent."""
    repeats = tool is None or tool.is_action or _is_failure(call.result)
    return SeenText(call.result, echoing=call.arguments if repeats else None)


def _is_failure(result: Json) -> bool:
    if isinstance(result, dict):
        flagged = result.get("error") or result.get("errors") or any(result.get(k) is False for k in ("found", "ok"))
        return bool(flagged) or any(_is_failure(result.get(key)) for key in ("status", "message", "detail"))
    return isinstance(result, str) and bool(_FAILURE.match(result))


def _scales(column: tuple[str, ...]) -> tuple[Decimal, ...]:
    """What makes money of a field's numbers: nothing, for a payment day or a count of seats."""
    for key in reversed(column[-2:]):
        name = " ".join(_NAME_WORDS.findall(key)).lower()
        if _IN_PENCE.search(name):
            return (Decimal("0.01"),)
        if _MONEY_NAME.search(name) and not _NEVER_MONEY.search(name):
            break
        if _OTHER_NAME.search(name):
            return ()
    return (Decimal(1),)
