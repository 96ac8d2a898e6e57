"""Puts conditions into words, using the study's own names. Each term becomes a phrase that can follow "had"."""

from collections.abc import Sequence

from casereplay.model.words import count
from casereplay.scoring.failure_groups.measures import PERIODS, REQUEST, SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

_AMOUNT_AGAINST_NUMBER = {">=": "of {} or more", ">": "above {}", "<": "below {}", "=": "of {}"}
_AMOUNT_AGAINST_FIELD = {">=": "at or above", ">": "above", "<": "below", "<=": "at or below"}
_COUNT_AGAINST_FIELD = {
    ">=": "at least as many {} as",
    ">": "more {} than",
    "<": "fewer {} than",
    "<=": "no more {} than",
}
_AGE_AGAINST_ZERO = {">=": "already reached", "<": "still to come"}
_AGE_AGAINST_DAYS = {">=": "at least", "<": "under"}


def name_group(terms: Sequence[Term]) -> str:
    """Gives the condition as a heading."""
    text = _describe_condition(terms)
    return text[0].upper() + text[1:]


def describe_group(
    terms: Sequence[Term], *, cases: int, failures: int, share_of_passes: float, pass_sample_size: int | None
) -> str:
    """Gives a sentence that says how many of the failures and of the passes meet the condition."""
    passes = "the passes"
    if pass_sample_size:
        passes = f"a sample of {pass_sample_size:,} passes"
    condition = _describe_condition(terms)
    share = _describe_share(share_of_passes)
    return f"{cases:,} of {count(failures, 'failure')} had {condition}; {share} of {passes} did."


def _describe_share(share: float) -> str:
    if share == 0:
        return "none"
    if share < 0.01:
        return "under 1%"
    return f"{share:.0%}"


def _describe_condition(terms: Sequence[Term]) -> str:
    return ", and ".join(map(_describe_term, terms))


def _describe_term(term: Term) -> str:
    if term.test == "has":
        return _describe_membership(term)[0]
    if term.test == "lacks":
        return _describe_membership(term)[1]

    subject = _describe_measure(term)
    if isinstance(term.other, SceneMeasure):
        limit = f"the {_describe_field(term.other)}"
        if term.measure.kind == "count":
            return f"{_COUNT_AGAINST_FIELD[term.test].format(subject)} {limit}"
        return f"{subject} {_AMOUNT_AGAINST_FIELD[term.test]} {limit}"
    if term.measure.kind == "age":
        return _describe_age(term, subject)
    if term.measure.kind == "count":
        return _describe_count(term, subject)
    number = f"{term.other:,}".removesuffix(".0")
    return f"{subject} {_AMOUNT_AGAINST_NUMBER[term.test].format(number)}"


def _describe_age(term: Term, subject: str) -> str:
    if term.other == 0:
        return f"{subject} {_AGE_AGAINST_ZERO[term.test]}"
    unit = "day" if term.other == 1 else "days"
    return f"{subject} {_AGE_AGAINST_DAYS[term.test]} {term.other:,} {unit} old"


def _describe_count(term: Term, subject: str) -> str:
    if term.test == ">=":
        return f"{term.other:,} or more {subject}"
    if term.other == 1:
        return f"no {subject}"
    return f"fewer than {term.other:,} {subject}"


def _describe_membership(term: Term) -> tuple[str, str]:
    """Gives the phrases for having the term's value and for lacking it."""
    measure = term.measure
    field = _describe_field(measure)
    value = _quote_value(term.other)
    if measure.kind == "tags":
        return f"the tag {value}", f"no tag {value}"
    if measure.kind == "words":
        return f"the word {value} in the {field}", f"no word {value} in the {field}"
    if not term.one_row:
        column = _to_words(measure.field.name)
        if term.other is None:
            rows = f"{_describe_rows(measure)} with no {column}"
        else:
            rows = f"{_describe_rows(measure)} with {value} as the {column}"
        return f"1 or more {rows}", f"no {rows}"
    if term.other is None:
        return f"a blank {field}", f"no blank {field}"
    return f"{value} as the {field}", f"anything but {value} as the {field}"


def _quote_value(value: object) -> str:
    if value is True:
        return "“yes”"
    if value is False:
        return "“no”"
    return f"“{value}”"


def _describe_measure(term: Term) -> str:
    measure = term.measure
    period = _describe_period(measure)
    if measure.kind == "count":
        return _describe_rows(measure) + period
    field = _describe_field(measure) + period
    if term.one_row:
        return field
    if measure.kind == "age":
        return f"a latest {field}"
    return f"a {measure.kind} {field}"


def _describe_period(measure: SceneMeasure) -> str:
    period = measure.period
    if period is None:
        return ""
    phrase = f" in the last {PERIODS[period.days]}"
    if period.is_only_time_field:
        return phrase
    return f"{phrase} (by {_to_words(period.field.name)})"


def _describe_rows(measure: SceneMeasure) -> str:
    table = _to_words(measure.table)
    if table.endswith("s"):
        return table
    return f"{table} records"


def _describe_field(measure: SceneMeasure) -> str:
    field = _to_words(measure.field.name)
    if measure.table == REQUEST:
        return field
    return f"{field} in {_to_words(measure.table)}"


def _to_words(name: str) -> str:
    return name.replace("_", " ")
