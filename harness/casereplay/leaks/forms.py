"""This module tries the forms in which one shown value can predict the outcome, and marks those that look like a leak.

A policy weighs facts: it sets a threshold on an amount, or answers what the customer says. A leak restates the
outcome: as a code, as a stamp on a text, or as a value that only one outcome has. A *stamp* is a short mark such as
`[REF]` or `Status: paid`. Each method here reduces a value to one such form, so that the same models can test them all.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import polars as pl

from casereplay.leaks import column_names
from casereplay.leaks.predictors import CrossValidator, PredictorScore, commonest
from casereplay.leaks.shown_tables import normalise_texts
from casereplay.leaks.shown_values import ShownKind, ShownValue
from casereplay.leaks.write_times import WriteTime

MOST_CODE_VALUES = 20
"""A column with more distinct values than this is not treated as a short list of codes."""
TEXT_EDGE = 1500
"""Of a longer text, the words in this many characters at each end are read."""
_FEWEST_CASES = 20
"""A subset of the cases is tried alone only if it has this many."""
_COMMON_OUTCOME = 0.2
"""An outcome is common if this share of the cases have it. A rarer one often has one honest cause, such as a flag."""
_ANY_OUTCOME = 0
_CLEARLY_STRONGER = 0.2
_FEWEST_IDS_WITH_A_PART = 5
_SHORTEST_OUTCOME_NAME = 4
_SHORTEST_REFUSAL_WORD = 5
_FEWEST_VALUES_FOR_RANGES = 20
_WIDE_GAP_SHARE = 0.1
"""A wide gap covers at least this share of the distance from the lowest value to the highest."""
_WIDE_GAP_FACTOR = 10
"""A wide gap is also over this many times the average of the gaps near it."""
_NEARBY_GAPS = 10

# Polars reads the patterns below. Its `(?x)` is like re.VERBOSE, but a space needs a backslash even inside brackets.
_SHORT_NUMBER_IN_ID = r"""(?x)
    ^ [0-9]{1,2} [-_/.\ ]          # 07- at the start
  | [0-9] [-_/.\ ] [0-9]{1,2} $    # -07 at the end, with the digit before it
"""
_DIGIT_BEFORE_SUFFIX = r"^[0-9]([-_/. ][0-9])"
_TOKEN_IN_STAMP = r"\p{L}+[0-9]*|\b[0-9]{1,3}\b"
_WORD = r"\p{Han}|[\p{L}&&\P{Han}]{2,}"
_STAMP = r"""(?xm)
    \[ [^\]\n]{1,40} \] | \{ [^}\n]{1,40} \} | < [^>\n]{1,40} > | \*\* [^*\n]{1,40} \*\*   # [REF] or **Paid**
  | \( \s* [\p{Lu}0-9\ _-]{1,20} \)                                      # (REF)
  | ^ [\ ]* \( \p{L}+ \) | \( \p{L}+ \) [\ ]* \r?$                        # (paid), at either end of a line
  | [\x{3010}\x{3014}\x{FF3B}] .{1,20}? [\x{3011}\x{3015}\x{FF3D}]         # the same in East Asian brackets
  | ^ [-_=*]{2,} [\ ]* \r?\n [^\n]{1,80}                                 # a footer, under a ruled line
  | \b \p{L}{2,} [\ ]? [:=] [\ ]* [\p{L}0-9_-]+ [\ ]* (?: [.,;|] | \r?$ )  # Status: paid
  | \b \p{Lu}{1,4} -? [0-9]{1,3} \b | \# \p{L}+                          # Q7 or #paid
  | ^ [\ ]* \p{Lu}[\p{Lu}\ ]+ (?: [:|-] | \r?$ )                         # PAID, as a line or at its head
  | [.!?|-] [\ ]+ \p{Lu}{3,} [.]? \r?$                                   # PAID, after the last sentence
"""
_MAIL_HEADER = r"(?im)^(?:subject|from|to|cc|re|fwd?):"
_DECISION_WORDS = (
    "approv",
    "refus",
    "declin",
    "reject",
    "denie",
    "deny",
    "escalat",
    "referred",
    "upheld",
    "granted",
    "waived",
    "accepted",
)
_CUSTOMERS_OWN_USE = r"""(?x)
    \b my \s (?:\w+\s){0,2} (?:card|payment|transaction|transfer|debit)s? \s
      (?:\w+\s){0,3} (?:declined|rejected|refused)                       # my card has been declined
  | \b (?:please|can\ you|could\ you) \s (?:approve|escalate) \b         # please approve
"""
"""Matches a phrase in which a word of decision is the reason for a request, and not its result."""


class Form(Enum):
    """Says whether a way of predicting the outcome looks like a reason for it, or like the outcome itself."""

    FACT = auto()
    """It has the form of an honest reason."""
    CODE = auto()
    """It seems to restate the outcome."""
    LABEL = auto()
    """It uses the words of a decision."""


@dataclass(frozen=True)
class Prediction:
    """Says how well one form of a value predicts the outcome."""

    subject: str
    """The start of a sentence, such as "Its value"."""
    score: PredictorScore
    form: Form
    least_share: float | None = None
    """If set, it is also suspicious to pick out a single outcome that this share of the cases have."""
    coverage: float = 1.0
    """The share of the cases that it was measured on."""

    @property
    def overall_strength(self) -> float:
        """The strength, scaled down if it was measured on only some of the cases."""
        return self.score.strength * self.coverage


class FormTester:
    """Tries each form that suits a shown value."""

    def __init__(self, validator: CrossValidator, outcome_names: set[str], refusal_names: set[str]) -> None:
        """Takes the names of all outcomes, and of the refusals, as both the study and the export write them."""
        self._validator = validator
        self._outcome_names = outcome_names
        self._refusal_names = refusal_names
        # Y, no and true are also the values of many honest flags.
        self._distinctive_names = [
            name for name in outcome_names if len(name) >= _SHORTEST_OUTCOME_NAME and name not in ("true", "false")
        ]
        # A customer may ask for a refund by its name, but does not ask to be refused.
        refusal_words = [name for name in refusal_names if name.isalpha() and len(name) >= _SHORTEST_REFUSAL_WORD]
        any_word = "|".join([*_DECISION_WORDS, *sorted(map(re.escape, refusal_words))])
        self._decision_pattern = rf"(?i)\b(?:{any_word})"

    def try_forms(self, shown: ShownValue) -> list[Prediction]:
        """Returns how well each form of the value predicts the outcome."""
        has_row = shown.has_row
        if has_row is None or has_row.all():
            return self._try_on_all_cases(shown)
        if has_row.sum() < _FEWEST_CASES:
            return []
        # Whether a case has a row is screened as the table's row count, so a column is tried only where it has one.
        with_rows = replace(shown, values=shown.values.filter(has_row))
        if shown.every_row is not None:
            with_rows = replace(with_rows, every_row=shown.every_row.filter(has_row))
        tester = FormTester(self._validator.among(has_row), self._outcome_names, self._refusal_names)
        share = int(has_row.sum()) / len(has_row)
        predictions = tester._try_on_all_cases(with_rows)
        return [replace(prediction, coverage=prediction.coverage * share) for prediction in predictions]

    def _try_on_all_cases(self, shown: ShownValue) -> list[Prediction]:
        methods = {
            ShownKind.CASE_ID: self._try_case_id,
            ShownKind.ROW_COUNT: self._try_row_count,
            ShownKind.NUMBER: self._try_number,
            ShownKind.DATE: self._try_date,
            ShownKind.CODE: self._try_code,
            ShownKind.PARTY: self._try_party,
            ShownKind.CUSTOMER_TEXT: self._try_text,
            ShownKind.OFFICE_TEXT: self._try_text,
        }
        by_presence = self._validator.by_value(shown.values.is_not_null())
        predictions = [Prediction("Whether it is filled", by_presence, Form.CODE, _ANY_OUTCOME)]
        predictions.extend(methods[shown.kind](shown))
        return predictions

    def _try_case_id(self, shown: ShownValue) -> Iterator[Prediction]:
        yield from self._try_id_parts(shown)
        numbers = shown.values.str.replace_all(r"[^0-9]", "").cast(pl.Float64, strict=False)
        by_number = self._validator.by_thresholds(numbers)
        # A running number predicts the outcome whenever a policy has changed, but no better than the arrival does.
        assert shown.arrivals is not None
        by_arrival = self._validator.by_thresholds(shown.arrivals)
        form = Form.CODE if _is_clearly_stronger(by_number, by_arrival) else Form.FACT
        yield Prediction("Its number", by_number, form)
        ranges = separate_ranges(numbers)
        if ranges is not None:
            yield Prediction("The series that its number is in", self._validator.by_value(ranges), Form.CODE)

    def _try_party(self, shown: ShownValue) -> Iterator[Prediction]:
        yield Prediction("Its value", self._validator.by_value(shown.values), Form.FACT)
        if shown.values.dtype.is_numeric():
            yield Prediction("Its size", self._validator.by_thresholds(shown.values), Form.FACT)
        else:
            yield from self._try_id_parts(shown)

    def _try_id_parts(self, shown: ShownValue) -> Iterator[Prediction]:
        parts = _split_ids(shown.values)
        if shown.kind is ShownKind.PARTY:
            # A part that only one customer has would tell that customer's outcomes.
            ids_with_parts = pl.DataFrame({"id": shown.values, "part": parts}).explode("part").unique()
            shared_parts = commonest(ids_with_parts["part"], len(ids_with_parts), least=_FEWEST_IDS_WITH_A_PART)
            parts = parts.list.eval(pl.element().filter(pl.element().is_in(shared_parts.to_list())))
        # No policy weighs a case's id, so there even a rare outcome has no honest cause.
        least_share = _ANY_OUTCOME if shown.kind is ShownKind.CASE_ID else _COMMON_OUTCOME
        yield Prediction("A part of it", self._validator.by_tokens(parts), Form.CODE, least_share)

    def _try_row_count(self, shown: ShownValue) -> Iterator[Prediction]:
        for score in (self._validator.by_value(shown.values), self._validator.by_thresholds(shown.values)):
            yield Prediction("The number of its rows", score, Form.CODE, _COMMON_OUTCOME)
        yield Prediction("Whether it has a row", self._validator.by_value(shown.values > 0), Form.CODE, _COMMON_OUTCOME)

    def _try_date(self, shown: ShownValue) -> Iterator[Prediction]:
        yield Prediction("Its distance from the arrival", self._validator.by_thresholds(shown.values), Form.FACT)

    def _try_number(self, shown: ShownValue) -> Iterator[Prediction]:
        numbers = shown.values
        by_size = self._validator.by_thresholds(numbers)
        yield Prediction("Its size", by_size, Form.FACT)
        yield Prediction("Whether it is zero", self._validator.by_value(numbers == 0), Form.CODE, _COMMON_OUTCOME)
        ranges = separate_ranges(numbers)
        if ranges is not None:
            yield Prediction("Which of some far-apart ranges it is in", self._validator.by_value(ranges), Form.CODE)
        if numbers.dtype.is_integer():
            by_value = self._validator.by_value(numbers)
            has_one_for_each_outcome = numbers.drop_nulls().n_unique() <= len(self._validator.labels)
            is_code = has_one_for_each_outcome or _is_clearly_stronger(by_value, by_size)
            yield Prediction("Its exact value", by_value, Form.CODE if is_code else Form.FACT)

    def _try_code(self, shown: ShownValue) -> Iterator[Prediction]:
        values = shown.values
        least_share = None if self._is_request_category(shown) else _COMMON_OUTCOME
        yield Prediction("Its value", self._validator.by_value(values), Form.CODE, least_share)
        if values.dtype != pl.String:
            return
        if values.n_unique() > MOST_CODE_VALUES:
            yield from self._try_id_parts(shown)
        if shown.every_row is not None:
            score = self._validator.by_tokens(shown.every_row)
            yield Prediction("The values in its rows", score, Form.CODE, _COMMON_OUTCOME)
        texts = normalise_texts(values)
        named_outcomes = pl.select(pl.when(texts.is_in(self._distinctive_names)).then(texts)).to_series()
        yield from self._try_all_and_filled("The outcome that it names", named_outcomes, Form.LABEL)

    def _is_request_category(self, shown: ShownValue) -> bool:
        """Says whether it is a category such as the product, one of whose values may honestly settle an outcome."""
        if shown.values.dtype != pl.String or not column_names.suggests_request_category(shown.column):
            return False
        texts = normalise_texts(shown.values)
        names_a_decision = texts.is_in(self._distinctive_names) | texts.str.contains(self._decision_pattern)
        return not names_a_decision.any()

    def _try_text(self, shown: ShownValue) -> Iterator[Prediction]:
        texts = shown.values
        if shown.every_row is not None:
            texts = shown.every_row.list.join("\n")
        form = Form.FACT if shown.kind is ShownKind.CUSTOMER_TEXT else Form.CODE
        edges = texts.str.head(TEXT_EDGE) + " " + texts.str.tail(TEXT_EDGE)
        words = edges.str.to_lowercase().str.extract_all(_WORD)
        yield Prediction("Its wording", self._validator.by_tokens(words), form, _COMMON_OUTCOME)
        yield Prediction("Its wording", self._validator.by_value(shown.values), form, _COMMON_OUTCOME)
        if shown.timing is WriteTime.AFTER_ARRIVAL:
            yield from self._try_all_and_filled("Its wording", words, Form.CODE)

        stamps = texts.str.replace_all(_MAIL_HEADER, "").str.extract_all(_STAMP).list.join(" ")
        stamp_tokens = stamps.str.to_lowercase().str.extract_all(_TOKEN_IN_STAMP)
        yield from self._try_all_and_filled("A stamp or a tag in it", stamp_tokens, Form.CODE, _ANY_OUTCOME)

        remaining_texts = texts.str.to_lowercase().str.replace_all(_CUSTOMERS_OWN_USE, "")
        decision_words = remaining_texts.str.extract_all(self._decision_pattern)
        yield from self._try_all_and_filled("A word of decision in it", decision_words, Form.LABEL, _COMMON_OUTCOME)

    def _try_all_and_filled(
        self, subject: str, values: pl.Series, form: Form, least_share: float | None = None
    ) -> Iterator[Prediction]:
        """Tries all the cases, and then those that have a value, since a leak may be in only some of them."""
        predict: Callable[[CrossValidator, pl.Series], PredictorScore]
        if values.dtype == pl.List:
            is_filled = (values.list.len() > 0).fill_null(False)
            predict = CrossValidator.by_tokens
        else:
            is_filled = values.is_not_null()
            predict = CrossValidator.by_value
        filled = int(is_filled.sum())
        if filled == 0:
            return
        yield Prediction(subject, predict(self._validator, values), form, least_share)
        if _FEWEST_CASES <= filled < len(values):
            score = predict(self._validator.among(is_filled), values.filter(is_filled))
            yield Prediction(f"{subject}, where there is one,", score, form, coverage=filled / len(values))


def _is_clearly_stronger(score: PredictorScore, other: PredictorScore) -> bool:
    return score.strength > other.strength + _CLEARLY_STRONGER


def _split_ids(ids: pl.Series) -> pl.Series:
    """Returns each id's runs of letters, its first letter, and any short number apart from its running number."""
    letter_runs = ids.str.extract_all(r"\p{L}+")
    first_letter = ids.str.extract(r"^(\p{L})") + "…"  # The dots tell it from a run of one letter.
    short_numbers = ids.str.extract_all(_SHORT_NUMBER_IN_ID)
    short_numbers = short_numbers.list.eval(pl.element().str.replace(_DIGIT_BEFORE_SUFFIX, "$1"))
    return letter_runs.list.concat(first_letter).list.concat(short_numbers)


def separate_ranges(numbers: pl.Series) -> pl.Series | None:
    """Divides the values at wide, empty gaps, and returns the range that each is in. Returns None if there is no gap.

    A real threshold has cases close to it on both sides. A gap suggests that the number was made from the outcome.
    """
    distinct = np.unique(numbers.drop_nulls().cast(pl.Float64).to_numpy())
    if len(distinct) < _FEWEST_VALUES_FOR_RANGES:
        return None
    gaps = np.diff(distinct)
    least_width = _WIDE_GAP_SHARE * (distinct[-1] - distinct[0])
    range_ends = []
    for position in np.flatnonzero(gaps >= least_width):
        below = gaps[max(position - _NEARBY_GAPS, 0) : position]
        above = gaps[position + 1 : position + 1 + _NEARBY_GAPS]
        if gaps[position] > _WIDE_GAP_FACTOR * np.concatenate([below, above]).mean():
            range_ends.append(distinct[position])
    if not range_ends:
        return None
    ranges = pl.Series(range_ends).search_sorted(numbers.cast(pl.Float64), side="left")
    return pl.select(pl.when(numbers.is_not_null()).then(ranges)).to_series()
