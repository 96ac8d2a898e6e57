"""What a name means at one place in a statement."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from casereplay.model.scene import Columns
from casereplay.sandbox.postgres.blank import Plan
from casereplay.sandbox.postgres.syntax import Node, refusal
from casereplay.sandbox.postgres.values import Kind, Value
from casereplay.sql.dialect import SqlError

ROWID = ("rowid", "oid", "_rowid_")


@dataclass(frozen=True)
class Relation:
    """A table or a compiled query. Its columns are c0, c1 and so on, and `n` numbers its rows in SQLite's order."""

    sql: str
    names: Sequence[str]
    values: Sequence[Value]
    settled: bool = True
    """Whether `n` is known to be SQLite's order."""
    sorted: bool = False
    """The order comes from an `order by` with no `limit`, which SQLite may drop from a subquery."""
    falling: bool = False
    """The order has a `desc` or a `nulls last`, which some versions of SQLite keep in a `group by` of these rows."""
    cut: bool = False
    """It has a `limit` and no `order by`. SQLite may sort it for an outer query first, and so keep other rows."""
    indexed: bool = False
    """The order comes from an automatic index, which changes if SQLite merges this query into another."""
    uneven: bool = False
    """It is a union whose numbers SQLite may convert when another query reads them."""

    def columns(self, alias: str) -> list[Value]:
        return [replace(value, sql=f"{alias}.c{n}", test=None) for n, value in enumerate(self.values)]


def unsettled() -> SqlError:
    return refusal(
        "the order in which SQLite would read these rows",
        "Write each subquery in `from` as `with NAME as materialized (…)` with no `order by`, and give each table "
        "an alias of its own; or end with an `order by` of every result column",
    )


@dataclass(eq=False)
class Source:
    """One item of a `from`."""

    name: str
    alias: str
    """Its name in PostgreSQL, which no other source in the statement has."""
    relation: Relation
    is_table: bool
    merged: set[str] = field(default_factory=set)
    """Columns that `using` has merged into an earlier source's."""
    used: set[int] = field(default_factory=set)

    def read(self, index: int) -> Value:
        self.used.add(index)
        value = self.relation.columns(self.alias)[index]
        return replace(value, collation=value.collation or "binary")


class Field(NamedTuple):
    """A column that `*` stands for."""

    source: Source
    position: int


@dataclass(frozen=True)
class Group:
    """How the rows of an aggregate query become one."""

    keys: Sequence[Node | Field]
    key_sql: Sequence[str]
    order: str
    """The order of the rows within a group."""
    settled: bool
    extremes: Sequence[tuple[str, Value]]
    """Each min() and max(), with its argument."""
    alias: str
    """That of any one source."""

    def count(self, counted: str) -> str:
        # An aggregate that names no column would belong to whichever subquery it stood in.
        return f"count({counted}) filter (where {self.alias}.n is null or true)"

    def first(self, value: Value, ahead: str = "") -> Value:
        return replace(value, sql=f"(array_agg({value.sql} order by {ahead}{self.order}))[1]", test=None)

    def extreme(self, value: Value, function: str, argument: Value) -> Value:
        return self.first(value, f"{argument.key} {'desc' if function == 'max' else 'asc'} nulls last, ")

    def pick(self, value: Value) -> Value:
        """A column outside any aggregate is from the row of the min() or max(), or else from the first."""
        is_key = value.sql in self.key_sql
        if not self.extremes or (is_key and len(self.extremes) > 1):
            picked = self.first(value)
        elif len(self.extremes) == 1:
            function, argument = self.extremes[0]
            last = f"(array_agg({value.sql} order by {self.order}))[{self.count('*')}]"
            best = self.extreme(value, function, argument).sql
            picked = replace(value, sql=f"case when {self.count(argument.sql)} = 0 then {last} else {best} end")
        else:
            raise refusal("an ungrouped column beside more than one min() or max()", "Add it to `group by`")
        if not (self.settled or is_key):
            raise unsettled()
        return picked


@dataclass(frozen=True)
class Statement:
    """What all parts of one statement share."""

    tables: Mapping[str, Columns]
    kinds: Mapping[str, Kind]
    zone: str
    plan: Plan
    query: "Callable[[Node, Scope], Relation]"
    """Compiles a subquery. It is handed in, since queries hold expressions and expressions hold queries."""
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def alias(self) -> str:
        return f"s{next(self.numbers)}"


class Common(NamedTuple):
    """A table that `with` defines, and those that it can see. One that is being defined is None."""

    node: Node
    visible: "Mapping[str, Common | None]"


@dataclass(frozen=True)
class Scope:
    statement: Statement
    outer: "Scope | None" = None
    commons: Mapping[str, Common | None] = field(default_factory=dict)
    sources: Sequence[Source] = ()
    aliases: Mapping[str, Node | Field] = field(default_factory=dict)
    group: Group | None = None

    def column(self, table: str, name: str) -> Value | None:
        """Looks in this query's own sources. SQLite has already refused a name that is ambiguous."""
        sources = [source for source in self.sources if table in ("", source.name)]
        for source in sources:
            if name in source.relation.names:
                return self.read(source, source.relation.names.index(name))
        if name in ROWID and sources:
            if len(sources) > 1 or not sources[0].is_table:
                raise refusal(f"this {name}", "Name its table, and select it inside any subquery")
            return self._per_group(Value(f"{sources[0].alias}.n::numeric", "number", "integer"))
        return None

    def read(self, source: Source, position: int) -> Value:
        if self.group and not self.group.keys and not source.relation.values[position].collation:
            # Over no rows it is null, unless SQLite has merged the subquery and works the expression out afresh.
            raise refusal("a subquery's computed column beside an aggregate", "Put it in min() or max()")
        return self._per_group(source.read(position))

    def _per_group(self, value: Value) -> Value:
        return self.group.pick(value) if self.group else value
