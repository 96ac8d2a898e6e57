"""The forms in which a shown value can predict the outcome, and which of them look like a leak.

A policy weighs facts: it sets a threshold on an amount, or answers what the customer says. A leak restates the
answer: as a code, as a stamp on a text, or as a value that only one outcome has. Each function here reduces a
value to one such form, so that the same models can test them all.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import polars as pl

from casereplay.leaks import names
from casereplay.leaks.predictors import CrossValidator, PredictorScore, commonest
from casereplay.leaks.shown import ShownKind, ShownValue
from casereplay.leaks.surfaces import folded
from casereplay.leaks.write_times import WriteTime

FEWEST_CASES = 20
TEXT_EDGE = 1500
"""Of a longer text, the words in this many characters at each end are read."""
_COMMON_OUTCOME = 0.2
"""A rarer outcome often has one honest cause, as a flag has for a hand-over."""
_WIDE_GAP = 0.1
"""As a share of the range of the values."""
_NEIGHBOURS = 10
_CLEARLY_STRONGER = 0.2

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
_DECISION_WORDS = r"approv|refus|declin|reject|denie|deny|escalat|referred|upheld|granted|waived|accepted"
_CUSTOMERS_OWN_USE = r"""(?x)
    \b my \s (?:\w+\s){0,2} (?:card|payment|transaction|transfer|debit)s? \s
      (?:\w+\s){0,3} (?:declined|rejected|refused)                       # my card has been declined
  | \b (?:please|can\ you|could\ you) \s (?:approve|escalate) \b         # please approve
"""
"""Phrases in which a word of decision is the reason for a request, and not its result."""


class Form(Enum):
    FACT = auto()
    """The form that an honest reason has."""
    CODE = auto()
    """The form of something that restates the outcome."""
    LABEL = auto()
    """It uses the words of a decision."""


@dataclass(frozen=True)
class Prediction:
    """How well one form of a value predicts the outcome."""

    subject: str
    """The start of a sentence, such as "Its value"."""
    score: PredictorScore
    form: Form
    least_share: float | None = None
    """If set, it is also suspicious to pick out a single outcome that this share of the cases have."""
    covers: float = 1.0
    """The share of the cases that it was measured on."""


class Forms:
    """Tries each form that suits a shown value."""

    def __init__(self, learner: CrossValidator, outcome_names: set[str], refusals: set[str]) -> None:
        """`outcome_names` has each outcome as the study and the export write it. `refusals` has those of refusals."""
        self._learner = learner
        self._all_names = outcome_names
        self._refusals = refusals
        # Y, no and true are the values of many an honest flag.
        self._outcome_names = [name for name in outcome_names if len(name) > 3 and name not in ("true", "false")]
        # A customer may ask for a refund by its name, but does not ask to be refused.
        stems = sorted(re.escape(name) for name in refusals if name.isalpha() and len(name) > 4)
        self._decision_words = rf"(?i)\b(?:{'|'.join([_DECISION_WORDS, *stems])})"

    def of(self, shown: ShownValue) -> list[Prediction]:
        has_row = shown.has_row
        if has_row is None or has_row.all():
            return self._of_every_case(shown)
        if has_row.sum() < FEWEST_CASES:
            return []
        # The table's row count answers for the cases that have no row, so its columns are not blamed for them.
        every_row = None if shown.every_row is None else shown.every_row.filter(has_row)
        with_rows = replace(shown, values=shown.values.filter(has_row), every_row=every_row)
        forms = Forms(self._learner.among(has_row), self._all_names, self._refusals)
        share = int(has_row.sum()) / len(has_row)
        return [replace(one, covers=one.covers * share) for one in forms._of_every_case(with_rows)]

    def _of_every_case(self, shown: ShownValue) -> list[Prediction]:
        forms = {
            ShownKind.CASE_ID: self._of_case_id,
            ShownKind.ROW_COUNT: self._of_row_count,
            ShownKind.NUMBER: self._of_number,
            ShownKind.DATE: self._of_date,
            ShownKind.CODE: self._of_code,
            ShownKind.PARTY: self._of_party,
            ShownKind.CUSTOMER_TEXT: self._of_text,
            ShownKind.OFFICE_TEXT: self._of_text,
        }
        return [*self._of_presence(shown), *forms[shown.kind](shown)]

    def _of_presence(self, shown: ShownValue) -> Iterator[Prediction]:
        score = self._learner.by_value(shown.values.is_not_null())
        yield Prediction("Whether it is filled", score, Form.CODE, least_share=0)

    def _of_case_id(self, shown: ShownValue) -> Iterator[Prediction]:
        yield from self._of_id_parts(shown)
        number = shown.values.str.replace_all(r"[^0-9]", "").cast(pl.Float64, strict=False)
        by_number = self._learner.by_thresholds(number)
        # A running number predicts the outcome whenever a policy has changed, but no better than the arrival does.
        assert shown.arrivals is not None
        is_sorted_by_outcome = (
            by_number.strength > self._learner.by_thresholds(shown.arrivals).strength + _CLEARLY_STRONGER
        )
        yield Prediction("Its number", by_number, Form.CODE if is_sorted_by_outcome else Form.FACT)
        if (bands := separate_bands(number)) is not None:
            yield Prediction("The series that its number is in", self._learner.by_value(bands), Form.CODE)

    def _of_party(self, shown: ShownValue) -> Iterator[Prediction]:
        yield Prediction("Its value", self._learner.by_value(shown.values), Form.FACT)
        if shown.values.dtype.is_numeric():
            yield Prediction("Its size", self._learner.by_thresholds(shown.values), Form.FACT)
        else:
            yield from self._of_id_parts(shown)

    def _of_id_parts(self, shown: ShownValue) -> Iterator[Prediction]:
        """The letters in an id, and each short number that stands apart from its running number."""
        ids = shown.values
        letters = ids.str.extract_all(r"\p{L}+").list.concat(ids.str.extract(r"^(\p{L})") + "…")
        apart = ids.str.extract_all(r"^[0-9]{1,2}[-_/. ]|[0-9][-_/. ][0-9]{1,2}$")
        parts = letters.list.concat(apart.list.eval(pl.element().str.replace(r"^[0-9]([-_/. ][0-9])", "$1")))
        if shown.kind is ShownKind.PARTY:
            # A part that only one customer has would tell that customer's outcomes.
            owners = pl.DataFrame({"id": ids, "part": parts}).explode("part").unique()
            shared = commonest(owners["part"], len(owners), least=5)
            parts = parts.list.eval(pl.element().filter(pl.element().is_in(shared.to_list())))
        # No policy weighs a case's id, so there even a rare outcome has no honest cause.
        least_share = 0 if shown.kind is ShownKind.CASE_ID else _COMMON_OUTCOME
        yield Prediction("A part of it", self._learner.by_tokens(parts), Form.CODE, least_share)

    def _of_row_count(self, shown: ShownValue) -> Iterator[Prediction]:
        for score in (self._learner.by_value(shown.values), self._learner.by_thresholds(shown.values)):
            yield Prediction("The number of its rows", score, Form.CODE, _COMMON_OUTCOME)
        yield Prediction("Whether it has a row", self._learner.by_value(shown.values > 0), Form.CODE, _COMMON_OUTCOME)

    def _of_date(self, shown: ShownValue) -> Iterator[Prediction]:
        yield Prediction("Its distance from the arrival", self._learner.by_thresholds(shown.values), Form.FACT)

    def _of_number(self, shown: ShownValue) -> Iterator[Prediction]:
        numbers = shown.values
        by_size = self._learner.by_thresholds(numbers)
        yield Prediction("Its size", by_size, Form.FACT)
        yield Prediction("Whether it is zero", self._learner.by_value(numbers == 0), Form.CODE, _COMMON_OUTCOME)
        if (bands := separate_bands(numbers)) is not None:
            yield Prediction("Which of some far-apart ranges it is in", self._learner.by_value(bands), Form.CODE)
        if numbers.dtype.is_integer():
            by_value = self._learner.by_value(numbers)
            has_one_for_each_outcome = numbers.drop_nulls().n_unique() <= len(self._learner.labels)
            is_code = has_one_for_each_outcome or by_value.strength > by_size.strength + _CLEARLY_STRONGER
            yield Prediction("Its exact value", by_value, Form.CODE if is_code else Form.FACT)

    def _of_code(self, shown: ShownValue) -> Iterator[Prediction]:
        values = shown.values
        least_share = None if self._is_subject_of_request(shown) else _COMMON_OUTCOME
        yield Prediction("Its value", self._learner.by_value(values), Form.CODE, least_share)
        if values.dtype != pl.String:
            return
        if values.n_unique() > FEWEST_CASES:
            yield from self._of_id_parts(shown)
        if shown.every_row is not None:
            score = self._learner.by_tokens(shown.every_row)
            yield Prediction("The values in its rows", score, Form.CODE, _COMMON_OUTCOME)
        texts = folded(values)
        named = pl.select(pl.when(texts.is_in(self._outcome_names)).then(texts)).to_series()
        yield from self._where_filled("The outcome that it names", named, Form.LABEL)

    def _is_subject_of_request(self, shown: ShownValue) -> bool:
        """Whether it is a category such as the product, one of whose values may honestly settle an outcome."""
        if shown.values.dtype != pl.String or not names.speaks_of_what_is_asked(shown.column):
            return False
        texts = folded(shown.values)
        return not (texts.is_in(self._outcome_names) | texts.str.contains(self._decision_words)).any()

    def _of_text(self, shown: ShownValue) -> Iterator[Prediction]:
        texts = shown.values if shown.every_row is None else shown.every_row.list.join("\n")
        form = Form.FACT if shown.kind is ShownKind.CUSTOMER_TEXT else Form.CODE
        edges = texts.str.head(TEXT_EDGE) + " " + texts.str.tail(TEXT_EDGE)
        words = edges.str.to_lowercase().str.extract_all(_WORD)
        yield Prediction("Its wording", self._learner.by_tokens(words), form, _COMMON_OUTCOME)
        yield Prediction("Its wording", self._learner.by_value(shown.values), form, _COMMON_OUTCOME)
        if shown.timing is WriteTime.AFTER_ARRIVAL:
            yield from self._where_filled("Its wording", words, Form.CODE)

        stamps = texts.str.replace_all(_MAIL_HEADER, "").str.extract_all(_STAMP).list.join(" ")
        stamps = stamps.str.to_lowercase().str.extract_all(r"\p{L}+[0-9]*|\b[0-9]{1,3}\b")
        yield from self._where_filled("A stamp or a tag in it", stamps, Form.CODE, least_share=0)
        decisions = texts.str.to_lowercase().str.replace_all(_CUSTOMERS_OWN_USE, "")
        decisions = decisions.str.extract_all(self._decision_words)
        yield from self._where_filled("A word of decision in it", decisions, Form.LABEL, _COMMON_OUTCOME)

    def _where_filled(
        self, subject: str, values: pl.Series, form: Form, least_share: float | None = None
    ) -> Iterator[Prediction]:
        """Tries all the cases, and then those that have a value, since a leak may be in only some of them."""
        is_tokens = values.dtype == pl.List
        filled = (values.list.len() > 0).fill_null(False) if is_tokens else values.is_not_null()
        if not filled.any():
            return
        predict = CrossValidator.by_tokens if is_tokens else CrossValidator.by_value
        yield Prediction(subject, predict(self._learner, values), form, least_share)
        if FEWEST_CASES <= filled.sum() < len(values):
            score = predict(self._learner.among(filled), values.filter(filled))
            yield Prediction(f"{subject}, where there is one,", score, form, covers=int(filled.sum()) / len(values))


def separate_bands(numbers: pl.Series) -> pl.Series | None:
    """Numbers the ranges that wide, empty gaps divide the values into, if there are any.

    A real threshold has cases close to it on both sides. A gap means that the number was made from the outcome.
    """
    distinct = np.unique(numbers.drop_nulls().cast(pl.Float64).to_numpy())
    if len(distinct) < FEWEST_CASES:
        return None
    steps = np.diff(distinct)
    edges = []
    for position in np.flatnonzero(steps >= _WIDE_GAP * (distinct[-1] - distinct[0])):
        below = steps[max(position - _NEIGHBOURS, 0) : position]
        above = steps[position + 1 : position + 1 + _NEIGHBOURS]
        if steps[position] > _NEIGHBOURS * np.concatenate([below, above]).mean():
            edges.append(distinct[position])
    if not edges:
        return None
    bands = pl.Series(edges).search_sorted(numbers.cast(pl.Float64), side="left")
    return pl.select(pl.when(numbers.is_not_null()).then(bands)).to_series()
