"""The same work in Inspect AI: a solver that calls no model, with its display, live log and control server off."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from script import AT_ONCE, REPEATS, cases, over_lists

CASES = {case["id"]: case for case in cases(sys.argv[1])}  # as a sample's metadata, each scene would be logged


@solver
def scripted():
    async def solve(state, generate):
        state.output.completion = over_lists(CASES[state.sample_id])
        return state

    return solve


samples = [Sample(case["request"]["message"], target=case["expected"], id=name) for name, case in CASES.items()]
[log] = eval(
    Task(dataset=samples, solver=scripted(), scorer=includes(), epochs=REPEATS),
    model=None,
    display="none",
    log_realtime=False,
    score_display=False,
    ctl_server=False,
    log_header_only=True,
    log_buffer=len(samples) * REPEATS,
    max_samples=AT_ONCE,
    log_dir="logs",
)
print(round(log.results.scores[0].metrics["accuracy"].value * len(samples)))
