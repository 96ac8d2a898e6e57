"""Reads a study's SQL closely enough to refuse what SQLite would let pass."""

import re
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<text>'(?:[^']|'')*')
      | (?P<quoted>"(?:[^"]|"")*")
      | (?P<name>`(?:[^`]|``)*`|\[[^\]]*\])
      | (?P<param>[:@$]\w+|\?\d*)
      | (?P<word>\w[\w$]*)
      | (?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
DATE_FUNCTIONS = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1, "timediff": 0}
"""SQLite's date functions, each with the position of its time. Given none, they take the real clock's."""
CLOCK_WORDS = ("now", "localtime", "utc")
CLOCK_MEND = "Use :now, the case's arrival, or :today, its local date. Date functions already use the study's zone."


class SqlError(Exception):
    def __init__(self, problem: str, mend: str = "") -> None:
        super().__init__(problem)
        self.mend = mend


class Sql(NamedTuple):
    statements: tuple[str, ...]
    params: frozenset[str]
    """As written, with the colon."""


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


@lru_cache(maxsize=1024)
def parse(sql: str) -> Sql:
    statements, params = [""], set()
    significant: list[str] = []
    for token in _TOKEN.finditer(sql):
        kind, text = token.lastgroup, token[0]
        if kind == "quoted":
            # SQLite takes "amuont" for a string when no column has that name. It never does so for backticks.
            text = quote(text[1:-1].replace('""', '"'))
        elif kind == "param":
            params.add(text)
        if kind != "space":
            significant.append(text.lower())
        if text == ";":
            statements.append("")
        else:
            statements[-1] += " " if kind == "space" else text
    _refuse_the_clock(significant)
    return Sql(tuple(filter(None, map(str.strip, statements))), frozenset(params))


def _refuse_the_clock(tokens: list[str]) -> None:
    calls: list[tuple[str, int]] = []  # the open brackets: the name before each, and its commas so far
    for before, token in zip(["", *tokens], tokens, strict=False):
        function, commas = calls[-1] if calls else ("", 0)
        if token in ("current_date", "current_time", "current_timestamp"):
            raise SqlError(f"{token} reads the real clock", CLOCK_MEND)
        is_clock_word = token.startswith("'") and token[1:-1] in CLOCK_WORDS
        if is_clock_word and (function in DATE_FUNCTIONS or function == "days_between"):
            raise SqlError(f"{token} reads this machine's clock or zone", CLOCK_MEND)
        if token == "(":
            calls.append((before, 0))
        elif token == "," and calls:
            calls[-1] = (function, commas + 1)
        elif token == ")" and calls:
            calls.pop()
            if commas + (before != "(") <= DATE_FUNCTIONS.get(function, -1):
                raise SqlError(f"{function}() with no time reads the real clock", CLOCK_MEND)
