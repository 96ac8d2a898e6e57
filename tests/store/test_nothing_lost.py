import json
import os
import resource
import signal
import subprocess
import time

import pytest

import casereplay
from tests.bench.kills import TORN, kill
from tests.support import COMMAND, is_running, lines

pytestmark = pytest.mark.slow
# It goes no further than the case that the file `stop` names, and makes trials that are large when packed.
HALTS = """
    def it(case, tools):
        nth_call(case)
        (HERE / "pid").write_text(str(os.getpid()))
        while (HERE / f"stop-{case.id}").exists():
            time.sleep(0.05)
        return sound(case, tools) + os.urandom(20_000).hex()
"""


def calls(desk):
    return [len((desk.folder / f"C{n}.calls").read_text()) for n in range(1, 7)]


def started(desk, *options, halts_at="C4", saved=3):
    """Once it has saved that many trials, and has one in flight."""
    desk.write(f"stop-{halts_at}", "").write("pid", "")
    command = [*COMMAND, "run", "it", "--concurrency", "1", *options]
    run = subprocess.Popen(command, cwd=desk.folder, stderr=subprocess.PIPE, encoding="utf-8")
    while not (
        (desk.folder / "pid").read_text()
        and (desk.folder / f"{halts_at}.calls").exists()
        and len(desk.trials()) >= saved
    ):
        assert run.poll() is None
        time.sleep(0.1)
    return run


@pytest.fixture
def halting(desk):
    return desk.agent(HALTS).set({"gates": {"repeats": 1, "outcome": {"at_least": 0.3}}})


def assert_resumes_whole(desk):
    (desk.folder / "stop-C4").unlink(missing_ok=True)
    result = casereplay.resume(desk.study, "it")
    assert [(trial.case, trial.status) for trial in desk.trials()] == [(f"C{n}", "done") for n in range(1, 7)]
    assert calls(desk)[:3] == [1, 1, 1]
    assert result.gates["outcome"].passed == 5
    assert casereplay.check(desk.study).damage == ()


def test_a_run_can_be_read_while_it_goes_and_a_second_kill_forgets_nothing(halting):
    with started(halting) as run:
        try:
            assert [trial["case"] for trial in lines(halting.cli("trials", "--json").stdout)] == ["C1", "C2", "C3"]
            assert casereplay.log(halting.study)[-1].summary.startswith("Began run")
            assert casereplay.report(halting.study, out=halting.folder / "now.json").verdict == "insufficient"
            assert "has 3 trials to go" in casereplay.check(halting.study).notes[0]
            assert f"casereplay run, process {run.pid} on" in halting.cli("run", "it", "--resume").stderr
        finally:
            run.kill()
    with started(halting, "--resume") as run:
        run.kill()
    worker, deadline = int((halting.folder / "pid").read_text()), time.monotonic() + 60
    while is_running(worker):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    casereplay.report(halting.study, out=halting.folder / "cut.json")
    assert json.loads((halting.folder / "cut.json").read_text())["verdict"] == "insufficient"
    assert_resumes_whole(halting)


def test_a_full_disk_exits_2_and_spares_what_was_saved(halting):
    with started(halting) as run:
        size = halting.study.store_file.stat().st_size
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (size, size))
        (halting.folder / "stop-C4").unlink()
        said = run.communicate()[1]
    assert run.returncode == 2
    assert "Traceback" not in said
    assert "free space" in said
    assert "--resume" in said
    assert [trial.case for trial in halting.trials()] == ["C1", "C2", "C3"]
    assert_resumes_whole(halting)


def test_ctrl_c_ends_a_wait_for_the_store(replayed):
    with (
        replayed.study.open_store() as store,
        store.writing(),
        subprocess.Popen([*COMMAND, "score"], cwd=replayed.folder, stderr=subprocess.PIPE, text=True) as score,
    ):
        assert f"process {os.getpid()} on" in score.stderr.readline()
        score.send_signal(signal.SIGINT)
        assert score.wait(30) == 130


@pytest.mark.parametrize(("command", "kills"), [("build", 6), ("run", 3), ("review import", 4)])
def test_seeded_kills_lose_nothing_and_double_nothing(tmp_path, command, kills):
    left, _ = kill(tmp_path, command, kills, seed=7)
    assert left.total() - left[TORN] == kills
