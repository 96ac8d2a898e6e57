"""A bundle tells a missing file or program from any other reason why a round did not finish."""

import pytest

from casereplay.agents.planner import plan_agent
from casereplay.bundles.rounds import Round
from casereplay.model.agent import Agent
from casereplay.model.errors import MissingFileError, Place
from tests.bundles.support import bundled_command, write


@pytest.mark.parametrize(
    "settings",
    [
        {"python": "absent.py:it"},
        {"command": ["{python}", "absent.py"]},
        {"command": ["./absent"]},
        {"openai": "m", "base_url": "http://127.0.0.1:1", "brief": "absent.md"},
    ],
    ids=["file", "script", "program", "brief"],
)
def test_an_agent_whose_file_is_absent_lacks_an_input(tmp_path, settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with pytest.raises(MissingFileError):
        plan_agent(Agent.model_validate(settings), tmp_path, Place("The bundle's agent"))


@pytest.mark.parametrize("why", ["ValueError: the refund cannot be started", "RuntimeError: there is no file on them"])
def test_an_error_that_only_sounds_like_a_missing_file_lacks_no_input(why):
    assert not Round(finished=False, why=why).lacks_input


@pytest.mark.slow
def test_a_command_whose_program_is_absent_lacks_an_input(tmp_path):
    assert bundled_command(write(tmp_path / "repo", {"job.py": ""}), "./absent", rounds=1).status == "MISSING_INPUT"
