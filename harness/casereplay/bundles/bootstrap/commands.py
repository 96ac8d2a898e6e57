"""Runs a bundle's commands, giving each round a fresh copy of the code."""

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

_MAX_OUTPUT_BYTES = 1_000_000
_MAX_JUNIT_BYTES = 20_000_000
_MAX_EVENT_BYTES = 20_000_000


def run_commands(job: dict[str, Any], home: Path, restore_code: Callable[[], None]) -> list[list[dict[str, Any]]]:
    """Returns the result of each round of each command."""
    results_by_command = []
    for argv, round_count in zip(job["commands"], job["rounds"]):  # noqa: B905 - Python 3.9 has no `strict`
        results = []
        for number in range(round_count):
            restore_code()
            results.append(_run_round(argv, job, home, seed=job["seed"] + number))
        results_by_command.append(results)
    return results_by_command


def _run_round(argv: list[str], job: dict[str, Any], home: Path, seed: int) -> dict[str, Any]:
    """Runs a command once, and returns the fields of a `CommandResult`."""
    for name in ("stdout", "stderr", "crash", "junit"):
        (home / name).unlink(missing_ok=True)
    argv = _fill_placeholders(argv, home)
    exit_code = None
    problem = None
    with (home / "stdout").open("wb") as stdout, (home / "stderr").open("wb") as stderr:
        try:
            process = subprocess.Popen(
                argv,
                cwd=home / "code" / job["folder"],
                env={**os.environ, "CASEREPLAY_SEED": str(seed), "PYTHONHASHSEED": str(seed)},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            problem = f"The program {argv[0]} cannot be started: {error.strerror}."
        else:
            exit_code = _wait_then_kill(process, job["timeout"])
    return {
        "stdout": _read_end(home / "stdout", _MAX_OUTPUT_BYTES),
        "stderr": _read_end(home / "stderr", _MAX_OUTPUT_BYTES),
        "junit": _read_end(home / "junit", _MAX_JUNIT_BYTES),
        "objects": _read_event_lines(home / "stdout", home / "stderr"),
        "code": exit_code,
        "problem": problem,
        "crash": json.loads(_read_end(home / "crash", _MAX_OUTPUT_BYTES) or "null"),
    }


def _fill_placeholders(argv: list[str], home: Path) -> list[str]:
    values = {"{python}": sys.executable, "{root}": str(home / "code"), "{junit}": str(home / "junit")}
    for placeholder, value in values.items():
        argv = [word.replace(placeholder, value) for word in argv]
    return argv


def _wait_then_kill(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Returns the exit code, or None at the time-out. Either way, it kills all that the process started."""
    exit_code = None
    with suppress(subprocess.TimeoutExpired):
        exit_code = process.wait(timeout)
    with suppress(OSError, AttributeError):  # Windows has no killpg.
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    return exit_code


def _read_event_lines(*files: Path) -> list[str] | None:
    """Returns each distinct line that may be a JSON event, or None if there are too many to keep.

    The whole of each file is read, so an event is seen however much else was printed.
    """
    distinct_lines: dict[bytes, None] = {}
    size = 0
    for file in files:
        with file.open("rb") as lines:
            for line in lines:
                if not line.lstrip().startswith(b"{") or line in distinct_lines:
                    continue
                distinct_lines[line] = None
                size += len(line)
                if size > _MAX_EVENT_BYTES:
                    return None
    return [line.decode(errors="replace") for line in distinct_lines]


def _read_end(file: Path, max_bytes: int) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - max_bytes))
        return stream.read().decode(errors="replace")
