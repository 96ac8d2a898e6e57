"""Works out which expressions of a statement may hold a date or a time.

A name stands for every column and alias of that name in the statement. An answer may therefore have too many kinds,
which costs only speed, since the functions that are then called look at each value.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Flag, auto
from itertools import pairwise

from casereplay.sql.dialect import DATE_FUNCTIONS
from casereplay.sql.zones.syntax import Node, ResultColumn, result_rows


class ExpressionKind(Flag):
    """What an expression may hold."""

    NULL = 0
    NUMBER = auto()
    DATE = auto()
    TIME = auto()
    """An instant. If it names no zone it is in UTC, as those from `datetime(:now)` are."""
    TEXT = auto()
    """Any text, so perhaps a date or a time. A time that names no zone is then in the study's."""
    WORDS = auto()
    """A text that is neither a whole date nor a time."""
    EDITED_TIME = auto()
    """A text that has been made from a time in UTC, as by `replace` or `||`."""
    LOCAL = auto()
    """This marks a text that was read from a time by the study's calendar or clock."""


INSTANT = ExpressionKind.TIME | ExpressionKind.EDITED_TIME
_UNKNOWN = ExpressionKind.DATE | ExpressionKind.TIME | ExpressionKind.TEXT
_OF_COLUMNS = {"date": ExpressionKind.DATE, "time": ExpressionKind.TIME, "text": ExpressionKind.TEXT}
_OF_BUILT_IN_NAMES = {"null": ExpressionKind.NULL} | dict.fromkeys(
    ("true", "false", "rowid", "oid", "_rowid_"), ExpressionKind.NUMBER
)

_CHOOSERS = {"coalesce", "ifnull", "min", "max", "likely", "unlikely"}
"""These functions return one of their arguments."""
_FIRST_CHOOSERS = {"nullif", "first_value", "last_value", "nth_value", "likelihood"}
NUMBER_FUNCTIONS = {
    *("count", "sum", "total", "avg", "abs", "round", "floor", "ceil", "ceiling", "trunc", "sign", "mod", "pow"),
    *("length", "instr", "unicode", "like", "glob", "exists", "row_number", "rank", "dense_rank", "ntile"),
    *("days_between", "json_array_length"),
}
SUBSTRINGS = {"substr", "substring"}
LAYOUTS = {
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "datetime": "%Y-%m-%d %H:%M:%S",
    "julianday": "%J",
    "unixepoch": "%s",
}
"""The `strftime` format that each other date function stands for."""

_DATE_OR_TIME = re.compile(
    r"""\d{4}-\d\d-\d\d
        (?P<clock>[T\ ]\d\d[\d:.,]*
            (?P<zone>\ ?(?:Z|[+-]\d\d[\d:]*))?
        )?""",
    re.VERBOSE,
)
NAMES_UTC = re.compile(r"(Z|UTC|GMT|\+00:?00)$")
_WHOLE_TIME_FORMAT = re.compile(r"(%Y-%m-%d|%F)[T ]%[HTR]")
_HOUR_FORMAT = re.compile(r"%[HTRIkl]")
_SHORTEST_TIME = len("2025-01-31T09")


def kind_of_value(value: object) -> ExpressionKind:
    if not isinstance(value, str):
        return ExpressionKind.NULL if value is None else ExpressionKind.NUMBER
    match = _DATE_OR_TIME.fullmatch(value)
    if match is None:
        return ExpressionKind.WORDS
    if match["zone"]:
        return ExpressionKind.TIME
    return ExpressionKind.TEXT if match["clock"] else ExpressionKind.DATE


def is_count_format(layout: str) -> bool:
    """Whether `strftime` gives a count of seconds or days."""
    return "%s" in layout or "%J" in layout


def is_time_format(layout: str) -> bool:
    """Whether `strftime` gives a whole time, which stays in UTC, and not a part of one."""
    return bool(_WHOLE_TIME_FORMAT.match(layout) or (_HOUR_FORMAT.search(layout) and NAMES_UTC.search(layout)))


def is_date_call(node: Node) -> bool:
    return node.form == "call" and len(node.arguments) > DATE_FUNCTIONS.get(node.word, len(node.arguments))


def is_count(node: Node) -> bool:
    """Whether this is a call that gives a time as a number, such as `julianday`."""
    return is_date_call(node) and is_count_format(layout_of(node) or "")


def mixes(kind: ExpressionKind) -> bool:
    """Whether some values may be times while others are dates."""
    return bool(kind & INSTANT and kind & (ExpressionKind.DATE | ExpressionKind.TEXT))


def layout_of(call: Node) -> str | None:
    """Returns the `strftime` format that a date function stands for, or None if the SQL does not spell it out."""
    if call.word == "strftime":
        layout = call.arguments[0]
        return layout.word if layout.form == "text" else None
    return LAYOUTS.get(call.word)


def prefix_length(call: Node) -> int | None:
    """Returns N for `substr(x, 1, N)`, and None for any other part of a text."""
    bounds = [argument.word for argument in call.arguments[1:] if argument.form == "number"]
    if len(bounds) == 2 and bounds[0] in ("0", "1") and bounds[1].isdecimal():
        return int(bounds[0]) + int(bounds[1]) - 1
    return None


def keeps_whole_time(call: Node) -> bool:
    """Whether `substr` keeps both the date and the hour."""
    return (prefix_length(call) or 0) >= _SHORTEST_TIME


def sources(node: Node) -> Iterator[Node]:
    """Yields the expressions whose value this one may have, looking through brackets, `case`, `coalesce` and so on."""
    choices = _choices(node)
    if choices is None:
        yield node
        return
    for choice in choices:
        yield from sources(choice)


def _choices(node: Node) -> list[Node] | None:
    if node.form == "brackets":
        return [column.value for row in result_rows(node) for column in row] or node.arguments
    if node.form == "case":
        return [value for before, value in pairwise(node.children) if before.is_keyword("then", "else")]
    if node.form == "operation" and len(node.children) == 3 and node.children[1].is_keyword("collate"):
        return node.children[:1]
    if node.form == "operation" and len(node.children) == 2 and node.children[0].is_keyword("+"):
        return node.children[1:]
    if node.form != "call":
        return None
    if node.word in _CHOOSERS:
        return node.arguments
    if node.word in _FIRST_CHOOSERS:
        return node.arguments[:1]
    if node.word in ("iif", "if"):
        return node.arguments[1:]
    if node.word in ("lag", "lead"):
        return node.arguments[::2]
    if node.word == "cast" and node.children and re.search("char|clob|text", node.children[-1].word):
        return node.children[:1]
    return None


class ExpressionKinds:
    """The kinds of the expressions in one statement."""

    def __init__(self, tree: Node, columns: Iterable[tuple[str, str]], params: Mapping[str, ExpressionKind]) -> None:
        """`columns` has the name and type of each column of the tables that the statement names."""
        self._params = params
        self._names: dict[str, ExpressionKind] = defaultdict(lambda: ExpressionKind.NULL)
        self._known: dict[Node, ExpressionKind] = {}
        for name, declared in columns:
            self._names[name] |= _OF_COLUMNS.get(declared, ExpressionKind.NUMBER)
        aliases = list(aliases_in(tree))
        self._aliased = {name for name, _ in aliases}
        self._follow(tree, aliases)

    def of(self, *nodes: Node) -> ExpressionKind:
        kind = ExpressionKind.NULL
        for node in nodes:
            for source in sources(node):
                if source not in self._known:
                    self._known[source] = self._of_source(source)
                kind |= self._known[source]
        return kind

    def is_time_column(self, node: Node) -> bool:
        return node.form == "name" and node.word not in self._aliased and self.of(node) == ExpressionKind.TIME

    def counts_a_date(self, count: Node) -> bool:
        """Whether a call such as `julianday` is sure to be given no time."""
        return not self.given_to(count) & (INSTANT | ExpressionKind.TEXT)

    def given_to(self, call: Node) -> ExpressionKind:
        """Returns the kind of the value that a date function starts from."""
        value, *modifiers = call.arguments[DATE_FUNCTIONS[call.word] :]
        if modifiers and modifiers[0].word.lower() in ("unixepoch", "auto"):
            # Some exports count days since 1970. Such a number is a date, although SQLite is given it in seconds.
            counts_days = any({before.word, after.word} == {"*", "86400"} for before, after in pairwise(value.children))
            return ExpressionKind.DATE if counts_days else ExpressionKind.TIME
        if any(
            is_date_call(part) and part.word == "julianday" and self.given_to(part) & INSTANT for part in value.walk()
        ):
            return ExpressionKind.TIME
        return self.of(value)

    def _follow(self, tree: Node, aliases: list[tuple[str, Node]]) -> None:
        """Gives each alias the kinds of its expression. One alias may use another, so this repeats until it settles."""
        for name, _ in aliases:
            self._names[name] |= ExpressionKind.NULL
        if _hides_positions(tree):
            for name, kind in self._names.items():
                if kind != ExpressionKind.NUMBER:
                    self._names[name] |= _UNKNOWN
        settled = None
        while settled != self._names:
            settled = dict(self._names)
            self._known.clear()
            for name, value in aliases:
                self._names[name] |= self.of(value)

    def _of_source(self, node: Node) -> ExpressionKind:
        if node.form == "name":
            return self._names.get(node.word, _OF_BUILT_IN_NAMES.get(node.word, ExpressionKind.TEXT))
        if node.form == "param":
            return self._params.get(node.word, ExpressionKind.TEXT) | (
                ExpressionKind.LOCAL if node.word == "today" else ExpressionKind.NULL
            )
        if node.form == "text":
            return kind_of_value(node.word)
        if node.form == "call":
            return self._of_call(node)
        if node.is_keyword("*"):
            return _UNKNOWN
        operators = {child.word for child in node.children if not child.is_value}
        if operators and operators <= {"||", "->", "->>", "collate"}:
            return self._of_text_made_from(node.operands)
        return ExpressionKind.NUMBER

    def _of_call(self, call: Node) -> ExpressionKind:
        if call.word in NUMBER_FUNCTIONS or call.word == "cast":
            return ExpressionKind.NUMBER
        if is_date_call(call):
            return self._of_date_call(call)
        if call.word in SUBSTRINGS and call.arguments and self.of(call.arguments[0]) & ExpressionKind.TIME:
            if keeps_whole_time(call):
                return self.of(call.arguments[0])
            return ExpressionKind.LOCAL | (
                ExpressionKind.DATE if prefix_length(call) == len("2025-01-31") else ExpressionKind.WORDS
            )
        return self._of_text_made_from(call.arguments)

    def _of_date_call(self, call: Node) -> ExpressionKind:
        layout = layout_of(call)
        given = self.given_to(call)
        local = ExpressionKind.LOCAL if given & (INSTANT | ExpressionKind.LOCAL) else ExpressionKind.NULL
        if layout is None:
            return ExpressionKind.TEXT | local
        if is_count_format(layout):
            return ExpressionKind.NUMBER
        if is_time_format(layout):
            return ExpressionKind.TIME if given & INSTANT else ExpressionKind.TEXT | local
        if layout in ("%Y-%m-%d", "%F"):
            return ExpressionKind.DATE | local
        return ExpressionKind.TEXT | local if layout.startswith(("%Y-", "%F")) else ExpressionKind.WORDS | local

    def _of_text_made_from(self, parts: list[Node]) -> ExpressionKind:
        given = self.of(*parts)
        return (ExpressionKind.EDITED_TIME if given & INSTANT else ExpressionKind.TEXT) | (given & ExpressionKind.LOCAL)


def aliases_in(tree: Node) -> Iterator[tuple[str, Node]]:
    """Yields each name that the statement gives to a result column, with each expression that fills the column."""
    for node in tree.walk():
        rows = result_rows(node)
        for row in rows:
            for position, (first, column) in enumerate(zip(rows[0], row, strict=False), start=1):
                name = first.alias or _own_name(first, position)
                if column.value.form != "name" or column.value.word != name:
                    yield name, column.value
        for names, query in _named_queries(node):
            for row in result_rows(query):
                yield from ((name.word, column.value) for name, column in zip(names, row, strict=False))


def _own_name(column: ResultColumn, position: int) -> str:
    """SQLite calls the columns of `values` column1, column2 and so on."""
    return column.value.word if column.value.form == "name" else f"column{position}"


def _named_queries(node: Node) -> Iterator[tuple[list[Node], Node]]:
    """Yields the column names and the query of each `with NAME(COLUMNS) as (QUERY)`."""
    items = [child for child in node.children if not child.is_keyword("not")]
    for table, keyword, query in zip(items, items[1:], items[2:], strict=False):
        if table.form == "call" and keyword.is_keyword("as") and query.form in ("brackets", "call"):
            yield table.arguments, query


def _hides_positions(tree: Node) -> bool:
    """Whether a `*` fills columns that take their names from somewhere else."""
    for node in tree.walk():
        renamed = [row for _, query in _named_queries(node) for row in result_rows(query)]
        rows = result_rows(node)
        if len(rows) > 1:
            renamed += rows
        if any(column.is_star for row in renamed for column in row):
            return True
    return False
