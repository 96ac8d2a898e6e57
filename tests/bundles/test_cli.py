import json

import pytest
from typer.testing import CliRunner

from casereplay import InputError
from casereplay.cli import app
from tests.bundles.support import SAMPLE, manifest


def bundle(*words):
    return CliRunner().invoke(app, ["bundle", *map(str, words)], catch_exceptions=False)


def test_the_help_says_that_a_replay_runs_code_and_recommends_the_container():
    said = " ".join(bundle("replay", "--help").stdout.lower().split())
    assert "runs the bundle's code" in said
    assert "use --runner container" in said


def test_verify_lists_what_went_in():
    done = bundle("verify", SAMPLE)
    parts = ["agents.py  changed", "Records: 2 rows of accounts.", "Regressions: C1.", "Redacted: accounts 2.", "READY"]
    assert done.exit_code == 0
    assert [part for part in parts if part not in done.stdout] == []


@pytest.mark.parametrize("command", ["verify", "replay", "drill"])
def test_a_fault_is_a_status_and_exit_1(tmp_path, command):
    (tmp_path / "cut.zip").write_bytes(SAMPLE.read_bytes()[:900])
    done = bundle(command, tmp_path / "cut.zip", "--json")
    assert done.exit_code == 1
    assert json.loads(done.stdout)["status"] == "DIGEST_FAILURE"


def test_a_damaged_bundle_proves_no_fix_and_counts_in_the_statistics(tmp_path):
    (tmp_path / "cut.zip").write_bytes(SAMPLE.read_bytes()[:900])
    done = bundle("prove", tmp_path / "cut.zip", "--new", tmp_path, "--registry", tmp_path)
    assert done.exit_code == 1
    assert done.stdout.split(".")[0] == "UNPROVEN_FIX: DIGEST_FAILURE"
    bundle("replay", tmp_path / "cut.zip", "--registry", tmp_path)
    assert "0% of 1" in bundle("stats", "--registry", tmp_path).stdout


def test_an_alias_is_made_once_and_listed(tmp_path):
    assert [bundle("alias", "refund", SAMPLE, "--registry", tmp_path).exit_code for _ in range(2)] == [0, 1]
    assert manifest(SAMPLE)["digest"] in bundle("alias", "--registry", tmp_path).stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "Name one agent"),
        (["it", "--event", "{}"], "go with --run"),
        (["--run", "a | b"], "No shell"),
        (["--run", "a", "--event", "ERROR"], "not a JSON object with fields"),
        (["--run", "a", "--event", "{}"], "not a JSON object with fields"),
        (["--run", "a", "--rounds", "0"], "--rounds is 0"),
        (["--run", "a", "--least-hit-rate", "nan"], "--least-hit-rate is nan"),
        (["--run", "a", "--env", "HOME"], "cannot set"),
        (["--run", "a", "--service", "UNSET_ADDRESS"], "not a variable that holds a web address"),
    ],
)
def test_a_bad_option_gets_one_message_and_writes_nothing(tmp_path, words, said):
    with pytest.raises(InputError, match=said):
        bundle("create", "T1", *words, "--study", tmp_path, "--out", tmp_path / "out.zip")
    assert list(tmp_path.iterdir()) == []
