"""One cold start, from the inside: shuts off the network, restores the files, sets the surroundings, and plays.

It is given a job as JSON, and prints one line of JSON. All else that is printed goes to standard error.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from . import commands, network, standins

_HERE = Path(__file__).parent
_FROM_THE_RUNNER = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "CASEREPLAY_LINEAGE")


def main(job: dict[str, Any], home: Path) -> None:
    out = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    open_because = network.shut() if job["isolate"] else None
    sys.path[:0] = job["first"]
    sys.path += job["lent"]
    os.chdir(home)
    for name in ("tools", "rules", "code"):
        restore(job["trees"].get(name, {}), home / name, job["folder"])
    server = standins.Server(job["services"], job["proxies"])
    _set_surroundings(job, home, server)
    report: dict[str, Any] = {"open_because": open_because}
    if job["task"] == "judge":
        from casereplay.bundles.trial_judge import judge_in_cell

        report["verdicts"] = judge_in_cell(job, home / "rules" / job["folder"])
    else:
        report["probe"] = _probe(job["imports"])
        report["ready_at"] = time.time()
        if job["task"] == "agent":
            from casereplay.bundles.agent_run import play

            report |= play(job, home / "code" / job["folder"], home / "tools" / job["folder"])
        else:
            report["rounds"] = commands.play(job, home, partial(restore, job["trees"]["code"], folder=job["folder"]))
    refused = home / "refused"
    tried = refused.read_text(encoding="utf-8").splitlines() if refused.exists() else []
    report |= {"unmatched": [*server.unmatched, *tried], "exchanges": server.exchanges}
    # No two cold starts have the same folder.
    out.write(json.dumps(report).replace(json.dumps(str(home) + os.sep)[1:-1], "") + "\n")
    out.flush()


def restore(tree: dict[str, tuple[str, int]], top: Path, folder: str) -> None:
    shutil.rmtree(top, ignore_errors=True)
    (top / folder).mkdir(parents=True, exist_ok=True)
    for name, (data, mode) in tree.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(base64.b64decode(data))
        (top / name).chmod(mode | 0o400)


def _set_surroundings(job: dict[str, Any], home: Path, server: standins.Server) -> None:
    """For the processes that this one starts."""
    kept = {name: os.environ[name] for name in _FROM_THE_RUNNER if os.environ.get(name)}
    given = {name: value.replace("{root}", str(home / "code")) for name, value in job["environment"].items()}
    for name in ("shim", "home", "tmp"):
        (home / name).mkdir()
    shutil.copy(_HERE / "shim.py", home / "shim" / "sitecustomize.py")
    zone = job["zone"]
    if job["zone_file"]:  # an image may have no zones of its own
        (home / "zone").write_bytes(base64.b64decode(job["zone_file"]))
        zone = f":{home / 'zone'}"
    shim = {"home": str(home), "shift": job["clock"] - time.time(), "first": job["first"], "lent": job["lent"]}
    os.environ.clear()
    os.environ.update(kept | given | server.environment())
    os.environ.update(
        PATH=os.pathsep.join(filter(None, [given.get("PATH"), str(Path(sys.executable).parent), kept.get("PATH")])),
        PYTHONPATH=os.pathsep.join(filter(None, [str(home / "shim"), given.get("PYTHONPATH")])),
        PYTHONHASHSEED=str(job["seed"]),
        PYTHONDONTWRITEBYTECODE="1",
        HOME=str(home / "home"),
        TMPDIR=str(home / "tmp"),
        TZ=zone,
        LC_ALL=job["locale"],
        CASEREPLAY_SEED=str(job["seed"]),
        CASEREPLAY_CELL=json.dumps(shim),
    )
    sys.modules["tempfile"].tempdir = str(home / "tmp")  # type: ignore[attr-defined]


def _probe(imports: list[str] | None) -> Any:
    source = (_HERE / "probe.py").read_text(encoding="utf-8")
    return json.loads(
        subprocess.run([sys.executable, "-c", source, json.dumps(imports)], stdout=subprocess.PIPE, check=True).stdout
    )
