"""Starting and ending workers and commands. All that differs between operating systems is here."""

import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

import psutil

_POINTERS = ("CASEREPLAY_STORE", "CASEREPLAY_PROTECT_KEY", "CASEREPLAY_KEY_PASSPHRASE", "PWD", "OLDPWD")
_ENTRY = "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); import casereplay.replay.worker as w; w.main()"
_LINEAGE = "CASEREPLAY_LINEAGE"
"""Every descendant inherits this mark, by which it is found even if it has left its process group."""


class Family:
    """A process that leads a group of its own, and all that it starts."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        stdin: int | IO[bytes],
        stderr: int | None = None,
    ) -> None:
        self._mark = f"{os.environ.get(_LINEAGE, '')}/{secrets.token_hex(8)}"
        self._older = set(psutil.pids())
        inherited = {name: value for name, value in os.environ.items() if name not in _POINTERS}
        self.head = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=folder,
            env={**inherited, **environment, _LINEAGE: self._mark},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def living(self) -> list[psutil.Process]:
        return _living(self.head.pid, self._mark, self._older)

    def kill(self) -> None:
        _kill_group(self.head.pid)
        _kill_strays(self.head.pid, self._mark, self._older)


def start_worker(folder: Path) -> Family:
    """A fresh interpreter, since a fork would inherit the answer keys."""
    paths = json.dumps([str(Path(path).resolve()) for path in sys.path])
    return Family([sys.executable, "-u", "-c", _ENTRY, paths], folder, {}, subprocess.PIPE)


def end_this_worker() -> NoReturn:
    try:
        _kill_strays(os.getpid(), os.environ[_LINEAGE], {os.getpid()})
    finally:
        _kill_group(os.getpid())
        os._exit(1)


def how_it_ended(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"


def _kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _kill_strays(group: int, mark: str, spared: Collection[int]) -> None:
    killed: set[int] = set()
    # One may start another between being found and being killed.
    while strays := _living(group, mark, {*spared, *killed}):
        for process in strays:
            killed.add(process.pid)
            with suppress(psutil.Error):
                process.kill()


def _living(group: int, mark: str, spared: Collection[int]) -> list[psutil.Process]:
    found = []
    for pid in set(psutil.pids()).difference(spared):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            in_group = sys.platform != "win32" and os.getpgid(pid) == group
            is_ours = in_group or process.environ().get(_LINEAGE, "").startswith(mark)
            if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
