"""Reads the messages that customers sent while their case was open."""

import polars as pl

from casereplay.model.errors import Place
from casereplay.model.words import count
from casereplay.records.cases import ClosedCases
from casereplay.records.exports import Exports
from casereplay.records.ids import restore_zeros
from casereplay.records.source import Role, Source, named
from casereplay.records.spans import StampSettings, known_from
from casereplay.records.stamps import MINUTE
from casereplay.records.utc_stamps import check_zone
from casereplay.study.cases import Cases


def follow_ups(exports: Exports, cases: ClosedCases, settings: Cases, place: Place) -> dict[str, list[str]]:
    """Each case's messages, oldest first: those that were not known at its arrival, and were by its closing."""
    if (given := settings.follow_ups) is None or settings.closed_at is None:
        return {}
    names = named(place / "case", given.case, Role.KEY) + named(place / "at", given.at, Role.STAMP)
    names += named(place / "text", given.text)
    source = Source(exports, given, place, names, StampSettings(given.timezone or exports.zone, "latest"))
    check_zone(source, place)
    restore_zeros(source[given.case], cases.source[settings.id])
    spans = source.required_spans(given.at)
    sent = spans.select("start", id=source[given.case].cells, known=known_from(spans), text=source[given.text].cells)
    sent = sent.drop_nulls("text").sort("start", maintain_order=True)

    decided = cases.rows["decided"]
    followed = decided.filter(cases.rows["id"].is_in(sent["id"].implode()))
    closings = cases.source.required_spans(settings.closed_at, cases.source.marked(followed))["start"]
    request = cases.source.typed(settings.show, cases.rows["arrives"])
    periods = cases.rows.select("id", "arrival", closed=closings.gather(decided))
    # An export of messages mostly has the request itself too, stamped at the arrival or a little after.
    asked = (column.values for column in request.values() if column.type == "text")
    periods = periods.with_columns(
        asked=pl.concat_list([pl.lit(None, pl.String), *(a.str.strip_chars() for a in asked)])
    )
    sent = sent.join(periods, on="id", maintain_order="left")
    is_request = pl.col("asked").list.contains(pl.col("text").str.strip_chars()) & (
        pl.col("start") < pl.col("arrival") + MINUTE
    )
    is_later = (pl.col("arrival") < pl.col("known")) & (pl.col("arrival") != pl.col("start"))
    if early := sent.filter(~is_later, ~is_request).height:
        problem = f"{count(early, 'message')} came no later than the case's arrival, and so cannot follow it"
        exports.warn(f"{place}: {problem}. To show earlier messages, add the file as a table of events.")
    kept = sent.filter(is_later, ~is_request, pl.col("known") <= pl.col("closed"))
    if cases.rows.height and kept.is_empty():
        exports.warn(f"{place}: no case has a message between its arrival and its closing. Check `case` and `at`.")
    return dict(kept.group_by("id", maintain_order=True).agg("text").iter_rows())
