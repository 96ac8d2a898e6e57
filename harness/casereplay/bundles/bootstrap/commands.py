"""Runs a bundle's commands, each round on a fresh copy of the code."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT_BYTES = 1_000_000


def play(job: dict[str, Any], home: Path, restore: Callable[[Path], None]) -> list[list[dict[str, Any]]]:
    played: list[list[dict[str, Any]]] = []
    for argv, rounds in zip(job["commands"], job["rounds"]):  # noqa: B905
        played.append([])
        for number in range(rounds):
            restore(home / "code")
            played[-1].append(_round(argv, job["seed"] + number, job["timeout"], home, home / "code" / job["folder"]))
    return played


def _round(argv: list[str], seed: int, timeout: float, home: Path, folder: Path) -> dict[str, Any]:
    files = {name: home / name for name in ("stdout", "stderr", "crash", "junit")}
    for file in files.values():
        file.unlink(missing_ok=True)
    for slot, value in (("{python}", sys.executable), ("{root}", home / "code"), ("{junit}", files["junit"])):
        argv = [word.replace(slot, str(value)) for word in argv]
    environment = {**os.environ, "CASEREPLAY_SEED": str(seed), "PYTHONHASHSEED": str(seed)}
    code, problem = None, None
    with files["stdout"].open("wb") as stdout, files["stderr"].open("wb") as stderr:
        try:
            process = subprocess.Popen(
                argv,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as fault:
            problem = f"The program {argv[0]} cannot be started: {fault.strerror}."
        else:
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(timeout)
            with suppress(OSError, AttributeError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
    texts = {name: _end_of(file) for name, file in files.items()}
    return {
        **texts,
        "objects": _objects(files["stdout"], files["stderr"]),
        "code": code,
        "problem": problem,
        "crash": json.loads(texts["crash"] or "null"),
    }


def _objects(*streams: Path) -> list[str] | None:
    """Each different line that may be an event, however much else was printed. None if they are too many to keep."""
    found: dict[bytes, None] = {}
    size = 0
    for stream in streams:
        with stream.open("rb") as lines:
            for line in (line for line in lines if line.lstrip().startswith(b"{") and line not in found):
                found[line], size = None, size + len(line)
                if size > 20 * _KEPT_BYTES:
                    return None
    return [line.decode(errors="replace") for line in found]


def _end_of(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _KEPT_BYTES * (20 if file.name == "junit" else 1)))
        return stream.read().decode(errors="replace")
