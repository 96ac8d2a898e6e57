"""What one export looks like: how its values are written, and what each column holds."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from casereplay.drafting.choices import Ask, Candidate, Given, choose
from casereplay.drafting.document import Section
from casereplay.drafting.layouts import possible_layouts
from casereplay.model.errors import InputError, Place, nearest
from casereplay.model.scene import ColumnType
from casereplay.model.words import listed, quoted
from casereplay.records.exports import Exports
from casereplay.records.source import Source
from casereplay.records.spans import Reading
from casereplay.records.stamps import read_stamps
from casereplay.records.values import Column, look_like_stamps
from casereplay.study.load import fold
from casereplay.study.sources import SourceSettings

IDS = r"id\b|number\b|no\b|nr\b|num\b|ref\b|reference|key\b|ticket$|case concept name"
"""Matches a word in the name of a column of ids."""
LATER = (
    r"clos|resol|outcome|decision|decided|result|verdict|final|settle|appeal|overturn|grant|paid\b|handler|respons"
    r"|recover|total (pay|pymnt|rec\b)"
)
"""Matches a word in the name of a column that is written after a case arrives."""
_DATE_WORDS = r"dat[eu]|dt\b|d$|day\b|time|ts\b|at$|on$|when|issued|created|opened|received|closed|updated|submitted"
_NULLS = ["?", "-", "NULL", "null", "N/A", "n/a", "NA", "#N/A", "None", "NaN", "nan", "\\N"]


@dataclass(eq=False)
class Fact:
    """One column."""

    name: str
    type: ColumnType
    column: Column

    def says(self, pattern: str) -> bool:
        """Whether a word of its name starts so."""
        return re.search(rf"\b(?:{pattern})", words(self.name)) is not None

    @property
    def could_be_id(self) -> bool:
        return self.type in ("text", "integer") and self.filled > 0 and self.is_short

    @cached_property
    def ids(self) -> pl.Series:
        """Has the distinct values without their leading zeros, which one export of several may have lost."""
        return self.column.distinct.str.replace(r"^0+(.)", "$1").unique()

    @property
    def is_time(self) -> bool:
        return self.type in ("date", "time")

    @property
    def typical_time(self) -> float:
        """Returns the median of a column of times."""
        return float(self.column.spans.select(pl.median("start")).item())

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
    """One export, with the keys that say how to read it and a `Fact` for each column."""

    def __init__(self, exports: Exports, file: str, given: Given, ask: Ask | None) -> None:
        self.file = file
        self._exports = exports
        self._ask = ask
        self.options = Section(source=file)
        """The source's keys, each with its evidence."""
        self.format_errors: dict[str, InputError] = {}
        """For each column that does not fit the layout that the user gave, this says where."""
        self._settle_nulls(self._open())
        self._take_formats(given)
        source = self._open()
        self._settle_days(source)
        self.height = source.height
        self.facts = self._facts()
        if self._guess_formats(given):
            self.facts = self._facts()

    @property
    def stem(self) -> str:
        return self.file.rpartition("/")[2].partition(".")[0]

    @property
    def formats(self) -> dict[str, str]:
        return dict(self.options.values.get("formats", {}))

    def find(self, pattern: str, *, times: bool = False) -> list[Fact]:
        return [fact for fact in self.facts if fact.says(pattern) and fact.is_time == times]

    def column(self, name: str) -> Fact | None:
        return next((fact for fact in self.facts if fold(fact.name) == fold(name)), None)

    def nearest_column(self, name: str) -> str:
        return nearest(name, [fact.name for fact in self.facts])

    def _open(self, **more: object) -> Source:
        return open_source(self._exports, **(self.options.plain() | more))

    def _settle_nulls(self, source: Source) -> None:
        nulls = []
        for text in _NULLS:
            columns = sum(text in source[name].distinct for name in source.names)
            if columns > 1 or (columns == 1 and text != "None"):  # In one column alone, None may be an outcome.
                nulls.append(text)
        if nulls:
            self.options.put("missing", nulls, "these fill whole cells, and look like ways to write nothing")

    def _take_formats(self, given: Given) -> None:
        """Takes the user's layouts where they fit. Another file may have a column of the same name in another."""
        names = {fold(name): name for name in self._open().names}
        for wanted, layout in given.formats.items():
            name = names.get(fold(wanted))
            if name is None:
                continue
            try:
                self._open(formats={name: layout})[name].check_stamps()
            except InputError as error:
                self.format_errors[wanted] = error
            else:
                self.options.put("formats", self.formats | {name: layout}, f"{name}: You gave it with --format.")

    def _guess_formats(self, given: Given) -> bool:
        """Finds layouts for the columns that are named like dates but were not read so. Says if it found any."""
        before = self.formats
        for fact in self.facts:
            is_arrival = fold(fact.name) == fold(given.arrived or "")
            if not fact.could_be_id or not (is_arrival or (fact.says(_DATE_WORDS) and not fact.says(IDS))):
                continue
            candidates = possible_layouts(fact.column.distinct.to_list())
            if not candidates:
                continue
            question = f"How are the dates in the column {fact.name} of {self.file} written?"
            choice = choose(question, candidates, self._ask, flag="--format")
            notes = [f"{fact.name}: {note}" for note in choice.notes]
            self.options.put("formats", self.formats | {fact.name: choice.value}, *notes)
            if choice.is_doubtful:
                self._exports.warn(f"{self.file}: check `formats` in the draft. The layout of {fact.name} is a guess.")
        return self.formats != before

    def _settle_days(self, source: Source) -> None:
        evidence: dict[bool, str] = {}
        unsettled = []
        for name in source.names:
            texts = source[name].distinct
            if name in self.formats or texts.is_empty() or not look_like_stamps(read_stamps(texts.head(20))).all():
                continue
            readings = read_stamps(texts)
            day = readings["day_first"]
            month = readings["month_first"]
            for is_day_first, other in ((True, month), (False, day)):
                if other.has_nulls() and not (day if is_day_first else month).has_nulls():
                    evidence.setdefault(is_day_first, f"{name} has {texts.filter(other.is_null())[0]}")
            if not day.equals(month):
                unsettled.append(name)
        if len(evidence) == 1:
            self.options.put("day_first", *evidence.popitem())
        elif unsettled and not evidence:
            why = f"nothing in {listed(unsettled)} says whether the day or the month is first"
            if self._ask is None:
                self._guess("day_first", True, why)
                return
            orders = [Candidate(True, "The day", reasons=["03/04 is 3 April"])]
            orders.append(Candidate(False, "The month", reasons=["03/04 is 4 March"]))
            choice = choose(f"Which comes first in the dates of {self.file}?", orders, self._ask)
            self.options.put("day_first", choice.value, *choice.notes)

    def _facts(self) -> list[Fact]:
        source = self._open()
        facts = []
        for name in source.names:
            try:
                facts.append(Fact(name, source[name].typed.type, source[name]))
            except InputError as fault:
                problem = str(fault).partition("\n")[0]
                if name in self.options.values.get("types", {}):
                    raise
                if "`decimal" in str(fault) and "decimal" not in self.options.values:
                    self._guess("decimal", ",", problem)
                else:
                    self.options.put("types", {**self.options.plain().get("types", {}), name: "text"}, problem)
                return self._facts()
        return facts

    def _guess(self, key: str, value: object, why: str) -> None:
        self.options.put(key, value, f"CHECK THIS, a guess: {why}")
        self._exports.warn(f"{self.file}: check `{key}` in the draft. It is a guess: {why.rstrip('.')}.")


def open_source(exports: Exports, **keys: object) -> Source:
    settings = SourceSettings.model_validate(keys)
    return Source(exports, settings, Place("the draft"), [], Reading(exports.zone, "earliest"))


def words(name: str) -> str:
    """Splits a name such as `loanStatus` or `LOAN_STATUS` into words in lower case."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).lower().strip()


def slug(text: str) -> str:
    """A name that SQL and a tool can have."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")[:50].rstrip("_")
    return name if name[:1].isalpha() else f"x_{name}".rstrip("_")


def some(values: list[str]) -> str:
    return listed((quoted(value, most=30) for value in values), most=4)
