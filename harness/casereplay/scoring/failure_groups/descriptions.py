"""Conditions in words, made from the study's own names. Each term is a phrase that can follow "had"."""

from collections.abc import Sequence

from casereplay.model.words import count
from casereplay.scoring.failure_groups.measures import PERIODS, REQUEST, SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

_AMOUNTS = {">=": "of {} or more", ">": "above {}", "<": "below {}", "=": "of {}"}
_AGAINST = {">=": "at or above", ">": "above", "<": "below", "<=": "at or below"}
_COUNTS = {">=": "at least as many {} as", ">": "more {} than", "<": "fewer {} than", "<=": "no more {} than"}


def name(terms: Sequence[Term]) -> str:
    text = _condition(terms)
    return text[0].upper() + text[1:]


def sentence(terms: Sequence[Term], cases: int, failures: int, share: float, sample: int | None) -> str:
    passes = f"a sample of {sample:,} passes" if sample else "the passes"
    part = "none" if share == 0 else "under 1%" if share < 0.01 else f"{share:.0%}"
    return f"{cases:,} of {count(failures, 'failure')} had {_condition(terms)}; {part} of {passes} did."


def _condition(terms: Sequence[Term]) -> str:
    return ", and ".join(map(_phrase, terms))


def _phrase(term: Term) -> str:
    measure, test, other, one_row = term
    if test in ("has", "lacks"):
        return _membership(term)[test == "lacks"]
    subject = _subject(measure, one_row)
    if isinstance(other, SceneMeasure):
        limit = f"the {_field(other)}"
        if measure.kind == "count":
            return f"{_COUNTS[test].format(subject)} {limit}"
        return f"{subject} {_AGAINST[test]} {limit}"
    if measure.kind == "age":
        if other == 0:
            return f"{subject} {'still to come' if test == '<' else 'already reached'}"
        return f"{subject} {'under' if test == '<' else 'at least'} {other:,} day{'s' * (other != 1)} old"
    if measure.kind == "count":
        if test == ">=":
            return f"{other:,} or more {subject}"
        return f"no {subject}" if other == 1 else f"fewer than {other:,} {subject}"
    return f"{subject} {_AMOUNTS[test].format(f'{other:,}'.removesuffix('.0'))}"


def _membership(term: Term) -> tuple[str, str]:
    """The phrase, and its opposite."""
    measure, field = term.measure, _field(term.measure)
    value = f"“{('no', 'yes')[term.other] if isinstance(term.other, bool) else term.other}”"
    if measure.kind == "tags":
        return f"the tag {value}", f"no tag {value}"
    if measure.kind == "words":
        return f"the word {value} in the {field}", f"no word {value} in the {field}"
    if not term.one_row:
        column = _spaced(measure.field.name)
        rows = f"{_rows(measure)} with {f'no {column}' if term.other is None else f'{value} as the {column}'}"
        return f"1 or more {rows}", f"no {rows}"
    if term.other is None:
        return f"a blank {field}", f"no blank {field}"
    return f"{value} as the {field}", f"anything but {value} as the {field}"


def _subject(measure: SceneMeasure, one_row: bool) -> str:
    lately = ""
    if period := measure.period:
        by = "" if period.is_only_clock else f" (by {_spaced(period.field.name)})"
        lately = f" in the last {PERIODS[period.days]}{by}"
    if measure.kind == "count":
        return _rows(measure) + lately
    which = "" if one_row else f"a {'latest' if measure.kind == 'age' else measure.kind} "
    return which + _field(measure) + lately


def _rows(measure: SceneMeasure) -> str:
    table = _spaced(measure.table)
    return table if table.endswith("s") else f"{table} records"


def _field(measure: SceneMeasure) -> str:
    return _spaced(measure.field.name) + ("" if measure.table == REQUEST else f" in {_spaced(measure.table)}")


def _spaced(name: str) -> str:
    return name.replace("_", " ")
