"""An invented shop, whose cases each test writes for itself."""

import csv
import io

import casereplay
from casereplay.store import casesets
from tests.support import Desk

STUDY = {
    "version": 1,
    "name": "shop",
    "timezone": "Europe/London",
    "cases": {"source": "cases.csv", "id": "id", "arrived_at": "at", "show": ["item"], "outcome": {"column": "result"}},
    "tools": {"pay": {"decides": "pay"}, "refuse": {"decides": "refuse"}},
    "agents": {"pays": {"python": "agents.py:pays"}},
    "gates": {"repeats": 1, "outcome": {"at_least": 0.5}},
}


class Shop(Desk):
    def __init__(self, folder):
        super().__init__(folder, STUDY)
        self.write("agents.py", "def pays(case, tools):\n    tools.call('pay')\n    return 'Paid.'\n")

    def export(self, rows):
        """Writes a case for each row. The ids run from C000, and all else has a default."""
        usual = {"at": "2025-03-03 09:00", "item": "kettle", "result": "pay"}
        rows = [{"id": f"C{n:03}", **usual, **row} for n, row in enumerate(rows)]
        text = io.StringIO()
        writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
        return self.write("cases.csv", text.getvalue())

    def column(self, heading, values):
        return self.export({heading: value} for value in values)

    def built(self):
        self.build()
        return list(casereplay.cases(self.study))

    def held(self):
        return {case.id for case in self.built() if case.held_back}

    def census(self):
        self.build()
        with self.study.open_store() as store:
            return casesets.caseset(store).census
