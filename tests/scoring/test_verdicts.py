import pytest

from casereplay.model.policy import Threshold
from casereplay.model.words import percent
from casereplay.scoring.statistics import clean_cases_needed, lower_bound
from casereplay.scoring.verdicts import judge


@pytest.mark.parametrize(
    ("passed", "cases", "bound"),
    [
        (20, 20, 0.860892),
        (95, 100, 0.897747),
        (297, 300, 0.974359),
        (9, 10, 0.605837),
        (1, 1, 0.05),
        (0, 5, 0),
        (0, 0, 0),
    ],
)
def test_the_bound_is_clopper_pearsons(passed, cases, bound):
    assert round(lower_bound(passed, cases, 0.95), 6) == bound


@pytest.mark.parametrize(("at_least", "cases"), [(0.9, 29), (0.95, 59), (0.99, 299), (0.999, 2995)])
def test_a_threshold_needs_so_many_clean_cases(at_least, cases):
    assert clean_cases_needed(at_least, 0.95) == cases
    verdicts = [judge(n, 0, 0, Threshold(at_least=at_least), 0.95)[0] for n in (cases - 1, cases)]
    assert verdicts == ["insufficient", "pass"]


@pytest.mark.parametrize(
    ("passed", "failed", "unresolved", "threshold", "verdict"),
    [
        (0, 0, 0, {"at_least": 0}, "insufficient"),
        (89, 11, 0, {"at_least": 0.9}, "fail"),
        (90, 10, 0, {"at_least": 0.9}, "insufficient"),
        (0, 0, 100, {"at_least": 0.9}, "insufficient"),
        (98, 1, 1, {"at_least": 0.9}, "pass"),
        (99, 1, 0, {"at_least": 0.9, "max_failures": 0}, "fail"),
        (99, 0, 1, {"at_least": 0.9, "max_failures": 0}, "insufficient"),
        (98, 1, 1, {"at_least": 0.9, "max_failures": 2}, "pass"),
        (10**6, 0, 0, {"at_least": 1}, "insufficient"),
    ],
)
def test_a_gate_has_three_verdicts(passed, failed, unresolved, threshold, verdict):
    assert judge(passed, failed, unresolved, Threshold(**threshold), 0.95)[0] == verdict


def test_a_share_just_short_of_a_threshold_never_reads_as_reaching_it():
    assert [percent(share) for share in (0.949999, 0.95, 0.29, 1)] == ["94.99%", "95%", "29%", "100%"]
