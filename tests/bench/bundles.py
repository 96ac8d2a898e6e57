"""Measures a bundle's size and its cold start on each runner, and prints the table in docs/reference/measurements.md.

python -m tests.bench.bundles [STARTS]

The bundle is of the lender example's third-change failure. Each figure is of a whole command, in a new process.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bundles.support import commit, members
from tests.containers import PYTHON_IMAGE
from tests.support import cli, example_desk


def timed(folder, status, *words):
    began = time.perf_counter()
    done = cli(
        "bundle", *words, "--json", cwd=folder, env=os.environ | {"CASEREPLAY_BUNDLES": str(folder / "registry")}
    )
    seconds = time.perf_counter() - began
    assert done.stdout and json.loads(done.stdout)["status"] == status, done.stdout + done.stderr
    return seconds, json.loads(done.stdout).get("rebuild_seconds")


def row(title, runs):
    seconds, rebuilds = zip(*runs, strict=True)
    rebuild = f"{median(rebuilds):.2f} s" if rebuilds[0] is not None else ""
    print(f"| {title} | {median(seconds):.2f} s | {min(seconds):.2f} to {max(seconds):.2f} s | {rebuild} |", flush=True)


def main(starts):
    with TemporaryDirectory() as name:
        folder = Path(name)
        desk = example_desk(folder / "study", "lender")
        commit(desk.folder)
        shutil.copytree(desk.folder, folder / "fix")
        desk.edit("agents.py", "len(changes) >= ", "len(changes) > ")
        create = ["create", "PD-0165", "second", "--study", "study", "--out"]
        print("| command | median | range | rebuild |\n| --- | --- | --- | --- |")
        row("`create`, with nothing built", [timed(folder, "READY", *create, f"{n}.zip") for n in range(starts)])
        timed(folder, "READY", *create, "image.zip", "--image", PYTHON_IMAGE)
        shutil.rmtree(desk.folder)
        container = ["--runner", "container"]
        for title, (status, *words) in {
            "`verify`": ["READY", "verify", "0.zip"],
            "`replay`, local": ["REPRODUCED", "replay", "0.zip"],
            "`replay`, container with no image": ["REPRODUCED", "replay", "0.zip", *container],
            "`replay`, container with an image": ["REPRODUCED", "replay", "image.zip", *container],
            "`prove`, local": ["PROVEN_FIX", "prove", "0.zip", "--new", "fix"],
        }.items():
            row(title, [timed(folder, status, *words) for _ in range(starts)])
        size, unpacked = (folder / "0.zip").stat().st_size, sum(map(len, members(folder / "0.zip").values()))
        print(f"\nThe bundle is {size:,} bytes, and {unpacked:,} unpacked. Each command ran {starts} times.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
