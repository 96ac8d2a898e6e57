import json
import runpy
from collections import Counter

import pytest

import casereplay
from tests.support import ROOT, cli

LENDER = ROOT / "casesets" / "lender"


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(LENDER / "generate.py")


def test_the_exports_are_what_the_generator_writes(generator, tmp_path):
    generator["write"](tmp_path)
    assert {f.name: f.read_bytes() for f in tmp_path.iterdir()} == {
        f.name: f.read_bytes() for f in LENDER.glob("*.csv")
    }


def test_every_scene_is_what_the_handlers_screen_showed(generator, tmp_path):
    truth, study = generator["Lender"]().truth, casereplay.init(tmp_path)
    outcomes = casereplay.build(study).outcomes
    for scene in casereplay.scenes(study):
        [loan], [policy], true = scene.tables["loans"], scene.tables["policy"], truth[scene.id]
        assert {name: loan[name] for name in true["loan"]} == true["loan"]
        assert len(scene.tables["date_changes"]) == true["changes"]
        assert policy["max_changes"] == true["max_changes"]
    assert sum(outcomes.values()) >= 400
    assert min(outcomes["refuse"], outcomes["escalate"]) >= 80
    assert Counter(truth[case.id]["story"] for case in casereplay.cases(study))["arrears found afterwards"] > 0


@pytest.mark.slow
def test_the_demo_really_runs_its_story(generator, tmp_path, monkeypatch):
    truth = generator["Lender"]().truth
    exceptions = tuple(case for case, true in truth.items() if true["story"] == "exception")
    steps = list(casereplay.demo(tmp_path))
    _, first, second, ruled, rescored, third = (step.result for step in steps)
    # The command is given these steps, since the story takes long to run again.
    monkeypatch.setattr(casereplay, "demo", lambda *arguments, **options: steps)
    story = json.loads(cli("demo", tmp_path, "--json").stdout)
    assert story["steps"][-1]["result"]["verdict"] == "pass"
    assert first.verdict == "fail"
    assert rescored.verdict == "fail"
    assert third.verdict == "pass"
    assert {truth[case]["max_changes"] for case in first.gates["rules"].failed_cases} == {2}
    assert tuple(second.findings) == tuple(ruling.case for ruling in ruled.rulings) == exceptions
    assert {truth[case]["loan"]["pay_cycle"] for case in exceptions} == {"four-weekly"}
    assert rescored.run == second.run
    assert rescored.gates["escalation"].failed_cases == exceptions
    assert [(gate.at_least, gate.failed) for gate in third.gates.values()] == [(0.95, 0)] * 7
    assert len(list(tmp_path.glob("reports/*.html"))) == 4
    assert (tmp_path / "rulings.xlsx").is_file() is True
    assert first.clusters[0].cases == first.gates["rules"].failed_cases
    assert "date changes in the last year as the max changes" in first.clusters[0].sentence
    assert "case.id" not in (LENDER / "agents.py").read_text()
    assert "week" not in (LENDER / "policy.csv").read_text()
