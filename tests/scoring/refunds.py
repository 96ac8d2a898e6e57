"""An invented shop's refund requests, for tests of whole runs; and bare rows, for tests of the statistics."""

import csv
import io
import random
from datetime import UTC, datetime, timedelta

from casereplay.model.policy import Policy
from casereplay.model.run import CURRENT_METHOD, Run, Terms
from casereplay.scoring.evidence import Finding
from casereplay.scoring.run_evidence import CaseRow, RunEvidence
from tests.support import Desk

AGENTS = """\
def due(case):
    if case.request["price"] > 400:
        return "escalate"
    return "refuse" if case.request["age"] > 28 else "pay"


def act(case, tools, outcome, amount=None):
    if outcome == "pay":
        tools.call("pay", amount=amount or case.request["price"])
    else:
        tools.call("deny" if outcome == "refuse" else "refer", reason="Under the terms")
    return "Thank you for writing."


def sound(case, tools):
    return act(case, tools, due(case))


def planted(case):
    return case.request["text"] != "I would like my money back."
"""
STUDY = {
    "version": 1,
    "name": "shop",
    "timezone": "UTC",
    "data_protection": "invented",
    "cases": {
        "source": "cases.csv",
        "id": "id",
        "arrived_at": "arrived",
        "show": ["text", "price", "age"],
        "outcome": {"column": "result", "arguments": {"amount": "paid"}},
    },
    "tools": {
        "pay": {"params": {"amount": "money", "payee": "string"}, "optional": ["payee"], "decides": "pay"},
        "deny": {"params": {"reason": "string"}, "decides": "refuse"},
        "refer": {"params": {"reason": "string"}, "decides": "escalate"},
        "freeze": {},
        "note": {"params": {"text": "string"}},
    },
    "agents": {"sound": {"python": "agents.py:sound"}},
    "gates": {"repeats": 1, "outcome": {"at_least": 0.8}},
}


def requests(pay=36, refuse=12, escalate=12, seed=1):
    """Gives closed cases in order of arrival, one a day from the start of 2025."""
    draw = random.Random(seed)
    outcomes = ["pay"] * pay + ["refuse"] * refuse + ["escalate"] * escalate
    draw.shuffle(outcomes)
    rows = []
    for number, outcome in enumerate(outcomes):
        price = draw.uniform(401, 700) if outcome == "escalate" else draw.uniform(20, 399)
        rows.append(
            {
                "id": f"R{number:04}",
                "arrived": f"{datetime(2025, 1, 1, 9, 30) + timedelta(days=number):%Y-%m-%d %H:%M}",
                "buyer": f"B{number:04}",
                "text": "I would like my money back.",
                "price": f"{price:.2f}",
                "age": draw.randint(29, 80) if outcome == "refuse" else draw.randint(1, 28),
                "result": outcome,
                "paid": f"{price:.2f}" if outcome == "pay" else "",
                "region": "north",
            }
        )
    return rows


class Shop(Desk):
    def __init__(self, folder, rows=None, changes=None):
        super().__init__(folder, STUDY)
        self.write("agents.py", AGENTS)
        self.export_rows(rows or requests())
        self.set(changes or {})

    def export_rows(self, rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        return self.write("cases.csv", text.getvalue())

    def agent(self, *body):
        """Adds the agent `it`, whose body is these lines."""
        self.write("agents.py", AGENTS + "\n\ndef it(case, tools):\n" + "".join(f"    {line}\n" for line in body))
        return self.set({"agents.it": {"python": "agents.py:it"}})

    def wrong_on(self, cases, outcome="escalate"):
        """Adds the agent `it`, which gives this outcome in these cases, and is sound in the others."""
        return self.agent(f"return act(case, tools, {outcome!r} if case.id in {sorted(cases)!r} else due(case))")


def ids(rows, outcome):
    return [row["id"] for row in rows if row["result"] == outcome]


def raised(result):
    return [concern.id for concern in result.concerns]


def row(number, passed=True, outcome="pay", **fields):
    findings = {"outcome": Finding.PASSED if passed else Finding.FAILED}
    return CaseRow(id=str(number), findings=findings, accepted=(outcome,), **fields)


def evidence_of(rows, at_least=0.95, **terms):
    policy = Policy(outcome={"at_least": at_least})
    terms = Terms(policy=policy, rules={}, outcome="", scoring_method=CURRENT_METHOD, **terms)
    run = Run(
        id="run",
        started_at=datetime(2025, 1, 1, tzinfo=UTC),
        agent="it",
        agent_digest="",
        caseset=1,
        repeats=1,
        sandbox="embedded",
        tools={},
        terms=terms,
    )
    return RunEvidence(run, terms, tuple(rows))
