"""The command as users get it: built, installed in a fresh environment, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.docs.examples import README, matches, shown_output
from tests.support import ROOT, cli, fill, install_packages, lines

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installed")]


def quietly(*command, cwd=None):
    subprocess.run(command, check=True, cwd=cwd, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A git repository of the working tree, and an environment with the wheel built from it."""
    home = tmp_path_factory.mktemp("installed")
    shutil.copytree(
        ROOT, home / "source", ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "casereplay-demo*")
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--message", "Source"]):
        quietly("git", *command, cwd=home / "source")
    quietly(sys.executable, "-m", "venv", home / "env")
    quietly(home / "env/bin/pip", "wheel", "--no-deps", "--wheel-dir", home, home / "source")
    wheel = next(home.glob("*.whl"))
    install_packages(home / "env", "--constraints", ROOT / "constraints.txt", f"{wheel}[all]")
    return home


@pytest.fixture
def installed(home, tmp_path):
    return lambda *arguments: cli(*arguments, command=[home / "env/bin/casereplay"], cwd=tmp_path)


def test_the_demo_from_a_wheel_prints_what_the_readme_shows(installed):
    done = installed("demo")
    shown = shown_output(README, "casereplay demo")
    assert done.returncode == 0
    assert matches(shown, done.stdout), done.stdout


def test_a_git_url_installs_the_same_files_as_the_wheel(home, tmp_path):
    quietly(
        home / "env/bin/pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path,
        f"git+{(home / 'source').as_uri()}",
    )
    with ZipFile(next(home.glob("*.whl"))) as wheel:
        files = [name for name in wheel.namelist() if name.startswith("casereplay/")]
        assert "casereplay/__init__.py" in files
        assert [name for name in files if (tmp_path / name).read_bytes() != wheel.read(name)] == []


@pytest.fixture
def reference(tmp_path):
    """Copies a study that is kept outside the repository to where the command runs."""
    if not (folder := os.environ.get("CASEREPLAY_REFERENCE")):
        pytest.skip("CASEREPLAY_REFERENCE names no folder of reference studies")

    def copy(name):
        for file in Path(folder, name).iterdir():
            shutil.copyfile(file, tmp_path / file.name)

    return copy


def figures(done):
    gates = json.loads(done.stdout)["gates"].values()
    return [" ".join([f"{g['passed']}/{g['cases']}", *g["failed_cases"]]) for g in gates], done.returncode


def test_the_reference_example_has_its_scenes(reference, installed):
    reference("example")
    assert json.loads(installed("build", "--json").stdout).items() >= {"cases": 10, "open": 1}.items()
    scenes = {scene["id"]: scene for scene in lines(installed("show", "--all", "--json").stdout)}
    loans = {case: scene["tables"]["loans"][0] for case, scene in scenes.items()}
    changes = {case: len(scene["tables"]["date_changes"]) for case, scene in scenes.items()}
    limits = {case: scene["tables"]["policy"][0]["max_changes"] for case, scene in scenes.items()}
    assert [loans[case]["payment_day"] for case in ("R01", "R05", "R06", "R10")] == [1, 27, 3, 14]
    assert loans["R01"]["loan_id"] == "0042"
    assert loans["R05"]["arrears"] == 0
    assert loans["R06"]["arrears"] == 212.4
    assert [changes[case] for case in ("R01", "R03", "R04", "R09", "R10")] == [0, 2, 2, 2, 1]
    assert [limits[case] for case in ("R03", "R04", "R09")] == [3, 2, 2]
    assert scenes["R04"]["now"] == "2025-04-01T08:00:00Z"
    cases = {case["id"]: (case["original"], case["expected"]) for case in lines(installed("cases", "--json").stdout)}
    assert cases["R08"] == ("refuse", "approve")
    assert cases["R09"] == ("approve", "approve")
    assert "R11" not in cases


@pytest.mark.parametrize(
    ("ruling", "expected", "bounds"),
    [
        (
            "Send to a person",
            (["9/10 R09", "10/10", "2/2", "1/2 R09", "10/10"], 3),
            [0.605837, 0.741134, 0.223607, 0.025321],
        ),
        ("Agent is right", (["10/10", "10/10", "3/3", "1/1", "10/10"], 0), [0.741134, 0.741134, 0.368403, 0.05]),
    ],
)
def test_the_reference_example_has_its_verdicts(reference, installed, ruling, expected, bounds):
    reference("example")
    assert figures(installed("run", "first", "--json")) == (["9/10 R04", "8/10 R04 R09", "1/2 R04", "1/1", "10/10"], 1)
    careful = installed("run", "careful", "--json")
    assert figures(careful) == (["9/10 R09", "10/10", "2/2", "1/1", "10/10"], 0)
    assert installed("review", "import", fill(json.loads(careful.stdout)["review"], {"R09": ruling})).returncode == 0
    scored = installed("score", "--json")
    assert figures(scored) == expected
    assert [gate["lower_bound"] for gate in json.loads(scored.stdout)["gates"].values()][:4] == bounds


def test_the_service_desk_has_its_figures(reference, installed):
    reference("data/service-desk")
    built = json.loads(installed("build", "--json").stdout)
    assert [built["cases"], built["open"], built["excluded"], built["outcomes"]["Group 70"]] == [
        20966,
        2213,
        1739,
        7859,
    ]
    scenes = map(json.loads, installed("show", "--all", "--json").stdout.splitlines())
    tickets = {scene["id"]: [row["number"] for row in scene["tables"]["tickets"]] for scene in scenes}
    assert sum(map(len, tickets.values())) == 904_285
    assert tickets["INC0009780"] == ["INC0009082", "INC0009084", "INC0009163", "INC0009327", "INC0009392"]
    done = installed("run", "precedent", "--json")
    assert json.loads(done.stdout)["gates"]["outcome"]["passed"] == 9169
    assert done.returncode == 1


def test_the_complaints_have_their_figures(reference, installed):
    reference("data/complaints")
    assert json.loads(installed("build", "--json").stdout).items() >= {"cases": 2809, "excluded": 18}.items()
    done = installed("run", "always-explains", "--json")
    result = json.loads(done.stdout)
    assert result["gates"]["outcome"]["passed"] == 2554
    assert result["gates"]["outcome"]["verdict"] == "pass"
    assert done.returncode == 3
    assert "constant agent" in result["reasons"][0]


def test_the_audit_finds_the_service_desks_back_filled_columns_only_without_known_at(reference, installed, tmp_path):
    reference("data/service-desk")
    assert json.loads(installed("audit", "--json").stdout)["leaks"] == []
    study = tmp_path / "casereplay.yaml"
    study.write_text("".join(line for line in study.read_text().splitlines(keepends=True) if "known_at" not in line))
    done = installed("audit", "--json")
    leaks = {leak["where"]: leak["certainty"] for leak in json.loads(done.stdout)["leaks"]}
    assert leaks == {"tickets.closed_at": "certain", "tickets.closed_code": "suspect"}
    assert done.returncode == 1


@pytest.mark.parametrize("name", ["service-desk", "complaints"])
def test_a_draft_from_real_records_builds_with_no_leak(reference, installed, tmp_path, name):
    reference(f"data/{name}")
    assert installed("init", "draft", "--from", *tmp_path.glob("*.gz")).returncode == 0
    found = json.loads(installed("audit", "--study", "draft", "--json").stdout)
    assert found["cases"] > 2800
    assert found["leaks"] == []
