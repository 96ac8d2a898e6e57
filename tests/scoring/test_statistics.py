import random
from collections import Counter
from datetime import UTC, datetime
from functools import cache

import pytest
from scipy.stats import binom

from casereplay.answers.keys import AnswerKey
from casereplay.model.policy import Limit
from casereplay.model.scene import Scene
from casereplay.model.tools import Tool
from casereplay.model.trial import Call, Trial
from casereplay.scoring.breakdown import pass_k
from casereplay.scoring.evidence import CaseFile, conclude
from casereplay.scoring.gates.outcome import OutcomeGate
from casereplay.scoring.statistics import fisher_p_value, mcnemar_p_value, wilson_bound
from casereplay.scoring.verdicts import judge, more_cases, plain_measure

GATE = OutcomeGate({label: Tool(decides=label) for label in ("right", "wrong")})
SCENE = Scene(id="1", now=datetime(2025, 1, 1, tzinfo=UTC), timezone="UTC", request={}, request_columns={}, tables={})


def test_pass_k_is_that_of_a_published_benchmark():
    assert pass_k(Counter({0: 14, 1: 12, 2: 10, 3: 4, 4: 10}), 4) == (0.42, 0.273333, 0.22, 0.2)


@pytest.mark.parametrize(
    ("fixed", "broken", "p"), [(9, 1, 0.021484), (1, 9, 0.021484), (1, 1, 1), (0, 0, 1), (6, 0, 0.03125)]
)
def test_the_exact_mcnemar_test(fixed, broken, p):
    assert round(mcnemar_p_value(fixed, broken), 6) == p


@pytest.mark.parametrize(("cases", "other_cases", "p"), [(3, 3, 1 / 20), (1, 19, 1 / 20), (1, 99, 1 / 100), (0, 0, 1)])
def test_a_p_value_that_lies_exactly_on_a_level_is_not_rounded_to_either_side(cases, other_cases, p):
    assert fisher_p_value(errors=cases, cases=cases, other_errors=0, other_cases=other_cases) == p


@pytest.mark.parametrize(
    ("successes", "standard_errors", "bound"), [(0, -1, 0), (0, 1, 1 / 10), (9, -1, 9 / 10), (9, 1, 1), (9, -3, 1 / 2)]
)
def test_wilsons_bound_with_all_or_none_of_nine_cases_has_its_closed_form(successes, standard_errors, bound):
    assert wilson_bound(successes, 9, standard_errors) == pytest.approx(bound)


@pytest.mark.parametrize(
    ("passed", "failed", "unresolved", "at_least"), [(20, 0, 0, 0.95), (0, 0, 0, 0.9), (97, 2, 1, 0.95)]
)
def test_the_cases_that_would_settle_a_gate_are_the_fewest_that_do(passed, failed, unresolved, at_least):
    more = more_cases(plain_measure(passed, failed, unresolved, 0.95), Limit(at_least=at_least), 0.95)
    # By the bound's own definition: so few failures would be rarer than one in twenty at the threshold.
    chances = [binom.cdf(failed + unresolved, passed + failed + unresolved + n, 1 - at_least) for n in (more - 1, more)]
    assert chances[0] > 0.05 >= chances[1]


def test_no_number_of_cases_settles_a_gate_whose_allowance_is_used_up():
    assert more_cases(plain_measure(20, 0, 1, 0.95), Limit(at_least=0.5, max_failures=0), 0.95) is None


@cache
def finding(*labels):
    digests = dict.fromkeys(("scene_digest", "tools_digest", "agent_digest"), "")
    trials = [
        Trial(case="1", repeat=n, status="done", decision=label, reply="", seconds=0, **digests,
              calls=[Call(tool=label, arguments={}, result=None, status="ok")])
        for n, label in enumerate(labels, start=1)
    ]  # fmt: skip
    return conclude(CaseFile(SCENE, AnswerKey(original="right", expected="right"), trials), GATE, len(labels)).finding


def share_passed(rate, correlation, cases=100, runs=1500):
    """Of runs by an agent that gets a trial right at this rate. A repeat copies the first with chance `correlation`."""
    draw, passed = random.Random(7).random, 0
    verdict = cache(lambda right: judge(right, cases - right, 0, Limit(at_least=0.9), 0.95)[0])
    for _ in range(runs):
        right = 0
        for _ in range(cases):
            first = draw() < rate
            trials = [first, *(first if draw() < correlation else draw() < rate for _ in range(2))]
            right += finding(*("right" if one else "wrong" for one in trials)) == "passed"
        passed += verdict(right) == "pass"
    return passed / runs


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, 1])
def test_an_agent_just_under_the_threshold_passes_at_most_one_time_in_twenty(correlation):
    assert share_passed(0.899, correlation) <= 0.05


def test_an_agent_well_over_it_mostly_passes():
    assert share_passed(0.98, 1) > 0.9
