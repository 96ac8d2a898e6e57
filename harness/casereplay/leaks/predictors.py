"""This module measures how well a simple model predicts the outcome from some values.

It uses cross-validation: the cases are split into folds, and each fold is predicted by a model that was trained on the
others. The models are a look-up table and a small decision tree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import xlogy

Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Features: TypeAlias = Integers | NDArray[np.float64]

FOLDS = 5
MOST_OUTCOMES = 30
FEWEST_OF_AN_OUTCOME = 3
_LEAST_G_STATISTIC = 20
"""A result with a lower G statistic is taken for chance. Noise reaches it about once in 250,000 tries."""
_MOST_ERROR_SHARE = 0.15
"""A model picks out an outcome if its errors are within this share of the cases with it, and of those without."""
_MOST_TOKENS = 60
"""A tree is given only this many tokens: those that say most about the cases that it learns from."""
_LEAVES_PER_OUTCOME_FOR_TOKENS = 2
_SPARE_LEAVES_FOR_TOKENS = 12


@dataclass(frozen=True)
class PredictorScore:
    """Says how well something predicts the outcome of cases that the model has not seen."""

    strength: float = 0.0
    """Each outcome's true positive rate less its false positive rate, averaged over the cases.

    It is 0 for any guess, however unequal the outcomes are, and 1 if every case is right.
    """
    picked_out: str | None = None
    """The commonest outcome whose cases it tells from all others with almost no error."""
    picked_out_share: float = 0.0
    """The share of the cases that have that outcome."""


class CrossValidator:
    """Cross-validates models against one list of outcomes. The same input always gives the same score."""

    def __init__(self, outcomes: pl.Series, groups: pl.Series) -> None:
        """Assigns the cases to folds. The cases of one group are never split between training and testing."""
        self._outcomes = outcomes
        self._groups = groups
        self.labels = commonest(outcomes, MOST_OUTCOMES, least=FEWEST_OF_AN_OUTCOME).to_list()
        # All rarer outcomes share the last number. The models learn them, but they are left out of the score.
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._outcome_numbers = np.array([numbers.get(label, len(numbers)) for label in outcomes], dtype=np.int64)
        self._folds = _assign_folds(_dense_ranks(groups), self._outcome_numbers)

    def among(self, chosen: pl.Series) -> "CrossValidator":
        """Returns a validator for only the chosen cases."""
        return CrossValidator(self._outcomes.filter(chosen), self._groups.filter(chosen))

    def by_value(self, *columns: pl.Series) -> PredictorScore:
        """Predicts from the other cases that have the same values. Values that occur only once count as one."""
        values = np.zeros(len(self._outcome_numbers), dtype=np.int64)
        for column in columns:
            values = values * (len(column) + 1) + _dense_ranks(column)
        # The combinations are numbered again from 1, and those that occur only once all get 0.
        _, values, sizes = np.unique(values, return_inverse=True, return_counts=True)
        values = np.where(sizes > 1, np.cumsum(sizes > 1), 0)[values]
        if len(values) == 0 or values.min() == values.max():
            return PredictorScore()

        # The look-up table counts the cases of each fold, value and outcome.
        shape = (FOLDS, int(values.max()) + 1, len(self.labels) + 1)
        cells = np.ravel_multi_index((self._folds, values, self._outcome_numbers), shape)
        counts_in_fold = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        counts_in_other_folds = counts_in_fold.sum(axis=0) - counts_in_fold
        likely = np.stack([_likelier_than_usual(counts) for counts in counts_in_other_folds])
        return self._score(likely[self._folds, values])

    def by_thresholds(self, *columns: pl.Series) -> PredictorScore:
        """Predicts with a decision tree that has only a few more leaves than there are outcomes."""
        ranks = np.column_stack([_dense_ranks(column) for column in columns])
        if (ranks == ranks[0]).all():
            return PredictorScore()
        return self._by_tree(lambda _: ranks, leaves=len(self.labels) + len(columns) + 1)

    def by_tokens(self, tokens: pl.Series) -> PredictorScore:
        """Predicts with a decision tree that asks which tokens, such as words, are in each case's list."""
        case_tokens = tokens.list.unique().to_frame("token").with_row_index("case").explode("token").drop_nulls()
        # A token says nothing if hardly any case has it, or if every case does.
        case_tokens = case_tokens.filter(pl.len().over("token").is_between(FEWEST_OF_AN_OUTCOME, len(tokens) - 1))
        if case_tokens.is_empty():
            return PredictorScore()
        positions = _dense_ranks(case_tokens["token"]) - 1
        shape = (len(tokens), int(positions.max()) + 1)
        present = csr_array((np.ones(case_tokens.height), (case_tokens["case"].to_numpy(), positions)), shape=shape)

        def best_token_features(is_training: Flags) -> Features:
            from sklearn.feature_selection import chi2

            statistics, _ = chi2(present[is_training], self._outcome_numbers[is_training])
            best = np.argsort(-np.nan_to_num(statistics), kind="stable")[:_MOST_TOKENS]
            return present[:, best].toarray()

        leaves = _LEAVES_PER_OUTCOME_FOR_TOKENS * len(self.labels) + _SPARE_LEAVES_FOR_TOKENS
        return self._by_tree(best_token_features, leaves=leaves)

    def _by_tree(self, features_for: Callable[[Flags], Features], leaves: int) -> PredictorScore:
        """Trains and tests a tree for each fold.

        `features_for` is told which cases are for training, and returns a row of features for every case.
        """
        if len(self.labels) < 2 or len(set(self._folds)) < 2:
            return PredictorScore()
        # scikit-learn takes over a second to import, so only a study that needs a tree pays for it.
        from sklearn.tree import DecisionTreeClassifier

        likely = np.zeros((len(self._outcome_numbers), len(self.labels) + 1), dtype=np.bool_)
        for fold in np.unique(self._folds):
            is_training = self._folds != fold
            if len(np.unique(self._outcome_numbers[is_training])) < 2:
                continue
            features = features_for(is_training)
            tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, random_state=0)
            tree.fit(features[is_training], self._outcome_numbers[is_training])
            leaf = tree.apply(features)
            counts = np.zeros((leaf.max() + 1, likely.shape[1]), dtype=np.int64)
            np.add.at(counts, (leaf[is_training], self._outcome_numbers[is_training]), 1)
            likely[~is_training] = _likelier_than_usual(counts)[leaf[~is_training]]
        return self._score(likely)

    def _score(self, likely: Flags) -> PredictorScore:
        """Scores the predictions. `likely` says, for each case and outcome, whether the model predicts it."""
        if len(self.labels) < 2:
            return PredictorScore()
        cases = len(self._outcome_numbers)
        predicted = likely[:, : len(self.labels)]
        actual = self._outcome_numbers[:, None] == np.arange(len(self.labels))

        # Each array below has one entry for each outcome.
        sizes = actual.sum(axis=0)
        true_positives = (predicted & actual).sum(axis=0)
        false_positives = predicted.sum(axis=0) - true_positives
        youden_j = true_positives / sizes - false_positives / (cases - sizes)
        g_statistic = _g_statistic(true_positives, false_positives, sizes, cases)
        is_significant = (youden_j > 0) & (g_statistic >= _LEAST_G_STATISTIC)
        strength = float(np.average(youden_j * is_significant, weights=sizes))

        errors = sizes - true_positives + false_positives
        allowed_errors = _MOST_ERROR_SHARE * np.minimum(sizes, cases - sizes)
        picked_out = np.flatnonzero(is_significant & (errors <= allowed_errors))
        if len(picked_out) == 0:
            return PredictorScore(strength)
        outcome = picked_out[0]  # The labels are in order, with the commonest first.
        return PredictorScore(strength, self.labels[outcome], float(sizes[outcome] / cases))


def commonest(values: pl.Series, most: int, *, least: int = 1) -> pl.Series:
    """Returns the commonest filled values that occur at least `least` times. Ties go to the lower value."""
    counts = values.drop_nulls().alias("value").value_counts().filter(pl.col("count") >= least)
    return counts.sort("count", "value", descending=[True, False]).head(most)["value"]


def _dense_ranks(values: pl.Series) -> Integers:
    """Numbers the distinct values in order, from 1. An empty value is 0."""
    return values.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _assign_folds(groups: Integers, outcome_numbers: Integers) -> Integers:
    """Returns each case's fold. The groups of each outcome go to the folds in turn, so every fold has its share."""
    _, first_case, group_of_case = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.RandomState(0).permutation(len(first_case))
    order = np.lexsort((shuffled, outcome_numbers[first_case]))
    folds = np.empty(len(order), dtype=np.int64)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds[group_of_case]


def _likelier_than_usual(counts: Integers) -> Flags:
    """Given the cases of each value and outcome, says which outcomes are commoner with a value than overall."""
    cases_with_value = counts.sum(axis=1, keepdims=True)
    cases_with_outcome = counts.sum(axis=0)
    # This compares counts / cases_with_value with cases_with_outcome / all cases, without dividing by zero.
    return np.asarray(counts * counts.sum() > cases_with_value * cases_with_outcome)


def _g_statistic(
    true_positives: Integers, false_positives: Integers, sizes: Integers, cases: int
) -> NDArray[np.float64]:
    """Returns each outcome's G statistic, which grows as its predictions become harder to put down to chance.

    It is the likelihood-ratio test of independence between what was predicted and what happened.
    """
    positives = true_positives + false_positives
    false_negatives = sizes - true_positives
    true_negatives = cases - sizes - false_positives
    cells = np.array([true_positives, false_positives, false_negatives, true_negatives], dtype=np.float64)
    margins = np.array([positives, cases - positives, sizes, cases - sizes], dtype=np.float64)
    log_ratio = xlogy(cells, cells).sum(axis=0) - xlogy(margins, margins).sum(axis=0) + cases * np.log(cases)
    return np.asarray(2 * log_ratio, dtype=np.float64)
