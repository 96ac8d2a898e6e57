"""The terms worth trying. Nothing here knows which cases failed, which the guard against chance relies on."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from casereplay.model.base import Scalar
from casereplay.scoring.failure_groups.measurements import Readings
from casereplay.scoring.failure_groups.measures import PERIODS, REQUEST, SceneMeasure
from casereplay.scoring.failure_groups.terms import Term

_FEWEST_CASES = 5
"""A value or word in fewer cases could point at a person."""
_MOST_VALUES, _MOST_WORDS, _MOST_COMPARISONS, _STEPS = 100, 600, 300, 24
_LONGEST_VALUE = 100
_LIMIT = re.compile(r"limit|threshold|(?<![a-z])(max|min(?!ute)|cap(?![a-z])|allow)", re.IGNORECASE)


def candidates(readings: Readings) -> dict[int, Term]:
    """Terms by the cases that meet them. Of several that pick the same cases, the first is the plainest."""
    one_row = {REQUEST} | {m.table for m in readings if m == SceneMeasure("count", m.table) and max(readings[m]) <= 1}
    numbers = [m for m in readings if m.kind in ("count", "highest") or (m.kind == "total" and m.table not in one_row)]
    pairs = _comparable(numbers, one_row, readings)
    # "As many as the policy allows" says more than "2 or more", but only where the column is named like a limit.
    limits = [(m, other) for m, other in pairs if _LIMIT.search(other.field.name)]
    rest = [(m, other) for m, other in pairs if not _LIMIT.search(other.field.name)]
    tests = chain(
        _comparisons(limits),
        _memberships("values", readings),
        *(_thresholds(m, readings[m]) for m in numbers),
        _memberships("tags", readings),
        *(_ages(m, readings[m]) for m in readings if m.kind == "age"),
        _memberships("words", readings),
        _comparisons(rest),
    )
    terms: dict[int, Term] = {}
    for measure, test, other in tests:
        term = Term(measure, test, other, measure.table in one_row)
        terms.setdefault(term.met(readings), term)
    return terms


def _memberships(kind: str, readings: Readings) -> Iterator[tuple[SceneMeasure, str, Scalar]]:
    chosen: list[tuple[SceneMeasure, Scalar]] = []
    for measure, sets in readings.items():
        if measure.kind == kind == "tags":
            chosen += [(measure, tag) for tag in sorted(set(chain(*sets)))]
        elif measure.kind == kind == "values":
            chosen += [(measure, value) for value in (*_categories(sets), None)]
        elif measure.kind == kind == "words" and not _categories(readings[measure._replace(kind="values")]):
            chosen += [(measure, word) for word in _words(sets)]
    return ((measure, test, value) for test in ("has", "lacks") for measure, value in chosen)


def _categories(sets: Sequence[frozenset[Scalar]]) -> list[Scalar]:
    """The common values of a column. One whose values are mostly rare or long holds names or prose, and has none."""
    seen = Counter[Scalar]()
    for values, cases in Counter(sets).items():
        for value in values - {None}:
            seen[value] += cases
    common = [v for v in _commonest(seen, _MOST_VALUES) if len(str(v)) <= _LONGEST_VALUE and str(v).isprintable()]
    return common if 3 * sum(seen[value] for value in common) >= 2 * seen.total() else []


def _words(sets: Sequence[frozenset[Scalar]]) -> list[Scalar]:
    seen = Counter(chain(*sets))
    # A name or an e-mail address has fewer words than prose does.
    is_prose = seen.total() >= 5 * sum(map(bool, sets))
    return sorted(_commonest(seen, _MOST_WORDS), key=lambda word: -len(str(word))) if is_prose else []


def _commonest(seen: Counter[Scalar], most: int) -> list[Scalar]:
    common = (value for value, cases in seen.items() if cases >= _FEWEST_CASES)
    return sorted(common, key=lambda value: (-seen[value], str(value)))[:most]


def _thresholds(measure: SceneMeasure, values: Sequence[float]) -> Iterator[tuple[SceneMeasure, str, Scalar]]:
    known = sorted(value for value in values if not math.isnan(value))
    distinct = sorted(set(known))
    if measure.kind != "count" and 0 in distinct:
        yield from ((measure, test, 0) for test in ("=", ">", "<"))
    for cut in distinct[1:] if len(distinct) <= _STEPS else _round_numbers(known):
        yield from ((measure, test, cut) for test in (">=", "<"))
    if measure.field.type == "integer" and len(distinct) <= _STEPS:
        yield from ((measure, "=", value) for value in distinct)


def _ages(measure: SceneMeasure, values: Sequence[float]) -> Iterator[tuple[SceneMeasure, str, Scalar]]:
    days = sorted(round(value) for value in values if value >= 1)
    return ((measure, test, cut) for cut in (0, 1, *PERIODS, *_round_numbers(days)) for test in (">=", "<"))


def _round_numbers(ordered: Sequence[float]) -> list[float]:
    """Rules are written in round numbers, so those come first. Evenly spaced ranks fill the gaps."""
    roundest = sorted({float(f"{value:.0e}") for value in set(ordered)})
    ranks = [float(f"{value:.1e}") for value in ordered[:: len(ordered) // _STEPS + 1]]
    return [int(cut) if cut.is_integer() and abs(cut) < 1e15 else cut for cut in dict.fromkeys(roundest + ranks)]


def _comparable(
    numbers: Sequence[SceneMeasure], one_row: Collection[str], readings: Readings
) -> list[tuple[SceneMeasure, SceneMeasure]]:
    """A count or an amount, and a single number elsewhere in the scene that it sometimes passes."""
    known = {m: [value for value in readings[m] if not math.isnan(value)] for m in numbers}
    spans = {m: (min(values), max(values)) for m, values in known.items() if values}
    return [
        (measure, other)
        for other in spans
        if other.kind == "highest" and other.table in one_row
        for measure in spans
        if measure != other and spans[measure][0] <= spans[other][1] and spans[other][0] <= spans[measure][1]
        if measure.kind != "count" or (other.field.type == "integer" and measure.table not in one_row)
        if not _LIMIT.search(measure.field.name)
    ]


def _comparisons(
    pairs: Sequence[tuple[SceneMeasure, SceneMeasure]],
) -> Iterator[tuple[SceneMeasure, str, SceneMeasure]]:
    return ((m, test, other) for m, other in islice(pairs, _MOST_COMPARISONS) for test in (">=", ">", "<", "<="))
