"""Refuses the ways of writing a date that no rewriting can make right, and says what to write."""

import re
from datetime import UTC, datetime
from itertools import pairwise

from casereplay.sql.dialect import SqlError
from casereplay.sql.times import SECONDS_IN_A_DAY
from casereplay.sql.zone_data import find_zone
from casereplay.sql.zones.kinds import (
    INSTANT,
    NAMES_UTC,
    ExpressionKind,
    ExpressionKinds,
    is_count,
    is_date_call,
    layout_of,
    mixes_times_and_dates,
    modifiers_of,
    sources,
)
from casereplay.sql.zones.syntax import Node, triples

USE_DATE = "Take the local date with `date(TIME)`, as in `date(paid_at) = :today`."
USE_DAYS = "Use `days_between(EARLIER, LATER)`, or a modifier as in `date(:today, '-7 days')`."
_USE_DATETIME = "Write a local time as in `datetime(:today, '09:00')`, with no `Z`."
# This matches a modifier such as '+10 hours'.
_SHIFT = re.compile(r"(?P<amount>[+-]?\d+(?:\.\d+)?) +(?P<unit>hour|minute)s?", re.IGNORECASE | re.ASCII)
_SECONDS_PER_UNIT = {"hour": 3600, "minute": 60}
_ENDS_A_UTC_TIME = re.compile(r"[T \d:.]*Z")


class Refusals:
    """The checks on one statement. Each raises a `SqlError` that quotes the expression."""

    def __init__(self, statement: str, zone: str, kinds: ExpressionKinds) -> None:
        self._statement = statement
        self._zone = zone
        self._kinds = kinds

    def error(self, node: Node, problem: str, fix: str, through: Node | None = None) -> SqlError:
        """Returns an error that quotes an expression, or everything from `node` to `through`."""
        expression = self._statement[node.start : (through or node).end]
        return SqlError(f"`{expression}` {problem}", fix)

    def check(self, node: Node) -> None:
        """Checks one node, without the nodes below it."""
        self._check_joins(node)
        if node.form == "operation":
            self._check_operation(node)
        elif node.form == "call" and node.word == "cast" and node.children:
            self._check_cast(node)
        elif is_date_call(node):
            self._check_date_call(node)

    def check_shifts(self, operands: list[Node]) -> None:
        """Refuses a comparison of something like `date(paid_at, '+10 hours')`.

        That is how SQLite is usually told a zone. Here it would shift the time twice.
        """
        for operand in operands:
            for call in filter(is_date_call, sources(operand)):
                self._check_shift(call)

    def _check_shift(self, call: Node) -> None:
        modifiers = modifiers_of(call)
        if not modifiers:
            return
        shift = _SHIFT.fullmatch(modifiers[0].word)
        if not (shift and self._kinds.input_of(call) & INSTANT and self._kinds.of(call) & ExpressionKind.LOCAL):
            return
        seconds = float(shift["amount"]) * _SECONDS_PER_UNIT[shift["unit"].lower()]
        if seconds in _usual_offsets(self._zone):
            fix = f"Remove '{shift[0]}'. If you do mean a shift, write '{seconds:+.0f} seconds'."
            raise self.error(call, "adds the zone's offset to a time that is already read as local", fix)

    def _check_joins(self, query: Node) -> None:
        for keyword, columns in pairwise(query.children):
            if not keyword.is_keyword("using"):
                continue
            if any(self._kinds.of(name) == ExpressionKind.DATE | ExpressionKind.TIME for name in columns.arguments):
                raise self.error(keyword, "may join a time to a date", "Join with `on`.", columns)

    def _check_operation(self, operation: Node) -> None:
        parts = operation.children
        operators = {part.word for part in parts[1:] if not part.is_value}
        ends_in_z = parts[-1].form == "text" and _ENDS_A_UTC_TIME.fullmatch(parts[-1].word)
        if operators == {"||"} and ends_in_z and self._kinds.of(*operation.operands) & ExpressionKind.LOCAL:
            raise self.error(operation, "calls a local time UTC", _USE_DATETIME)
        is_sum = operators & {"+", "-"} and "||" not in operators
        if is_sum and any(map(self._is_date_or_time, operation.operands)):
            raise self.error(operation, "calculates with the year alone", USE_DAYS)
        for count, operator, divisor in triples(parts):
            if is_count(count) and operator.is_keyword("/", "%") and divisor.word == str(SECONDS_IN_A_DAY):
                raise self.error(operation, "counts days in UTC", USE_DATE)

    def _check_cast(self, cast: Node) -> None:
        value = cast.children[0]
        target = cast.children[-1].word
        if re.search("date|time", target) and self._kinds.of(value) & (ExpressionKind.TIME | ExpressionKind.DATE):
            raise self.error(cast, "gives the year alone", USE_DATE)
        terms = [value]
        if value.form == "operation":
            terms = value.operands
        inputs = [term for term in terms if term.form != "number"]
        is_julian_day = len(inputs) == 1 and is_count(inputs[0]) and inputs[0].word == "julianday"
        is_scaled = any(part.is_keyword("*") for part in value.children)
        if "int" in target and is_julian_day and not is_scaled and not self._kinds.counts_a_date(inputs[0]):
            raise self.error(cast, "counts days in UTC", USE_DATE)

    def _check_date_call(self, call: Node) -> None:
        if call.word == "timediff" and mixes_times_and_dates(self._kinds.of(*call.arguments)):
            raise self.error(call, "would read its date in UTC", USE_DAYS)
        if NAMES_UTC.search(layout_of(call) or "") and self._kinds.of(call) & ExpressionKind.LOCAL:
            raise self.error(call, "calls a local time UTC", _USE_DATETIME)

    def _is_date_or_time(self, node: Node) -> bool:
        kind = self._kinds.of(node)
        may_be_date_or_time = kind & (ExpressionKind.DATE | ExpressionKind.TIME)
        may_be_anything_else = kind & (ExpressionKind.NUMBER | ExpressionKind.TEXT | ExpressionKind.WORDS)
        return bool(may_be_date_or_time) and not may_be_anything_else


def _usual_offsets(zone: str) -> set[float]:
    """Returns the zone's offsets in seconds, in January and in July, leaving out zero."""
    offsets = (datetime(2025, month, 1, tzinfo=UTC).astimezone(find_zone(zone)).utcoffset() for month in (1, 7))
    return {offset.total_seconds() for offset in offsets if offset}
