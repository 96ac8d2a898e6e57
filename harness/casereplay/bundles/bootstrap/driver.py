"""The main program of a cold start. It shuts off the network, restores the files and surroundings, and runs the job.

It is given the job as JSON, and prints its report as one line of JSON. All other output goes to standard error.
"""

from __future__ import annotations

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from . import commands, network, standins

_HERE = Path(__file__).parent
_INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "CASEREPLAY_LINEAGE")
_OWNER_MAY_READ = 0o400


def main(job: dict[str, Any], home: Path) -> None:
    """Runs one job in the empty folder `home`."""
    report_stream = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    why_network_open = None
    if job["isolate"]:
        why_network_open = network.shut_off()
    sys.path[:0] = job["first_paths"]
    sys.path += job["last_paths"]
    os.chdir(home)
    for name in ("tools", "rules", "code"):
        _restore_files(job["trees"].get(name, {}), home / name, job["folder"])
    server = standins.StandInServer(job["services"], job["proxies"])
    _set_surroundings(job, home, server)

    report = _run_task(job, home)
    report["why_network_open"] = why_network_open
    report["unmatched"] = [*server.unmatched, *_read_refused_connections(home)]
    report["exchanges"] = server.exchanges
    # Each cold start has a different folder, so its path is removed to keep reports comparable.
    home_in_json = json.dumps(str(home) + os.sep)[1:-1]
    report_stream.write(json.dumps(report).replace(home_in_json, "") + "\n")
    report_stream.flush()


def _run_task(job: dict[str, Any], home: Path) -> dict[str, Any]:
    """Judges trials, runs an agent or runs commands. Only the first two need casereplay to be importable."""
    folder = job["folder"]
    if job["task"] == "judge":
        from casereplay.bundles.trial_judge import judge_with_python_rules

        return judge_with_python_rules(job, home / "rules" / folder)

    report = {"probe": _run_probe(job["imports"])}
    report["ready_at"] = time.time()
    if job["task"] == "agent":
        from casereplay.bundles.agent_run import run_agent

        report.update(run_agent(job, home / "code" / folder, home / "tools" / folder))
    else:
        restore_code = partial(_restore_files, job["trees"]["code"], home / "code", folder)
        report["rounds"] = commands.run_commands(job, home, restore_code)
    return report


def _restore_files(tree: dict[str, tuple[str, int]], root: Path, working_folder: str) -> None:
    shutil.rmtree(root, ignore_errors=True)
    (root / working_folder).mkdir(parents=True, exist_ok=True)
    for name, (encoded_data, mode) in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(encoded_data))
        path.chmod(mode | _OWNER_MAY_READ)


def _set_surroundings(job: dict[str, Any], home: Path, server: standins.StandInServer) -> None:
    """Replaces the environment, so that each child process has the bundle's clock, zone, locale and seed."""
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if os.environ.get(name)}
    bundled = {name: value.replace("{root}", str(home / "code")) for name, value in job["environment"].items()}
    for name in ("shim", "home", "tmp"):
        (home / name).mkdir()
    shutil.copy(_HERE / "shim.py", home / "shim" / "sitecustomize.py")
    zone = job["zone"]
    if job["zone_file"]:  # An image may have no time zone database.
        (home / "zone").write_bytes(base64.b64decode(job["zone_file"]))
        zone = f":{home / 'zone'}"
    shim_settings = {
        "home": str(home),
        "clock_shift": job["clock"] - time.time(),
        "first_paths": job["first_paths"],
        "last_paths": job["last_paths"],
    }
    os.environ.clear()
    os.environ.update(inherited | bundled | server.environment())
    os.environ.update(
        PATH=_join_paths(bundled.get("PATH"), str(Path(sys.executable).parent), inherited.get("PATH")),
        PYTHONPATH=_join_paths(str(home / "shim"), bundled.get("PYTHONPATH")),
        PYTHONHASHSEED=str(job["seed"]),
        PYTHONDONTWRITEBYTECODE="1",
        HOME=str(home / "home"),
        TMPDIR=str(home / "tmp"),
        TZ=zone,
        LC_ALL=job["locale"],
        CASEREPLAY_SEED=str(job["seed"]),
        CASEREPLAY_COLD_START=json.dumps(shim_settings),
    )
    tempfile.tempdir = str(home / "tmp")


def _join_paths(*paths: str | None) -> str:
    return os.pathsep.join(filter(None, paths))


def _run_probe(imports: list[str] | None) -> Any:
    """Runs the probe in a new process, which sees the same surroundings as the bundle's code will."""
    source = (_HERE / "probe.py").read_text(encoding="utf-8")
    process = subprocess.run([sys.executable, "-c", source, json.dumps(imports)], stdout=subprocess.PIPE, check=True)
    return json.loads(process.stdout)


def _read_refused_connections(home: Path) -> list[str]:
    """Returns the connections that the shim refused in any process."""
    log = home / "refused"
    if not log.exists():
        return []
    return log.read_text(encoding="utf-8").splitlines()
