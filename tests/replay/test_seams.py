"""The small pieces that runs, incidents and bundles share."""

import pytest

from casereplay.agents.environment import trial_environment
from casereplay.model.agent import Agent
from casereplay.sandbox.trial_sandbox import GatewayAccess
from casereplay.system.variables import expand_variables
from casereplay.user_code.crashes import AgentCrash, format_agent_crash, parse_agent_crash
from casereplay.user_code.loader import guarded


def test_a_crash_is_read_back_from_the_error_that_describes_it():
    error = format_agent_crash(guarded(lambda: {}["id (new)"]).crash)
    assert parse_agent_crash(error) == AgentCrash("KeyError", "test_seams.py")


@pytest.mark.parametrize(
    ("error", "crash"),
    [
        ("The agent raised decimal.InvalidOperation: a\nb (my agent.py, line 12).", ("decimal.InvalidOperation", "my agent.py")),
        ("The agent raised KeyboardInterrupt.", ("KeyboardInterrupt", None)),
        ("The agent was stopped.", None),
        (None, None),
    ],
)  # fmt: skip
def test_the_errors_that_the_first_release_stored_are_read_as_before(error, crash):
    assert parse_agent_crash(error) == crash


def test_a_variable_that_is_not_set_stays_as_written_unless_there_is_a_default(monkeypatch):
    monkeypatch.delenv("ABSENT", raising=False)
    assert expand_variables("sqlite:///${ABSENT}") == "sqlite:///${ABSENT}"
    assert expand_variables("a${ABSENT}b", default="") == "ab"


def test_a_value_is_never_taken_for_a_variable_or_a_placeholder(monkeypatch):
    monkeypatch.setenv("token", "{token} ${token}")
    agent = Agent(command=["agent"], environment={"MIXED": "${token}|{token}|{study}"})
    access = GatewayAccess(gateway="http://127.0.0.1:1", token="T")
    assert trial_environment(agent, access, "/${token}")["MIXED"] == "{token} ${token}|T|/${token}"
