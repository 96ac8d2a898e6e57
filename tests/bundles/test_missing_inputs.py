"""Other packages report a missing file or program only in words, so these tests fail if those words change."""

import pytest

from casereplay import InputError
from casereplay.agents.planner import plan_agent
from casereplay.bundles.rounds import Round
from casereplay.model.agent import Agent
from casereplay.model.errors import Place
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
def test_an_agent_whose_file_is_absent_lacks_an_input(tmp_path, settings):
    with pytest.raises(InputError) as raised:
        plan_agent(Agent.model_validate(settings), tmp_path, Place("The bundle's agent"))
    assert Round(finished=False, why=str(raised.value).partition("\n")[0]).lacks_input


@pytest.mark.slow
def test_a_command_whose_program_is_absent_lacks_an_input(tmp_path):
    assert bundled_command(write(tmp_path / "repo", {"job.py": ""}), "./absent", rounds=1).status == "MISSING_INPUT"
