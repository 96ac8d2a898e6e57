"""Starting and ending worker processes. All that differs between operating systems is here."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_POINTERS = ("CASEREPLAY_STORE", "PWD", "OLDPWD")
_ENTRY = "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); import casereplay.replay.worker as w; w.main()"


def start_worker(folder: Path) -> "subprocess.Popen[bytes]":
    """A fresh interpreter, since a fork would inherit the answer keys. It leads a process group of its own."""
    paths = json.dumps([str(Path(path).resolve()) for path in sys.path])
    environment = {name: value for name, value in os.environ.items() if name not in _POINTERS}
    return subprocess.Popen(
        [sys.executable, "-u", "-c", _ENTRY, paths],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def kill_with_children(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def end_this_worker() -> NoReturn:
    kill_with_children(os.getpid())
    os._exit(1)


def how_it_ended(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
