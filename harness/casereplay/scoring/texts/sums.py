"""Whether an amount was worked out from others, and does not merely happen to equal some sum.

Forty amounts have 1,600 sums and differences, enough to hit most whole numbers. So a way of working counts only
where it would miss nearly all of the amount's neighbours.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

from casereplay.scoring.texts.sources import Figures

BESIDE = 20
"""How many amounts on each side may be the items of a total."""
_FEW = 4
_MOST = 500
_NEIGHBOURS = 20
_LUCKY = 2


def shown_working(amount: int, before: Sequence[int], after: Sequence[int], counts: Collection[int]) -> bool:
    """Whether the amounts written beside it make it up. Each side has its nearest first, and all are in pence."""
    nearest = [*before[:2], *after[:2]]
    if any(amount in (a + b, abs(a - b)) for n, a in enumerate(nearest) for b in nearest[:n]):
        return True
    if any(amount == count * each for count in counts for each in (*before[:1], *after[:1])):
        return True
    # The items of a total, or a sum and what is taken off it.
    return any(
        amount in (total, 2 * item - total, 2 * side[0] - total)
        for side in (before, after)
        for item, total in list(zip(side, accumulate(side), strict=True))[1:]
    )


def worked_out(amount: int, written: set[int], seen: Sequence[Figures]) -> bool:
    """Whether it is a column's total, or a sum or difference of two amounts. `written` have a source."""
    totals = set().union(*(figures.totals for figures in seen))
    records = [record for figures in seen for record in figures.records]
    every = set().union(*(figures.every for figures in seen)) - {0}
    if amount in totals and (len(totals - every) <= _FEW or _stands_out(amount, totals.__contains__)):
        return True
    return any(_from_a_pair(amount, pools) for pools in ([written], records, [every]))


def _from_a_pair(amount: int, pools: Sequence[set[int]]) -> bool:
    def reaches(target: int) -> bool:
        return any(a + target in pool or (target - a in pool and target != 2 * a) for pool in pools for a in pool)

    size = sum(map(len, pools))
    return size <= _MOST and reaches(amount) and (size <= _FEW or _stands_out(amount, reaches))


def _stands_out(amount: int, reaches: Callable[[int], bool]) -> bool:
    # Round sums come of round amounts, so the neighbours are as round as the amount.
    step = next(step for step in (10_000, 1000, 500, 100, 10, 1) if amount % step == 0)
    lowest = max(step, amount - _NEIGHBOURS * step)
    neighbours = range(lowest, lowest + (2 * _NEIGHBOURS + 1) * step, step)
    return sum(reaches(other) for other in neighbours if other != amount) <= _LUCKY
