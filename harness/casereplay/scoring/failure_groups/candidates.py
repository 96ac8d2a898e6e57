"""Lists the terms that are worth trying.

Nothing here knows which cases failed. The search's guard against chance relies on that.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, product
from typing import TypeAlias

from casereplay.model.base import Scalar
from casereplay.scoring.failure_groups.measurements import Readings
from casereplay.scoring.failure_groups.measures import PERIODS, REQUEST, SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

_FEWEST_CASES = 5
"""A value or word that is in fewer cases could identify a person."""
_MOST_VALUES = 100
_MOST_WORDS = 600
_MOST_COMPARISONS = 300
_THRESHOLD_STEPS = 24
_LONGEST_VALUE = 100
_FEWEST_WORDS_IN_PROSE = 5
_LARGEST_EXACT_INTEGER = 1e15
_LIMIT_NAME = re.compile(r"limit|threshold|(?<![a-z])(max|min(?!ute)|cap(?![a-z])|allow)", re.IGNORECASE)

_Test: TypeAlias = tuple[SceneMeasure, str, SceneMeasure | Scalar]
"""A measure, an operator, and what the measure is compared with."""


def list_candidates(readings: Readings) -> dict[int, Term]:
    """Gives the terms, keyed by the cases that meet them. Of those with the same cases, it keeps the plainest."""
    one_row_tables = {REQUEST}
    for measure, values in readings.items():
        if measure == SceneMeasure("count", measure.table) and max(values) <= 1:
            one_row_tables.add(measure.table)

    terms: dict[int, Term] = {}
    for measure, test, other in _list_tests(readings, one_row_tables):
        term = Term(measure, test, other, one_row=measure.table in one_row_tables)
        terms.setdefault(term.select_cases(readings), term)
    return terms


def _list_tests(readings: Readings, one_row_tables: Collection[str]) -> Iterator[_Test]:
    """Yields every test, with those that are easiest to understand first."""
    numbers = [measure for measure in readings if _is_quantity(measure, one_row_tables)]
    pairs = _find_comparable_pairs(numbers, one_row_tables, readings)
    # "As many as the policy allows" says more than "2 or more", but only if the column is named like a limit.
    yield from _test_pairs([(measure, other) for measure, other in pairs if _is_limit(other)])
    yield from _test_memberships("values", readings)
    for measure in numbers:
        yield from _test_thresholds(measure, readings[measure])
    yield from _test_memberships("tags", readings)
    for measure, values in readings.items():
        if measure.kind == "age":
            yield from _test_ages(measure, values)
    yield from _test_memberships("words", readings)
    yield from _test_pairs([(measure, other) for measure, other in pairs if not _is_limit(other)])


def _is_quantity(measure: SceneMeasure, one_row_tables: Collection[str]) -> bool:
    if measure.kind == "total":
        return measure.table not in one_row_tables  # The total of one row says no more than its highest value.
    return measure.kind in ("count", "highest")


def _is_limit(measure: SceneMeasure) -> bool:
    return bool(_LIMIT_NAME.search(measure.field.name))


def _test_memberships(kind: str, readings: Readings) -> Iterator[_Test]:
    members = {measure: _choose_members(measure, readings) for measure in readings if measure.kind == kind}
    for test in ("has", "lacks"):
        for measure, values in members.items():
            for value in values:
                yield measure, test, value


def _choose_members(measure: SceneMeasure, readings: Readings) -> list[Scalar]:
    """Chooses the tags, values or words to look for in a measure that is a set."""
    sets = readings[measure]
    if measure.kind == "tags":
        return sorted(set(chain(*sets)))
    if measure.kind == "values":
        return [*_find_categories(sets), None]
    if _find_categories(readings[measure._replace(kind="values")]):
        return []  # The column's whole values are tested, so its words need not be.
    return _find_common_words(sets)


def _find_categories(sets: Sequence[frozenset[Scalar]]) -> list[Scalar]:
    """Gives a column's common values. If they make up under two thirds of it, it holds names or prose, and has none."""
    counts = Counter[Scalar]()
    for values, cases in Counter(sets).items():
        for value in values - {None}:
            counts[value] += cases
    common = _find_commonest(counts, _MOST_VALUES)
    categories = [value for value in common if len(str(value)) <= _LONGEST_VALUE and str(value).isprintable()]
    covered = sum(counts[value] for value in categories)
    if 3 * covered < 2 * counts.total():
        return []
    return categories


def _find_common_words(sets: Sequence[frozenset[Scalar]]) -> list[Scalar]:
    """Gives the common words of a column of prose, the longest first."""
    counts = Counter(chain(*sets))
    texts = sum(map(bool, sets))
    if counts.total() < _FEWEST_WORDS_IN_PROSE * texts:
        return []  # A name or an e-mail address has fewer words than prose does.
    return sorted(_find_commonest(counts, _MOST_WORDS), key=lambda word: -len(str(word)))


def _find_commonest(counts: Counter[Scalar], most: int) -> list[Scalar]:
    common = [value for value, cases in counts.items() if cases >= _FEWEST_CASES]
    common.sort(key=lambda value: (-counts[value], str(value)))
    return common[:most]


def _test_thresholds(measure: SceneMeasure, values: Sequence[float]) -> Iterator[_Test]:
    known = sorted(value for value in values if not math.isnan(value))
    distinct = sorted(set(known))
    has_few_values = len(distinct) <= _THRESHOLD_STEPS
    if measure.kind != "count" and 0 in distinct:
        for test in ("=", ">", "<"):
            yield measure, test, 0
    thresholds = distinct[1:] if has_few_values else _choose_round_thresholds(known)
    for threshold, test in product(thresholds, (">=", "<")):
        yield measure, test, threshold
    if measure.field.type == "integer" and has_few_values:
        for value in distinct:
            yield measure, "=", value


def _test_ages(measure: SceneMeasure, values: Sequence[float]) -> Iterator[_Test]:
    days = sorted(round(value) for value in values if value >= 1)
    thresholds = [0, 1, *PERIODS, *_choose_round_thresholds(days)]
    for threshold, test in product(thresholds, (">=", "<")):
        yield measure, test, threshold


def _choose_round_thresholds(ordered: Sequence[float]) -> list[float]:
    """Chooses thresholds for sorted values.

    Rules are written in round numbers, so the values rounded to one significant digit come first. Evenly spaced values,
    rounded to two digits, fill the gaps.
    """
    roundest = sorted({float(f"{value:.0e}") for value in set(ordered)})
    stride = len(ordered) // _THRESHOLD_STEPS + 1
    evenly_spaced = [float(f"{value:.1e}") for value in ordered[::stride]]
    return [_to_int_if_whole(threshold) for threshold in dict.fromkeys(roundest + evenly_spaced)]


def _to_int_if_whole(number: float) -> float:
    if number.is_integer() and abs(number) < _LARGEST_EXACT_INTEGER:
        return int(number)
    return number


def _find_comparable_pairs(
    numbers: Sequence[SceneMeasure], one_row_tables: Collection[str], readings: Readings
) -> list[tuple[SceneMeasure, SceneMeasure]]:
    """Pairs each count or amount with each single number elsewhere in the scene whose range overlaps its own."""
    ranges = {}
    for measure in numbers:
        known = [value for value in readings[measure] if not math.isnan(value)]
        if known:
            ranges[measure] = (min(known), max(known))

    pairs = []
    for other, (other_lowest, other_highest) in ranges.items():
        if other.kind != "highest" or other.table not in one_row_tables:
            continue
        for measure, (lowest, highest) in ranges.items():
            if measure == other or _is_limit(measure):
                continue
            if measure.kind == "count" and (other.field.type != "integer" or measure.table in one_row_tables):
                continue
            if lowest <= other_highest and other_lowest <= highest:
                pairs.append((measure, other))
    return pairs


def _test_pairs(pairs: Sequence[tuple[SceneMeasure, SceneMeasure]]) -> Iterator[_Test]:
    for measure, other in pairs[:_MOST_COMPARISONS]:
        for test in (">=", ">", "<", "<="):
            yield measure, test, other
