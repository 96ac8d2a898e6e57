"""Scenes to find failure groups in, and SQLite's own opinion of which scenes a condition selects."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

from casereplay.model.base import compact, digest, utc_text
from casereplay.model.scene import Chunk, Scene
from casereplay.scoring.failure_groups import FailureGrouper
from casereplay.sql.database import Database
from casereplay.sql.times import clock

REQUEST = {
    "order_id": "integer", "customer": "text", "channel": "text", "amount": "money", "is_gift": "boolean",
    "due_on": "date", "message": "text",
}  # fmt: skip
TABLES = {
    "refunds": {"paid_at": "time", "paid": "money", "reason": "text"},
    "account": {"tier": "text", "refund_limit": "money", "children": "integer", "opened `on`": "date"},
}
WORDS = ["please", "could", "you", "send", "money", "back", "parcel", "late", "thanks", "Café", "it's", "unbroken"]


class Scenery:
    def __init__(self):
        self.scenes, self.tags, self.chunks = [], {}, {}

    def add(self, case, now, request, tables, tags=()):
        digests = {}
        for name, rows in tables.items():
            text = compact({"columns": TABLES[name], "rows": [list(row.values()) for row in rows]})
            digests[name] = digest(text)
            self.chunks[digests[name]] = Chunk(text)
        zone = "Pacific/Auckland"  # where today is often not UTC's
        self.scenes.append(
            Scene(id=case, now=now, timezone=zone, request=request, request_columns=REQUEST, tables=digests)
        )
        self.tags[case] = tags

    def found(self, failed, order=list):
        grouper = FailureGrouper(self.chunks.__getitem__)
        for scene in order(self.scenes):
            grouper.add(scene.id, scene.model_dump_json(), self.tags[scene.id], scene.id in failed)
        return grouper.found()

    def selected(self, *conditions):
        """For each condition, the ids of the scenes of which it is true."""
        chosen = [set() for _ in conditions]
        query = "select " + ", ".join(f"({when}) as c{n}" for n, when in enumerate(conditions))
        with closing(Database(self.scenes[0].timezone)) as database:
            for scene in self.scenes:
                database.load("request", scene.request_columns, [list(scene.request.values())])
                for name, chunk in scene.tables.items():
                    database.load(name, self.chunks[chunk].columns, self.chunks[chunk].rows)
                [row] = database.query(query, clock(scene.now, scene.timezone))
                for ids, is_true in zip(chosen, row.values(), strict=True):
                    ids.update([scene.id] if is_true else [])
        return chosen


def shop(cases):
    """An invented shop's refund requests, in which every field is independent of every other."""
    draw, scenery = random.Random(1), Scenery()
    for n in range(cases):
        now = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=draw.randrange(8_000))
        words = draw.sample(WORDS, 7) + ["BROKEN!"] * (draw.random() < 0.15)
        request = {
            "order_id": n,
            "customer": f"Customer {n // 2}",
            "channel": draw.choice(["app", "web", "shop's till", "phone", "post", None]),
            "amount": draw.randrange(100, 60_000) / 100 if draw.random() < 0.95 else None,
            "is_gift": draw.random() < 0.3,
            "due_on": f"{now + timedelta(days=draw.randint(-40, 10)):%Y-%m-%d}",
            "message": " ".join(words),
        }
        refunds = [
            {
                # Some fall on the very edge of a period, and some after the arrival.
                "paid_at": utc_text(now - timedelta(days=draw.choice([-3, 0, 7, 30, *draw.sample(range(500), 4)]))),
                "paid": draw.choice([None, 0.1, 0.2, 49.7, 100.0, 250.0]),
                "reason": draw.choice(["late", "late", "faulty", "faulty", "fraud", None]),
            }
            for _ in range(draw.randrange(5))
        ]
        account = {
            "tier": draw.choice(["gold", "silver", "plain"]),
            "refund_limit": draw.choice([300.0, 450.0, 550.0]),
            "children": draw.randrange(4),
            "opened `on`": f"{now - timedelta(days=draw.randrange(2_000)):%Y-%m-%d}",
        }
        tables = {"refunds": refunds, "account": [account] * (draw.random() < 0.97)}
        scenery.add(f"C{n:05}", now, request, tables, ["vulnerable"] * (draw.random() < 0.15))
    return scenery
