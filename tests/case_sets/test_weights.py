"""What each case of a sample stands for."""

import random
from datetime import date
from statistics import fmean, stdev

import pytest

import casereplay
from casereplay.case_sets.sample import SampleCandidate, draw_sample
from casereplay.model.errors import Place
from casereplay.study.selection import Select

DAY = date(2025, 3, 3)
LONG_AGO = date(2020, 1, 1)


def drawn_from(cases, **select):
    return draw_sample(cases, Select(**select), ["hard"], Place("study"), lambda _: None)


def weighted_share(drawn, sample, failing):
    strata = [(stratum.population, stratum.cases) for stratum in sample.strata] or [(1, drawn)]
    failed = sum(size * fmean(case in failing for case in cases) for size, cases in strata)
    return failed / sum(size for size, _ in strata)


@pytest.mark.slow
@pytest.mark.parametrize(
    "select",
    [
        {"size": 60},
        {"size": 60, "at_least": {"refuse": 30}},
        {"size": 60, "at_least": {"refuse": 12}},
        {"size": 120, "at_least": {"refuse": 50, "hard": 50}, "always": ["listed"]},
    ],
)
@pytest.mark.parametrize("pins_failures", [False, True])
def test_over_many_seeds_the_weighted_share_of_failures_is_the_populations(select, pins_failures):
    chance = random.Random(1)
    cases = []
    failing = set()
    for n in range(300):
        outcome = "refuse" if n % 5 == 0 else "pay"
        tags = ("hard",) if n % 3 == 0 else ()
        always = "always" in select and n % 50 == 1
        fails = always or chance.random() < (0.8 if outcome == "refuse" else 0.02) + 0.1 * len(tags)
        if fails:
            failing.add(str(n))
        cases.append(SampleCandidate(str(n), DAY, outcome, tags, always, pinned=fails and pins_failures))
    shares = [weighted_share(*drawn_from(cases, seed=seed, **select), failing) for seed in range(400)]
    assert fmean(shares) == pytest.approx(len(failing) / 300, abs=3 * stdev(shares) / len(shares) ** 0.5)


def test_an_always_case_outside_the_window_stands_for_itself_and_a_pinned_one_for_nothing():
    cases = [SampleCandidate(str(n), DAY, "pay", (), False) for n in range(10)]
    cases += [
        SampleCandidate("asked", LONG_AGO, "pay", (), True),
        SampleCandidate("kept", LONG_AGO, "pay", (), False, pinned=True),
    ]
    _, sample = drawn_from(cases, between=("30d", "latest"), always=["listed"])
    assert [(stratum.population, stratum.cases) for stratum in sample.strata] == [
        (10, tuple("0123456789")),
        (1, ("asked",)),
    ]


def test_a_pinned_case_has_no_weight_even_if_the_window_is_empty():
    _, sample = drawn_from(
        [SampleCandidate("kept", DAY, "pay", (), False, pinned=True)], between=("2020-01-01", "2020-02-01")
    )
    assert [stratum.cases for stratum in sample.strata] == [()]


def test_a_ruled_out_case_takes_its_weight_with_it_and_a_forgotten_one_only_itself():
    cases = [SampleCandidate(str(n), DAY, "refuse" if n < 100 else "pay", (), False) for n in range(1000)]
    drawn, _ = drawn_from(cases, size=10, at_least={"refuse": 10})
    for state, population in (("ruled_out", 90), ("forgotten", 99)):
        changed = [case._replace(**{state: case.id == min(drawn)}) for case in cases]
        refusals = drawn_from(changed, size=10, at_least={"refuse": 10})[1].strata[1]
        assert refusals.population == population
        assert set(refusals.cases) == drawn - {min(drawn)}


def test_added_cases_are_extra_and_one_that_was_drawn_anyway_keeps_its_weight(shop):
    drawn = [case.id for case in shop.export([{}] * 40).set({"cases.select.size": 10}).built()]
    others = [f"C{n:03}" for n in range(40) if f"C{n:03}" not in drawn][:15]
    assert casereplay.refresh(shop.study, add=[drawn[0], *others]).cases == 25
    [stratum] = shop.census().sampling().strata
    assert dict(stratum) == {"population": 40, "cases": tuple(drawn)}


def test_a_build_warns_of_a_kind_of_case_that_the_sample_lacks(shop):
    shop.column("result", ["pay"] * 30 + ["refuse"] * 5).set({"cases.select": {"size": 5, "at_least": {"refuse": 5}}})
    assert "none of the 30 cases that `at_least` and `always` do not ask for" in shop.build().warnings[0]


@pytest.mark.slow
def test_failures_of_a_final_run_stay_held_back_and_take_no_drawn_cases_place(shop):
    shop.set({"cases.select": {"between": ["5d", "latest"], "hold_back": 0.5}})
    old = [{"result": "refuse"}] * 20
    failed = shop.export(old).held()
    shop.run("pays", final=True)
    held = shop.export([*old, *[{"at": "2025-09-01 09:00", "result": "refuse"}] * 20]).held()
    assert failed < held
    assert len(held - failed) == 10
