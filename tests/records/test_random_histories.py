"""Histories are drawn from few instants, close to each other, to midnight and to changes of the clocks."""

import csv
import io
import random
from datetime import datetime, timedelta

import pytest

from casereplay.records import bulk
from tests.records import oracle
from tests.support import table_desk

DAYS = {
    "Europe/London": ["2025-03-29", "2025-10-25", "2025-06-10"],
    "America/New_York": ["2025-03-08", "2025-11-01"],
    "Asia/Kolkata": ["2025-01-30"],
    "UTC": ["2024-02-28"],
}
TIMES = ["", " 00:00", " 00:01", " 00:59", " 01:00", " 01:30", " 02:30", " 04:00", " 10:30", " 10:30:01", " 10:30:59"]
TIMES += [" 10:30:00.250", " 10:31", " 10:31:01", " 10:32", " 18:30", " 23:00", " 23:59", " 23:59:59"]
COLUMNS = ["n", "key", "k", "at", "recorded", "until", "until_recorded", "filled", "filled_at"]


class History:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.zone = draw.choice(list(DAYS))
        self.first_day = datetime.fromisoformat(draw.choice(DAYS[self.zone]))
        self.table = self._table()
        self.rows = [self.row(n) for n in range(draw.randint(10, 40))]
        self.cases = [(self.stamp(range(6)), draw.choice(["a", "a", "b", ""])) for _ in range(60)]

    def stamp(self, days=range(4)):
        time = self.random.choice(TIMES)
        offset = self.random.choice(["", "", "", "Z", "+01:00", "-05:00"]) if time else ""
        return f"{self.first_day + timedelta(days=self.random.choice(days)):%Y-%m-%d}{time}{offset}"

    def span(self, written):
        zone = self.table.get("timezone", self.zone)
        return oracle.written_span(written, zone, self.table.get("precision"))

    def row(self, n, at=None, recorded=None):
        draw, at = self.random, at or self.stamp()
        until = draw.choice(["", "9999-12-31", self.stamp(), self.stamp()])
        if until and until[0] != "9" and self.span(until).start < self.span(at).start:
            until = ""
        times = [at, recorded or self.stamp(), until, draw.choice(["", self.stamp(), self.stamp()])]
        values = [n, draw.choice("pqrstuv"), draw.choice(["a", "a", "b", ""]), *times, f"late {n}" if n % 4 else ""]
        return dict(zip(COLUMNS, [*values, draw.choice(["", self.stamp(), self.stamp()])], strict=True))

    def _table(self):
        draw = self.random

        def some(options, chance):
            return {key: value for key, value in options.items() if draw.random() < chance}

        shape = draw.choice(["versions"] * 4 + ["events"] * 2 + ["static"])
        history = {"shape": shape}
        if shape == "versions":
            history |= {"key": ["key"], "valid_from": "at", "newest_first": False}
            if draw.random() < 0.7:
                history |= {"valid_to": "until"} | some({"valid_to_recorded_at": "until_recorded"}, 0.4)
        if shape == "events":
            history["at"] = "at"
        options = {"ties": "show", "link": {"k": "case.k"}, "known_at": {"filled": "filled_at"}}
        options |= {"where": draw.choice(list(oracle.WHERES)), "precision": draw.choice(["day", "minute", "second"])}
        options["timezone"] = draw.choice(list(DAYS))
        if shape != "static":
            history |= some({"recorded_at": "recorded"}, 0.4)
            options["within"] = draw.choice(["1d", "2d"])
        return {"history": history, "types": {"at": "time"}, "show": ["n", "key", "at", "filled"]} | some(options, 0.3)

    def scenes(self, folder, rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
        arrivals = [f"{arrival},{link}" for arrival, link in self.cases]
        scenes = table_desk(folder, text.getvalue(), self.table, arrivals, self.zone).scenes()
        return [scenes[str(n)] for n in range(len(arrivals))]


def first_ten_quick(seeds):
    """Leaves the first ten seeds in the quick tests, and marks the others as slow."""
    return [*seeds[:10], *(pytest.param(seed, marks=pytest.mark.slow) for seed in seeds[10:])]


@pytest.mark.parametrize("seed", first_ten_quick(range(80)))
def test_scenes_match_a_slow_reading_of_the_rules(tmp_path, seed, monkeypatch):
    if seed % 10 == 0:  # as a table of millions of rows is read
        monkeypatch.setattr(bulk, "BATCH_ROWS", 7)
    history = History(seed)
    expected = [oracle.scene(history.rows, history.table, history.zone, *case) for case in history.cases]
    scenes = history.scenes(tmp_path, history.rows)
    assert [[(row["n"], row["filled"]) for row in scene.tables["t"]] for scene in scenes] == expected
    assert any(expected)


@pytest.mark.parametrize(
    "seed", first_ten_quick([seed for seed in range(100, 135) if History(seed).table["history"]["shape"] != "static"])
)
def test_adding_or_changing_what_was_recorded_after_arrival_leaves_the_scene_the_same(tmp_path, seed):
    history = History(seed)
    before = history.scenes(tmp_path / "before", history.rows)
    cut = sorted(scene.now for scene in before)[20]
    column = "recorded" if "recorded_at" in history.table["history"] else "at"

    def later():
        while history.span(stamp := history.stamp(range(7))).start <= cut:
            pass
        return stamp

    rows = [row for row in history.rows if history.span(row[column]).start <= cut]
    for row in rows:
        if not row["filled_at"] or history.span(row["filled_at"]).start > cut:
            row |= {"filled": "rewritten", "filled_at": later()} if "known_at" in history.table else {}
    for n in range(100, 130):
        rows.insert(history.random.randint(0, len(rows)), history.row(n, **{column: later()}))
    after = history.scenes(tmp_path / "after", rows)
    assert [scene for scene in after if scene.now <= cut] == [scene for scene in before if scene.now <= cut]
    assert after != before
