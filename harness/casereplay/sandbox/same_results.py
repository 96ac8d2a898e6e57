"""Checks before the first trial that the container sandbox will give the same results as the embedded one.

Both run casereplay's own code, but each has its own Python and its own SQLite. Versions of SQLite differ in small ways,
such as how they round, and in which order they return the rows of a join. So the same probes are run on both. A tool is
refused if its SQL uses something on which they differ, or if they would not run it in the same way.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from casereplay.model.errors import Place
from casereplay.model.scene import Chunk, Layout
from casereplay.model.tools import Tool, Toolset
from casereplay.model.words import listed
from casereplay.sandbox.check import CLOCK, ToolSql, list_sql
from casereplay.sql.database import EXPLAIN_PLAN
from casereplay.sql.dialect import SqlError, parse
from casereplay.sql.records import DatabasePool, Records, Tables


class Feature(NamedTuple):
    """Something that versions or builds of SQLite or Python do differently."""

    name: str
    used_by: str
    """A regular expression that matches all SQL that may depend on it. The empty one matches all SQL."""
    probes: Sequence[str]
    """Queries whose results show the differences."""


_THOUSANDTHS = "with recursive n(i) as (select 1 union all select i + 7 from n where i < 3000)"
_SAME_VERSION = ["select sqlite_source_id()"]

# Results are shown to 15 digits. So a probe subtracts two numbers where a difference in the last digit matters.
FEATURES = (
    Feature(
        "reading numbers",
        "",
        [f"{_THOUSANDTHS} select cast(i || '.' || i as real) - i, cast(i || 'e-5' as real) - i / 1e5 from n"],
    ),
    Feature(
        "reading times",
        "",
        ["select days_between('2025-01-01T24:00', '2025-01-02')", "select days_between('2025-W02-1', '2025-01-02')"],
    ),
    Feature(
        "sums of fractions",
        r"\b(sum|avg|total)\W*\(",
        [
            "select sum(column1) from (values (1e100), (1.0), (-1e100))",
            "select sum(column1) from (values (9223372036854775807), (1), (0.5))",
        ],
    ),
    Feature(
        "rounding",
        r"\b(round|printf|format)\W*\(",
        [f"{_THOUSANDTHS} select round(i / 1e3, 2) - i / 1e3, printf('%.2f', i / 1e3), round(i / 7.0, 20) - i from n"],
    ),
    Feature(
        "writing numbers as text",
        r"""\|\| | \b(like | glob | insert | update | replace)\b
          | \b(cast | concat\w* | \w+_concat | string_agg | printf | format | quote | hex | json\w*)\W*\(
          | \b(\w*length | lower | upper | [lr]?trim | substr\w* | instr | unicode)\W*\(""",
        [f"{_THOUSANDTHS} select (i * 0.1) || '', (i / 7.0) || '', (i * 1e13) || '', (i * 1e-9) || '' from n"],
    ),
    Feature(
        "letters outside ASCII",
        r"\b(like|lower|upper|regexp)\b",
        ["select upper('é'), lower('É'), 'é' like 'É'"],
    ),
    Feature(
        "unusual arguments to text functions",
        r"\b(substr\w*|replace|group_concat|string_agg)\W*\(",
        ["select substr('abc', 4294967298), typeof(replace(1, '', 'a')), group_concat('')"],
    ),
    Feature(
        "date functions",
        r"\b(date|time|datetime|julianday|unixepoch|strftime|timediff)\W*\(",
        [
            "select date('2025-02-30'), datetime('2025-01-31 24:00'), date('2025-01-31', '+1 month')",
            "select unixepoch('1970-01-01 00:00:00.9999'), date('2025-01-31 23:59:59.9999')",
        ],
    ),
    Feature(
        "the newer date formats and modifiers",
        r"subsec | ceiling | floor' | '[+-]\d{4}-\d | %[eFGgIklpPRTUuV]",
        [
            "select time('10:00', 'subsec'), date('2025-01-31', '+0001-00-00')",
            "select date('2025-01-31', '+1 month', 'floor')",
            "select strftime('%e %F %I %p %T', '2025-01-31'), strftime('%G %U %V', '2025-01-31')",
        ],
    ),
    Feature(
        "mathematical functions",
        r"\b(ceil\w*|floor|trunc|mod|pow\w*|sqrt|exp|ln|log\w*|a?(sin|cos|tan)\w*)\W*\(",
        [f"{_THOUSANDTHS} select pow(1.01, i / 99.0) - 1, exp(i / 1e6) - 1, log10(i * 1e3) - 3, floor(i / 7.0) from n"],
    ),
    # These three vary in too many ways for a probe, so they need the same version of SQLite.
    Feature("JSON functions", r"\bjson|->", _SAME_VERSION),
    Feature("SQLite's own tables and functions", r"sqlite_|pragma_|dbstat", _SAME_VERSION),
    Feature(
        "the order in which an effect reads rows", r"\b(insert|update|replace\s+into)\b[^;]*\bfrom\b", _SAME_VERSION
    ),
)


def check_same_results(
    tools: Toolset,
    layout: Layout,
    zone: str,
    place: Place,
    *,
    open_in_container: Callable[[str, Tables], Records],
    fix: str,
) -> None:
    """Raises `InputError`, with `fix`, for the first tool whose results may differ in the container."""
    empty_tables = {name: Chunk(b"".join(Chunk.frame(columns)).decode()) for name, columns in layout.tables.items()}
    open_here = DatabasePool(written=list(empty_tables), sql=None).open
    with (
        closing(open_here(zone, empty_tables)) as embedded,
        closing(open_in_container(zone, empty_tables)) as container,
    ):
        sandboxes = _BothSandboxes(embedded, container)
        differences = [feature for feature in FEATURES if not all(map(sandboxes.agree_on_query, feature.probes))]
        for name, tool in tools.items():
            if tool.python and differences:
                problem = "a Python tool may run any SQL, and the container sandbox's SQLite differs from this one."
                raise (place / name / "python").error(problem, fix)
            for piece in list_sql(tool):
                problem_with_sql = _find_problem(tool, piece, differences, sandboxes)
                if problem_with_sql:
                    raise (place / name / piece.key).error(problem_with_sql, fix)


@dataclass(frozen=True)
class _BothSandboxes:
    """The same empty tables in each sandbox."""

    embedded: Records
    container: Records

    def agree_on_query(self, sql: str, params: dict[str, None] | None = None) -> bool:
        return self._agree(lambda records: records.query(sql, params or {}))

    def agree_on_effect(self, sql: str, params: dict[str, None]) -> bool:
        return self._agree(lambda records: records.apply(sql, params))

    def agree_on_plan(self, sql: str, params: dict[str, None]) -> bool:
        """The plan decides the order of the rows, wherever the query does not."""

        def read_plan(records: Records) -> list[object]:
            return [step["detail"] for step in records.query(EXPLAIN_PLAN + sql, params)]

        return self._agree(read_plan)

    def _agree(self, run: Callable[[Records], object]) -> bool:
        return _outcome(run, self.embedded) == _outcome(run, self.container)


def _outcome(run: Callable[[Records], object], records: Records) -> str:
    try:
        return json.dumps(run(records))  # As JSON, 1 differs from 1.0 and from true.
    except SqlError as error:
        return f"error: {error}"


def _find_problem(tool: Tool, piece: ToolSql, differences: list[Feature], sandboxes: _BothSandboxes) -> str | None:
    """Says why a piece of a tool's SQL may give other results in the container, if it may."""
    text = ";".join(parse(piece.sql).statements)
    used = [feature.name for feature in differences if re.search(feature.used_by, text, re.VERBOSE | re.IGNORECASE)]
    if used:
        return f"this SQL may give other results in the container sandbox, which differs in {listed(used)}."

    nulls = dict.fromkeys([*tool.params, *CLOCK])
    if piece.key == "effect":
        runs_alike = sandboxes.agree_on_effect(piece.sql, nulls)
    else:
        runs_alike = sandboxes.agree_on_plan(piece.sql, nulls)
    if not runs_alike:
        return "the container sandbox's SQLite cannot run this SQL, or may read its rows in another order."
    return None
