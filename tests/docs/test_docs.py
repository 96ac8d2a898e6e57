import json
import re
import shlex
import subprocess
import sys

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

import casereplay
from casereplay.cli import app
from tests.docs.reference import PAGE, reference
from tests.support import ROOT, Desk, cli, fill

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's file name, if the line above gives one; its language; and its text."""
    return re.findall(
        r"(?:^`(\S+)`:\n)?^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def matches(shown, output):
    """A line of three dots stands for any lines."""
    return re.fullmatch("(?s:.*)".join(map(re.escape, shown.split("...\n"))), output)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "steps"), [("tutorial.md", 8), ("incident-tutorial.md", 12)])
def test_a_tutorial_runs_and_prints_what_it_shows(tmp_path, page, steps):
    commands = 0
    for name, language, text in blocks(ROOT / "docs" / page):
        if language != "console":
            (tmp_path / name).write_text(text, encoding="utf-8")
        for command, shown in re.findall(r"^\$ casereplay (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            if command.startswith("review import"):
                fill(tmp_path / "rulings.xlsx", {"W6": "Agent is right"})
            done = cli(*shlex.split(command), cwd=tmp_path)
            assert matches(shown, done.stdout), done.stdout + done.stderr
            commands += 1
    assert commands == steps


def test_the_api_example_prints_what_its_comments_say(tmp_path):
    [(_, _, code)] = blocks(ROOT / "docs" / "commands.md")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == re.findall(r"^print.*  # (.*)", code, re.MULTILINE)


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run `make docs`"


def test_every_command_option_and_public_name_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    commands = get_command(app).commands
    for group in [name for name, command in commands.items() if hasattr(command, "commands")]:
        commands |= {f"{group} {name}": command for name, command in commands.pop(group).commands.items()}
    names = [f"`{name}" for name in commands]
    names += [flag for command in commands.values() for param in command.params for flag in param.opts if "--" in flag]
    names += [name for name in casereplay.__all__ if getattr(casereplay, name)]
    assert [name for name in names if name not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_each_history_sample_gives_the_scene_that_it_shows(tmp_path):
    cases = {"source": "c.csv", "id": "id", "arrived_at": "at", "show": ["loan_id"], "outcome": {"column": "result"}}
    desk = Desk(tmp_path, {"version": 1, "name": "samples", "timezone": "UTC", "cases": cases})
    desk.write("c.csv", "id,at,loan_id,result\n1,2025-03-05 12:00,0042,done\n")
    samples = 0
    for name, language, text in blocks(ROOT / "docs" / "histories.md"):
        if name:
            desk.write(name, text)
        elif language == "yaml":
            desk.set({"tables.sample": YAML(typ="safe").load(text)})
        else:
            assert (desk.scenes()["1"].tables["sample"], desk.build().warnings) == (json.loads(text), ())
            samples += 1
    assert samples == 5


@pytest.mark.slow
def test_the_commands_for_signing_run(replayed):
    [(_, _, text)] = blocks(ROOT / "docs" / "certificate.md")
    done = [replayed.cli(*shlex.split(line)[2:]) for line in text.splitlines()]
    assert ([one.returncode for one in done], done[-1].stdout.split()[0]) == ([0] * 4, "VERIFIED")
