"""An agent that may still be wired to its own backend gets only a few trials."""

import pytest

import casereplay
from casereplay import InputError
from tests.outside import as_command
from tests.support import AGENTS, CASES, GONE

OWN_BACKEND = """
def it(case, tools):
    nth_call(case)
    return "Refunded."
"""


def times_it_acted(desk):
    return sum(file.stat().st_size for file in desk.folder.glob("*.calls"))


def test_an_agent_that_calls_no_tool_starts_five_trials_whatever_the_concurrency(desk):
    with pytest.raises(InputError, match=r"(?s)may be acting for real.*--allow-no-calls"):
        desk.agent(OWN_BACKEND).run(repeats=10, concurrency=50)
    assert times_it_acted(desk) == 5


@pytest.mark.slow
def test_a_command_is_stopped_with_exit_2_and_goes_on_when_told_to(desk):
    as_command(desk, AGENTS + OWN_BACKEND)
    assert desk.cli("run", "it").returncode == 2
    assert times_it_acted(desk) == 5
    casereplay.resume(desk.study, "it", allow_no_calls=True)
    assert times_it_acted(desk) == 12


def test_an_agent_that_refuses_most_cases_in_words_is_not_stopped(desk):
    header, paid, denied = CASES.splitlines()[:3]
    rows = [denied.replace("C2", f"A{number}") for number in range(40)]
    desk.write("cases.csv", "\n".join([header, *rows, paid]))
    source = """
        def it(case, tools):
            nth_call(case)
            return "We cannot refund this." if "again" in case.request["message"] else sound(case, tools)
    """
    result = desk.agent(source).run()
    assert result.tested.trials["done"] == 82
    assert times_it_acted(desk) == 82


@pytest.mark.slow
def test_the_first_call_lets_the_other_trials_start_before_its_own_has_ended(desk):
    source = """
        def it(case, tools):
            nth_call(case)
            tools.call("get_account")
            while sum(file.stat().st_size for file in HERE.glob("*.calls")) < 12:
                time.sleep(0.02)
            return sound(case, tools)
    """
    result = desk.agent(source, timeout=20).run(concurrency=12)
    assert result.tested.trials["done"] == 12


@pytest.mark.slow
def test_an_agent_whose_trials_all_crash_gets_a_result(desk):
    result = desk.agent("def it(case, tools): raise ValueError").run()
    assert result.tested.trials["error"] == 12


@pytest.mark.slow
def test_an_agent_that_crashes_at_first_and_then_calls_no_tool_is_stopped(desk):
    source = """
        seen = []

        def it(case, tools):
            seen.append(case.id)
            assert len(seen) > 5
            time.sleep(0.2)
            return "Refunded."
    """
    with pytest.raises(InputError, match="may be acting for real"):
        desk.agent(source).run(repeats=10)


@pytest.mark.slow
def test_a_small_try_out_finishes_with_a_warning(desk):
    warnings = []
    result = desk.agent(OWN_BACKEND).run(limit=3, warn=warnings.append)
    assert result.tested.trials["done"] == 6
    assert "may be acting for real" in warnings[-1]


@pytest.mark.slow
def test_a_study_with_no_tools_is_not_probed(desk):
    desk.set({"tools": GONE, "rules": GONE, "cases.outcome.arguments": GONE, "gates": {"repeats": 2}})
    assert desk.agent(OWN_BACKEND).run().tested.trials["done"] == 12
