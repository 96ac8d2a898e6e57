"""Simple models that predict each case's outcome from the other cases, and the measure of how well they do."""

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
_BEYOND_CHANCE = 20
"""The least G statistic that counts. Noise reaches it about once in 250,000 tries."""
_NEARLY_EXACT = 0.15
"""The errors that still count as picking out an outcome, as a share of that outcome's cases."""
_MOST_TOKENS = 60
"""A tree is given only this many tokens: those that say most about the cases that it learns from."""


@dataclass(frozen=True)
class PredictorScore:
    """How well something predicts the outcome of cases that the model has not seen."""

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
        """The cases of one group are never split between learning and testing."""
        self._outcomes = outcomes
        self._groups = groups
        self.labels = commonest(outcomes, MOST_OUTCOMES, least=FEWEST_OF_AN_OUTCOME).to_list()
        # All rarer outcomes share the last number. They are learned, and left out of the score.
        numbers = {label: number for number, label in enumerate(self.labels)}
        self._truth = np.array([numbers.get(label, len(numbers)) for label in outcomes], dtype=np.int64)
        self._folds = _deal_folds(_numbered(groups), self._truth)

    def among(self, chosen: pl.Series) -> "CrossValidator":
        """A learner for the chosen cases alone."""
        return CrossValidator(self._outcomes.filter(chosen), self._groups.filter(chosen))

    def by_value(self, *columns: pl.Series) -> PredictorScore:
        """Predicts from the other cases that have the same values. Values that occur only once count as one."""
        values = np.zeros(len(self._truth), dtype=np.int64)
        for column in columns:
            values = values * (len(column) + 1) + _numbered(column)
        _, values, sizes = np.unique(values, return_inverse=True, return_counts=True)
        values = np.where(sizes > 1, np.cumsum(sizes > 1), 0)[values]
        if len(values) == 0 or values.min() == values.max():
            return PredictorScore()
        shape = (FOLDS, int(values.max()) + 1, len(self.labels) + 1)
        cells = np.ravel_multi_index((self._folds, values, self._truth), shape)
        in_fold = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        elsewhere = in_fold.sum(axis=0) - in_fold
        likely = np.stack([_likelier_than_usual(counts) for counts in elsewhere])
        return self._score(likely[self._folds, values])

    def by_thresholds(self, *columns: pl.Series) -> PredictorScore:
        """Predicts with a decision tree that has only a few more leaves than there are outcomes."""
        ranks = np.column_stack([_numbered(column) for column in columns])
        if (ranks == ranks[0]).all():
            return PredictorScore()
        return self._by_tree(lambda _: ranks, leaves=len(self.labels) + len(columns) + 1)

    def by_tokens(self, tokens: pl.Series) -> PredictorScore:
        """Predicts with a decision tree from which tokens, such as words, each case's list has."""
        held = tokens.list.unique().to_frame("token").with_row_index("case").explode("token").drop_nulls()
        held = held.filter(pl.len().over("token").is_between(FEWEST_OF_AN_OUTCOME, len(tokens) - 1))
        if held.is_empty():
            return PredictorScore()
        positions = _numbered(held["token"]) - 1
        shape = (len(tokens), int(positions.max()) + 1)
        present = csr_array((np.ones(held.height), (held["case"].to_numpy(), positions)), shape=shape)

        def most_telling(learned: Flags) -> Features:
            from sklearn.feature_selection import chi2

            statistics, _ = chi2(present[learned], self._truth[learned])
            best = np.argsort(-np.nan_to_num(statistics), kind="stable")[:_MOST_TOKENS]
            return present[:, best].toarray()

        return self._by_tree(most_telling, leaves=2 * len(self.labels) + 12)

    def _by_tree(self, features_for: Callable[[Flags], Features], leaves: int) -> PredictorScore:
        """`features_for` is told which cases may be learned from, and gives a row of features for every case."""
        if len(self.labels) < 2 or len(set(self._folds)) < 2:
            return PredictorScore()
        # scikit-learn takes over a second to import, so only a study that needs a tree pays for it.
        from sklearn.tree import DecisionTreeClassifier

        likely = np.zeros((len(self._truth), len(self.labels) + 1), dtype=np.bool_)
        for fold in np.unique(self._folds):
            learned = self._folds != fold
            if len(np.unique(self._truth[learned])) < 2:
                continue
            features = features_for(learned)
            tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, random_state=0)
            leaf = tree.fit(features[learned], self._truth[learned]).apply(features)
            counts = np.zeros((leaf.max() + 1, likely.shape[1]), dtype=np.int64)
            np.add.at(counts, (leaf[learned], self._truth[learned]), 1)
            likely[~learned] = _likelier_than_usual(counts)[leaf[~learned]]
        return self._score(likely)

    def _score(self, likely: Flags) -> PredictorScore:
        """`likely` has a row for each case, and says of each outcome whether the model expects it."""
        if len(self.labels) < 2:
            return PredictorScore()
        cases = len(self._truth)
        expected = likely[:, : len(self.labels)]
        actual = self._truth[:, None] == np.arange(len(self.labels))
        sizes = actual.sum(axis=0)
        hits = (expected & actual).sum(axis=0)
        false_alarms = expected.sum(axis=0) - hits
        gains = hits / sizes - false_alarms / (cases - sizes)
        is_real = (gains > 0) & (_g_statistic(hits, false_alarms, sizes, cases) >= _BEYOND_CHANCE)
        strength = float(np.average(gains * is_real, weights=sizes))
        errors = sizes - hits + false_alarms
        exact = np.flatnonzero(is_real & (errors <= _NEARLY_EXACT * np.minimum(sizes, cases - sizes)))
        if len(exact) == 0:
            return PredictorScore(strength)
        return PredictorScore(strength, self.labels[exact[0]], float(sizes[exact[0]] / cases))


def commonest(values: pl.Series, most: int, *, least: int = 1) -> pl.Series:
    """The commonest filled values that occur at least `least` times. Ties are in the order of the values."""
    counts = values.drop_nulls().alias("value").value_counts().filter(pl.col("count") >= least)
    return counts.sort("count", "value", descending=[True, False]).head(most)["value"]


def _numbered(values: pl.Series) -> Integers:
    """Numbers the distinct values in order, from 1. An empty value is 0."""
    return values.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _deal_folds(groups: Integers, truth: Integers) -> Integers:
    """Deals the groups into folds like cards, one outcome after another, so that each fold has its share of each."""
    _, first_case, group_of_case = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.RandomState(0).permutation(len(first_case))
    order = np.lexsort((shuffled, truth[first_case]))
    folds = np.empty(len(order), dtype=np.int64)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds[group_of_case]


def _likelier_than_usual(counts: Integers) -> Flags:
    """Given the cases of each value and outcome, says which outcomes are commoner with a value than overall."""
    return np.asarray(counts * counts.sum() > counts.sum(axis=1, keepdims=True) * counts.sum(axis=0))


def _g_statistic(hits: Integers, false_alarms: Integers, sizes: Integers, cases: int) -> NDArray[np.float64]:
    """The likelihood-ratio test of independence between what was expected and what happened, for each outcome."""
    alarms = hits + false_alarms
    cells = np.array([hits, false_alarms, sizes - hits, cases - sizes - false_alarms], dtype=np.float64)
    margins = np.array([alarms, cases - alarms, sizes, cases - sizes], dtype=np.float64)
    halved = xlogy(cells, cells).sum(axis=0) - xlogy(margins, margins).sum(axis=0) + cases * np.log(cases)
    return np.asarray(2 * halved, dtype=np.float64)
