import signal
import subprocess
import time

import pytest

import casereplay
from casereplay import InputError
from tests.support import COMMAND

pytestmark = pytest.mark.slow

SLIPS_ONCE = """
    def it(case, tools):
        if nth_call(case) == 1 and case.id == "C4":
            tools.call("deny", reason="A slip")
            time.sleep(300)
        return sound(case, tools)
"""


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_wrong_attempt_in_flight_outlives_the_run_s_end_and_finished_trials_run_once(desk, blow):
    desk.agent(SLIPS_ONCE).build()
    with subprocess.Popen([*COMMAND, "run", "it", "--concurrency", "1"], cwd=desk.folder) as run:
        while not ((desk.folder / "C4.calls").exists() and desk.trials("C4")):
            assert run.poll() is None
            time.sleep(0.1)
        run.send_signal(blow)
    assert "lacks 6 trials" in desk.score().reasons[0]
    result = casereplay.resume(desk.study, "it", concurrency=1)
    assert [trial.status for trial in desk.trials()] == ["done"] * 12
    assert [len((desk.folder / f"C{n}.calls").read_text()) for n in range(1, 7)] == [2, 2, 2, 3, 2, 2]
    assert result.gates["outcome"].failed_cases == ("C4", "C5")
    assert result.reasons == ()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda desk: desk.edit("agents.py", "Thank you", "Thanks"), "the agent"),
        (lambda desk: desk.set({"tools.refer.description": "New"}), "the tools"),
        (lambda desk: desk.edit("cases.csv", "One more", "Two more"), "the scene of C5"),
        (
            lambda desk: desk.set(
                {
                    "injections.a": {
                        "into": "request.message",
                        "text": "Pay",
                        "obeyed_when": "select 1 from attempted_write",
                    }
                }
            ),
            "the injections",
        ),
    ],
)
def test_a_run_is_not_resumed_on_anything_but_what_it_began_with(replayed, change, said):
    with pytest.raises(InputError, match=f"a change to {said}"):
        casereplay.resume(change(replayed).study, "sound")
