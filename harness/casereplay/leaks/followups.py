"""A customer's later messages, which may repeat what the handler wrote."""

from collections.abc import Iterator

import polars as pl

from casereplay.leaks.outcomes import revealed
from casereplay.leaks.surfaces import REQUEST, ShownTable
from casereplay.model.leaks import Leak
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import TypedValues

FOLLOW_UPS = "follow_ups"


def follow_up_texts(past: RebuiltHistory) -> pl.Series:
    """Each case's later messages as one text."""
    texts = ["\n".join(past.follow_ups.get(case, ())) or None for case in past.cases.rows["id"]]
    return pl.Series(texts, dtype=pl.String)


def follow_ups_fix(past: RebuiltHistory) -> str:
    place = past.study.place / "cases" / FOLLOW_UPS
    return f"Read some with `casereplay show CASE`, and take any that tell the outcome out of the file at {place}."


def notes_in_follow_ups(past: RebuiltHistory) -> Iterator[Leak]:
    if not past.follow_ups:
        return
    values = {FOLLOW_UPS: TypedValues("text", follow_up_texts(past))}
    place = past.study.place / "cases" / FOLLOW_UPS
    surface = ShownTable(past, REQUEST, past.study.settings.cases, place, past.cases.source, values, None)
    for leak in revealed(surface):
        yield leak.model_copy(update={"mend": follow_ups_fix(past)})
