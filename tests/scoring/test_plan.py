import json

import pytest
from scipy.stats import binom

import casereplay
from casereplay.model.policy import Policy
from casereplay.scoring.gate_results import gate_results
from casereplay.scoring.power import chance_at
from tests.scoring.refunds import Shop, requests, row


def chance(cases, rate, **threshold):
    policy = Policy(outcome={"at_least": 0.95} | threshold)
    return chance_at(gate_results([row(n) for n in range(cases)], policy)["outcome"], rate, 0.95)


@pytest.mark.parametrize(
    ("cases", "rate", "expected"), [(59, 0.97, 0.1658), (300, 0.97, 0.4536), (300, 0.98, 0.8493), (58, 1, 0)]
)
def test_the_chance_to_pass_is_the_reference_value(cases, rate, expected):
    assert chance(cases, rate).chance_to_pass == expected


@pytest.mark.parametrize(("rate", "at_least"), [(0.98, 0.95), (0.9, 0.8), (1, 0.9)])
def test_the_cases_for_a_fair_chance_are_the_fewest_that_give_it(rate, at_least):
    def by_definition(cases):
        passing = binom.cdf(range(cases), cases, 1 - at_least) <= 0.05
        return binom.pmf(range(cases), cases, 1 - rate)[passing].sum()

    fewest = next(cases for cases in range(1, 1000) if by_definition(cases) >= 0.8)
    assert chance(10, rate, at_least=at_least).cases_for_80_percent == fewest


@pytest.mark.parametrize(("rate", "threshold"), [(0.95, {}), (0.97, {"max_failures": 0}), (1, {"at_least": 1})])
def test_no_number_of_cases_helps_an_agent_that_is_not_good_enough(rate, threshold):
    assert chance(59, rate, **threshold).cases_for_80_percent is None


def test_a_limit_on_failures_lowers_the_chance():
    assert chance(300, 0.99, max_failures=0).chance_to_pass == round(0.99**300, 4)


@pytest.mark.parametrize("rate", [97, 0, float("nan")])
def test_a_rate_must_be_a_share(desk, rate):
    with pytest.raises(casereplay.InputError, match=r"such as 0\.97"):
        casereplay.plan(desk.study, rate=rate)


@pytest.mark.slow
def test_the_command_plans_a_study_and_runs_no_agent(tmp_path):
    gates = {"gates.outcome": {"at_least": 0.95, "tags": {"old": {"max_failures": 0}}}, "gates.repeats": 3}
    shop = Shop(tmp_path, requests(35, 12, 12), gates | {"cases.tags.old": "age > 28 and result = 'refuse'"})
    plan = json.loads(shop.cli("plan", "--json").stdout)
    assert plan["trials"] == 177
    assert plan["gates"]["outcome"]["cases"] == 59
    assert plan["gates"]["outcome"]["chance_to_pass"] == 0.1658
    assert [concern["id"] for concern in plan["concerns"]] == ["thin-tag:old"]
    assert "run" not in [entry.kind for entry in casereplay.log(shop.study)]
    assert "16.6%" in shop.cli("plan").stdout


@pytest.mark.slow
def test_a_try_out_gives_the_time_of_a_full_run(tmp_path):
    shop = Shop(tmp_path).agent("import time", "time.sleep(0.05)", "return sound(case, tools)")
    assert casereplay.plan(shop.study, "it").projection is None
    shop.run(limit=2)
    seconds = sum(trial.seconds for trial in shop.trials())
    assert casereplay.plan(shop.study, "it").projection.seconds == round(seconds * 30, 1)
