"""The commands that are timed. Each starts in a fresh folder, and must give the right count of cases passed."""

import json
import shutil
import sqlite3
import subprocess
import sys
import venv
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.speed.measure import measure
from tests.bench.speed.work import CONTENDERS, agreed, write_work

CACHE = Path(__file__).parents[3] / ".peers_cache"
# Inspect AI sets no upper bound on the last, and does not start with its 1.x.
PEERS = ("pydantic-evals==2.62.0", "inspect-ai==0.3.285", "agent-client-protocol==0.12.1")
CASEREPLAY = (sys.executable, "-m", "casereplay")


@cache
def peers_python():
    python, mark = CACHE / "venv/bin/python", CACHE / "venv/peers.txt"
    if not (mark.exists() and mark.read_text().split() == list(PEERS)):
        venv.create(CACHE / "venv", with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
        mark.write_text("\n".join(PEERS))
    return python


@cache
def work(cases, tariffs=False):
    recipe = Path(__file__).with_name("work.py").read_bytes() + (CONTENDERS / "script.py").read_bytes()
    folder = CACHE / f"work-{cases}{'-tariffs' * tariffs}"
    if not ((folder / "recipe").exists() and (folder / "recipe").read_bytes() == recipe):
        shutil.rmtree(folder, ignore_errors=True)
        write_work(folder, cases, tariffs=tariffs)
        (folder / "recipe").write_bytes(recipe)
    return folder


@cache
def built(cases, tariffs=False):
    subprocess.run([*CASEREPLAY, "build"], cwd=work(cases, tariffs), check=True, stdout=subprocess.DEVNULL)
    return work(cases, tariffs)


def ours(cases, agent="quick", *options, tariffs=False):
    """The cost, and the store's bytes: all of them, and those of the copies of the unlinked table."""
    study = built(cases, tariffs)
    with TemporaryDirectory(dir=CACHE) as folder:
        store = shutil.copytree(study / ".casereplay", Path(folder, "store")) / "store.sqlite"
        command = [*CASEREPLAY, "run", agent, *options, "--json", "--study", study, "--store", store.parent]
        cost, printed = measure(command, folder, {})
        result = json.loads(printed)
        assert result["gates"]["outcome"]["passed"] == agreed(cases)
        assert result["tested"]["trials"]["done"] == 3 * cases
        with closing(sqlite3.connect(store)) as database:
            [(copies,)] = database.execute("select total(length(data)) from blobs where length(data) > 100000")
        return cost, (store.stat().st_size, copies)


def other(python, program, cases, *arguments):
    with TemporaryDirectory(dir=CACHE) as folder:
        command = [python, CONTENDERS / program, work(cases) / "cases.jsonl", *arguments]
        cost, printed = measure(command, folder, {"XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder})
    assert int(printed) == agreed(cases)
    return cost, None


def floor(cases, agent="quick"):
    return other(sys.executable, "floor.py", cases, agent)


def pydantic_evals(cases, at_once):
    return other(peers_python(), "with_pydantic_evals.py", cases, at_once)


def inspect_ai(cases):
    return other(peers_python(), "with_inspect.py", cases)


def bare(*arguments):
    return measure([sys.executable, *arguments], None, {})[0], None
