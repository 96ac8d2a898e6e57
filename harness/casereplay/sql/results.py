"""A query's rows as JSON values, and the limits on how large they may be and how long they may take."""

from collections.abc import Iterable, Mapping, Sequence

from casereplay.model.limits import MOST_OVERRUNS, SizeLimit
from casereplay.sql.dialect import SqlError
from casereplay.sql.values import Json, Row, to_json_value

_PUNCTUATION_PER_COLUMN = 5
"""The fewest characters that JSON needs for a column, apart from its name: two quotes, a colon, a value and a comma."""


class LimitError(SqlError):
    """SQL went past a limit on its time, its memory or the size of its result.

    The fix is part of the message, since only the message reaches the record of a trial or a rule.
    """

    def __init__(self, limit: SizeLimit, problem: str | None = None) -> None:
        self.limit = limit
        subject = "its result" if limit is SizeLimit.RESULT else "it"
        super().__init__(problem or f"{subject} {limit.overrun}")


class Overruns:
    """Counts how often each piece of SQL has run out of time or memory, and gives up on one that keeps doing so."""

    def __init__(self) -> None:
        self._causes: dict[str, list[str]] = {}

    def check(self, sql: str) -> None:
        """Raises `SqlError` if this SQL has been given up."""
        causes = self._causes.get(sql, [])
        if len(causes) >= MOST_OVERRUNS:
            raise SqlError(f"it was not run, since on {MOST_OVERRUNS} other tries {causes[-1]}")

    def note(self, sql: str, error: SqlError) -> None:
        """Counts the error against the SQL, if it ran out of time or memory."""
        if isinstance(error, LimitError) and error.limit is not SizeLimit.RESULT:
            self._causes.setdefault(sql, []).append(str(error))


class ToolOverruns:
    """Gives up on a tool whose SQL keeps running out of time or memory.

    Each case counts once, and a tool that has ever answered is never given up. So one heavy case is not held against
    the others.
    """

    def __init__(self) -> None:
        self._overruns = Overruns()
        self._tools_that_answered: set[str] = set()
        self._counted: set[tuple[str, str]] = set()

    def check(self, tool: str) -> None:
        """Raises `SqlError` if this tool has been given up."""
        if tool not in self._tools_that_answered:
            self._overruns.check(tool)

    def note_error(self, tool: str, case: str, error: SqlError) -> None:
        if (tool, case) not in self._counted:
            self._counted.add((tool, case))
            self._overruns.note(tool, error)

    def note_answer(self, tool: str) -> None:
        self._tools_that_answered.add(tool)


def read_rows(names: Sequence[str], rows: Iterable[Sequence[Json]], max_characters: float) -> list[Row]:
    """Returns the rows as dictionaries of JSON values.

    It raises `LimitError`, and reads no further, as soon as their JSON is sure to be longer than `max_characters`.
    """
    characters_per_row = sum(map(len, names)) + _PUNCTUATION_PER_COLUMN * len(names)
    characters_left = max_characters
    result = []
    for values in rows:
        row = dict(zip(names, values))  # noqa: B905 - a keyword slows each call by a third
        characters_left -= characters_per_row
        for name, value in row.items():
            value_type = type(value)
            if value_type is str:
                characters_left -= len(value)
            elif value_type is float:
                row[name] = to_json_value(value)
            elif value_type is bytes:
                row[name] = to_json_value(value)
                characters_left -= 2 * len(value)
        if characters_left < 0:
            raise LimitError(SizeLimit.RESULT)
        result.append(row)
    return result


def fits_in(value: object, max_characters: int) -> bool:
    """Says whether a value's JSON may be no longer than `max_characters`.

    It stops as soon as it knows, since one list may appear in a value a million times.
    """
    characters_left = max_characters
    unseen = [value]
    while unseen:
        part = unseen.pop()
        characters_left -= 1
        if isinstance(part, str | list | tuple | Mapping):
            characters_left -= len(part)
        if characters_left < 0:
            return False
        if isinstance(part, list | tuple):
            unseen.extend(part)
        elif isinstance(part, Mapping):
            unseen.extend(part.keys())
            unseen.extend(part.values())
    return True
