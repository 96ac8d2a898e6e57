"""Whether an agent has changed since its run, asked in a shell that may lack the run's keys and variables."""

import shutil
import sys

import pytest

import casereplay
from casereplay import InputError
from casereplay.runs.agent_setup import current_agent_digest, plan_named
from casereplay.store import runs
from tests.support import GONE, ROOT

COMMAND = {"command": ["{python}", "agents.py"], "environment": {"MODEL": "${MODEL}", "API_KEY": "${API_KEY}"}}


def latest_run(study):
    with study.open_store() as store:
        return list(runs.runs(store))[-1]


def run_of(desk, agent):
    """The record that a run of this agent would leave, without starting the agent."""
    plan = plan_named(desk.set({"agents.it": agent}).study.load(), "it")
    changes = {"agent": "it", "agent_digest": plan.digest, "profile": plan.profile}
    return latest_run(desk.study).model_copy(update=changes)


def is_unchanged(desk, run):
    return current_agent_digest(desk.study.load(), run) == run.agent_digest


@pytest.fixture
def command_run(replayed, monkeypatch):
    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("API_KEY", "sk-0123456789")
    run = run_of(replayed, COMMAND)
    monkeypatch.delenv("MODEL")
    monkeypatch.delenv("API_KEY")
    return run


def test_an_agent_in_a_copied_folder_is_unchanged(replayed):
    assert is_unchanged(replayed, latest_run(replayed.study))


def test_an_edited_agent_has_changed(replayed):
    replayed.edit("agents.py", "limit=1", "limit=2")
    assert not is_unchanged(replayed, latest_run(replayed.study))


def test_a_removed_agent_is_an_error(replayed):
    replayed.set({"agents.sound": GONE, "agents.lenient": GONE})
    with pytest.raises(InputError, match="no longer has the agent"):
        is_unchanged(replayed, latest_run(replayed.study))


def test_a_removed_file_is_an_error(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/first", tmp_path / "study")
    study = casereplay.Study(folder, folder / "store")
    with pytest.raises(InputError, match="there is no file"):
        current_agent_digest(study.load(), latest_run(study))


def test_a_model_needs_neither_its_key_nor_its_endpoint_variable(replayed, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    run = run_of(replayed, {"openai": "small"})
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert is_unchanged(replayed, run)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/v1")
    assert not is_unchanged(replayed, run)


def test_a_command_needs_no_variables(replayed, command_run):
    assert is_unchanged(replayed, command_run)


def test_another_value_of_a_variable_is_a_change(replayed, command_run, monkeypatch):
    monkeypatch.setenv("MODEL", "large")
    assert not is_unchanged(replayed, command_run)


def test_a_changed_setting_shows_without_the_variables(replayed, command_run):
    replayed.set({"agents.it.max_calls": 3})
    assert not is_unchanged(replayed, command_run)


def test_a_run_of_the_first_release_needs_its_variables(replayed, command_run, monkeypatch):
    profile = command_run.profile.model_copy(update={"definition_digest": None})
    run = command_run.model_copy(update={"profile": profile})
    with pytest.raises(InputError, match="covers MODEL"):
        is_unchanged(replayed, run)
    monkeypatch.setenv("MODEL", "small")
    assert is_unchanged(replayed, run)


def test_a_command_does_not_need_its_interpreter(replayed, tmp_path):
    interpreter = tmp_path / "interpreter"
    interpreter.symlink_to(sys.executable)
    run = run_of(replayed, {"command": [str(interpreter), "agents.py"]})
    interpreter.unlink()
    assert is_unchanged(replayed, run)
