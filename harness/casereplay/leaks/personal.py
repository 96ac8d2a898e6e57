"""Personal data that scenes and answer keys hold unprotected. It is counted, and never quoted."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from casereplay.model.base import Frozen
from casereplay.model.words import yaml_text
from casereplay.privacy.headings import is_own_number, kind_of, plain_kind, words_of
from casereplay.privacy.kinds import BY_FORM, Kind
from casereplay.privacy.patterns import MAY_HOLD_ONE, Span, find
from casereplay.records.history import RebuiltHistory
from casereplay.records.values import TypedValues
from casereplay.study.links import CASE
from casereplay.study.load import fold
from casereplay.study.phone_regions import phone_regions

_BY_HEADING: dict[Kind | None, str] = {
    "names": "names",
    "addresses": "addresses",
    "birth dates": "birth dates",
    "ids": "identity numbers",
}
"""The kinds that a heading alone gives away, as the audit calls them."""
_IN_TEXT = {"birth dates": "birth_dates", "identity numbers": "ids"}
_MOST_SEARCHED = 5000


class PersonalData(Frozen):
    """A kind of personal data that one column holds unprotected."""

    where: str
    kind: str
    values: int
    """How many distinct values of the column hold it, of the first few thousand that could."""
    mend: str


def personal_data(past: RebuiltHistory) -> Iterator[PersonalData]:
    """Yields what each stored column still holds after `protect`, with the line that would protect it."""
    for owner, label, name, column in _held(past):
        if past.shield and (owner, fold(name)) in past.shield.columns:
            continue
        where = f"{label}.{name}"
        is_case_id = owner == CASE and fold(name) == fold(past.study.settings.cases.id)
        found, whole = _counts(past, label, name, column)
        for kind, values in found.items():
            line = f"in_text: [{_IN_TEXT.get(kind, kind)}]"
            if owner and whole[kind] == values:
                how = "pseudonymise" if column.type in ("text", "integer") else "drop"
                line = f"{how}: [{yaml_text(where)}]"
            mend = "Export the cases under another id." if is_case_id else f"Add `{line}` under `protect`."
            yield PersonalData(where=where, kind=kind, values=values, mend=mend)


def _counts(past: RebuiltHistory, table: str, name: str, column: TypedValues) -> tuple[Counter[str], Counter[str]]:
    """Returns how many distinct values hold each kind, and how many of those hold nothing else."""
    found = Counter[str]()
    whole = Counter[str]()
    texts = column.values.cast(pl.String).drop_nulls().unique(maintain_order=True)
    if texts.is_empty() or column.type == "boolean":
        return found, whole
    scrubber = past.shield.quick_scrubber if past.shield and column.type == "text" else None
    regions = phone_regions(past.study)
    headed = kind_of((table, name), texts[0])
    if headed == "addresses" and not plain_kind(name):  # A town alone tells of nobody.
        headed = None
    # The number of an order or a claim is as long as an account's.
    is_reference = headed in (None, "ids") and words_of(name)[-1:] in (("id",), ("ref",), ("reference",))
    if column.type in ("text", "integer"):
        for text in texts.filter(texts.str.contains(MAY_HOLD_ONE)).head(_MOST_SEARCHED):
            covered = scrubber.spans(text) if scrubber else []
            for kind, (start, end) in dict(_uncovered(text, covered, regions)).items():
                if not (is_reference and kind in ("accounts", "phones") and text[start:end].isdigit()):
                    found[kind] += 1
                    whole[kind] += text[start:end] == text.strip()
    if headed in _BY_HEADING and not whole.total() and not is_own_number(name):
        label = _BY_HEADING[headed]
        found[label] = whole[label] = sum(not scrubber or scrubber.scrub(text) == text for text in texts)
    return +found, whole


def _uncovered(text: str, covered: list[Span], regions: Sequence[str]) -> Iterator[tuple[Kind, Span]]:
    found = [(kind, span) for kind in BY_FORM for span in find(kind, text, regions)]
    for kind, (start, end) in sorted(found, key=lambda one: one[1][0] - one[1][1]):
        if not any(a <= start + 1 and end <= b for a, b in covered):
            covered.append((start, end))
            yield kind, (start, end)


def _held(past: RebuiltHistory) -> Iterator[tuple[str, str, str, TypedValues]]:
    """The real values behind each column that is stored, with its source and the name that a study gives that."""
    cases, source, rows = past.study.settings.cases, past.cases.source, past.cases.rows
    for name, column in source.real(cases.show, rows["arrives"]).items():
        yield CASE, "request", name, column
    kept = [cases.id, *cases.outcome.argument_columns(), *cases.outcome.reveals]
    for name, column in source.real([n for n in kept if fold(n) not in map(fold, cases.show)], rows["decided"]).items():
        yield CASE, "cases", name, column
    for table, views in past.tables.items():
        for name, column in views.timeline.real_values(views.timeline.shown, views.pieces).items():
            yield table, table, name, column
    later = [text for texts in past.real_follow_ups.values() for text in texts]
    yield "", "request", "follow_ups", TypedValues("text", pl.Series(later, dtype=pl.String))
