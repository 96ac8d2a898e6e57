"""Measures the minimiser on a simulated failure, beside bisection that trusts a single run.

python -m tests.bench.minimiser [FIRST_SEED [SEEDS]]

Two causes are planted among 40 parts. A draw fails 30% of the time with both, and 3% of the time otherwise.
"""

import random
import sys
from statistics import median
from typing import NamedTuple

from casereplay.incidents.reducer import reduce
from casereplay.scoring.evidence import Finding

MAX_DRAWS = 5000


class Planted:
    """A simulated failure. It shows at `rate` while all its causes are kept, and at `background` otherwise."""

    def __init__(self, seed, size=40, causes=2, rate=0.3, background=0.03):
        self.random = random.Random(seed)
        self.parts = list(range(size))
        self.draws = 0
        self.causes = set(self.random.sample(self.parts, causes))
        self.rate = rate
        self.background = background

    def draw(self, kept, n):
        self.draws += n
        rate = self.rate if self.causes <= kept else self.background
        return [Finding.FAILED if self.random.random() < rate else Finding.PASSED for _ in range(n)]


class Outcome(NamedTuple):
    """What one search kept, and how many draws it made."""

    kept_causes: bool
    parts: int
    draws: int


def by_rates(planted):
    return reduce(planted.parts, planted.draw, MAX_DRAWS).kept


def by_single_runs(planted):
    """Removes halves, then quarters and so on, whenever one run without them fails."""
    kept = planted.parts
    size = len(kept)
    while size > 1:
        size = (size + 1) // 2
        for run in [kept[n : n + size] for n in range(0, len(kept), size)]:
            rest = [part for part in kept if part not in run]
            if planted.draw(frozenset(rest), 1) == [Finding.FAILED]:
                kept = rest
    return frozenset(kept)


def outcomes(method, seeds, **shape):
    for seed in seeds:
        planted = Planted(seed, **shape)
        kept = method(planted)
        yield Outcome(planted.causes <= kept, len(kept), planted.draws)


def main(first=0, how_many=100):
    seeds = range(first, first + how_many)
    print(f"Seeds {seeds[0]} to {seeds[-1]}, at most {MAX_DRAWS} draws.\n")
    print(
        "| method | kept both causes | median parts | most parts | median draws | most draws |\n" + "| --- " * 6 + "|"
    )
    for name, method, shape in [
        ("minimiser", by_rates, {}),
        ("single-run bisection", by_single_runs, {}),
        ("minimiser, failing 10% and 1%", by_rates, {"rate": 0.1, "background": 0.01}),
        ("minimiser, failing 100% and 0%", by_rates, {"rate": 1, "background": 0}),
        ("minimiser, failing 100% and 0%, 5,000 parts", by_rates, {"rate": 1, "background": 0, "size": 5000}),
    ]:
        both, parts, draws = zip(*outcomes(method, seeds, **shape), strict=True)
        row = [name, f"{sum(both)} of {len(both)}", f"{median(parts):g}", max(parts), f"{median(draws):g}", max(draws)]
        print("| " + " | ".join(map(str, row)) + " |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
