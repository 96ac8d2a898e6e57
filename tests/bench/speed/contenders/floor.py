"""The floor: a bare loop on one core that gives each trial a private SQLite database, and saves its result."""

import json
import sqlite3
import sys
import time

from script import AT_ONCE, REPEATS, cases, handle

SQL = {
    "get_account": "select * from accounts where account = :account",
    "recent_payments": "select * from payments where account = :account order by paid_on desc limit :most",
    "get_notes": "select * from notes where account = :account",
    "refund": "update accounts set refunds = refunds + 1 where account = :account",
}


def trial(case):
    database, calls = sqlite3.connect(":memory:"), []
    database.row_factory = sqlite3.Row
    for name, rows in case["tables"].items():
        database.execute(f"create table {name} ({', '.join(rows[0])})")
        slots = ",".join("?" * len(rows[0]))
        database.executemany(f"insert into {name} values ({slots})", [tuple(row.values()) for row in rows])

    def call(tool, **given):
        result = [dict(row) for row in database.execute(SQL[tool], given)] if tool in SQL else None
        calls.append([tool, given, result])
        return result

    reply = handle(case["request"], call)
    database.close()
    return case["id"], calls[-1][0] == case["expected"], json.dumps([reply, calls])


def on_threads(trials):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(AT_ONCE) as threads:
        yield from threads.map(lambda case: time.sleep(1) or trial(case), trials)


def on_tasks(trials):
    import asyncio

    async def lane():
        return [await asyncio.sleep(1) or trial(case) for case in trials]

    async def lanes():
        return await asyncio.gather(*(lane() for _ in range(AT_ONCE)))

    return [result for results in asyncio.run(lanes()) for result in results]


def main(path, agent):
    trials = (case for case in cases(path) for _ in range(REPEATS))
    results = {"quick": lambda trials: map(trial, trials), "waiting": on_threads, "awaiting": on_tasks}[agent](trials)
    with sqlite3.connect("results.sqlite") as saved:
        saved.execute("create table trials (id, passed, body)")
        saved.executemany("insert into trials values (?, ?, ?)", results)
    print(saved.execute("select sum(passed) from trials").fetchone()[0] // REPEATS)


main(*sys.argv[1:])
