"""Shares a run's concurrency among the Dask workers, as they come and go."""

from collections.abc import Mapping

from casereplay.replay.pool import split_evenly

_SHRINK_RATIO = 1.5
"""A worker is shrunk only when it has this many times its fair share."""


def rebalance(concurrency: int, adjustable: Mapping[str, int], resizing: Mapping[str, int]) -> dict[str, int]:
    """Returns the new share of each worker whose share should change. The total never passes `concurrency`.

    A share is the number of trials that a worker runs at once. `adjustable` has the shares that can be changed now,
    with 0 for a new worker. `resizing` has the most that each of the other workers may be using.

    To change its share, a worker must let its trials end and import the agent again. So a share that is nearly fair is
    left alone.
    """
    current = {**adjustable, **resizing}
    largest_first = sorted(current, key=lambda worker: -current[worker])
    fair = dict(zip(largest_first, split_evenly(concurrency, len(current)), strict=True))

    changes = {}
    for worker, share in adjustable.items():
        if fair[worker] > 0 and share >= _SHRINK_RATIO * fair[worker]:
            changes[worker] = fair[worker]
    more_will_be_free = bool(resizing or changes)

    unused = concurrency - sum(current.values())
    for worker in sorted(adjustable, key=lambda worker: (adjustable[worker], -fair[worker])):
        shortfall = fair[worker] - adjustable[worker]
        increase = min(shortfall, unused)
        # A worker that cannot have its fair share yet waits for what will be free, so that it changes only once.
        if increase > 0 and (increase == shortfall or not more_will_be_free):
            changes[worker] = adjustable[worker] + increase
            unused -= increase
    return changes
