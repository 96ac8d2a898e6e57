"""How a run's concurrency is shared among the workers, as they come and go."""

from collections.abc import Mapping


def changes(concurrency: int, lanes: Mapping[str, int], settling: Mapping[str, int]) -> dict[str, int]:
    """The workers whose lanes should change, each with its new number. The total never passes `concurrency`.

    `lanes` has those that can be changed, with 0 for a new one. `settling` has the most that each of the others
    may be using. To change, a worker lets its trials end and imports the agent again, so a share that is nearly fair
    is left alone.
    """
    held = {**lanes, **settling}
    order = sorted(held, key=lambda worker: -held[worker])
    fair = {worker: len(range(n, concurrency, len(order))) for n, worker in enumerate(order)}
    free = concurrency - sum(held.values())
    new = {worker: fair[worker] for worker in lanes if lanes[worker] >= 1.5 * fair[worker] > 0}
    for worker in sorted(lanes, key=lambda worker: (lanes[worker], -fair[worker])):
        # While lanes are about to come free, it waits for them and changes once.
        if (more := min(fair[worker] - lanes[worker], free)) > 0 and (
            lanes[worker] + more == fair[worker] or not (settling or any(new[w] < lanes[w] for w in new))
        ):
            new[worker], free = lanes[worker] + more, free - more
    return new
