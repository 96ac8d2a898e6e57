"""Personal data that scenes and answer keys hold unprotected. It is counted, and never quoted."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from casereplay.model.base import Frozen
from casereplay.model.words import yaml_text
from casereplay.privacy.kinds import Kind
from casereplay.privacy.patterns import MAY_HOLD_ONE, Span, find
from casereplay.records.past import Past
from casereplay.records.values import Typed
from casereplay.study.links import CASE
from casereplay.study.load import fold
from casereplay.study.phone_regions import phone_regions

_KINDS: tuple[Kind, ...] = ("emails", "cards", "phones", "accounts")
"""The most exact first, since a number may fit several."""
_HEADINGS = {
    "names": r"((first|last|middle|given|family|full|maiden|customer|client|holder|owner|payee|contact) ?|sur|fore)name"
    r"|^name$",
    "addresses": r"\b(address|street|post ?code|zip)\b",
    "birth dates": r"\b(dob|birth\w*|born)\b",
    "identity numbers": r"\b(ssn|nino|passport|national (id|insurance))\b",
}
_MOST_SEARCHED = 5000


class PersonalData(Frozen):
    where: str
    kind: str
    values: int
    """How many distinct values of the column hold it, of the first few thousand that could."""
    mend: str


def personal_data(past: Past) -> Iterator[PersonalData]:
    regions, shield = phone_regions(past.study), past.shield
    for owner, label, name, column in _held(past):
        if shield and (owner, fold(name)) in shield.columns:
            continue
        where, texts = f"{label}.{name}", column.values.cast(pl.String).drop_nulls().unique(maintain_order=True)
        is_text = column.type == "text"
        found, whole = Counter[str](), Counter[str]()
        candidates = (
            texts.filter(texts.str.contains(MAY_HOLD_ONE)) if is_text or column.type == "integer" else texts[:0]
        )
        is_id = owner == CASE and fold(name) == fold(past.study.settings.cases.id)
        for text in candidates.head(_MOST_SEARCHED):
            covered = shield.scrubber.spans(text) if shield and is_text else []
            kinds = dict(_uncovered(text, covered, regions))
            found.update(list(kinds))
            whole.update(kind for kind, (start, end) in kinds.items() if text[start:end] == text.strip())
        if shield and is_text and "names" not in shield.scrubber.kinds and not shield.is_derived((owner, fold(name))):
            found["names"] = sum(any(shield.scrubber.names.find(text)) for text in texts.head(_MOST_SEARCHED))
        heading = re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).lower()
        for kind, pattern in _HEADINGS.items():
            if re.search(pattern, heading) and not whole and column.type != "boolean":
                found[kind] = whole[kind] = sum(not shield or shield.scrub(text) == text for text in texts)
        for kind, values in (+found).items():
            how = "pseudonymise" if is_text or column.type == "integer" else "drop"
            line = f"{how}: [{yaml_text(where)}]" if whole[kind] == values and owner else f"in_text: [{kind}]"
            mend = "Export the cases under another id." if is_id else f"Add `{line}` under `protect`."
            yield PersonalData(where=where, kind=kind, values=values, mend=mend)


def _uncovered(text: str, covered: list[Span], regions: Sequence[str]) -> Iterator[tuple[Kind, Span]]:
    found = [(kind, span) for kind in _KINDS for span in find(kind, text, regions)]
    for kind, (start, end) in sorted(found, key=lambda one: one[1][0] - one[1][1]):
        if not any(a <= start + 1 and end <= b for a, b in covered):
            covered.append((start, end))
            yield kind, (start, end)


def _held(past: Past) -> Iterator[tuple[str, str, str, Typed]]:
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
    yield "", "request", "follow_ups", Typed("text", pl.Series(later, dtype=pl.String))
