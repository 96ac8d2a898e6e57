"""This module tries the forms in which two columns together can predict the outcome, though neither does alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from casereplay.leaks.forms import MOST_CODE_VALUES, Form, Prediction, separate_ranges
from casereplay.leaks.predictors import CrossValidator, commonest
from casereplay.leaks.shown_values import ShownKind, ShownValue

_LEAST_INFORMATIVE_STRENGTH = 0.2
"""A column with less strength than this says next to nothing alone."""
_NEAR_COPY_SHARE = 0.2
"""Two numbers are near copies if their difference varies by less than this share of what each does."""
_MOST_CATEGORY_VALUES = 10
"""A number with no more distinct values than this is a category, so no arithmetic is tried on it."""
_AMOUNT_DECIMALS = 6
_RATIO_DECIMALS = 3
_FEWEST_REPEATS = 5
_REPEAT_DIVISOR = 5
"""An exact value counts as repeated if it has a fifth as many cases as the average outcome."""


def can_be_paired(shown: ShownValue) -> bool:
    """Says whether the value varies, and is a number or a code with few values."""
    distinct = shown.values.n_unique()
    if distinct < 2:
        return False
    if shown.kind is ShownKind.CODE:
        return distinct <= MOST_CODE_VALUES
    return shown.kind is ShownKind.NUMBER


def try_pair_forms(
    validator: CrossValidator, first: ShownValue, second: ShownValue, *, strength_alone: float, use_tree: bool
) -> Iterator[Prediction]:
    """Yields how well each form of the pair predicts the outcome.

    `strength_alone` is the strength that they reach without being paired. `use_tree` adds the slow model, which finds
    honest rules.
    """
    distinct_counts = [shown.values.n_unique() for shown in (first, second)]
    if max(distinct_counts) <= MOST_CODE_VALUES:
        # In a policy each condition counts for something alone. A code that is split over two columns does not.
        form = Form.CODE if strength_alone < _LEAST_INFORMATIVE_STRENGTH else Form.FACT
        yield Prediction("Their combination", validator.by_value(first.values, second.values), form)
    if first.kind is not ShownKind.NUMBER or second.kind is not ShownKind.NUMBER:
        return
    left = first.values.cast(pl.Float64)
    right = second.values.cast(pl.Float64)
    difference = (left - right).round(_AMOUNT_DECIMALS)
    ratio = pl.select(pl.when(right != 0).then((left / right).round(_RATIO_DECIMALS))).to_series()
    if use_tree:
        yield Prediction("Their sizes", validator.by_thresholds(left, right, difference, ratio), Form.FACT)
    if min(distinct_counts) <= _MOST_CATEGORY_VALUES:
        return
    total = (left + right).round(_AMOUNT_DECIMALS)
    combinations = {"Their difference": difference, "Their sum": total, "Their ratio": ratio}
    for subject, combined in combinations.items():
        for feature in (_repeated_values(combined, len(validator.labels)), separate_ranges(combined)):
            if feature is not None:
                yield Prediction(subject, validator.by_value(feature), Form.CODE)
    if strength_alone < _LEAST_INFORMATIVE_STRENGTH and _are_near_copies(left, right, difference):
        yield Prediction("Their difference", validator.by_thresholds(difference), Form.CODE)


def _repeated_values(numbers: pl.Series, outcomes: int) -> pl.Series | None:
    """Keeps the few exact values that many cases share, and blanks the rest. Measured amounts seldom have any."""
    fewest_cases = max(len(numbers) // (_REPEAT_DIVISOR * outcomes), _FEWEST_REPEATS)
    repeated = commonest(numbers, outcomes, least=fewest_cases)
    if repeated.is_empty():
        return None
    return pl.select(pl.when(numbers.is_in(repeated.implode())).then(numbers)).to_series()


def _are_near_copies(left: pl.Series, right: pl.Series, difference: pl.Series) -> bool:
    smaller_deviation = min(_standard_deviation(left), _standard_deviation(right))
    return _standard_deviation(difference) < _NEAR_COPY_SHARE * smaller_deviation


def _standard_deviation(numbers: pl.Series) -> float:
    filled = numbers.drop_nulls().to_numpy()
    if len(filled) == 0:
        return 0.0
    return float(np.std(filled))
