"""A new kind of agent is one file and one line."""

import json
import os
import shutil
from pathlib import Path

import pytest

from casereplay.agents import kinds
from casereplay.model.agent import KINDS
from tests.support import ROOT

THE_LINE = "    always: Annotated[Name | None, KindKey()] = None\n"
THE_FILE = '''
"""Defines the `always` kind of agent, which calls the same tool in every case."""

from contextlib import nullcontext

from casereplay.agents.kinds.base import AgentDescription, AgentKind
from casereplay.agents.live_trial import AgentDriver


class AlwaysKind(AgentKind):
    def describe(self, agent, folder, place):
        return AgentDescription(target=agent.always, is_identified=True)

    def start(self, plan, runtime):
        return nullcontext(AlwaysDriver(plan.agent.always))


class AlwaysDriver(AgentDriver):
    def __init__(self, tool):
        self.tool = tool

    def begin_trial(self, trial):
        def reply(case):
            trial.sandbox.call(self.tool, {})
            return "I have passed this on."

        return reply


KIND = AlwaysKind()
'''


def test_each_kind_has_a_file_and_each_file_is_a_kind():
    files = {file.stem for file in Path(kinds.__file__).parent.glob("*.py")}
    assert files - {"__init__", "base"} == set(KINDS)


@pytest.mark.slow
def test_a_copy_of_casereplay_with_one_more_file_and_line_certifies_a_new_kind(desk, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    for folder in ("harness", "gates", "reports"):
        shutil.copytree(ROOT / folder, checkout / folder)
    copy = checkout / "harness/casereplay"
    (copy / "agents/kinds/always.py").write_text(THE_FILE)
    settings = copy / "model/agent.py"
    settings.write_text(settings.read_text().replace("    python: Annotated[", THE_LINE + "    python: Annotated["))

    desk.set({"agents.it": {"always": "refer"}})
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    ran = desk.cli("run", "it", "--repeats", 1, "--concurrency", 1, env=environment)
    assert "Traceback" not in ran.stderr
    assert ran.returncode == 1, ran.stderr  # Referring every case is wrong, so the agent fails.

    desk.cli("report", "--out", "certificate.json", env=environment)
    tested = json.loads((desk.folder / "certificate.json").read_text())["tested"]
    assert tested["profile"]["kind"] == "always"
    assert tested["profile"]["target"] == "refer"
    blindness = tested["promises"][0]
    assert blindness["status"] == "on trust"
    assert "ran unconfined" in blindness["why"]
