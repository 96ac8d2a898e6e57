import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from importlib.metadata import version

import pytest

import casereplay
from tests.support import COMMAND, cli, fill, is_running, lines


def test_build_cases_and_show_print_their_json(desk, tmp_path):
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"TZ": "Asia/Tokyo", "LC_ALL": "C"}}
    built = json.loads(cli("--json", "--study", desk.folder, "build", **elsewhere).stdout)
    assert [built[key] for key in ("version", "cases", "open", "excluded")] == [1, 6, 1, 0]
    assert built["digest"] == desk.edit("cases.csv", "\n", "\r\n").build().digest
    case = {
        "id": "C6",
        "arrived_at": "2025-03-08T09:00:00Z",
        "original": "refuse",
        "expected": "pay",
        "tags": ["overturned"],
    }
    assert lines(desk.cli("cases", "--json").stdout)[-1].items() >= case.items()
    assert lines(desk.cli("show", "--all", "--json").stdout)[0] == {
        "id": "C1",
        "now": "2025-03-03T09:00:00Z",
        "request": {"account": "001", "message": "Refund please", "asked": 41.9},
        "tables": {"accounts": [{"account": "001", "since": "2025-01-01T08:00:00Z", "refunds": 0, "active": True}]},
    }


@pytest.mark.slow
def test_what_an_agent_or_a_rule_prints_stays_out_of_the_json(desk):
    desk.write("checks.py", "print('rule loads')\ndef check(case, trial): __import__('os').system('echo rule runs')")
    desk.set({"rules.noisy": {"python": "checks.py:check"}}).agent("""
        print("agent loads")
        def it(case, tools):
            print('["end", 0, "forged", null]')
            os.write(1, b"raw bytes")
            return sound(case, tools)
    """)
    done = desk.cli_process("run", "it", "--json")
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert result["verdict"] == "pass"
    assert result["reasons"] == []
    assert result["agent"] == "it"
    gate = {"cases": 6, "passed": 5, "failed": 1, "unresolved": 0, "lower_bound": 0.418197, "at_least": 0.4}
    assert result["gates"]["outcome"].items() >= (gate | {"verdict": "pass", "failed_cases": ["C5"]}).items()
    assert all(text in done.stderr for text in ("rule loads", "rule runs"))
    assert "raw bytes" not in done.stderr
    shown = desk.cli("trials", "--output").stdout
    assert all(text in shown for text in ("agent loads", "forged", "raw bytes"))
    call = {"tool": "refer", "arguments": {}, "result": {"status": "ok"}, "status": "ok"}
    trial = {"case": "C3", "repeat": 1, "planted": None, "status": "done", "decision": "escalate", "calls": [call]}
    assert lines(desk.cli("trials", "--case", "C3", "--json").stdout)[0].items() >= trial.items()


@pytest.mark.slow
def test_the_exit_code_is_the_verdict_and_each_command_says_what_comes_next(replayed):
    def finish(*arguments):
        done = replayed.cli(*arguments)
        assert done.stdout.splitlines()[-1].startswith("Next: "), done.stderr
        return done.returncode

    assert finish("score", "lenient") == 1
    assert finish("review", "export", "--out", "w.xlsx") == 0
    fill(replayed.folder / "w.xlsx", {"C5": "Send to a person"})
    assert finish("review", "import", "w.xlsx") == 0
    assert finish("score") == 3
    for command in (
        ["report", "lenient", "--format", "json", "--out", "c"],
        ["cases"],
        ["trials"],
        ["log"],
        ["init", "new"],
    ):
        assert finish(*command) == 0
    assert json.loads((replayed.folder / "c").read_text())["agent"] == "lenient"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "sond", "--json"], 'Did you mean "sound"?'),
        (["run", "sound", "--case", "C9"], 'no case "C9"'),
        (["run", "sound", "--limit", "0"], "--limit is 0"),
        (["score", "yesterday"], 'no run "yesterday"'),
        (["show"], "one case, or --all"),
        (["cases", "--caseset", "7"], "no case set version 7"),
        (["build", "--study", "nowhere"], "There is no study at"),
        (["build", "--store", "cases.csv"], "is a file"),
        (["review", "import", "gone.xlsx"], "gone.xlsx cannot be read"),
        (["report", "--out", "cases.csv/r.html"], "cannot be written"),
        (["report", "--out", "cases.csv"], "is not an earlier report"),
        (["init", "--example", "lendr"], 'Did you mean "lender"?'),
        (["init"], "already has agents.py and casereplay.yaml"),
        (["demo", "."], "Name a new folder"),
    ],
)
def test_bad_input_is_exit_2_with_one_message_and_changes_nothing(replayed, arguments, message):
    def contents():
        return {path: path.read_bytes() for path in replayed.folder.rglob("*") if path.is_file()}

    replayed.build()
    before, done = contents(), replayed.cli(*arguments)
    assert done.returncode == 2
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 2
    assert message in done.stderr
    assert contents() == before


def test_a_customers_text_cannot_drive_the_terminal(desk):
    desk.edit("cases.csv", "Refund please", "[bold]\x1b[2J{x}").build()
    assert "message: [bold]\\x1b[2J{x}" in desk.cli_process("show", "C1").stdout


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(desk):
    ours, theirs = pty.openpty()
    desk.agent("def it(case, tools): time.sleep(0.05); tools.call('refer')")
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "run", "it", "--concurrency=1"], cwd=desk.folder, stderr=theirs, stdout=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert b"Replaying with it" in shown
    assert b"/12" in shown


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_a_run_that_is_cut_short_keeps_its_trials_ends_its_workers_and_never_passes(desk, stop, code):
    desk.set({"gates": {"repeats": 1, "outcome": {"at_least": 0.27}, "refusal": {"at_least": 0.04}}}).agent("""
        def it(case, tools):
            if case.id == "C6":
                (HERE / "pid").write_text(str(os.getpid()))
                time.sleep(600)
            return sound(case, tools)
    """)
    with subprocess.Popen([*COMMAND, "run", "it", "--concurrency=1"], cwd=desk.folder) as process:
        while process.poll() is None and not ((desk.folder / "pid").exists() and len(desk.trials()) == 5):
            time.sleep(0.1)
        process.send_signal(stop)
    result = desk.score()
    assert process.returncode == code
    assert result.gates["outcome"].verdict == "pass"
    assert result.verdict == "insufficient"
    assert "lacks 1 trial" in result.reasons[0]
    assert not is_running((desk.folder / "pid").read_text())


def test_help_and_version_import_nothing_heavy():
    assert cli("--version").stdout == f"casereplay {version('casereplay')}\n"
    imported = cli("--help", command=[sys.executable, "-X", "importtime", "-m", "casereplay"]).stderr
    assert " typer" in imported
    assert not any(f" {name}" in imported for name in ("polars", "pydantic", "sqlalchemy", "scipy", "openpyxl"))


@pytest.mark.slow
def test_a_full_disk_is_exit_2_and_what_was_saved_can_be_read(desk):
    desk.agent("""
        def it(case, tools):
            if case.id == "C4":
                while not (HERE / "go").exists():
                    time.sleep(0.05)
            return os.urandom(200_000).hex() if case.id > "C3" else sound(case, tools)
    """).build()
    room = (desk.study.store_file.stat().st_size + 50_000,) * 2
    command, limit = (
        [*COMMAND, "run", "it", "--concurrency=1"],
        partial(resource.setrlimit, resource.RLIMIT_FSIZE, room),
    )
    with subprocess.Popen(command, cwd=desk.folder, stderr=subprocess.PIPE, text=True, preexec_fn=limit) as process:
        while process.poll() is None and not (len(casereplay.log(desk.study)) > 1 and len(desk.trials()) == 6):
            time.sleep(0.1)
        desk.write("go", "")
        assert "What was saved before is intact" in process.stderr.read()
    assert process.returncode == 2
    assert [trial.case for trial in desk.trials()] == ["C1", "C1", "C2", "C2", "C3", "C3"]
