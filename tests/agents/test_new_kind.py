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


def add_kind(checkout, source):
    """Copies casereplay, adds the file and the line to the copy, and returns an environment that runs the copy."""
    for folder in ("harness", "gates", "reports"):
        shutil.copytree(ROOT / folder, checkout / folder)
    copy = checkout / "harness/casereplay"
    (copy / "agents/kinds/always.py").write_text(source)
    settings = copy / "model/agent.py"
    settings.write_text(settings.read_text().replace("    python: Annotated[", THE_LINE + "    python: Annotated["))
    return os.environ | {"PYTHONPATH": str(copy.parent)}


@pytest.mark.slow
def test_an_error_in_a_driver_is_not_blamed_on_the_agent(desk, tmp_path_factory):
    environment = add_kind(tmp_path_factory.mktemp("checkout"), THE_FILE.replace("self.tool, {}", "{}['tool'], {}"))
    desk.set({"agents.it": {"always": "refer"}})
    ran = desk.cli("run", "it", "--repeats", 1, "--concurrency", 1, env=environment)
    printed = " ".join((ran.stdout + ran.stderr).split())
    assert "casereplay itself failed while it ran the agent: KeyError: 'tool'" in printed
    assert ran.returncode in (2, 3)


@pytest.mark.slow
def test_a_crash_of_casereplay_does_not_exit_as_a_failed_gate_does(desk, tmp_path_factory):
    environment = add_kind(tmp_path_factory.mktemp("checkout"), THE_FILE.replace("agent.always,", "{}['target'],"))
    desk.set({"agents.it": {"always": "refer"}})
    ran = desk.cli("run", "it", env=environment)
    assert "KeyError: 'target'" in ran.stderr
    assert ran.returncode == 2


@pytest.mark.slow
def test_a_copy_of_casereplay_with_one_more_file_and_line_certifies_a_new_kind(desk, tmp_path_factory):
    environment = add_kind(tmp_path_factory.mktemp("checkout"), THE_FILE)
    desk.set({"agents.it": {"always": "refer"}})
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
