"""The request and each table, in one form that every check can look at."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from casereplay.model.errors import Place
from casereplay.model.leaks import Leak
from casereplay.model.words import yaml_text
from casereplay.records.history import RebuiltHistory
from casereplay.records.source import Source
from casereplay.records.values import TypedValues
from casereplay.records.views import Views
from casereplay.study.cases import Cases
from casereplay.study.links import CASE, targets
from casereplay.study.load import fold
from casereplay.study.tables import TableSettings, Versions

REQUEST = "request"
_EXAMPLES = 3


def folded(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.String).str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()


def examples(past: RebuiltHistory, cases: pl.Series) -> tuple[str, ...]:
    return tuple(past.cases.rows["id"].gather(cases.unique().sort().head(_EXAMPLES)))


@dataclass
class ShownTable:
    """A table's pieces; or the request, as a table with one piece for each case."""

    past: RebuiltHistory
    name: str
    settings: Cases | TableSettings
    place: Place
    source: Source
    values: dict[str, TypedValues]
    views: Views | None

    @cached_property
    def first(self) -> pl.Series:
        """For each piece, the earliest case to see it."""
        cases = pl.int_range(self.past.cases.rows.height, dtype=pl.UInt32, eager=True)
        return cases if self.views is None else self.views.pieces["first"]

    def seen(self, pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.filter(pl.col("case") == pl.col("piece")) if self.views is None else self.views.seen(pairs)

    def own_times(self) -> set[str]:
        if isinstance(self.settings, Cases):
            return {fold(self.settings.arrived_at)}
        history = dict(self.settings.history)
        return {fold(history[key]) for key in ("valid_from", "at", "created_at", "recorded_at") if history.get(key)}

    @cached_property
    def own_rows(self) -> pl.DataFrame | None:
        """Each `case` with each `piece` of its scene that bears its id, if the table has a column of case ids."""
        if self.views is None or isinstance(self.settings, Cases):
            return None
        ids, id_name = self.past.cases.rows["id"], fold(self.past.study.settings.cases.id)
        by_name = [
            c for c, (owner, target) in targets(self.settings).items() if (owner, fold(target)) == (CASE, id_name)
        ]
        by_name += [name for name in self.source.names if fold(name) == id_name]
        # Short numbers, such as 1 to 500, are in many a column by chance.
        telling = not ids.str.contains("^[0-9]{1,4}$").any()
        for name in [*by_name, *(self.values if telling else ())]:
            pieces = self.source[name].trimmed.gather(self.views.pieces["row"]).to_frame("id").with_row_index("piece")
            pairs = pieces.join(ids.to_frame().with_row_index("case"), on="id").select("case", "piece")
            if pairs.height:
                return self.seen(pairs)
        return None

    @cached_property
    def telling_rows(self) -> pl.DataFrame:
        """For each `case`, the `piece` likeliest to be about it: its own latest, or else its link's latest."""
        if self.views is None or isinstance(self.settings, Cases):
            return pl.DataFrame({"case": self.first, "piece": self.first})
        if self.own_rows is not None and self.own_rows.height:
            return self.own_rows.group_by("case").max()
        if not self.settings.link:
            return pl.DataFrame(schema={"case": pl.UInt32, "piece": pl.UInt32})
        last = self.last_rows(self.views.of_case, 1)
        return self.views.of_case.to_frame().with_row_index("case").join(last, on="view").drop("view")

    def last_rows(self, wanted: pl.Series, most: int) -> pl.DataFrame:
        """Each wanted `view` with each `piece` among its last rows. A table with no link has no row about a case."""
        found = [pl.DataFrame(schema={"view": pl.UInt32, "piece": pl.UInt32})]
        if self.views is not None and getattr(self.settings, "link", None):
            for _, pairs in self.views.batches():
                pairs = pairs.filter(pl.col("view").is_in(wanted.implode()))
                found.append(pairs.group_by("view").agg(pl.col("piece").top_k(most)).explode("piece"))
        return pl.concat(found)

    @cached_property
    def revised_rows(self) -> pl.DataFrame:
        """Each `row` of the source, with its `record`, for the records that have several rows in a log or a history."""
        if isinstance(self.settings, Cases):
            rows = self.source[self.settings.id].cells.to_frame("record").with_row_index("row")
        elif self.views is not None and isinstance(self.settings.history, Versions):
            rows = self.views.timeline.rows.select("row", "record")
        else:
            return pl.DataFrame(schema={"row": pl.UInt32, "record": pl.UInt32})
        return rows.filter(pl.col("record").is_duplicated())

    def how_to_hide(self, column: str) -> str:
        if self.settings.show is not None:
            return f"Take {yaml_text(column)} out of {self.place / 'show'}"
        hidden = ", ".join(map(yaml_text, [*getattr(self.settings, "hide", ()), column]))
        return f"Put `hide: [{hidden}]` in {self.place}"

    def how_to_date_rows(self) -> str:
        return f"Export when each row was written, and put `history: {{shape: events, at: COLUMN}}` in {self.place}."

    def leak(
        self, column: str, certainty: Literal["certain", "suspect"], why: str, cases: pl.Series, *others: str
    ) -> Leak:
        """`others` are lines that would fix it too, each with when it is the right one."""
        mend = "; or, ".join([self.how_to_hide(column), *others]) + "."
        return Leak(
            where=f"{self.name}.{column}", certainty=certainty, why=why, examples=examples(self.past, cases), mend=mend
        )


def known_at(column: str, time: str) -> str:
    return f"to show it once it was known, add `known_at: {{{yaml_text(column)}: {yaml_text(time)}}}`"


def surfaces(past: RebuiltHistory) -> Iterator[ShownTable]:
    settings, root = past.study.settings, past.study.place
    yield ShownTable(past, REQUEST, settings.cases, root / "cases", past.cases.source, past.request, None)
    for name, views in past.tables.items():
        place = root / "tables" / name
        yield ShownTable(past, name, settings.tables[name], place, views.timeline.source, views.shown, views)
