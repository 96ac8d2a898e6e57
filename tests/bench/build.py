"""Times a whole first `casereplay build` beside polars reading the case source as text.

python -m tests.bench.build STUDY_FOLDER
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import casereplay

ROUNDS = 7


def build_once(folder):
    """Seconds and peak megabytes, from the start of the interpreter to its exit."""
    with TemporaryDirectory() as store:
        began = time.perf_counter()
        command = [sys.executable, "-m", "casereplay", "build", "--study", folder, "--store", store]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("The build failed.")
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def read_once(source):
    began = time.perf_counter()
    pl.read_csv(source, infer_schema=False)
    return time.perf_counter() - began


def main(folder):
    source = Path(folder, casereplay.Study(folder).load().settings.cases.source)
    rounds = [(read_once(source), *build_once(folder)) for _ in range(ROUNDS)]
    reads, builds, peaks = zip(*rounds, strict=True)
    for name, times in (("read_csv", reads), ("build", builds)):
        print(f"{name}: median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")
    print(f"ratio of medians: {statistics.median(builds) / statistics.median(reads):.1f}")
    print(f"peak memory of build: {max(peaks):.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] and sys.argv[1] else sys.exit("Name a study: make bench STUDY=FOLDER"))
