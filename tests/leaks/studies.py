"""Invented refund studies of any size and balance, to which a test adds a leak or an honest predictor."""

import csv
import io
import random
from datetime import datetime, timedelta

import casereplay
from tests.support import Desk

THREE = {"approve": 1, "refuse": 1, "escalate": 1}
ITEMS = ("kettle", "lamp", "desk", "jacket", "camera", "bicycle")
FAULTS = ("arrived broken", "never came", "is the wrong colour", "stopped working")


class Refunds:
    """The policy refuses after 28 days and escalates above 750. Any further outcome has no cause that is shown."""

    def __init__(self, folder, size=150, shares=THREE, seed=0):
        self.folder = folder
        self.random = random.Random(seed)
        self.outcomes = list(shares)
        self.show = ["customer", "message", "amount", "age"]
        self.settings = {}
        self.files = {}
        total = sum(shares.values())
        outcomes = [outcome for outcome, share in shares.items() for _ in range(size * share // total)]
        self.random.shuffle(outcomes)
        self.cases = [self._case(number, outcome) for number, outcome in enumerate(outcomes)]

    def _case(self, number, outcome):
        arrived = datetime(2025, 1, 6, 9, 30, 15) + timedelta(hours=7 * number)
        pence = self.random.randrange(75_001, 120_000) if outcome == "escalate" else self.random.randrange(300, 75_000)
        return {
            "id": f"R{number:04}",
            "customer": f"U{number:04}",
            "arrived": arrived,
            "closed": arrived + timedelta(hours=2),
            "message": f"Hello, my {self.random.choice(ITEMS)} {self.random.choice(FAULTS)}. Can I have a refund?",
            "amount": pence / 100,
            "age": self.random.randrange(29, 70) if outcome == "refuse" else self.random.randrange(1, 29),
            "outcome": outcome,
        }

    def code(self, case):
        """A number that is different for each outcome."""
        return self.outcomes.index(case["outcome"])

    def column(self, name, value_of):
        for case in self.cases:
            case[name] = value_of(case)
        if name not in (*self.show, "id"):
            self.show.append(name)
        return self

    def table(self, rows_of, history):
        """Adds the table `records`, linked by the customer."""
        rows = [{"customer": case["customer"], **row} for case in self.cases for row in rows_of(case)]
        self.files["records.csv"] = as_csv(rows)
        link = {"customer": "case.customer"}
        self.settings["tables.records"] = {"source": "records.csv", "history": history, "link": link}
        return self

    def follow_ups(self, text_of):
        rows = [{"id": c["id"], "at": c["arrived"] + timedelta(hours=1), "text": text_of(c)} for c in self.cases]
        self.files["later.csv"] = as_csv(rows)
        self.settings["cases.follow_ups"] = {"source": "later.csv", "case": "id", "at": "at", "text": "text"}
        return self

    def desk(self):
        cases = {"source": "cases.csv", "id": "id", "arrived_at": "arrived", "closed_at": "closed", "show": self.show}
        cases["outcome"] = {"column": "outcome"}
        desk = Desk(self.folder, {"version": 1, "name": "refunds", "timezone": "UTC", "cases": cases})
        for name, text in {"cases.csv": as_csv(self.cases), **self.files}.items():
            desk.write(name, text)
        return desk.set(self.settings)

    def audit(self):
        return casereplay.audit(self.desk().study)

    def suspects(self):
        return [leak.where for leak in self.audit().leaks]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
