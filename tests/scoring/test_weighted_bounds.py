"""The reference values were computed outside this project, from the formula in docs/reference/scoring.md."""

import random

import pytest
from scipy.stats import beta

from casereplay.model.policy import Policy
from casereplay.model.sample import Sampling, Stratum
from casereplay.scoring.gate_results import gate_results
from casereplay.scoring.weights import Weights
from tests.scoring.refunds import row


def outcome(rows, at_least=0.95, **threshold):
    return gate_results(rows, Policy(outcome={"at_least": at_least, **threshold}))["outcome"]


DESIGNS = {
    "independent": ([row(n, n >= 5) for n in range(100)], 0.95, 100, 0.897747),
    "groups": ([row(n, group=f"g{n // 3}") for n in range(300)], 1, 100, 0.970487),
    "failed groups": ([row(n, n >= 6, group=f"g{n // 3}") for n in range(300)], 0.98, 100, 0.938381),
    "weights": ([row(n, n >= 5, weight=9 if n < 100 else 1) for n in range(200)], 0.955, 111.5785, 0.907848),
}


@pytest.mark.parametrize(("rows", "rate", "effective", "bound"), DESIGNS.values(), ids=DESIGNS)
def test_the_rate_and_its_bound_are_the_reference_values(rows, rate, effective, bound):
    gate = outcome(rows)
    assert gate.rate == rate
    assert gate.effective_cases == effective
    assert gate.lower_bound == bound


def test_equal_weights_give_the_plain_bound():
    assert outcome([row(n, n >= 5, weight=36.7) for n in range(100)]).lower_bound == 0.897747


def test_a_kept_failure_is_counted_but_leaves_the_rate_alone():
    rows = [row(n) for n in range(59)] + [row(n, False, weight=0) for n in range(59, 79)]
    gate = outcome(rows)
    assert gate.failed == 20
    assert gate.rate == 1
    assert gate.verdict == "pass"


def test_a_kept_failure_counts_against_max_failures():
    rows = [row(n) for n in range(59)] + [row(59, False, weight=0)]
    assert outcome(rows, max_failures=0).verdict == "fail"


def test_kept_cases_alone_show_nothing():
    gate = outcome([row(n, weight=0) for n in range(100)])
    assert gate.rate is None
    assert gate.verdict == "insufficient"


def test_a_weight_is_the_stratum_shared_among_the_cases_that_the_run_has_of_it():
    sampling = Sampling(strata=[Stratum(population=90, cases=["a", "b", "held"]), Stratum(population=10, cases=["x"])])
    weights = Weights(sampling, ["a", "b", "kept"])
    assert [weights.of(case) for case in ("a", "b", "kept")] == [45, 45, 0]
    assert weights.unsampled_share == 0.1


def checked(errors, checks, cases=400):
    rows = [row(n, False, agreed_with_handler=True, spot_check_found_error=True) for n in range(errors)]
    rows += [row(n, agreed_with_handler=True, spot_check_found_error=False) for n in range(errors, checks)]
    return rows + [row(n, agreed_with_handler=True) for n in range(checks, cases)]


def test_clean_spot_checks_leave_the_gate_as_it_is():
    assert outcome(checked(0, 20)) == outcome([row(n) for n in range(400)])


def test_the_errors_of_spot_checks_are_extended_to_the_other_agreements():
    assert outcome(checked(10, 20)).rate == 0.5


def test_the_bound_allows_for_the_size_of_the_spot_check_sample():
    few = outcome(checked(1, 20), at_least=0.9)
    many = outcome(checked(10, 200), at_least=0.9)
    assert few.rate == many.rate == 0.95
    assert few.lower_bound == pytest.approx(beta.ppf(0.05, 19, 2), abs=0.01)
    assert few.verdict == "insufficient"
    assert many.verdict == "pass"


def test_with_every_agreement_checked_the_bound_is_the_plain_one():
    assert outcome(checked(5, 100, cases=100)).lower_bound == 0.897747


def rows_at_the_threshold(draw, *, groups, largest_group, heavy_weight, correlation, errors_in):
    """Makes a run of an agent whose true rate is 90%. Half of the groups are in a stratum with a heavy weight."""
    heavy_share = heavy_weight / (heavy_weight + 1)
    error_rates = {
        "both": (0.1, 0.1),
        "heavy": (0.1 / heavy_share, 0),
    }[errors_in]
    rows = []
    for group in range(groups):
        is_heavy = group % 2 == 0
        error_rate = error_rates[0] if is_heavy else error_rates[1]
        shared = draw.random() >= error_rate
        for _ in range(draw.randint(1, largest_group)):
            passed = shared if draw.random() < correlation else draw.random() >= error_rate
            rows.append(row(len(rows), passed, group=str(group), weight=heavy_weight if is_heavy else 1))
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("errors_in", ["both", "heavy"])
@pytest.mark.parametrize(
    ("groups", "largest_group", "heavy_weight", "correlation"),
    [(200, 1, 9, 0), (80, 3, 1, 1), (100, 12, 1, 0.8), (160, 5, 36, 1), (120, 4, 4, 0.5)],
)
def test_an_agent_at_the_threshold_passes_at_most_one_time_in_twenty(
    groups, largest_group, heavy_weight, correlation, errors_in
):
    draw = random.Random(5)
    design = {"groups": groups, "largest_group": largest_group, "heavy_weight": heavy_weight}
    runs = (rows_at_the_threshold(draw, **design, correlation=correlation, errors_in=errors_in) for _ in range(500))
    passes = sum(outcome(rows, at_least=0.9).verdict == "pass" for rows in runs)
    print(f"{passes} of 500 passed")
    assert passes <= 25
