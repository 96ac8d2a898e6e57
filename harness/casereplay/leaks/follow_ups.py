"""This module checks a customer's later messages, which may repeat what the handler wrote."""

from collections.abc import Iterator

import polars as pl

from casereplay.leaks.outcomes import find_handler_notes
from casereplay.leaks.shown_tables import request_table
from casereplay.model.leaks import Leak
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import TypedValues

FOLLOW_UPS = "follow_ups"


def find_notes_in_follow_ups(past: RebuiltHistory) -> Iterator[Leak]:
    """Yields a certain leak if a case's later messages hold the handler's note on that case."""
    if not past.follow_ups:
        return
    values = {FOLLOW_UPS: TypedValues("text", follow_up_texts(past))}
    table = request_table(past, values, past.study.place / "cases" / FOLLOW_UPS)
    for leak in find_handler_notes(table):
        yield leak.model_copy(update={"mend": how_to_fix_follow_ups(past)})


def follow_up_texts(past: RebuiltHistory) -> pl.Series:
    """Returns each case's later messages as one text, which is null if there are none."""
    texts = []
    for case_id in past.cases.rows["id"]:
        text = "\n".join(past.follow_ups.get(case_id, ()))
        texts.append(text or None)
    return pl.Series(texts, dtype=pl.String)


def how_to_fix_follow_ups(past: RebuiltHistory) -> str:
    """Returns the advice on later messages that tell the outcome."""
    place = past.study.place / "cases" / FOLLOW_UPS
    return f"Read some with `casereplay show CASE`, and take any that tell the outcome out of the file at {place}."
