"""What one export looks like: how its values are written, and what each column holds."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from casereplay.drafting.document import Section
from casereplay.model.errors import InputError, Place
from casereplay.model.scene import ColumnType
from casereplay.model.words import listed, quoted
from casereplay.records.exports import Exports
from casereplay.records.source import Source
from casereplay.records.spans import Reading
from casereplay.records.stamps import read_stamps
from casereplay.records.values import Column, look_like_stamps
from casereplay.study.sources import SourceSettings

_NULLS = ["?", "-", "NULL", "null", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "\\N"]


@dataclass(eq=False)
class Fact:
    """One column."""

    name: str
    type: ColumnType
    column: Column

    def says(self, pattern: str) -> bool:
        """Whether a word of its name starts so."""
        words = re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", self.name)).lower()
        return re.search(rf"\b(?:{pattern})", words) is not None

    @property
    def is_time(self) -> bool:
        return self.type in ("date", "time")

    @property
    def is_full(self) -> bool:
        """Or nearly: building the draft then names the few rows to mend."""
        return self.filled >= 0.8 * len(self.column.cells) > 0

    @property
    def filled(self) -> int:
        return self.column.cells.count()

    @property
    def distinct(self) -> int:
        return len(self.column.distinct)

    @property
    def is_unique(self) -> bool:
        """Or nearly, likewise."""
        return self.distinct >= 0.95 * self.filled

    @cached_property
    def is_short(self) -> bool:
        return bool((self.column.distinct.str.len_chars() <= 60).all())

    def values(self, rows: pl.Series | None = None) -> list[str]:
        """Those of all rows, or of the marked ones. The commonest first."""
        cells = self.column.trimmed if rows is None else self.column.trimmed.filter(rows)
        counts = cells.drop_nulls().alias("value").value_counts(name="n")
        return counts.sort("n", "value", descending=[True, False])["value"].to_list()

    def repeats_with(self, *others: "Fact") -> bool:
        return pl.DataFrame({str(n): f.column.trimmed for n, f in enumerate([self, *others])}).is_duplicated().any()

    def varies_within(self, key: "Fact") -> bool:
        pairs = pl.DataFrame({"key": key.column.trimmed, "value": self.column.trimmed})
        return pairs.n_unique() > key.column.trimmed.n_unique()


class Profile:
    def __init__(self, exports: Exports, file: str) -> None:
        self.file, self._exports = file, exports
        self.options = Section(source=file)
        """The source's keys, each with its evidence."""
        source = self._open()
        columns = {text: sum(text in source[name].distinct for name in source.names) for text in _NULLS}
        if nulls := [
            text for text, n in columns.items() if n > (text == "None")
        ]:  # in one column, it may be an outcome
            self.options.put("missing", nulls, "these fill whole cells, and look like ways to write nothing")
        self._settle_days(self._open())
        self.height = source.height
        self.facts = self._facts()

    def find(self, pattern: str, *, times: bool = False) -> list[Fact]:
        return [fact for fact in self.facts if fact.says(pattern) and fact.is_time == times]

    def _open(self) -> Source:
        settings = SourceSettings.model_validate(self.options.plain())
        return Source(self._exports, settings, Place("the draft"), [], Reading(self._exports.zone, "earliest"))

    def _settle_days(self, source: Source) -> None:
        evidence: dict[bool, str] = {}
        unsettled = []
        for name in source.names:
            texts = source[name].distinct
            if texts.is_empty() or not look_like_stamps(read_stamps(texts.head(20))).all():
                continue
            readings = read_stamps(texts)
            day, month = readings["day_first"], readings["month_first"]
            for is_day_first, other in ((True, month), (False, day)):
                if other.has_nulls() and not (day if is_day_first else month).has_nulls():
                    evidence.setdefault(is_day_first, f"{name} has {texts.filter(other.is_null())[0]}")
            unsettled += [name] * (not day.equals(month))
        if len(evidence) == 1:
            self.options.put("day_first", *evidence.popitem())
        elif unsettled and not evidence:
            self._guess("day_first", True, f"nothing in {listed(unsettled)} says whether the day or the month is first")

    def _facts(self) -> list[Fact]:
        source, facts = self._open(), []
        for name in source.names:
            try:
                facts.append(Fact(name, source[name].typed.type, source[name]))
            except InputError as fault:
                problem = str(fault).partition("\n")[0]
                if "`decimal" in str(fault):
                    self._guess("decimal", ",", problem)
                else:
                    self.options.put("types", {**self.options.plain().get("types", {}), name: "text"}, problem)
                return self._facts()
        return facts

    def _guess(self, key: str, value: object, why: str) -> None:
        self.options.put(key, value, f"CHECK THIS, a guess: {why}")
        self._exports.warn(f"{self.file}: check `{key}` in the draft. It is a guess: {why.rstrip('.')}.")


def slug(text: str) -> str:
    """A name that SQL and a tool can have."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")[:50].rstrip("_")
    return name if name[:1].isalpha() else f"x_{name}".rstrip("_")


def some(values: list[str]) -> str:
    return listed((quoted(value, most=30) for value in values), most=4)
