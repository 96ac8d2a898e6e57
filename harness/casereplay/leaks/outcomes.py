"""A case's own outcome, or the notes written about it, in its scene."""

import math
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.surfaces import ShownTable, folded, known_at
from casereplay.model.errors import InputError
from casereplay.model.leaks import Leak
from casereplay.model.words import count, quoted
from casereplay.records.values import TypedValues
from casereplay.study.cases import Cases
from casereplay.study.links import CASE
from casereplay.study.load import fold, written_later
from casereplay.study.tables import TableSettings

_STOCK_FROM = 5
"""A text that this many cases share is stock wording."""
_SHORTEST_TEXT = 10
_CHANCE = 0.001


def by_derivation(surface: ShownTable) -> Iterator[Leak]:
    """The study's own words show it: a column made from the outcome, or the case source shown as a table."""
    cases, source, table = surface.past.study.settings.cases, surface.past.cases.source, surface.settings
    # A log's earlier rows hold what those columns said at the time.
    if cases.log or (isinstance(table, TableSettings) and not _is_case_source(surface, cases)):
        return
    later = written_later(cases)
    later |= {one: key for name, key in later.items() if len(source.origins(name)) == 1 for one in source.origins(name)}
    times = {fold(name): time for name, time in table.known_at.items()} if isinstance(table, TableSettings) else {}
    if isinstance(table, TableSettings):
        asked = set(map(fold, cases.show))
        later = {fold(c): "outcome.arguments" for c in cases.outcome.argument_columns() if fold(c) not in asked} | later
        later = {n: key for n, key in later.items() if n not in map(fold, getattr(table.history, "tracked", ()))}
    closing = fold(cases.closed_at or "")
    for name in surface.values:
        parts = surface.source.parts(name)
        if not (told := sorted(parts & later.keys())):
            continue
        # The times that it waits for: those of `known_at`, and the row's own if that is the closing.
        waits = {fold(times[part]) for part in parts & times.keys()} | ({closing} & surface.own_times())
        key, whose = later[told[0]], "the case's own" if surface.views is None else "each case's"
        why = f"It {'is' if told[0] == fold(name) else 'is made from'} {whose} `{key}`"
        is_appeal = key == "outcome.overturned_to"
        mends = [known_at(name, closing if closing and not is_appeal else "TIME_COLUMN")] if surface.views else []
        if all(_before_closing(surface, time, cases) for time in waits):
            yield surface.leak(name, "certain", f"{why}, shown before it was written.", surface.first, *mends)
        elif is_appeal and waits == {closing}:
            yield surface.leak(
                name, "suspect", f"{why}, shown from the closing, though appeals come later.", surface.first, *mends
            )


def _before_closing(surface: ShownTable, time: str, cases: Cases) -> bool:
    source = surface.source
    if cases.closed_at is None or fold(cases.closed_at) not in map(fold, source.names):
        return time == fold(cases.arrived_at)
    try:
        return bool((source[time].spans["end"] <= source[cases.closed_at].spans["start"]).any())
    except InputError:  # this table does not say how to read a column that it has no use for
        return time == fold(cases.arrived_at)


def _is_case_source(surface: ShownTable, cases: Cases) -> bool:
    """The same export, or another of the same table: one row for each case, dated by its arrival or not at all."""
    source, theirs = surface.source, surface.past.cases.source
    if source.raw is theirs.raw:
        return True
    shared = {fold(cases.id), *theirs.origins(cases.outcome.column)} <= set(map(fold, source.names))
    if not shared or surface.own_times() - theirs.parts(cases.arrived_at) - {fold(cases.closed_at or "")}:
        return False
    ids = source[cases.id].trimmed
    return ids.n_unique() == len(ids) and bool(ids.is_in(theirs[cases.id].cells.implode()).any())


def by_value(surface: ShownTable) -> Iterator[Leak]:
    """The values show it: wherever the column names an outcome, it names the case's own."""
    closed, outcome = surface.past.cases, surface.past.study.settings.cases.outcome
    written = (
        closed.source[name].cells.gather(closed.rows["decided"])
        for name in (outcome.column, outcome.overturned_to)
        if name
    )
    labels = (closed.rows[name] for name in ("original", "overturned"))
    answers = pl.concat([folded(column).to_frame("value").with_row_index("case") for column in (*written, *labels)])
    answers = answers.drop_nulls().unique().with_columns(rate=pl.len().over("value") / closed.rows.height)
    vocabulary = answers["value"].unique().implode()
    # Spelling out a column's numbers is slow, and in vain unless some outcome is a number.
    has_figures = answers["value"].cast(pl.Float64, strict=False).is_not_null().any()
    spared = ("date", "time") if has_figures else ("date", "time", "integer", "number", "money")
    for name, column in surface.values.items():
        if column.type in spared or not folded(column.values.unique()).is_in(vocabulary).any():
            continue
        own = surface.own_rows if surface.own_rows is not None and surface.own_rows.height else None
        rows = surface.telling_rows if own is None else own
        shown = rows.select("case", value=folded(column.values.gather(rows["piece"])))
        shown = shown.filter(pl.col("value").is_in(vocabulary))
        right = shown.join(answers, on=["case", "value"]).unique("case")
        # A row that is not the case's own may match for a good reason, such as a flag that rules one outcome out.
        common = surface.views is None or right.height * 2 >= closed.rows.height
        wide = own is not None or (common and right["value"].n_unique() > 1)
        if wide and right.height >= 0.98 * shown["case"].n_unique() and right["rate"].log().sum() < math.log(_CHANCE):
            yield surface.leak(
                name, "certain", f"It holds the case's own outcome in {count(right.height, 'case')}.", right["case"]
            )


def revealed(surface: ShownTable) -> Iterator[Leak]:
    closed, shield = surface.past.cases, surface.past.shield
    for note, real in closed.source.real(
        surface.past.study.settings.cases.outcome.reveals, closed.rows["decided"]
    ).items():
        # As a copy in the scene would read. Dropping the note's own column must not hide that copy.
        cells = real
        if shield and real.type == "text":
            cells = TypedValues("text", shield.in_texts(CASE, real.values, closed.rows["decided"]))
        notes = folded(cells.values).to_frame("note").with_row_index("case").drop_nulls()
        notes = notes.filter(pl.len().over("note") < _STOCK_FROM, pl.col("note").str.len_chars() >= _SHORTEST_TEXT)
        notes = notes.with_columns(shared=pl.len().over("note") > 1)
        for name, column in surface.values.items():
            if cells.type != "text" or column.type != "text" or notes.is_empty():
                continue
            texts = column.values.drop_nulls().unique()
            hits = folded(texts).str.extract_many(notes["note"].unique().to_list(), overlapping=True)
            found = pl.DataFrame({"text": texts, "note": hits}).explode("note").unique().join(notes, on="note")
            pairs = surface.seen(column.values.to_frame("text").with_row_index("piece").join(found, on="text"))
            if (own := surface.own_rows) is not None:  # another case's row may rightly hold the same words
                mine = pairs.join(own, on=["case", "piece"], how="semi")
                pairs = pl.concat([mine, pairs.filter(~pl.col("shared"))])
            # One short phrase in a longer text may be the customer's own words, which the handler repeated.
            phrase = (pl.col("note").str.len_chars() < 2 * _SHORTEST_TEXT) & pl.col("note").str.contains(" ")
            part = pl.col("note").str.len_chars() < pl.col("text").str.strip_chars().str.len_chars()
            if pairs["case"].n_unique() > 1 or pairs.filter(~(phrase & part)).height:
                cases = count(pairs["case"].n_unique(), "case")
                first_note = pairs.sort("case", "note")["note"][0]
                example = f", such as {quoted(first_note)}" if surface.past.may_quote else ""
                why = f"It holds the case's own {note} in {cases}{example}."
                yield surface.leak(name, "certain", why, pairs["case"])
