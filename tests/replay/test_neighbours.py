"""One trial's trouble is its own, however trials share a worker, a database or a queue."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import COMMAND, counts, is_running

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "wait", "mishap"),
    [
        ("async def", "await asyncio.sleep", "nth_call(case) == 1 and time.sleep(600)"),  # it blocks the loop, once
        ("def", "time.sleep", "10 ** 10 ** 10"),  # it never lets go of Python's lock
    ],
)
def test_the_neighbours_of_a_trial_that_freezes_their_worker_run_again(desk, monkeypatch, kind, wait, mishap):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    source = f"""
        {kind} it(case, tools):
            if case.id == "C1":
                {wait}(0.3)
                {mishap}
            else:
                {wait}(0.8)
            return sound(case, tools)
    """
    result = desk.agent(source, timeout=3).run(repeats=3, concurrency=18)
    assert {(t.case, t.status) for t in desk.trials() if t.status != "done"} == {("C1", "timeout")}
    assert any(trial.cut_tries for trial in desk.trials() if trial.case != "C1")
    assert counts(result, "outcome") == (4, 1, 1)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(("mishap", "status"), [("time.sleep(600)", "timeout"), ("os._exit(1)", "error")])
def test_quick_trials_that_wait_behind_a_slow_a_hung_or_a_dead_one_run_once_each(
    desk, monkeypatch, concurrency, mishap, status
):
    """One mishap a run: a worker that died would take a hung neighbour with it, which would then be run again."""
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    source = f"""
        def it(case, tools):
            if (turn := (case.id, nth_call(case))) == ("C2", 50):
                time.sleep(1)
            if turn == ("C3", 50):
                {mishap}
            return sound(case, tools)
    """
    desk.agent(source, timeout=4).run(repeats=100, concurrency=concurrency)
    trials = desk.trials()
    assert [(t.case, t.status) for t in trials if t.status != "done"] == [("C3", status)]
    assert [len(t.calls) for t in trials if t.case == "C1"] == [2] * 100
    if concurrency == 1:
        assert [len((desk.folder / f"C{n}.calls").read_text()) for n in range(1, 7)] == [100] * 6
        assert not any(trial.cut_tries for trial in trials)


def test_a_worker_and_its_children_die_with_the_parent_though_the_agent_holds_python_s_lock(desk):
    source = """
        def it(case, tools):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            (HERE / "part").write_text(f"{os.getpid()} {child.pid} {os.getcwd()}")
            (HERE / "part").rename(HERE / "pids")
            10 ** 10 ** 10
    """
    with subprocess.Popen([*COMMAND, "run", "it", "--concurrency", "1"], cwd=desk.agent(source).folder) as run:
        while not (desk.folder / "pids").exists():
            assert run.poll() is None
            time.sleep(0.1)
        time.sleep(0.3)
        run.kill()
    *pids, folder = (desk.folder / "pids").read_text().split(maxsplit=2)
    for _ in range(300):
        time.sleep(0.1 * (any(map(is_running, pids)) or Path(folder).exists()))
    for pid in (left := [pid for pid in pids if is_running(pid)]):
        os.kill(int(pid), signal.SIGKILL)
    assert left == []
    assert Path(folder).exists() is False


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_late_attempt_counts_however_many_trials_have_ended_since(desk, kind):
    source = f"""
        KEPT = []

        {kind} it(case, tools):
            if case.id != "C1":
                KEPT.append(tools)
            if case.id == "C6" and nth_call(case) == 1:
                try:
                    KEPT[0].call("pay", account="002", amount=10)
                except BaseException:
                    pass
            return sound(case, tools)
    """
    result = desk.agent(source).run(repeats=600)
    assert result.gates["rules"].failed_cases == ("C2",)
    assert result.tested.trials["error"] == 1


def test_loading_a_large_table_is_not_held_against_the_agent(desk):
    desk.write("big.csv", "n,word\n" + "".join(f"{n},w{n}\n" for n in range(600_000)))
    desk.set({"tables.big": {"source": "big.csv", "history": {"shape": "static"}}})
    desk.set({"tools.peek": {"read": "select * from big limit 1"}})
    desk.agent("def it(case, tools): return tools.call('peek')", timeout=0.5).run(limit=1)
    assert [trial.status for trial in desk.trials()] == ["done"] * 2
