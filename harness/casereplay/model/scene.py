"""All that an agent may see of a case."""

import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, Field

from casereplay.model.base import Digest, Frozen, Json, Row, Scalar, compact, is_empty

ColumnType: TypeAlias = Literal["text", "integer", "number", "money", "boolean", "date", "time"]
Columns: TypeAlias = dict[str, ColumnType]
_ONE_A_LINE = json.JSONEncoder(ensure_ascii=False, separators=(",\n  ", ": ")).encode
"""For scalars it gives what `indent` does, which is written in Python and slow."""


class RecordedAnswer(Frozen):
    tool: str
    arguments: dict[str, Json]
    result: Json


class RecordedSession(Frozen):
    """What the scene of an incident has beyond a case's."""

    messages: tuple[dict[str, Json], ...]
    """The conversation up to the starting step."""
    request: dict[str, Json]
    answers: tuple[RecordedAnswer, ...] | None
    """Each serves one call, in this order. With None, the study's own tools answer."""


class Scene(Frozen):
    """The request and the records as known at arrival. No field can hold an outcome."""

    id: str
    now: AwareDatetime
    timezone: str
    request: Row
    request_columns: Columns
    tables: dict[str, Digest]
    follow_ups: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The customer's later messages. Each is held back until the agent has replied to the one before."""
    recorded: RecordedSession | None = Field(default=None, exclude_if=is_empty)

    @property
    def local_now(self) -> datetime:
        return self.now.astimezone(ZoneInfo(self.timezone))


class Layout(Frozen):
    """The columns that every scene of a case set has."""

    request: Columns
    tables: dict[str, Columns]
    empty: tuple[str, ...] = ()
    """Each TABLE.COLUMN that no scene has a value in. Its type is text only for lack of any other."""

    def without_empty(self, tables: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
        """Gives these tables' column types, leaving out the columns that are empty."""
        empty = {name.lower() for name in self.empty}
        return {
            table: {column: kind for column, kind in columns.items() if f"{table}.{column}".lower() not in empty}
            for table, columns in tables.items()
        }


class Chunk:
    """One table of a scene, as canonical JSON. Scenes that know the same rows share a chunk."""

    def __init__(self, text: str) -> None:
        self.text = text

    @staticmethod
    def frame(columns: Columns) -> tuple[bytes, bytes]:
        """What stands before and after the rows, which are JSON arrays joined by commas."""
        return f'{{"columns":{compact(columns)},"rows":['.encode(), b"]}"

    @cached_property
    def _content(self) -> Json:
        return json.loads(self.text)

    @property
    def columns(self) -> Columns:
        columns: Columns = self._content["columns"]
        return columns

    @property
    def rows(self) -> list[list[Scalar]]:
        rows: list[list[Scalar]] = self._content["rows"]
        return rows

    def named_rows(self) -> list[Row]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


ChunkSource: TypeAlias = Callable[[Digest], Chunk]


@dataclass(frozen=True)
class Case:
    """What an agent or a Python rule is given. Each gets a copy of its own."""

    id: str
    now: datetime
    request: dict[str, Json]
    messages: list[dict[str, Json]]

    @classmethod
    def of(cls, scene: Scene, replies: Sequence[str] = ()) -> "Case":
        """The case once the agent has given these replies, and each has drawn its follow-up."""
        if scene.recorded:
            request, messages = deepcopy((scene.recorded.request, list(scene.recorded.messages)))
        else:
            request = dict(scene.request)
            messages = [{"role": "user", "content": f"{{\n  {_ONE_A_LINE(request)[1:-1]}\n}}" if request else "{}"}]
        for reply, follow_up in zip(replies, scene.follow_ups, strict=False):
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": follow_up}]
        return cls(scene.id, scene.local_now, request, messages)

    def as_json(self) -> dict[str, Json]:
        """What an agent outside Python is sent."""
        return {"id": self.id, "now": self.now.isoformat(), "request": self.request, "messages": self.messages}

    def as_line(self) -> bytes:
        """In ASCII, so that a program reads it alike whatever its locale."""
        return json.dumps(self.as_json()).encode() + b"\n"
