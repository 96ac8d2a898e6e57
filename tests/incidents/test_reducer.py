import random
from statistics import median

import pytest

from casereplay.incidents.reducer import reduce
from casereplay.scoring.evidence import Finding
from tests.bench.minimiser import Planted, by_rates, by_single_runs, outcomes

FAILED, PASSED, UNRESOLVED = Finding.FAILED, Finding.PASSED, Finding.UNRESOLVED


def always(finding_of):
    return lambda kept, n: [finding_of(kept) for _ in range(n)]


def needing(*causes):
    return always(lambda kept: FAILED if kept >= set(causes) else PASSED)


@pytest.mark.parametrize("first", [0, 7000])
def test_two_causes_among_forty_parts_are_kept_though_the_failure_shows_three_times_in_ten(first):
    found = list(outcomes(by_rates, range(first, first + 100)))
    assert sum(one.kept_causes for one in found) >= 95
    assert median(one.parts for one in found) <= 6
    assert median(one.draws for one in found) < 700


def test_single_runs_do_not_meet_the_same_criterion():
    found = list(outcomes(by_single_runs, range(100)))
    assert sum(one.kept_causes and one.parts <= 6 for one in found) < 50


def test_a_certain_failure_among_thousands_of_parts_takes_few_draws_and_never_one_alone():
    result = reduce(range(5000), needing(17, 2600, 4999), 5000)
    assert result.kept == {17, 2600, 4999}
    assert result.confirmed is True
    assert result.one_minimal is True
    assert result.draws < 250
    assert not result.out_of_draws
    assert min(step.draws for step in result.history) > 1


@pytest.mark.parametrize("rate", [0.1, 0.3, 1])
def test_no_budget_is_exceeded_and_every_draw_is_accounted_for(rate):
    for budget in [*range(40), *range(40, 900, 37)]:
        planted = Planted(budget, rate=rate, background=rate / 10)
        result = reduce(planted.parts, planted.draw, budget)
        assert planted.draws == result.draws <= budget
        assert result.draws == result.original.draws + sum(step.draws for step in result.history)
        assert result.confirmed or len(result.kept) == 40


def test_a_search_that_runs_out_confirms_what_it_has_and_claims_no_more():
    result = reduce(range(1000), needing(3, 700), 60)
    assert {3, 700} < result.kept < set(range(1000))
    assert result.confirmed is True
    assert result.out_of_draws is True
    assert result.one_minimal is False
    assert result.confirmation == (10, 10, 0)


def test_an_original_that_never_fails_is_left_whole():
    result = reduce("abc", always(lambda kept: PASSED), 5000)
    assert result.kept == set("abc")
    assert result.original.failed == 0
    assert result.confirmed is False
    assert result.draws == 300
    assert result.out_of_draws is False
    assert result.history == ()


@pytest.mark.parametrize("draw", [always(lambda kept: UNRESOLVED), lambda kept, n: []])
def test_an_original_that_cannot_be_judged_is_soon_given_up(draw):
    assert reduce("abc", draw, 5000).original == (20, 0, 20)


def test_only_sets_that_hold_what_their_parts_need_are_drawn():
    needs, drawn = {9: [4], 4: [1], 7: [9], 2: [3], 3: [2]}, []

    def draw(kept, n):
        drawn.append(kept)
        return needing(9)(kept, n)

    result = reduce(range(12), draw, 5000, needs)
    assert result.kept == {1, 4, 9}
    assert result.one_minimal is True
    assert all(kept >= set(needs.get(part, ())) for kept in drawn for part in kept)


def test_a_part_whose_removal_leaves_draws_unresolved_stays_and_is_named():
    result = reduce(range(8), always(lambda kept: UNRESOLVED if 2 not in kept else needing(5)(kept, 1)[0]), 5000)
    assert result.kept == {2, 5}
    assert result.confirmed is True
    assert result.one_minimal is False
    assert result.unsettled == (2,)


def test_a_candidate_that_fails_as_often_but_is_otherwise_unresolved_is_not_accepted():
    for seed in range(20):
        chance = random.Random(seed).random
        draw = always(lambda kept, chance=chance: FAILED if chance() < 0.4 else PASSED if 3 in kept else UNRESOLVED)
        assert reduce(range(10), draw, 5000).kept == {3}


def test_an_original_that_is_sometimes_unresolved_is_still_reduced():
    sizes = []
    for seed in range(20):
        planted = Planted(seed, rate=0.6)
        draw = always(lambda kept, p=planted: UNRESOLVED if p.random.random() < 0.3 else p.draw(kept, 1)[0])
        result = reduce(planted.parts, draw, 5000)
        assert planted.causes <= result.kept
        sizes.append(len(result.kept))
    assert median(sizes) == 2


def test_a_candidate_accepted_by_luck_is_given_up_when_fresh_draws_do_not_confirm_it():
    luck = [FAILED] * 4

    def finding(kept):
        return FAILED if {1, 6} <= kept else luck.pop() if luck else PASSED

    result = reduce(range(8), always(finding), 5000)
    assert [step.accepted for step in result.history if step.purpose == "confirm"] == [False, True]
    assert result.kept == {1, 6}
    assert result.one_minimal is True


def test_a_failure_that_stops_showing_leaves_the_original_unconfirmed():
    failures = [FAILED] * 30
    result = reduce(range(8), always(lambda kept: failures.pop() if failures else PASSED), 5000)
    assert len(result.kept) == 8
    assert result.confirmed is False
    assert result.one_minimal is False


def test_a_part_that_can_go_only_after_another_has_is_tried_again():
    result = reduce("abc", always(lambda kept: FAILED if "".join(sorted(kept)) in ("abc", "ab", "b") else PASSED), 5000)
    assert result.kept == {"b"}
    last = max(n for n, step in enumerate(result.history) if step.accepted and step.purpose == "search")
    assert [step.removed for step in result.history[last + 1 :]] == [("b",), ()]


def test_a_failure_that_needs_no_part_keeps_none():
    assert reduce(range(9), needing(), 5000).kept == frozenset()
    assert reduce([], needing(), 5000).confirmed
