"""A case's own outcome, or the notes written about it, in its scene."""

import math
from collections.abc import Iterator

import polars as pl

from casereplay.leaks.surfaces import Surface, folded, known_at
from casereplay.model.leaks import Leak
from casereplay.model.words import count, quoted
from casereplay.study.load import fold, source_files, written_later
from casereplay.study.settings import Cases, Query, Table

_STOCK_FROM = 5
"""A text that this many cases share is stock wording."""
_SHORTEST_TEXT = 10
_CHANCE = 0.001


def by_derivation(surface: Surface) -> Iterator[Leak]:
    """The study's own words show it: a column made from the outcome, or the case source shown as a table."""
    cases, source, table = surface.past.study.settings.cases, surface.past.cases.source, surface.settings
    # A log's earlier rows hold what those columns said at the time.
    if cases.log or (isinstance(table, Table) and not _is_case_source(surface, cases)):
        return
    later = written_later(cases)
    later |= {one: key for name, key in later.items() if len(source.origins(name)) == 1 for one in source.origins(name)}
    blanked = set(map(fold, table.known_at)) if isinstance(table, Table) else set()
    if isinstance(table, Table):
        asked = set(map(fold, cases.show))
        later = {fold(c): "outcome.arguments" for c in cases.outcome.arguments.values() if fold(c) not in asked} | later
        blanked |= set(map(fold, getattr(table.history, "tracked", ())))  # their changes are undone
        if fold(cases.closed_at or "") in surface.own_times():  # its rows are known only once they are closed
            later = {name: key for name, key in later.items() if key == "outcome.overturned_to"}
    for name in surface.values:
        parts = surface.source.parts(name)
        if (told := sorted(parts & later.keys())) and not parts & blanked:
            whose = "the case's own" if surface.views is None else "each case's"
            verb = "is" if told[0] == fold(name) else "is made from"
            why = f"It {verb} {whose} `{later[told[0]]}`, which was written after the arrival."
            mends = [known_at(name, cases.closed_at or "TIME_COLUMN")] if surface.views else []
            yield surface.leak(name, "certain", why, surface.first, *mends)


def _is_case_source(surface: Surface, cases: Cases) -> bool:
    ours, theirs, folder = surface.settings.source, cases.source, surface.past.study.folder
    if isinstance(ours, Query) or isinstance(theirs, Query):
        return ours == theirs
    files = [{(folder / name).resolve() for name in source_files(folder, source)} for source in (ours, theirs)]
    return (
        bool(files[0] & files[1])
        and surface.source.raw.file.partition(", sheet ")[2]
        == (surface.past.cases.source.raw.file.partition(", sheet ")[2])
    )


def by_value(surface: Surface) -> Iterator[Leak]:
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
    own = surface.own_rows if surface.own_rows is not None and surface.own_rows.height else None
    for name, column in surface.values.items():
        if (
            column.type in ("date", "time")
            or not folded(column.values.unique()).is_in(answers["value"].implode()).any()
        ):
            continue
        rows = surface.telling_rows if own is None else own
        shown = rows.select("case", value=folded(column.values.gather(rows["piece"])))
        shown = shown.filter(pl.col("value").is_in(answers["value"].implode()))
        right = shown.join(answers, on=["case", "value"]).unique("case")
        # A row that is not the case's own may match for a good reason, such as a flag that rules one outcome out.
        wide = own is not None or (right.height * 2 >= closed.rows.height and right["value"].n_unique() > 1)
        if wide and right.height >= 0.98 * shown["case"].n_unique() and right["rate"].log().sum() < math.log(_CHANCE):
            yield surface.leak(
                name, "certain", f"It holds the case's own outcome in {count(right.height, 'case')}.", right["case"]
            )


def revealed(surface: Surface) -> Iterator[Leak]:
    closed = surface.past.cases
    for note, cells in closed.source.typed(
        surface.past.study.settings.cases.outcome.reveals, closed.rows["decided"]
    ).items():
        notes = folded(cells.values).to_frame("note").with_row_index("case").drop_nulls()
        notes = notes.filter(pl.len().over("note") < _STOCK_FROM, pl.col("note").str.len_chars() >= _SHORTEST_TEXT)
        for name, column in surface.values.items():
            if cells.type != "text" or column.type != "text" or notes.is_empty():
                continue
            texts = column.values.drop_nulls().unique()
            hits = folded(texts).str.extract_many(notes["note"].unique().to_list(), overlapping=True)
            found = pl.DataFrame({"text": texts, "note": hits}).explode("note").unique().join(notes, on="note")
            pairs = surface.seen(column.values.to_frame("text").with_row_index("piece").join(found, on="text"))
            if pairs.height:
                cases = count(pairs["case"].n_unique(), "case")
                example = quoted(pairs.sort("case", "note")["note"][0])
                why = f"It holds the case's own {note} in {cases}, such as {example}."
                yield surface.leak(name, "certain", why, pairs["case"])
