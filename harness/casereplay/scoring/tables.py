"""The tables that a rule's SQL sees: the scene as it was at arrival, and what one try did."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from casereplay.model.base import Json, Row, compact
from casereplay.model.errors import Place
from casereplay.model.scene import ChunkSource, Columns, ColumnType, Layout, Scene
from casereplay.model.tools import Tool, Toolset
from casereplay.model.trial import Try, attempts
from casereplay.sandbox.check import CLOCK, sql_at
from casereplay.sql.comparisons import check_comparisons
from casereplay.sql.database import Database, bindable
from casereplay.sql.records import ReusableDatabase, named_in, sees_history
from casereplay.sql.results import LimitError, Overruns
from casereplay.sql.times import clock

IDLE = Try((), "", finished=True)
_CALLS: Columns = {"seq": "integer", "tool": "text", "arguments": "text", "result": "text", "status": "text"}
_ATTEMPTED = "attempted_"


class TryTables:
    """`turns`: the study has follow-ups. Only then are there columns that number the turns."""

    def __init__(self, tools: Toolset, turns: bool) -> None:
        def numbered(columns: Columns, turn: str = "call_turn") -> Columns:
            return columns | {turn: "integer"} if turns and turn not in columns else columns

        self._tools = tools
        self.columns = {"reply": numbered({"text": "text"}, "reply_turn"), "calls": numbered(_CALLS)}
        for name, tool in tools.items():
            if tool.is_action:
                own: Columns = {param: _column_type(tool, param) for param in tool.params}
                self.columns[_ATTEMPTED + name] = numbered(own | {"call_seq": "integer", "call_status": "text"})

    def rows(self, table: str, one: Try) -> list[list[Json]]:
        rows: list[list[Json]]  # each ends with its turn
        if table == "reply":
            rows = [[text, turn] for turn, text in enumerate(one.replies, start=1)]
        elif table == "calls":
            calls = enumerate(one.calls, start=1)
            rows = [[n, c.tool, compact(c.arguments), compact(c.result), c.status, c.turn] for n, c in calls]
        else:
            params = self._tools[name := table.removeprefix(_ATTEMPTED)].params
            made = [(seq, call) for seq, call in attempts(one.calls, self._tools) if call.tool == name]
            rows = [[*map(bindable, map(c.arguments.get, params)), seq, c.status, c.turn] for seq, c in made]
        return [row[: len(self.columns[table])] for row in rows]


def _column_type(tool: Tool, param: str) -> ColumnType:
    return "date" if tool.schema_of(param).get("format") == "date" else tool.column_type(param)


class RuleTables:
    """Only the tables that a query names are fetched and loaded."""

    def __init__(self, shelf: ReusableDatabase, scene: Scene, bench: "RuleDatabases") -> None:
        self._shelf, self._scene, self._bench = shelf, scene, bench
        self._names, self._now = (*scene.tables, "request", *bench.of_try.columns), clock(scene.now, scene.timezone)
        self._try = IDLE

    def holding(self, one: Try) -> "RuleTables":
        """Puts this try in place of the last."""
        self._try = one
        return self

    def rows(self, sql: str, most: int | None = None) -> list[Row]:
        self._bench.overruns.check(sql)
        try:
            if not sees_history(sql):
                return self._rows(self._shelf, sql, most)
            with closing((new := ReusableDatabase(self._scene.timezone)).database):
                return self._rows(new, sql, most)
        except LimitError as fault:
            self._bench.overruns.note(sql, fault)
            raise

    def _rows(self, shelf: ReusableDatabase, sql: str, most: int | None) -> list[Row]:
        scene, of_try = self._scene, self._bench.of_try
        for name in named_in(sql, self._names):
            if name in of_try.columns:
                shelf.fill(name, of_try.columns[name], of_try.rows(name, self._try))
            elif name == "request":
                shelf.fill(name, scene.request_columns, [list(scene.request.values())])
            else:
                shelf.put(name, self._bench.chunks(scene.tables[name]))
        return shelf.database.query(sql, self._now, most)


class RuleDatabases:
    """Lends the databases in which rules are judged. One serves case after case."""

    def __init__(self, chunks: ChunkSource, tools: Toolset, turns: bool, overruns: Overruns) -> None:
        self.chunks, self.of_try = chunks, TryTables(tools, turns)
        self.overruns = overruns
        self._idle: dict[tuple[str, ...], ReusableDatabase] = {}

    @contextmanager
    def tables(self, scene: Scene) -> Iterator[RuleTables]:
        shelf = self._idle.pop(kind := (scene.timezone, *scene.tables), None) or ReusableDatabase(scene.timezone)
        yield RuleTables(shelf, scene, self)
        self._idle[kind] = shelf


def rule_tables(tools: Toolset, layout: Layout, turns: bool) -> dict[str, Columns]:
    """Returns the columns of every table that a rule's SQL can read."""
    return layout.tables | TryTables(tools, turns).columns | {"request": layout.request}


def check_query(
    sql: str, tools: Toolset, layout: Layout, turns: bool, place: Place, zone: str = "UTC"
) -> set[tuple[str, str]]:
    """Refuses SQL that cannot be run, and returns the tables and columns that it reads."""
    with closing(Database(zone)) as database, sql_at(place, sql):
        for name, columns in rule_tables(tools, layout, turns).items():
            database.load(name, columns)
        reads = database.inspect(sql, CLOCK).reads
        check_comparisons(sql, layout.without_empty(database.tables), is_rule=True)
        return reads
