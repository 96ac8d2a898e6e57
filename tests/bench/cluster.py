"""What a trial costs each part of a run on a cluster, from which to estimate what limits a very large one.

python -m tests.bench.cluster [CASES]

It runs that many cases and a tenth of them, and divides the differences by the difference in trials.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import casereplay
from tests.bench.speed.work import agreed, write_work
from tests.cluster.rig import Rig

REPEATS = 3
_CLIENT = """
import gc, json, os, sys, time, casereplay
gc.set_threshold(100_000)  # as the command does
marks = {}

def progress(doing, done, total):
    if doing.startswith("Replaying"):
        marks["replayed"] = time.process_time()

result = casereplay.run(casereplay.Study(sys.argv[1]), "quick", cluster=sys.argv[2], concurrency=2, progress=progress)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([result.gates["outcome"].passed, marks["replayed"], sum(os.times()[:4]), peak * 1024]))
"""


def cpu(process):
    """Its own, and that of the children that it has waited for."""
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system, times.children_user + times.children_system


def spent(rig):
    scheduler, *workers = map(cpu, rig.processes)
    return scheduler[0], *map(sum, zip(*workers, strict=True))


def measure(rig, folder, cases):
    write_work(folder, cases)
    casereplay.build(study := casereplay.Study(folder))
    size, before = study.store_file.stat().st_size, spent(rig)
    done = subprocess.run([sys.executable, "-c", _CLIENT, folder, rig.address], stdout=subprocess.PIPE, check=True)
    passed, replaying, whole, peak = json.loads(done.stdout)
    assert passed == agreed(cases)
    scheduler, workers, agents = (now - then for now, then in zip(spent(rig), before, strict=True))
    return {
        "client, replaying and saving (CPU ms)": 1000 * replaying,
        "client, scoring and reporting (CPU ms)": 1000 * (whole - replaying),
        "scheduler (CPU ms)": 1000 * scheduler,
        "Dask workers (CPU ms)": 1000 * workers,
        "agent's processes (CPU ms)": 1000 * agents,
        "client's peak memory (bytes)": peak,
        "store, trials (bytes)": study.store_file.stat().st_size - size,
        "store, case set (bytes)": size,
    }


if __name__ == "__main__":
    cases = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch) / "cluster") as rig:
        rig.workers(2)
        sizes = (10, cases // 10, cases)  # the first has the workers import casereplay
        _, few, many = (measure(rig, Path(scratch) / str(n), size) for n, size in enumerate(sizes))
    print(f"A trial, from runs of {cases // 10 * REPEATS:,} and {cases * REPEATS:,}:")
    for what in many:
        print(f"{what}: {(many[what] - few[what]) / ((cases - cases // 10) * REPEATS):,.3f}")
