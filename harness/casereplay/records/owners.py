"""Works out whom each row is about: the protected values of the row itself, and of the rows that it is linked to."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, cast

import polars as pl

from casereplay.privacy.headings import is_category, is_quantity, kind_of
from casereplay.privacy.kinds import Kind
from casereplay.privacy.people import ProtectedValue
from casereplay.privacy.spellings import name_words
from casereplay.records.protected import Treatment, Where
from casereplay.records.source import Role, Source
from casereplay.study.links import targets
from casereplay.study.load import StudyFile

MOST_CATEGORIES = 100
_MOST_LINKED = 50
"""A key that leads to more different rows than this is a product or a branch, and no one person."""
_NEXT_VALUE = "\x1e"
_AFTER_KIND = "\x1f"
_SAMPLE = 200
_NAME = r"^(\p{Lu}[\p{L}\p{M}'\u2019.-]*,?)( [\p{L}\p{M}'\u2019.,-]+){0,5}$"
"""Matches one to six words, of which the first starts with a capital."""
_PACKED_KINDS = ("names", "addresses", "birth dates", "named values", "cards", "accounts")
_NAME_PART_HEADING = re.compile(r"first|last|middle|given|family|sur|fore", re.IGNORECASE)
_FULL_NAME = r"^\p{Lu}\S*( \S+)* \p{Lu}\S*$"
_PATTERNS_BY_KIND: dict[Kind, str] = {
    "emails": "@",
    "phones": r"^(\+|\(?0[1-9])[\d ().-]{8,17}$",
    "addresses": r"^\d+[A-Za-z]?,? \p{L}{3,}.* \p{L}",
    "names": _NAME,
}
"""These tell the kind of a column whose heading does not."""


class _DirectedLink(NamedTuple):
    """A link between two sources, as it is followed from one to the other."""

    owner: str
    columns: tuple[str, ...]
    other: str
    other_columns: tuple[str, ...]


class Owners:
    """Holds the protected values by row. Those of one row are packed into one text, which is cheap to join."""

    def __init__(self, study: StudyFile, sources: Mapping[str, Source], columns: Mapping[Where, Treatment]) -> None:
        self._sources = sources
        self._links = list(_links(study))
        self._by_key: dict[tuple[str, tuple[str, ...], frozenset[str]], pl.DataFrame | None] = {}
        self._cells: dict[str, list[tuple[Kind, pl.Series]]] = {}
        for owner, source in sources.items():
            own = {name: treatment for (table, name), treatment in columns.items() if table == owner}
            self._cells[owner] = list(_personal_cells(owner, source, own))

    def everyone(self) -> Iterator[ProtectedValue]:
        """Yields the distinct protected values."""
        for columns in self._cells.values():
            for kind, cells in columns:
                yield from (ProtectedValue(kind, text) for text in cells.drop_nulls().unique())

    def packed(self, owner: str, rows: pl.Series, visited: frozenset[str] = frozenset()) -> pl.Series:
        """Returns the values that belong to each of these rows, for `unpacked` to read."""
        parts = [kind + _AFTER_KIND + cells.gather(rows) for kind, cells in self._cells[owner] if kind in _PACKED_KINDS]
        visited |= {owner}
        for link in self._links_from(owner, visited):
            linked = self._values_by_key(link.other, link.other_columns, visited)
            if linked is not None:
                keys = self._keys(owner, link.columns).gather(rows).to_frame("key")
                parts.append(keys.join(linked, on="key", how="left", maintain_order="left")["values"])
        if not parts:
            return pl.repeat("", len(rows), dtype=pl.String, eager=True)
        frame = pl.DataFrame({str(number): part for number, part in enumerate(parts)})
        return frame.select(pl.concat_str(pl.all(), separator=_NEXT_VALUE, ignore_nulls=True)).to_series()

    def rows_named(self, owner: str, words: Collection[str]) -> pl.Series:
        """Returns the rows of a source that have a full name made of these words."""
        rows = []
        for kind, cells in self._cells[owner]:
            if kind == "names" and words:
                parts = {name: name_words(name) for name in cells.drop_nulls().unique()}
                named = [name for name, own in parts.items() if sum(word in words for word in own) > 1]
                rows += cells.is_in(named).arg_true().to_list()
        return pl.Series(rows, dtype=pl.UInt32)

    def _values_by_key(self, owner: str, columns: tuple[str, ...], visited: frozenset[str]) -> pl.DataFrame | None:
        """Returns the values that each key of a source leads to, or None if it leads to none."""
        entry = (owner, columns, visited)
        if entry not in self._by_key:
            self._by_key[entry] = None
            if self._leads_to_values(owner, visited):
                rows = pl.int_range(self._sources[owner].height, dtype=pl.UInt32, eager=True)
                pairs = pl.DataFrame({"key": self._keys(owner, columns), "values": self.packed(owner, rows, visited)})
                pairs = pairs.drop_nulls().filter(pl.col("values") != "").unique()
                pairs = pairs.filter(pl.len().over("key") <= _MOST_LINKED)
                self._by_key[entry] = pairs.group_by("key").agg(pl.col("values").sort().str.join(_NEXT_VALUE))
        return self._by_key[entry]

    def _links_from(self, owner: str, visited: frozenset[str]) -> list[_DirectedLink]:
        return [link for link in self._links if link.owner == owner and link.other not in visited]

    def _leads_to_values(self, owner: str, visited: frozenset[str]) -> bool:
        """Says whether this source, or any that it leads to, has protected values."""
        if self._cells[owner]:
            return True
        return any(self._leads_to_values(link.other, visited | {owner}) for link in self._links_from(owner, visited))

    def _keys(self, owner: str, columns: tuple[str, ...]) -> pl.Series:
        source = self._sources[owner]
        frame = pl.DataFrame({str(number): source[name].trimmed for number, name in enumerate(columns)})
        return frame.select(pl.concat_str(pl.all(), separator=_NEXT_VALUE)).to_series()


def unpacked(packed: str) -> list[ProtectedValue]:
    """Returns the values that `Owners.packed` gave for one row."""
    parts = (part.partition(_AFTER_KIND) for part in dict.fromkeys(packed.split(_NEXT_VALUE)))
    return [ProtectedValue(cast("Kind", kind), text) for kind, _, text in parts if text]


def _links(study: StudyFile) -> Iterator[_DirectedLink]:
    """Yields each of the study's links in both directions."""
    for name, table in study.settings.tables.items():
        linked = targets(table)
        for other in dict.fromkeys(owner for owner, _ in linked.values()):
            ours = tuple(column for column, (owner, _) in linked.items() if owner == other)
            theirs = tuple(linked[column][1] for column in ours)
            yield _DirectedLink(name, ours, other, theirs)
            yield _DirectedLink(other, theirs, name, ours)


def _personal_cells(owner: str, source: Source, protected: Mapping[str, Treatment]) -> Iterator[tuple[Kind, pl.Series]]:
    """Yields the cells that could tell who someone is, with their kind. Amounts and categories could not."""
    name_parts = []
    for name, treatment in protected.items():
        column = source[name]
        if column.type in ("date", "time"):
            yield "birth dates", column.typed.values.cast(pl.String).str.head(len("YYYY-MM-DD"))
        if column.type not in ("text", "integer") or column.distinct.is_empty():
            continue
        cells = column.trimmed
        kind = kind_of((owner, column.name), column.distinct[0], source.names)
        is_key = source.has(name, Role.KEY)
        if kind is None and not is_key:
            if is_category(column.name) or is_quantity(column.name):
                continue
            is_repeated = len(column.distinct) <= min(MOST_CATEGORIES, cells.count() / 2)
            if treatment == "drop" and is_repeated and not cells.str.contains(r"\d{3}|@").any():
                yield "named values", _null_unless(cells, cells.str.contains(_FULL_NAME))
                continue
        kind = kind or _kind_by_pattern(column.distinct.head(_SAMPLE))
        if kind == "names":
            is_code = cells.str.contains(r"[\d@]")
            name_parts.append((column.name, _null_unless(cells, ~is_code)))
            yield "ids", _null_unless(cells, is_code)
            continue
        if kind in ("phones", "birth dates") or (kind == "addresses" and is_key):
            yield "ids", _null_unless(cells, cells.str.contains(r"\d"))
        yield kind, cells
    yield from (("names", names) for names in _whole_names(name_parts))


def _whole_names(columns: list[tuple[str, pl.Series]]) -> Iterator[pl.Series]:
    """Joins the columns that hold the parts of one name, such as `first_name` and `surname`."""
    parts = {}
    for heading, cells in columns:
        is_part = _NAME_PART_HEADING.search(heading)
        is_mostly_single_words = cells.str.contains(" ").sum() * 2 < cells.count()
        if is_part or is_mostly_single_words:
            parts[heading] = cells
        else:
            yield cells
    if parts:
        yield pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()


def _kind_by_pattern(sample: pl.Series) -> Kind:
    for kind, pattern in _PATTERNS_BY_KIND.items():
        if sample.str.contains(pattern).sum() * 2 > len(sample):
            return kind
    return "named values"


def _null_unless(cells: pl.Series, is_kept: pl.Series) -> pl.Series:
    return pl.select(pl.when(is_kept).then(cells)).to_series()
