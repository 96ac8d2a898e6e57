"""A customer's later messages, which may answer what the handler did."""

from collections.abc import Iterator

import polars as pl

from casereplay.leaks.outcomes import revealed
from casereplay.leaks.surfaces import REQUEST, Surface, examples
from casereplay.model.leaks import Leak
from casereplay.model.words import count
from casereplay.records.past import Past
from casereplay.records.values import Typed

_NAME = "follow_ups"


def in_follow_ups(past: Past) -> Iterator[Leak]:
    if not past.follow_ups:
        return
    cases, place = past.study.settings.cases, past.study.place / "cases" / _NAME
    texts = pl.Series(["\n".join(past.follow_ups.get(case, ())) or None for case in past.cases.rows["id"]])
    mend = f"Read some with `casereplay show CASE`, and take any that tell the outcome out of the file at {place}."
    for leak in revealed(Surface(past, REQUEST, cases, place, past.cases.source, {_NAME: Typed("text", texts)}, None)):
        yield leak.model_copy(update={"mend": mend})
    yield Leak(
        where=f"{REQUEST}.{_NAME}",
        certainty="suspect",
        why=f"The later messages of {count(len(past.follow_ups), 'case')} may answer what the handler said or did.",
        examples=examples(past, texts.is_not_null().arg_true()),
        mend=mend,
    )
