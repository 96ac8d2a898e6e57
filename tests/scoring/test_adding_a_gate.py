"""A new gate is one new file and one line in the table. This adds one to a copy of the package, and uses it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import casereplay
from casereplay.system.bundled import bundled
from tests.scoring.refunds import Shop, ids, requests
from tests.support import sheet_rows

pytestmark = pytest.mark.slow

LAST_GATE = '    grounding: Threshold | None = _gate("Does what it writes have a source in what it saw and did?")\n'
NEW_LINE = '    thanks: Threshold | None = _gate("Does it thank the customer?")\n'
NEW_FILE = """\
from casereplay.scoring.evidence import Finding, Judgement, each_try
from casereplay.scoring.gates.base import TrialGate


class ThanksGate(TrialGate):
    failure_wording = "did not thank the customer in {cases}"

    @classmethod
    def create(cls, setup):
        return cls()

    def judge(self, case):
        for repeat, agent_try in each_try(case):
            if agent_try.finished and "Thank you" not in agent_try.reply:
                yield repeat, Judgement(Finding.FAILED, "The reply has no thanks.")


GATE = ThanksGate
"""


def package_with_new_gate(folder):
    package = folder / "casereplay"
    shutil.copytree(Path(casereplay.__file__).resolve().parent, package)
    for name in ("gates", "reports"):
        shutil.copytree(bundled(name), package / "_bundled" / name, dirs_exist_ok=True)
    policy = package / "model" / "policy.py"
    policy.write_text(policy.read_text().replace(LAST_GATE, LAST_GATE + NEW_LINE))
    (package / "scoring" / "gates" / "thanks.py").write_text(NEW_FILE)
    return folder


def test_a_gate_that_is_one_file_and_one_line_reaches_the_report_the_workbook_and_verify(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(package_with_new_gate(tmp_path / "patched"))}
    (tmp_path / "shop").mkdir()
    shop = Shop(tmp_path / "shop", changes={"gates.thanks": {"at_least": 0.9}})
    shop.agent("reply = sound(case, tools)", "return 'No.' if due(case) == 'refuse' else reply")

    def command(*arguments):
        line = [sys.executable, "-m", "casereplay", *arguments, "--json"]
        finished = subprocess.run(line, cwd=shop.folder, env=environment, capture_output=True, text=True, check=False)
        assert finished.stdout, finished.stderr
        return finished.stdout

    certificate = json.loads(command("run", "it"))
    assert certificate["verdict"] == "fail"
    assert certificate["gates"]["outcome"]["verdict"] == "pass"
    assert certificate["gates"]["thanks"]["failed_cases"] == ids(requests(), "refuse")
    assert "it did not thank the customer in 12 of 60 cases" in certificate["summary"]
    assert "Does it thank the customer?" in (shop.folder / certificate["report"]).read_text()
    assert "The reply has no thanks." in str(sheet_rows(shop.folder / certificate["review"]))

    command("report", "--out", "certificate.json")
    verified = json.loads(command("verify", "certificate.json"))
    assert verified["problems"] == []
    assert "The stored trials give the same counts and verdict." in str(verified)
