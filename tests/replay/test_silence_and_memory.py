"""An agent that never answers stops the run, and a worker whose memory is full is replaced."""

from types import SimpleNamespace

import pytest

import casereplay
from casereplay.replay.jobs import Job
from casereplay.runs.tool_call_probe import ToolCallProbe
from casereplay.runs.unresponsive_agent import TimeoutWatch
from tests.support import CASES, counts


def play(is_slow):
    """Runs forty cases, one at a time, and returns those that were tried and why the run stopped."""
    cases = [str(number) for number in range(40)]
    watch = TimeoutWatch(cases)

    def first_job(case):
        return Job(SimpleNamespace(id=case), 1)

    tried = []
    for [job] in watch.admit(([first_job(case)] for case in cases), first_job):
        tried.append(int(job.scene.id))
        job.status = "timeout" if is_slow(tried[-1]) else "done"
        watch.note([job])
        if watch.reason_to_stop():
            break
    return tried, watch.reason_to_stop()


def test_an_agent_that_never_answers_is_stopped_after_eight_trials():
    tried, reason = play(lambda _: True)
    assert len(tried) == 8
    assert reason.startswith("The agent has not answered once")


@pytest.mark.parametrize("is_slow", [lambda case: case < 30, lambda case: case > 0, lambda case: case % 2 == 0])
def test_an_agent_that_is_slow_on_some_cases_is_tried_once_on_every_case(is_slow):
    tried, reason = play(is_slow)
    assert reason is None
    assert sorted(tried) == list(range(40))


def test_the_probe_passes_on_a_request_to_wait():
    probe = ToolCallProbe(SimpleNamespace(profile=SimpleNamespace(kind="python")))
    assert list(probe.admit([], [[]])) == [[]]


@pytest.mark.slow
def test_a_run_that_was_stopped_for_silence_is_resumed_whole(desk):
    row = "D{},001,2025-03-02 09:00,2025-03-02 10:00,Refund please,{}.00,PAID,{}.00,,\n"
    desk.write("cases.csv", CASES + "".join(row.format(n, n, n) for n in range(1, 15)))
    source = """
        def it(case, tools):
            time.sleep(0 if (HERE / "service-is-up").exists() else 9999)
            return sound(case, tools)
    """
    stopped = desk.agent(source, timeout=0.5).run(repeats=1, concurrency=4)
    assert "has not answered once" in stopped.stopped
    assert len(desk.trials()) < 12
    desk.write("service-is-up", "")
    casereplay.resume(desk.study, "it")
    assert [trial.status for trial in desk.trials()] == ["done"] * 20


@pytest.mark.slow
def test_only_a_trial_that_fills_a_new_worker_answers_for_it(desk):
    source = """
        KEPT = []

        def it(case, tools):
            KEPT.append(case.id)
            if len(KEPT) > 3 or case.id == "C5":
                raise MemoryError
            return sound(case, tools)
    """
    result = desk.agent(source).run(repeats=1)
    errors = {trial.case: trial.error for trial in desk.trials() if trial.error}
    assert errors == {"C5": "The agent's process ran out of memory (MemoryError)."}
    assert counts(result, "outcome") == (5, 0, 1)


@pytest.mark.slow
def test_a_worker_that_keeps_growing_is_replaced_between_trials(desk, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_WORKER_GROWTH", "40000000")
    source = """
        KEPT = []

        def it(case, tools):
            KEPT.append(b"x" * 20_000_000)
            time.sleep(0.15)
            sound(case, tools)
            return str(len(KEPT))
    """
    desk.agent(source).run(repeats=1)
    assert max(int(trial.reply) for trial in desk.trials()) < 6
    assert not any(trial.cut_tries for trial in desk.trials())
