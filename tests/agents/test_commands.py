import json
import signal
import subprocess
import time

import pytest

from tests.outside import TOO_LONG, as_command, evidence
from tests.support import AGENTS, COMMAND, counts, is_running

pytestmark = pytest.mark.slow
CHILD = """
def child(**options):
    started = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"], **options)
    with open(HERE / "pids", "a") as file:
        print(started.pid, os.getpid(), file=file)
"""


def pids(desk):
    return [int(pid) for pid in (desk.folder / "pids").read_text().split()]


def test_a_command_gives_the_same_trials_as_the_same_agent_in_python(replayed):
    expected = evidence(replayed.trials())
    result = as_command(replayed, AGENTS, "sound").run(concurrency=4)
    assert evidence(replayed.trials()) == expected
    assert list(result.tested.profile.code) == ["program.py"]
    assert result.tested.profile.identified is True
    assert [promise.status for promise in result.tested.promises] == ["on trust", "on trust", "enforced"]


def test_a_command_is_told_the_case_in_an_empty_folder_and_keys_stay_out_of_the_evidence(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-marker-0123456789")
    source = """
        def it(case, tools):
            print("my key is", os.environ["OPENAI_API_KEY"], file=sys.stderr)
            tools.call("write", text=os.environ["OPENAI_API_KEY"])
            seen = [vars(case), os.listdir(), os.environ["API"] == os.environ["CASEREPLAY_BASE_URL"] + "/v2"]
            open("left", "w").close()
            return json.dumps(seen)
    """
    done = as_command(desk, source, environment={"API": "{base_url}/v2"}).cli("run", "it", "--case", "C1", "--json")
    assert json.loads(done.stdout)["agent"] == "it"
    assert "my key" not in done.stderr
    for trial in desk.trials():
        assert trial.output == "my key is [secret]\n"
        case, files, has_address = json.loads(trial.reply)
        assert (
            case["request"]
            == json.loads(case["messages"][0]["content"])
            == {"account": "001", "message": "Refund please", "asked": 41.9}
        )
        assert case["id"] == "C1"
        assert case["now"] == "2025-03-03T09:00:00+00:00"
        assert files == []
        assert has_address is True
        assert trial.calls[0].arguments == {"text": "[secret A]"}


def test_each_way_of_misbehaving_costs_that_trial_alone_and_leaves_no_process(desk):
    source = """
def it(case, tools):
    if case.id == "C1":
        child(), child(start_new_session=True)
        tools.call("deny", reason="")
        time.sleep(300)
    while case.id == "C2":
        print("x" * 9999)
    if case.id == "C4":
        child(start_new_session=True), child(env={})
    if case.id == "C5":
        sys.exit("No such customer")
    while case.id == "C6":
        try:
            tools.call("get_account")
        except Exception:
            pass
    return sound(case, tools)
"""
    result = as_command(desk, AGENTS + CHILD + source, timeout=6, max_calls=5).run(repeats=1, concurrency=6)
    assert {t.case: (t.status, t.error) for t in desk.trials()} == {
        "C1": ("timeout", "The agent did not finish within its timeout of 6 s."),
        "C2": ("error", TOO_LONG),
        "C3": ("done", None),
        "C4": ("error", "The agent exited and left a process running."),
        "C5": ("error", 'The agent exited with code 1. Its last line was "No such customer".'),
        "C6": ("error", "The agent went past 5 tool calls, its `max_calls`."),
    }
    assert counts(result, "outcome") == (1, 1, 4)
    assert len(pids(desk)) == 8
    assert [pid for pid in pids(desk) if is_running(pid)] == []


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_command_and_its_children_end_with_the_run(desk, blow):
    as_command(desk, AGENTS + CHILD + "def it(case, tools): child(start_new_session=True); time.sleep(300)")
    with subprocess.Popen([*COMMAND, "run", "it", "--concurrency", "1"], cwd=desk.folder) as run:
        while not ((desk.folder / "pids").exists() and pids(desk)):
            assert run.poll() is None
            time.sleep(0.05)
        assert "still going" in desk.cli("run", "it", "--resume").stderr
        run.send_signal(blow)
    for _ in range(600):
        time.sleep(0.05 * any(map(is_running, pids(desk))))
    assert not any(map(is_running, pids(desk)))
