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
from casereplay.sql.times import SECONDS_IN_A_DAY
from casereplay.sql.values import DATE_LENGTH
from casereplay.sql.zones.syntax import Node, ResultColumn, result_columns, result_rows, triples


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
"""The kinds that are spelt in UTC."""
_UNKNOWN = ExpressionKind.DATE | ExpressionKind.TIME | ExpressionKind.TEXT
_COLUMN_KINDS = {"date": ExpressionKind.DATE, "time": ExpressionKind.TIME, "text": ExpressionKind.TEXT}
_BUILT_IN_NAME_KINDS = {"null": ExpressionKind.NULL} | dict.fromkeys(
    ("true", "false", "rowid", "oid", "_rowid_"), ExpressionKind.NUMBER
)

_RETURN_ANY_ARGUMENT = {"coalesce", "ifnull", "min", "max", "likely", "unlikely"}
"""These functions return one of their arguments."""
_RETURN_FIRST_ARGUMENT = {"nullif", "first_value", "last_value", "nth_value", "likelihood"}
"""These functions return a value of their first argument."""
NUMBER_FUNCTIONS = {
    *("count", "sum", "total", "avg", "abs", "round", "floor", "ceil", "ceiling", "trunc", "sign", "mod", "pow"),
    *("length", "instr", "unicode", "like", "glob", "exists", "row_number", "rank", "dense_rank", "ntile"),
    *("days_between", "json_array_length"),
}
SUBSTRING_FUNCTIONS = {"substr", "substring"}
LAYOUTS = {
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "datetime": "%Y-%m-%d %H:%M:%S",
    "julianday": "%J",
    "unixepoch": "%s",
}
"""The `strftime` format that each other date function stands for."""

# This matches an ISO date, which a time of day may follow, and then a zone.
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
_FIXED_MODIFIER = re.compile(r".*\d +(second|minute|hour|day)s?|unixepoch")
_LENGTH_TO_THE_HOUR = len("2025-01-31T09")


def kind_of_value(value: object) -> ExpressionKind:
    """Returns the kind of a literal, or of a parameter's value."""
    if value is None:
        return ExpressionKind.NULL
    if not isinstance(value, str):
        return ExpressionKind.NUMBER
    match = _DATE_OR_TIME.fullmatch(value)
    if match is None:
        return ExpressionKind.WORDS
    if match["zone"]:
        return ExpressionKind.TIME
    if match["clock"]:
        return ExpressionKind.TEXT
    return ExpressionKind.DATE


def is_count_format(layout: str) -> bool:
    """Says whether `strftime` gives a count of seconds or days."""
    return "%s" in layout or "%J" in layout


def is_time_format(layout: str) -> bool:
    """Says whether `strftime` gives a whole time, which stays in UTC, and not a part of one."""
    return bool(_WHOLE_TIME_FORMAT.match(layout) or (_HOUR_FORMAT.search(layout) and NAMES_UTC.search(layout)))


def is_date_call(node: Node) -> bool:
    """Says whether this is a call of one of SQLite's date functions, with a time to start from."""
    if node.form != "call" or node.word not in DATE_FUNCTIONS:
        return False
    return len(node.arguments) > DATE_FUNCTIONS[node.word]


def modifiers_of(call: Node) -> list[Node]:
    """Returns the arguments of a date function that follow its time, such as '-7 days'."""
    return call.arguments[DATE_FUNCTIONS[call.word] + 1 :]


def is_count(node: Node) -> bool:
    """Says whether this is a call that gives a time as a number, such as `julianday`."""
    return is_date_call(node) and is_count_format(layout_of(node) or "")


def mixes_times_and_dates(kind: ExpressionKind) -> bool:
    """Says whether some values may be times while others are dates."""
    return bool(kind & INSTANT and kind & (ExpressionKind.DATE | ExpressionKind.TEXT))


def layout_of(call: Node) -> str | None:
    """Returns the `strftime` format that a date function stands for, or None if the SQL does not spell it out."""
    if call.word != "strftime":
        return LAYOUTS.get(call.word)
    layout = call.arguments[0]
    if layout.form != "text":
        return None
    return layout.word


def prefix_length(call: Node) -> int | None:
    """Returns N for `substr(x, 1, N)`, and None for any other part of a text."""
    bounds = [argument.word for argument in call.arguments[1:] if argument.form == "number"]
    if len(bounds) == 2 and bounds[0] in ("0", "1") and bounds[1].isdecimal():
        return int(bounds[0]) + int(bounds[1]) - 1
    return None


def keeps_whole_time(call: Node) -> bool:
    """Says whether `substr` keeps both the date and the hour."""
    return (prefix_length(call) or 0) >= _LENGTH_TO_THE_HOUR


def sources(node: Node) -> Iterator[Node]:
    """Yields the expressions whose value this one may have, looking through brackets, `case`, `coalesce` and so on."""
    choices = _choices(node)
    if choices is None:
        yield node
        return
    for choice in choices:
        yield from sources(choice)


def _choices(node: Node) -> list[Node] | None:
    """Returns the parts from which an expression takes its value, or None if it computes a new value."""
    if node.form == "brackets":
        return [column.value for column in result_columns(node)] or node.arguments
    if node.form == "case":
        return [value for before, value in pairwise(node.children) if before.is_keyword("then", "else")]
    if node.form == "operation" and len(node.children) == 3 and node.children[1].is_keyword("collate"):
        return node.children[:1]
    if node.form == "operation" and len(node.children) == 2 and node.children[0].is_keyword("+"):
        return node.children[1:]
    if node.form == "call":
        return _choices_of_call(node)
    return None


def _choices_of_call(node: Node) -> list[Node] | None:
    if node.word in _RETURN_ANY_ARGUMENT:
        return node.arguments
    if node.word in _RETURN_FIRST_ARGUMENT:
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
            self._names[name] |= _COLUMN_KINDS.get(declared, ExpressionKind.NUMBER)
        aliases = list(aliases_in(tree))
        self._aliased = {name for name, _ in aliases}
        self._follow_aliases(tree, aliases)

    def of(self, *nodes: Node) -> ExpressionKind:
        """Returns every kind that any of these expressions may hold."""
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
        """Says whether a call such as `julianday` is sure to be given no time."""
        return not self.input_of(count) & (INSTANT | ExpressionKind.TEXT)

    def is_fixed_shift(self, call: Node) -> bool:
        """Says whether a date function only moves a time by a fixed length, which no zone changes."""
        for modifier in modifiers_of(call):
            if modifier.form != "text" or not _FIXED_MODIFIER.fullmatch(modifier.word.lower()):
                return False
        return self.input_of(call) == ExpressionKind.TIME

    def input_of(self, call: Node) -> ExpressionKind:
        """Returns the kind of the value that a date function starts from."""
        value = call.arguments[DATE_FUNCTIONS[call.word]]
        modifiers = modifiers_of(call)
        if modifiers and modifiers[0].word.lower() in ("unixepoch", "auto"):
            # Some exports count days since 1970. Such a number is a date, although SQLite is given it in seconds.
            if _converts_days_to_seconds(value):
                return ExpressionKind.DATE
            return ExpressionKind.TIME
        if any(map(self._is_julian_day_of_a_time, value.walk())):
            return ExpressionKind.TIME
        return self.of(value)

    def _is_julian_day_of_a_time(self, node: Node) -> bool:
        return is_date_call(node) and node.word == "julianday" and bool(self.input_of(node) & INSTANT)

    def _follow_aliases(self, tree: Node, aliases: list[tuple[str, Node]]) -> None:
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
            return self._names.get(node.word, _BUILT_IN_NAME_KINDS.get(node.word, ExpressionKind.TEXT))
        if node.form == "param":
            return self._of_param(node.word)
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

    def _of_param(self, name: str) -> ExpressionKind:
        kind = self._params.get(name, ExpressionKind.TEXT)
        if name == "today":
            kind |= ExpressionKind.LOCAL
        return kind

    def _of_call(self, call: Node) -> ExpressionKind:
        if call.word in NUMBER_FUNCTIONS or call.word == "cast":
            return ExpressionKind.NUMBER
        if is_date_call(call):
            return self._of_date_call(call)
        if call.word in SUBSTRING_FUNCTIONS and call.arguments and self.of(call.arguments[0]) & ExpressionKind.TIME:
            return self._of_part_of_a_time(call)
        return self._of_text_made_from(call.arguments)

    def _of_part_of_a_time(self, substring: Node) -> ExpressionKind:
        if keeps_whole_time(substring):
            return self.of(substring.arguments[0])
        if prefix_length(substring) == DATE_LENGTH:
            return ExpressionKind.DATE | ExpressionKind.LOCAL
        return ExpressionKind.WORDS | ExpressionKind.LOCAL

    def _of_date_call(self, call: Node) -> ExpressionKind:
        layout = layout_of(call)
        input_kind = self.input_of(call)
        if layout is not None and is_count_format(layout):
            return ExpressionKind.NUMBER
        if layout is not None and is_time_format(layout) and input_kind & INSTANT:
            return ExpressionKind.TIME
        kind = _kind_of_formatted_text(layout)
        if input_kind & (INSTANT | ExpressionKind.LOCAL):
            kind |= ExpressionKind.LOCAL
        return kind

    def _of_text_made_from(self, parts: list[Node]) -> ExpressionKind:
        kind_of_parts = self.of(*parts)
        local_flag = kind_of_parts & ExpressionKind.LOCAL
        if kind_of_parts & INSTANT:
            return ExpressionKind.EDITED_TIME | local_flag
        return ExpressionKind.TEXT | local_flag


def _kind_of_formatted_text(layout: str | None) -> ExpressionKind:
    if layout in ("%Y-%m-%d", "%F"):
        return ExpressionKind.DATE
    if layout is None or is_time_format(layout) or layout.startswith(("%Y-", "%F")):
        return ExpressionKind.TEXT
    return ExpressionKind.WORDS


def _converts_days_to_seconds(value: Node) -> bool:
    multiplication = {"*", str(SECONDS_IN_A_DAY)}
    return any({before.word, after.word} == multiplication for before, after in pairwise(value.children))


def aliases_in(tree: Node) -> Iterator[tuple[str, Node]]:
    """Yields each name that the statement gives to a result column, with each expression that fills the column."""
    for node in tree.walk():
        yield from _column_aliases(node)
        for names, query in _named_queries(node):
            for row in result_rows(query):
                for name, column in zip(names, row, strict=False):
                    yield name.word, column.value


def _column_aliases(query: Node) -> Iterator[tuple[str, Node]]:
    """In a `union`, the first part names the columns of all parts."""
    rows = result_rows(query)
    for row in rows:
        for position, (first, column) in enumerate(zip(rows[0], row, strict=False), start=1):
            name = first.alias or _default_name(first, position)
            if column.value.form != "name" or column.value.word != name:
                yield name, column.value


def _default_name(column: ResultColumn, position: int) -> str:
    if column.value.form == "name":
        return column.value.word
    return f"column{position}"  # This is what SQLite calls the columns of `values`.


def _named_queries(node: Node) -> Iterator[tuple[list[Node], Node]]:
    """Yields the column names and the query of each `with NAME(COLUMNS) as (QUERY)`."""
    items = [child for child in node.children if not child.is_keyword("not")]
    for table, keyword, query in triples(items):
        if table.form == "call" and keyword.is_keyword("as") and query.form in ("brackets", "call"):
            yield table.arguments, query


def _hides_positions(tree: Node) -> bool:
    """Says whether a `*` fills columns that take their names from somewhere else."""
    for node in tree.walk():
        renaming_queries = [query for _, query in _named_queries(node)]
        if len(result_rows(node)) > 1:
            renaming_queries.append(node)
        if any(map(selects_star, renaming_queries)):
            return True
    return False


def selects_star(query: Node) -> bool:
    return any(column.is_star for column in result_columns(query))
