"""The tables that a rule's SQL sees: the scene as it was at arrival, and what one try did."""

from collections.abc import Iterable
from contextlib import closing

from casereplay.model.base import Json, Row, Scalar, compact
from casereplay.model.errors import Place
from casereplay.model.scene import ChunkSource, Columns, Layout, Scene
from casereplay.model.tools import Toolset
from casereplay.model.trial import Try, attempts
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sandbox.database import Database, bindable
from casereplay.sandbox.records import empty_records, open_records
from casereplay.sandbox.times import clock

IDLE = Try((), "", finished=True)
_CALLS: Columns = {"seq": "integer", "tool": "text", "arguments": "text", "result": "text", "status": "text"}


class Tables:
    """`turns`: the study has follow-ups. Only then are there columns that number the turns."""

    def __init__(self, database: Database, now: dict[str, Scalar], tools: Toolset, turns: bool) -> None:
        self.database, self._now, self._tools, self._turns = database, now, tools, turns

    @classmethod
    def of(cls, scene: Scene, chunks: ChunkSource, tools: Toolset, turns: bool) -> "Tables":
        database = open_records(scene.timezone, {name: chunks(chunk) for name, chunk in scene.tables.items()})
        database.load("request", scene.request_columns, [list(scene.request.values())])
        return cls(database, clock(scene.now, scene.timezone), tools, turns)

    def close(self) -> None:
        self.database.close()

    def rows(self, sql: str, most: int | None = None) -> list[Row]:
        return self.database.query(sql, self._now, most)

    def holding(self, one: Try) -> "Tables":
        """Puts this try in place of the last."""
        replies = enumerate([*one.earlier_replies, one.reply], start=1)
        self._load("reply", {"text": "text"}, "reply_turn", ([text, turn] for turn, text in replies))
        calls = (
            [n, c.tool, compact(c.arguments), compact(c.result), c.status, c.turn] for n, c in enumerate(one.calls, 1)
        )
        self._load("calls", _CALLS, "call_turn", calls)
        made = list(attempts(one.calls, self._tools))
        for name, tool in self._tools.items():
            if tool.is_action:
                columns: Columns = {param: tool.column_type(param) for param in tool.params}
                rows = (
                    [*(bindable(call.arguments.get(param)) for param in columns), seq, call.status, call.turn]
                    for seq, call in made
                    if call.tool == name
                )
                self._load(
                    f"attempted_{name}", columns | {"call_seq": "integer", "call_status": "text"}, "call_turn", rows
                )
        return self

    def _load(self, table: str, columns: Columns, turn: str, rows: Iterable[list[Json]]) -> None:
        """Each row ends with its turn."""
        columns = columns | {turn: "integer"} if self._turns and turn not in columns else columns
        self.database.load(table, columns, (row[: len(columns)] for row in rows))


def check_query(sql: str, tools: Toolset, layout: Layout, turns: bool, place: Place) -> set[tuple[str, str]]:
    """The tables and columns that it reads."""
    with closing(Tables(empty_records(layout), {}, tools, turns).holding(IDLE)) as tables, sql_at(place, sql):
        tables.database.load("request", layout.request)
        return tables.database.inspect(sql, CLOCK).reads
