"""What the name and the values of one column show."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from casereplay.model.scene import ColumnType
from casereplay.model.words import listed, quoted
from casereplay.records.values import Column

IDS = r"id\b|number\b|no$|(?<!^)no\b|nr\b|num\b|ref\b|reference|key\b|ticket$|case concept name"
"""Matches a word in the name of a column of ids."""
LATER = (
    r"clos|resol|outcome|decision|decided|result|verdict|final|settle|appeal|overturn|grant|paid\b|handler|respons"
    r"|recover|total (pay|pymnt|rec\b)"
)
"""Matches a word in the name of a column that is written after a case arrives."""
CLOSING = "clos|resol|decid|decision|complet"
"""Matches a word in the name of the time at which a case was closed."""
BIRTH = r"\w*birth|dob\b|born\b"
_MOST_CATEGORIES = 50


@dataclass(eq=False)
class ColumnFacts:
    """One column of an export, with what its name and its values show."""

    name: str
    type: ColumnType
    column: Column
    refusal: str | None = None
    """Why a build would refuse the column, and which key settles that. Its values here are then approximate."""

    def says(self, pattern: str) -> bool:
        """Says whether the pattern matches the start of a word in the column's name."""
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
    def is_full(self) -> bool:
        """Says whether most rows are filled. Building the draft names any row that must be filled and is not."""
        return self.filled >= 0.8 * len(self.column.cells) > 0

    @property
    def filled(self) -> int:
        return self.column.cells.count()

    @property
    def distinct(self) -> int:
        return len(self.column.distinct)

    @property
    def is_unique(self) -> bool:
        """Says whether nearly every row has a value of its own."""
        return self.distinct >= 0.95 * self.filled

    @property
    def has_few_values(self) -> bool:
        """Says whether many rows share each of a few values, as in a category or a counter."""
        return self.distinct <= min(_MOST_CATEGORIES, self.filled / 10)

    @property
    def sql_name(self) -> str:
        return self.name if self.name.isidentifier() else '"' + self.name.replace('"', '""') + '"'

    @cached_property
    def is_short(self) -> bool:
        return bool((self.column.distinct.str.len_chars() <= 60).all())

    def values(self, rows: pl.Series | None = None) -> list[str]:
        """Returns the distinct values of all rows, or of the marked ones, with the commonest first."""
        cells = self.column.trimmed if rows is None else self.column.trimmed.filter(rows)
        counts = cells.drop_nulls().alias("value").value_counts(name="n")
        return counts.sort("n", "value", descending=[True, False])["value"].to_list()

    def repeats_with(self, *others: "ColumnFacts") -> bool:
        """Says whether two rows are equal in this column and in all the others."""
        columns = {str(number): fact.column.trimmed for number, fact in enumerate([self, *others])}
        return pl.DataFrame(columns).is_duplicated().any()

    def is_usually_after(self, other: "ColumnFacts") -> bool:
        """Compares two columns of times row by row, in the rows that have both."""
        gaps = self.column.spans["start"] - other.column.spans["start"]
        return bool((gaps > 0).sum() > (gaps < 0).sum())

    def seldom_varies_within(self, key: "ColumnFacts") -> bool:
        """Says whether nearly every key has one value of this column in all its rows."""
        pairs = pl.DataFrame({"key": key.column.trimmed, "value": self.column.trimmed}).unique()
        varying = pairs["key"].filter(pairs["key"].is_duplicated()).n_unique()
        return varying <= 0.05 * key.distinct

    def varies_within(self, key: "ColumnFacts") -> bool:
        """Says whether two rows with the same key differ in this column."""
        pairs = pl.DataFrame({"key": key.column.trimmed, "value": self.column.trimmed})
        return pairs.n_unique() > key.column.trimmed.n_unique()


def determines(cause: pl.Series, effect: pl.Series) -> bool:
    """Says whether rows with the same cause always have the same effect, and too often for that to be chance."""
    pairs = pl.DataFrame({"cause": cause, "effect": effect}).drop_nulls("cause")
    causes = pairs["cause"].n_unique()
    if pairs.is_empty() or pairs.n_unique() > causes:
        return False
    chance_of_agreeing = sum((rows / pairs.height) ** 2 for rows in pairs["effect"].unique_counts())
    return bool(chance_of_agreeing ** (pairs.height - causes) < 0.001)


def earliest_first(times: list[ColumnFacts]) -> list[ColumnFacts]:
    """Sorts columns of times by the order in which they usually come within a row."""
    return sorted(times, key=lambda fact: sum(fact.is_usually_after(other) for other in times))


def words(name: str) -> str:
    """Splits a name such as `loanStatus` or `LOAN_STATUS` into words in lower case."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).lower().strip()


def slug(text: str) -> str:
    """Returns the text as a name that a SQL table and a tool can have."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")[:50].rstrip("_")
    return name if name[:1].isalpha() else f"x_{name}".rstrip("_")


def some(values: list[str]) -> str:
    """Quotes the first few values, for a comment or a warning."""
    return listed((quoted(value, most=30) for value in values), most=4)
