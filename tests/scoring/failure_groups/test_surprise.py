import math

import pytest

from casereplay.scoring.failure_groups.search import measure_surprise


def exact_tail(hits, size, failures, cases):
    ways = sum(math.comb(failures, n) * math.comb(cases - failures, size - n) for n in range(hits, size + 1))
    return ways / math.comb(cases, size)


def test_the_lady_who_names_all_four_cups_of_eight_does_so_one_time_in_seventy():
    assert math.exp(-measure_surprise(4, 4, 4, 8)) == pytest.approx(1 / 70)


@pytest.mark.parametrize("failures", [3, 20, 55])
def test_a_chance_is_never_understated_and_is_close_where_it_is_small(failures):
    for size in range(1, 61):
        for hits in range(max(0, size + failures - 60), min(size, failures) + 1):
            exact, ours = exact_tail(hits, size, failures, 60), math.exp(-measure_surprise(hits, size, failures, 60))
            assert exact * (1 - 1e-9) <= ours <= (exact * 1.05 if exact < 0.001 else 1)
