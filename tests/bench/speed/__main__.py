"""python -m tests.bench.speed [ROW…] [--rounds N] [--scale SHARE]"""

import argparse
import compileall
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import casereplay
from tests.bench.speed import commands
from tests.bench.speed.measure import Cost


class Row(NamedTuple):
    title: str
    command: str
    against: tuple[str, ...]
    """The quickest of these is the yardstick."""
    must: float | None = None
    aim: float | None = None


def plan(scale):
    small, medium, large = (max(100, round(cases * scale)) for cases in (300, 10_000, 100_000))
    s, m, big = (f"{3 * cases:,} trials" for cases in (small, medium, large))
    timed = {
        f"casereplay, {m}": partial(commands.ours, medium),
        f"pydantic-evals, {m}": partial(commands.pydantic_evals, medium, 0),
        f"pydantic-evals, {m}, 100 at once": partial(commands.pydantic_evals, medium, 100),
        f"floor, {m}": partial(commands.floor, medium),
        f"casereplay, {s}": partial(commands.ours, small),
        f"Inspect AI, {s}": partial(commands.inspect_ai, small),
        f"floor, {s}": partial(commands.floor, small),
        f"casereplay, {big}": partial(commands.ours, large),
        "casereplay, unlinked table": partial(commands.ours, medium, tariffs=True),
        "casereplay, unlinked table read": partial(commands.ours, medium, "looking_up", tariffs=True),
        "casereplay --help": partial(commands.bare, "-m", "casereplay", "--help"),
        "import typer, rich.console": partial(commands.bare, "-c", "import typer, rich.console"),
    }
    ours, peers = f"casereplay, {m}", (f"pydantic-evals, {m}", f"pydantic-evals, {m}, 100 at once")
    rows = {
        "many": [Row(m, ours, peers, 1, 0.5), Row(m, ours, (f"floor, {m}",))],
        "few": [
            Row(s, f"casereplay, {s}", (f"Inspect AI, {s}",), 1 / 3, 0.1),
            Row(s, f"casereplay, {s}", (f"floor, {s}",)),
        ],
        "waiting": [],
        "growth": [Row(big, f"casereplay, {big}", (ours,), 11, 10)],
        "unlinked": [
            Row(f"{m} with an unlinked table", "casereplay, unlinked table", (ours,), 1.2, 1),
            Row("the same, and one case in 100 reads it", "casereplay, unlinked table read", (ours,)),
        ],
        "help": [Row("`--help`", "casereplay --help", ("import typer, rich.console",), 1.5)],
    }
    for kind, agent in (("plain", "waiting"), ("async", "awaiting")):
        names = f"casereplay, waiting, {kind}", f"floor, waiting, {kind}"
        timed[names[0]] = partial(commands.ours, small, agent, "--concurrency", "100")
        timed[names[1]] = partial(commands.floor, small, agent)
        rows["waiting"].append(Row(f"{s} that wait a second, 100 at once, {kind}", names[0], names[1:], 1.25, 1.1))
    return timed, rows


def table(header, lines):
    print("\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines)), end="\n\n")


def ratio(title, against, found, must, aim):
    missed = ", missed" * bool(must and found > must)
    return [title, against, f"{found:.2f}{missed}", *(f"{limit:.3g}" if limit else "" for limit in (must, aim))]


def report(rows, taken, stores):
    costs = {name: Cost(*map(statistics.median, zip(*own, strict=True))) for name, own in taken.items()}
    ratios = []
    for row in (row for group in rows.values() for row in group):
        against = min(row.against, key=lambda name: costs[name].wall)
        own, theirs = costs[row.command], costs[against]
        ratios.append(ratio(row.title, against, own.wall / theirs.wall, row.must, row.aim))
        if row in rows.get("growth", ()):
            ratios.append(ratio("its peak memory", against, own.megabytes / theirs.megabytes, 1.5, 1))
        if row in rows.get("unlinked", ())[:1]:
            (size, copies), (plain, _) = stores[row.command], stores[against]
            ratios.append(ratio("its store, less one copy for each date", against, (size - copies) / plain, 1.2, 1))
    table(["work", "against", "ratio", "must reach", "aim"], ratios)
    lines = []
    for name, cost in costs.items():
        walls = [one.wall for one in taken[name]]
        spread = f"{min(walls):.2f} to {max(walls):.2f} s" if walls[1:] else "one run"
        lines.append([name, f"{cost.wall:.2f} s", spread, f"{cost.cpu:.2f} s", f"{cost.megabytes:,.0f} MB"])
    table(["command", "wall time", "range", "CPU time", "peak memory"], lines)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.speed")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(plan(1)[1])}; by default all")
    parser.add_argument("--rounds", type=int, default=1, help="the table has medians; `help` has 15 times as many")
    parser.add_argument("--scale", type=float, default=1, help="a share of the cases, for a quick look")
    given = parser.parse_args()
    timed, rows = plan(given.scale)
    if unknown := set(given.rows) - set(rows):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(rows)}")
    rows = {name: rows[name] for name in given.rows or rows}
    compileall.compile_dir(Path(casereplay.__file__).parent, quiet=1)  # as pip does for the peers
    taken, stores = {}, {}
    for _ in range(given.rounds):
        done = set()
        for group, own in rows.items():
            names = [
                name
                for name in dict.fromkeys(n for row in own for n in (row.command, *row.against))
                if name not in done
            ]
            done.update(names)
            for name in names * (15 if group == "help" else 1):
                cost, stores[name] = timed[name]()
                taken.setdefault(name, []).append(cost)
                print(f"{name}: {cost.wall:.2f} s, {cost.cpu:.2f} s of CPU", file=sys.stderr)
    report(rows, taken, stores)


main()
