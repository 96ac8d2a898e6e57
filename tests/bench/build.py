"""Times whole `casereplay build` commands on invented records, beside a bare polars as-of join of the same files.

python -m tests.bench.build                 the table in docs/reference/measurements.md
python -m tests.bench.build STUDY_FOLDER    that study alone
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROWS_FOR_A_CASE = 100
POLICY_ROWS, POLICY_DATES = 100_000, 10
LINK = {"account": "case.account"}
VERSIONS = {"shape": "versions", "key": ["account"], "valid_from": "valid_from"}
TABLES = {
    "versions": {"history": {"source": "history.csv", "history": VERSIONS | {"valid_to": "valid_to"}, "link": LINK}},
    "events": {
        "history": {
            "source": "history.csv",
            "history": {"shape": "events", "at": "valid_from"},
            "link": LINK,
            "hide": ["valid_to"],
        }
    },
}
TABLES["unlinked"] = TABLES["versions"] | {"policy": {"source": "policy.csv", "history": VERSIONS | {"key": ["code"]}}}
JOIN = """
import sys
import polars as pl

def read(name, time, *others):
    times = pl.col(time, *others).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False)
    return pl.read_csv(f"{sys.argv[1]}/{name}").with_columns(times).sort(time)

cases, history = read("cases.csv", "arrived"), read("history.csv", "valid_from", "valid_to")
joined = cases.join_asof(history, left_on="arrived", right_on="valid_from", by="account", check_sortedness=False)
assert joined["balance"].count() > 0.9 * cases.height
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def invent(folder, cases):
    """As many accounts as cases. Their changes fall at random seconds of five years, and the file is in that order."""
    import numpy as np
    import polars as pl

    draw = np.random.default_rng(9)

    def times(rows, first, last):
        ends = (np.datetime64(day, "s").astype(int) for day in (first, last))
        return pl.from_epoch(pl.Series(np.sort(draw.integers(*ends, rows))))

    def one_of(rows, *texts):
        return pl.Series(texts).gather(draw.integers(0, len(texts), rows))

    def ids(letter, numbers):
        return letter + pl.Series(numbers).cast(pl.String).str.zfill(7)

    def write(name, **columns):
        pl.DataFrame(columns).write_csv(folder / name, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)

    folder.mkdir()
    write(
        "cases.csv",
        id=ids("C", np.arange(cases)),
        account=ids("A", draw.integers(0, cases, cases)),
        arrived=times(cases, "2024-01-01", "2025-01-01"),
        message=one_of(cases, "Please refund the fee.", "I was charged twice.", "Why is there a late fee?"),
        asked=pl.Series(draw.integers(100, 20_000, cases) / 100),
        result=one_of(cases, "pay", "refuse", "escalate"),
    )
    rows = cases * ROWS_FOR_A_CASE
    accounts, starts = ids("A", draw.integers(0, cases, rows)), times(rows, "2021-01-01", "2026-01-01")
    write(
        "history.csv",
        account=accounts,
        valid_from=starts,
        valid_to=pl.DataFrame({"a": accounts, "s": starts}).select(pl.col("s").shift(-1).over("a")).to_series(),
        balance=pl.Series(draw.integers(0, 5_000_000, rows) / 100),
        arrears=pl.Series(draw.integers(0, 4, rows)),
        status=one_of(rows, "current", "late", "on hold"),
    )
    # Every code from before the first case, and then a new fee for a hundredth of them on each date.
    changed = POLICY_ROWS // 100
    dates = ["2023-01-01"] * POLICY_ROWS + [f"2024-{n + 2:02}-01" for n in range(POLICY_DATES) for _ in range(changed)]
    write(
        "policy.csv",
        code=ids("P", np.arange(len(dates)) % POLICY_ROWS),
        valid_from=pl.Series(dates),
        fee=pl.Series(draw.integers(0, 10_000, len(dates)) / 100),
    )
    shown = {"show": ["account", "message", "asked"], "outcome": {"column": "result"}}
    study = {"version": 1, "name": "invented", "timezone": "Europe/London"}
    study["cases"] = {"source": "cases.csv", "id": "id", "arrived_at": "arrived", **shown}
    for name, tables in TABLES.items():
        (folder / f"{name}.yaml").write_text(json.dumps(study | {"tables": tables}), encoding="utf-8")


def cost_of(*arguments):
    """From the start of the interpreter to its exit."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"This failed: {process.args}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def build(study, store):
    return cost_of("-m", "casereplay", "build", "--study", study, "--store", store)


def stored(store):
    """The megabytes of a store, and how many of its blobs are large enough to be a copy of the unlinked table."""
    file = Path(store, "store.sqlite")
    with closing(sqlite3.connect(file)) as database:
        [(copies,)] = database.execute("select count(*) from blobs where length(data) > 100000")
    return file.stat().st_size / 1e6, copies


def show(costs):
    print("| command | wall time, s | range | CPU time, s | peak memory, MB |\n| --- | --- | --- | --- | --- |")
    for name, rounds in costs.items():
        walls, cpus, peaks = zip(*rounds, strict=True)
        spread = f"{min(walls):.1f} to {max(walls):.1f}"
        print(f"| {name} | {median(walls):.1f} | {spread} | {median(cpus):.1f} | {max(peaks):,.0f} |")
    print()


def compare(words, ours, other):
    wall, cpu = (median(cost[n] for cost in ours) / median(cost[n] for cost in other) for n in (0, 1))
    print(f"{words}: {wall:.1f} times the wall time, {cpu:.1f} times the CPU time")


def time_a_study(study, rounds):
    costs = defaultdict(list)
    for _ in range(rounds):
        with TemporaryDirectory() as store:
            costs["`build`"].append(build(study, store))
            costs["`build`, nothing changed"].append(build(study, store))
    show(costs)


def time_invented(scratch, cases, rounds):
    small, large = (f"{n:,} cases" for n in (cases // 10, cases))
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as other:
        list(other.map(invent, [scratch / small, scratch / large], [cases // 10, cases]))
    costs, stores = defaultdict(list), {}
    for _ in range(rounds):
        for size, names in ((small, TABLES), (large, ("versions", "events"))):
            costs[f"{size}: the bare join"].append(cost_of("-c", JOIN, scratch / size))
            for name in names:
                with TemporaryDirectory(dir=scratch) as store:
                    costs[f"{size}: `{name}`"].append(build(scratch / size / f"{name}.yaml", store))
                    stores[size, name] = stored(store)
                    if name == "versions":
                        costs[f"{size}: nothing changed"].append(build(scratch / size / f"{name}.yaml", store))
    show(costs)
    for name in ("versions", "events"):
        compare(f"{name}, {large} against {small}", costs[f"{large}: `{name}`"], costs[f"{small}: `{name}`"])
        compare(f"{name}, {large} against the join", costs[f"{large}: `{name}`"], costs[f"{large}: the bare join"])
    compare("with the unlinked table against without", costs[f"{small}: `unlinked`"], costs[f"{small}: `versions`"])
    (without, _), (added, copies) = stores[small, "versions"], stores[small, "unlinked"]
    print(f"Its {POLICY_DATES + 1} states are stored as {copies} copies: {added:.1f} MB against {without:.1f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", nargs="?")
    parser.add_argument("--cases", type=int, default=100_000, help="of the larger size")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if given.study:
        return time_a_study(given.study, given.rounds)
    with TemporaryDirectory() as scratch:
        return time_invented(Path(scratch), given.cases, given.rounds)


if __name__ == "__main__":
    main()
