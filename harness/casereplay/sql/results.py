"""A query's rows as JSON values, and the limits on how large they may be and how long they may take."""

import math
from collections.abc import Iterable, Mapping, Sequence

from casereplay.model.base import Json, Row, Scalar
from casereplay.model.limits import MOST_OVERRUNS, SizeLimit
from casereplay.sql.dialect import SqlError


class LimitError(SqlError):
    def __init__(self, cap: SizeLimit, problem: str | None = None) -> None:
        """The mend is part of the problem, since that alone reaches a trial's or a rule's record."""
        self.cap = cap
        subject = "its result" if cap is SizeLimit.RESULT else "it"
        super().__init__(problem or f"{subject} {cap.overrun}")


class Overruns:
    """Gives up on SQL that keeps running out of time or memory."""

    def __init__(self) -> None:
        self._causes: dict[str, list[str]] = {}

    def check(self, sql: str) -> None:
        causes = self._causes.get(sql, [])
        if len(causes) >= MOST_OVERRUNS:
            raise SqlError(f"it was not run, since on {MOST_OVERRUNS} other tries {causes[-1]}")

    def note(self, sql: str, error: SqlError) -> None:
        if isinstance(error, LimitError) and error.cap is not SizeLimit.RESULT:
            self._causes.setdefault(sql, []).append(str(error))


class ToolOverruns:
    """Gives up only on a tool that has never answered, so that one heavy case is not held against the others."""

    def __init__(self) -> None:
        self._overruns = Overruns()
        self._trusted: set[str] = set()
        self._counted: set[tuple[str, str]] = set()

    def check(self, tool: str) -> None:
        if tool not in self._trusted:
            self._overruns.check(tool)

    def note(self, tool: str, case: str, error: SqlError) -> None:
        if (tool, case) not in self._counted:
            self._counted.add((tool, case))
            self._overruns.note(tool, error)

    def trust(self, tool: str) -> None:
        self._trusted.add(tool)


def shown_rows(names: Sequence[str], rows: Iterable[Sequence[Json]], room: float) -> list[Row]:
    """It stops reading once their JSON would be sure to have more than `room` characters."""
    found, frame = [], sum(map(len, names)) + 5 * len(names)
    for row in rows:
        shown = dict(zip(names, row))  # noqa: B905 - a keyword slows each call by a third
        room -= frame
        for name, value in shown.items():
            if (kind := type(value)) is str:
                room -= len(value)
            elif kind is float or kind is bytes:
                shown[name] = json_value(value)
                room -= 2 * len(value) if kind is bytes else 0
        if room < 0:
            raise LimitError(SizeLimit.RESULT)
        found.append(shown)
    return found


def fits_in(value: object, room: int) -> bool:
    """By the same measure. It looks no further than it must, since one list may stand in a value a million times."""
    unseen = [value]
    while unseen and room >= 0:
        part = unseen.pop()
        room -= 1 + (len(part) if isinstance(part, str | list | tuple | Mapping) else 0)
        if room >= 0 and isinstance(part, list | tuple | Mapping):
            unseen += [*part.keys(), *part.values()] if isinstance(part, Mapping) else part
    return room >= 0


def json_value(value: Scalar | bytes) -> Scalar:
    if isinstance(value, float):
        # A float holds 15 digits exactly. Past them lies only noise, such as 0.1 + 0.2 leaves.
        return float(f"{value:.15g}") if math.isfinite(value) else None
    return value.hex() if isinstance(value, bytes) else value
