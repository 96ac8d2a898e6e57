"""Bundles of any command, and through them the surroundings of a cold start."""

import json
import re
import socket
import sys
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import pytest

from casereplay import InputError
from casereplay.bundles import cold_start
from casereplay.bundles.commands.drill import drill
from casereplay.bundles.commands.inspect import unpack, verify
from casereplay.bundles.commands.registry import destroy_key, stats
from casereplay.bundles.commands.replay import prove, replay
from tests.bundles.support import KEY, bundled_command, commit, everything, manifest, rewritten, write
from tests.containers import PYTHON_IMAGE
from tests.providers import serving

pytestmark = pytest.mark.slow
CRASH = "def share(total, people):\n    return total / people\nprint(share(10, 0))\n"
FAILED = '{"event": "failed"}'
REPORT = "import json\nprint(json.dumps({'event': 'failed', **found}))\n"


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


def reported(receipt):
    assert receipt.status == "REPRODUCED", receipt.why
    return json.loads(json.loads(receipt.files["rounds.json"])[0][0]["stdout"])


def test_a_crash_is_known_by_its_type_and_frames_and_only_a_clean_end_fixes_it(repo):
    file = bundled_command(write(repo, {"job.py": CRASH})).file
    fingerprint = {"kind": "fingerprint", "name": "ZeroDivisionError", "detail": ["job.py:<module>", "job.py:share"]}
    assert manifest(file)["oracle"]["failure"] == [fingerprint]
    assert replay(file, code=write(repo, {"job.py": "\n\n" + CRASH})).status == "REPRODUCED"
    assert replay(file, code=write(repo, {"job.py": "1 / 0"})).status == "NOT_REPRODUCED"
    fixes = ["", "raise KeyError", "print(1); exit(1)", "print(0)"]
    assert [prove(file, write(repo, {"job.py": fix})).status[0] for fix in fixes] == ["U", "U", "U", "P"]


@pytest.mark.parametrize("source", ["exit(1)", "print('ERROR: it failed'); exit(2)"])
def test_an_exit_code_or_a_line_of_text_is_no_oracle(repo, source):
    with pytest.raises(InputError, match="does not count as a failure"):
        bundled_command(write(repo, {"job.py": source}), rounds=1)


def test_a_signal_is_a_fingerprint_and_a_program_need_not_be_pythons(repo):
    (write(repo, {"job.sh": "#!/bin/sh\nkill -SEGV $$\n"}) / "job.sh").chmod(0o755)
    contents = bundled_command(repo, "./job.sh", rounds=1).contents
    assert contents.failure[0].name == "SIGSEGV"
    assert contents.python is None


def test_an_event_is_matched_by_its_fields_and_a_fix_must_report_the_success_event(repo):
    write(repo, {"job.py": "found = {'id': 7}\n" + REPORT, "other.py": "print('fine')"})
    file = bundled_command(repo, events=[FAILED], success=['{"event": "paid"}'], regressions=["python other.py"]).file
    assert "did not report" in prove(file, write(repo, {"job.py": "print('event: paid')"})).reasons[0]
    assert prove(file, write(repo, {"job.py": """print('{"event": "paid", "id": 7}')"""})).status == "PROVEN_FIX"
    assert prove(file, write(repo, {"other.py": "exit(3)"})).regressions == {"python other.py": False}


def test_a_crash_that_is_only_moved_out_of_the_way_is_not_fixed(repo):
    file = bundled_command(write(repo, {"job.py": CRASH}), rounds=1).file
    threaded = "import threading\nthreading.Thread(target=lambda: 1 / 0).start()"
    in_a_child = (
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', '1 / 0'], capture_output=True)\nprint(1)"
    )
    for fix in (threaded, in_a_child):
        assert "still raises ZeroDivisionError" in prove(file, write(repo, {"job.py": fix}), rounds=3).reasons[0]


def test_an_event_is_seen_under_any_amount_of_output_and_an_ignored_file_is_no_change(repo, tmp_path):
    job = "found = {}\n" + REPORT + "print('debug\\n' * 200_000)"
    commit(write(repo, {"job.py": job, "data/a.json": "{}"}))
    made = bundled_command(write(repo, {".gitignore": "data/"}), events=[FAILED], rounds=1)
    unpack(made.file, tmp_path / "fix")
    proof = prove(made.file, tmp_path / "fix", rounds=3)
    assert proof.status == "UNPROVEN_FIX"
    assert proof.changed == ()
    assert "It reported" in proof.reasons[0]


def test_a_failing_test_must_come_to_pass_and_a_fixture_cannot_be_replaced(repo):
    test = "import lib\ndef test_total():\n    assert lib.TOTAL == 2\n"
    write(repo, {"lib.py": "TOTAL = 1", "test_lib.py": test})
    run, env = "{python} -m pytest -q --junitxml={junit}", ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    made = bundled_command(repo, run, rounds=1, env=env)
    assert {"pytest", "pluggy"} <= made.contents.needs.keys()
    assert made.contents.failure[0].detail == {"test": "test_lib.test_total", "outcome": "failed"}
    assert manifest(made.file)["oracle"]["success"][0]["detail"] == {"test": "test_lib.test_total", "outcome": "passed"}
    assert replay(made.file, code=write(repo, {"test_lib.py": "def test_total(): pass"})).status == "REPRODUCED"


SURROUNDINGS = """
import datetime, os, random, time
found = {"days": [str(datetime.datetime.now(datetime.UTC).date()), time.strftime("%Y-%m-%d", time.gmtime())],
         "today": datetime.date.today() == datetime.datetime.now().date(), "zone": time.strftime("%z"),
         "draws": [random.random(), hash("x")], "environment": dict(os.environ), "files": sorted(os.listdir())}
"""


@pytest.mark.parametrize("runner", ["local", "container"])
def test_a_replay_has_the_clock_zone_seed_and_variables_of_the_collection(repo, tmp_path, monkeypatch, runner, engine):
    write(repo, {"job.py": SURROUNDINGS + REPORT + "open('left', 'x')"})
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Kathmandu")
        patch.setenv("MODE", "strict")
        patch.setattr("casereplay.bundles.commands.draft.now", lambda: datetime.fromisoformat("2001-02-03T12:00Z"))
        file = bundled_command(repo, events=[FAILED], env=["MODE"], rounds=2).file
    monkeypatch.setenv("UNALLOWED", "of the replaying machine")
    found, again = reported(replay(file, runner=runner)), reported(replay(file))
    assert found["days"] == ["2001-02-03"] * 2
    assert found["today"] is True
    assert found["zone"] == "+0545"
    assert found["draws"] == again["draws"]
    assert found["files"] == ["job.py"]
    assert found["environment"]["MODE"] == "strict"
    assert "UNALLOWED" not in found["environment"]


@pytest.mark.parametrize("runner", ["local", "container"])
def test_a_cold_start_cannot_reach_a_server_of_this_machine(repo, runner, engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        look = f"import socket\nfound = {{'error': socket.socket().connect_ex({server.getsockname()}), 'links': socket.if_nameindex()}}\n"
        receipt = replay(
            bundled_command(write(repo, {"job.py": look + REPORT}), events=[FAILED], rounds=1).file, runner=runner
        )
    found = reported(receipt)
    # Where this user may make no namespace, the receipt must own up to it.
    assert (found["error"] != 0) == (receipt.network == "none") == (not any("not shut off" in n for n in receipt.notes))
    assert receipt.network == "none" or runner == "local"


def test_the_local_runner_says_when_it_has_no_namespace(repo, monkeypatch):
    file, source = bundled_command(write(repo, {"job.py": CRASH}), rounds=1).file, cold_start.read_bootstrap_source
    monkeypatch.setattr(cold_start, "read_bootstrap_source", lambda name: source(name).replace("0x40000000", "0x1"))
    receipt = replay(file)
    assert receipt.status == "REPRODUCED"
    assert receipt.network == "open"
    assert "not shut off" in receipt.notes[0]


def test_a_container_sees_neither_the_workspace_nor_the_bundle_and_cannot_write_to_what_it_borrows(
    repo, tmp_path, engine
):
    look = "import os, sys\nfound = {'seen': os.path.exists(os.environ['UP'][::-1]), 'writes': os.access(sys.prefix, os.W_OK), 'user': os.getuid()}\n"
    file = bundled_command(
        write(repo, {"job.py": look + REPORT}), events=[FAILED], env=[f"UP={str(tmp_path)[::-1]}"]
    ).file
    found = reported(replay(file, runner="container"))
    assert reported(replay(file))["seen"] is True
    assert found["seen"] is False
    assert found["writes"] is False
    assert found["user"] > 0


def test_an_image_is_pinned_by_its_digest_and_never_pulled_for_a_replay(repo, tmp_path, engine):
    file = bundled_command(write(repo, {"job.py": CRASH}), image=PYTHON_IMAGE, rounds=1).file
    assert manifest(file)["runtime"]["image"] == engine.client.api.inspect_image(PYTHON_IMAGE)["Id"]
    assert replay(file, runner="container").status == "REPRODUCED"
    other = rewritten(file, tmp_path / "other.zip", lambda m: m["runtime"].update(image="sha256:" + "0" * 64))
    assert replay(other, runner="container").status == "MISSING_INPUT"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda runtime: runtime["packages"].update(defusedxml="0.0.1"), "STATE_MISMATCH"),
        (lambda runtime: runtime.update(python="CPython 2.7.18"), "STATE_MISMATCH"),
        (lambda runtime: runtime.update(needs=["absent"], packages={"absent": "1"}), "MISSING_INPUT"),
        (lambda runtime: runtime["packages"].update(typer="0.0.1"), "REPRODUCED"),
    ],
    ids=["version", "python", "absent", "not imported"],
)
def test_the_runner_checks_the_interpreter_and_the_packages_that_the_code_imports(repo, tmp_path, change, status):
    made = bundled_command(write(repo, {"job.py": "import defusedxml\n" + CRASH}), rounds=1)
    assert made.contents.needs == {"defusedxml": version("defusedxml")}
    assert replay(rewritten(made.file, tmp_path / "other.zip", lambda m: change(m["runtime"]))).status == status


ASKS = """
import json, os, urllib.request
asked = urllib.request.Request(os.environ["RATES"] + "/quote", b'{"loan": 1}', {"authorization": os.environ["RATES_TOKEN"]})
try:
    found = json.load(urllib.request.urlopen(asked))
except OSError:
    found = {}
"""


def test_a_service_is_recorded_and_a_request_that_no_stand_in_matches_is_a_failure_even_if_caught(repo, monkeypatch):
    heard = []
    with serving(
        lambda path, headers, _: heard.append((path, headers["authorization"])) or (200, {}, '{"rate": 7}')
    ) as url:
        monkeypatch.setenv("RATES", url + "/v2")
        monkeypatch.setenv("RATES_TOKEN", KEY)
        made = bundled_command(
            write(repo, {"job.py": ASKS + REPORT}), events=[FAILED], services=["RATES"], env=["RATES_TOKEN"], rounds=1
        )
        assert reported(replay(made.file))["rate"] == 7
        assert heard == [("/v2/quote", KEY)]
    assert KEY not in everything(made.file)
    assert url not in everything(made.file)
    assert {row.got == row.expected for row in drill(made.file).faults if "fixture" not in row.fault} == {True}
    other = replay(made.file, code=write(repo, {"job.py": ASKS.replace('"loan": 1', '"loan": 2') + REPORT}))
    assert other.status == "MISSING_INPUT"
    assert other.why == "No stand-in matches POST /quote to RATES."
    # The audit event is raised by hand, so that no packet could leave whatever became of the guard.
    direct = "import sys\ntry:\n    sys.audit('socket.connect', None, ('rates.invalid', 443))\nexcept OSError:\n    print('fine')"
    assert "rates.invalid:443" in prove(made.file, write(repo, {"job.py": direct})).reasons[0]


def test_secrets_and_personal_data_reach_no_bundle_not_even_from_the_base_commit(repo):
    commit(
        write(
            repo, {"job.py": f"KEY = '{KEY}'\n", "people.csv": "full_name,email\nOdile Marchetti,odile@example.com\n"}
        )
    )
    made = bundled_command(write(repo, {"job.py": f"HOST, HERE = '10.1.2.3', '{repo}/x'\n" + CRASH}), rounds=1)
    private = [KEY, "Marchetti", "odile@", "10.1.2.3", str(repo), sys.prefix]
    assert [text for text in private if text in everything(made.file)] == []
    # A host's name may be as short as "vm", which occurs inside other words.
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", everything(made.file))
    kinds = ["API key", "emails", "internal address", "names", "path"]
    assert list(made.contents.sanitiser.counts) == kinds
    assert replay(made.file).status == "REPRODUCED"


def test_a_failure_that_redaction_loses_is_kept_only_encrypted_until_its_key_is_destroyed(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_BUNDLES", str(tmp_path / "registry"))
    write(repo, {"job.py": f"print(1 / (len('{KEY}') - {len(KEY)}))"})
    refused = bundled_command(repo, rounds=1)
    assert refused.status == "REDACTION_DAMAGE"
    assert "--keep-original" in refused.why
    assert list(tmp_path.glob("*.zip")) == []
    made = bundled_command(repo, rounds=1, keep_original=7)
    assert KEY not in everything(made.file)
    assert verify(made.file).status == "REDACTION_DAMAGE"
    assert stats().redaction_refusals == 2
    assert replay(made.file, key=made.key).status == "REPRODUCED"
    assert made.key.stat().st_mode & 0o777 == 0o600
    for expires, status in (("2001-01-01T00:00:00Z", "REDACTION_DAMAGE"), ("2999-01-01T00:00:00Z", "DIGEST_FAILURE")):
        other = rewritten(
            made.file, tmp_path / "other.zip", lambda m, at=expires: m["sanitiser"]["original"].update(expires=at)
        )
        assert verify(other, key=made.key).status == status
    receipt, kept = destroy_key(made.key)
    assert receipt.bundle == made.contents.digest
    assert json.loads(Path(kept).read_bytes())["key_id"] == made.key.stem
    with pytest.raises(InputError, match="no key at"):
        verify(made.file, key=made.key)


def test_unredacted_code_is_not_proven_by_the_redaction_alone(repo, tmp_path):
    job = "import json\nprint(1 / (json.load(open('who.json'))['email'] != 'odile@example.com'))"
    made = bundled_command(
        write(repo, {"job.py": job, "who.json": '{"email": "odile@example.com"}'}), fixtures=["who.json"]
    )
    assert "bundle unpack" in prove(made.file, repo).reasons[0]
    unpack(made.file, tmp_path / "fix")
    assert prove(made.file, tmp_path / "fix").status == "UNPROVEN_FIX"
    assert prove(made.file, write(tmp_path / "fix", {"job.py": "print(1)"})).status == "PROVEN_FIX"
