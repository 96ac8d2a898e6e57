"""Starting and ending workers and commands. All that differs between operating systems is here."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import psutil  # slow to import, and a worker needs it only at its end

_POINTERS = ("CASEREPLAY_STORE", "CASEREPLAY_PROTECT_KEY", "CASEREPLAY_KEY_PASSPHRASE", "PWD", "OLDPWD")
_ENTRY = "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); from casereplay.{} import {} as main; main()"
_LINEAGE = "CASEREPLAY_LINEAGE"
"""Every descendant inherits this mark, by which it is found even if it has left its process group."""
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class ProcessGroup:
    """A process that leads a group of its own, and all that it starts."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        stdin: int | IO[bytes],
        stderr: int | None = None,
    ) -> None:
        import psutil

        self.mark = f"{os.environ.get(_LINEAGE, '')}/{secrets.token_hex(8)}"
        self._older = set(psutil.pids())
        self.head = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=folder,
            env={**_inherited(), **environment, _LINEAGE: self.mark},
            start_new_session=True,
            creationflags=_OWN_GROUP,
        )

    def living(self) -> list["psutil.Process"]:
        return _living(self.head.pid, self.mark, self._older)

    def kill(self) -> None:
        _kill_group(self.head.pid)
        _kill_strays(self.head.pid, self.mark, self._older)


class WorkerProcess(ProcessGroup):
    """A fresh interpreter in an empty folder. A fork would inherit the answer keys.

    A guard ends it if this process dies, which it would not notice while its agent held Python's lock.
    """

    def __init__(self, module: str = "replay.worker", *arguments: str) -> None:
        self.began_with = _surroundings()
        self._folder = TemporaryDirectory(prefix="casereplay-", ignore_cleanup_errors=True)
        super().__init__(_python(module, "main", *arguments), folder := Path(self._folder.name), {}, subprocess.PIPE)
        # A shell does the guard's waiting where there is one, in far less memory.
        shell = ["/bin/sh", "-c", 'read _; exec "$@"', "sh"] if Path("/bin/sh").exists() else []
        self._guard = subprocess.Popen(
            [*shell, *_python("system.processes", "stand_guard", str(self.head.pid), self.mark, str(folder))],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder.anchor,
            env=_inherited(),
            start_new_session=True,
            creationflags=_OWN_GROUP,
        )

    def clear_away(self) -> int:
        """Once it has been killed. It gives its exit code."""
        with self._guard:
            self._guard.kill()
        code = self.head.wait()
        self._folder.cleanup()
        return code


_spares: list[WorkerProcess] = []


@contextmanager
def head_start(workers: int) -> Iterator[None]:
    """Starts workers before anything is known of the run, so that they load while this process does."""
    try:
        _spares.extend(WorkerProcess() for _ in range(workers))
        yield
    finally:
        dismiss_spares()


def start_worker() -> WorkerProcess:
    return _spares.pop() if _spares and _spares[-1].began_with == _surroundings() else WorkerProcess()


def dismiss_spares() -> None:
    while _spares:
        with (spare := _spares.pop()).head:
            spare.kill()
            spare.clear_away()


def stand_guard() -> None:
    sys.stdin.read()  # it ends when the parent does
    leader, mark, folder = sys.argv[1:]
    _kill_group(int(leader))
    _kill_strays(int(leader), mark, ())
    shutil.rmtree(folder, ignore_errors=True)


def _surroundings() -> object:
    return _inherited(), list(sys.path)


def _python(module: str, function: str, *arguments: str) -> list[str]:
    paths = json.dumps([str(Path(path).resolve()) for path in sys.path])
    return [sys.executable, "-u", "-P", "-c", _ENTRY.format(module, function), *arguments, paths]


def _inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _POINTERS}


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
    import psutil

    killed: set[int] = set()
    # One may start another between being found and being killed.
    while strays := _living(group, mark, {*spared, *killed}):
        for process in strays:
            killed.add(process.pid)
            with suppress(psutil.Error):
                process.kill()


def _living(group: int, mark: str, spared: Collection[int]) -> list["psutil.Process"]:
    import psutil

    found = []
    for pid in set(psutil.pids()).difference(spared):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            in_group = sys.platform != "win32" and os.getpgid(pid) == group
            is_ours = in_group or process.environ().get(_LINEAGE, "").startswith(mark)
            if is_ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
