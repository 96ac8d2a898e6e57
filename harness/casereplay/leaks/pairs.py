"""The forms in which two columns together can predict the outcome, though neither does alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from casereplay.leaks.forms import FEWEST_CASES, Form, Prediction, separate_bands
from casereplay.leaks.predictors import CrossValidator, commonest
from casereplay.leaks.shown import ShownKind, ShownValue

_UNINFORMATIVE = 0.2
"""A column with less strength than this says next to nothing alone."""
_NEAR_COPY = 0.2
"""Two numbers are near copies if their difference varies by less than this share of what each does."""


def can_be_paired(shown: ShownValue) -> bool:
    distinct = shown.values.n_unique()
    return distinct > 1 and (
        shown.kind is ShownKind.NUMBER or (shown.kind is ShownKind.CODE and distinct <= FEWEST_CASES)
    )


def pair_forms(
    learner: CrossValidator, first: ShownValue, second: ShownValue, *, alone: float, thorough: bool
) -> Iterator[Prediction]:
    """`alone` is the strength of the stronger column. `thorough` adds the slow model, which finds honest rules."""
    sizes = [shown.values.n_unique() for shown in (first, second)]
    if max(sizes) <= FEWEST_CASES:
        # In a policy each condition counts for something alone. A code that is split over two columns does not.
        form = Form.CODE if alone < _UNINFORMATIVE else Form.FACT
        yield Prediction("Their combination", learner.by_value(first.values, second.values), form)
    if first.kind is not ShownKind.NUMBER or second.kind is not ShownKind.NUMBER:
        return
    left = first.values.cast(pl.Float64)
    right = second.values.cast(pl.Float64)
    difference = (left - right).round(6)
    ratio = pl.select(pl.when(right != 0).then((left / right).round(3))).to_series()
    if thorough:
        yield Prediction("Their sizes", learner.by_thresholds(left, right, difference, ratio), Form.FACT)
    if min(sizes) <= FEWEST_CASES // 2:
        return
    combinations = {"Their difference": difference, "Their sum": (left + right).round(6), "Their ratio": ratio}
    for subject, combined in combinations.items():
        for feature in (_repeated_values(combined, len(learner.labels)), separate_bands(combined)):
            if feature is not None:
                yield Prediction(subject, learner.by_value(feature), Form.CODE)
    if alone < _UNINFORMATIVE and _spread(difference) < _NEAR_COPY * min(_spread(left), _spread(right)):
        yield Prediction("Their difference", learner.by_thresholds(difference), Form.CODE)


def _repeated_values(numbers: pl.Series, outcomes: int) -> pl.Series | None:
    """Keeps the few exact values that many cases share, and blanks the rest. Measured amounts seldom have any."""
    repeated = commonest(numbers, outcomes, least=max(len(numbers) // (5 * outcomes), 5))
    if repeated.is_empty():
        return None
    return pl.select(pl.when(numbers.is_in(repeated.implode())).then(numbers)).to_series()


def _spread(numbers: pl.Series) -> float:
    filled = numbers.drop_nulls().to_numpy()
    return float(np.std(filled)) if len(filled) else 0.0
