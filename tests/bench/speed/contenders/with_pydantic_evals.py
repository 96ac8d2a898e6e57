"""The same work in pydantic-evals: an async task, so that it needs no thread, and no progress bar."""

import sys

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from script import REPEATS, cases, over_lists


async def task(case):
    return over_lists(case)


given = [Case(name=case["id"], inputs=case, expected_output=case["expected"]) for case in cases(sys.argv[1])]
dataset = Dataset(name="refunds", cases=given, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(task, repeat=REPEATS, progress=False, max_concurrency=int(sys.argv[2]) or None)
print(sum(one.assertions["EqualsExpected"].value for one in report.cases) // REPEATS)
