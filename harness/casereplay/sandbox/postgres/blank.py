"""Asks an empty embedded database what only SQLite knows: whether SQL is allowed, its names and its plan."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import closing
from functools import cache
from typing import NamedTuple

from casereplay.model.base import Scalar
from casereplay.model.names import unique_names
from casereplay.sandbox.postgres.syntax import folded, refusal
from casereplay.sql.database import Database

_LOOP = re.compile(
    r"(?:SCAN|SEARCH) (?:\(subquery-\d+\)|SUBQUERY \d+|(.*?))( EXISTS)?( USING .*?)?(?: LEFT-JOIN)?", re.S
)
_SPELLINGS = {"instant_key(": ("rtrim", "ABC "), "nocase_key(": ("nocase", "abc")}
"""For each kind of key, a built-in collation and a text that it takes for `ABC` in the same way."""


class Loop(NamedTuple):
    """One of the nested loops in which SQLite reads a query's tables."""

    name: str
    automatic: str | None
    """The plan's words for an index that SQLite builds on the fly. Rows then come in that index's order."""


class Plan:
    """No table has statistics, so the plan for empty tables is the plan for any."""

    def __init__(self, steps: Collection[tuple[int, str]]) -> None:
        nests: dict[int, list[Loop]] = defaultdict(list)
        for parent, detail in steps:
            if detail == "MULTI-INDEX OR":
                raise refusal("`or` between tests of rowid", "Use `rowid in (…)`")
            if (loop := _LOOP.fullmatch(detail)) and not loop[2]:
                index = folded(loop[3]) if "AUTOMATIC" in (loop[3] or "") else None
                nests[parent].append(Loop(folded(loop[1] or ""), index))
        self._nests = {tuple(nest) for nest in nests.values()}

    def check_equality(self, key: str) -> None:
        indexes = any(loop.automatic for nest in self._nests for loop in nest)
        if indexes and any(key.startswith(start) and _index_misses(*probe) for start, probe in _SPELLINGS.items()):
            raise refusal("`=` on times or with `collate nocase`, in a join,", "Write `a = b` as `a between b and b`")

    def nests(self, names: Collection[str]) -> list[tuple[Loop, ...]]:
        """Each way, outermost loop first, in which the plan joins just these tables."""
        return [nest for nest in self._nests if sorted(loop.name for loop in nest) == sorted(names)]


class Blank(Database):
    def plan(self, statement: str, params: Collection[str], *, writes: bool) -> Plan:
        """Raises what the embedded sandbox would, if it would refuse the statement."""
        self.inspect(statement, params, writes=writes)
        with self._explained(), self._writing(writes):
            steps = self._db.execute(f"explain query plan {statement}", dict.fromkeys(params)).fetchall()
        return Plan([(parent, detail) for _, parent, _, detail in steps])

    def names(self, query: str, params: Collection[str]) -> list[str]:
        with self._explained(), closing(self._db.execute(query, dict.fromkeys(params, 1))) as cursor:
            return unique_names([column[0] for column in cursor.description])

    def _call(self, function: Callable[..., Scalar], *arguments: Scalar) -> Scalar:
        return None  # the parameters are stand-ins, which a date function might refuse


@cache
def _index_misses(collation: str, twin: str) -> bool:
    """In some versions of SQLite an automatic index misses texts that are equal but spelt differently."""
    with closing(sqlite3.connect(":memory:")) as plain:
        plain.executescript(f"create table t (a, b collate {collation}); insert into t values ('ABC', '{twin}')")
        return not plain.execute("select 1 from t x cross join t y on y.b = x.a").fetchall()


def evaluated(expression: str) -> Scalar:
    """What this machine's SQLite makes of a constant."""
    with closing(sqlite3.connect(":memory:")) as plain:
        result: Scalar = plain.execute(f"select {expression}").fetchone()[0]
    return result
