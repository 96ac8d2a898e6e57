"""The labels that say which process owns a container, and the test of whether that process has ended.

Where the test cannot be sure, it says that the process is still running.
"""

import os
import secrets
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

RUN = "casereplay.run"
HOST = "casereplay.host"
BOOT = "casereplay.boot"
NAMESPACES = "casereplay.namespaces"
PID = "casereplay.pid"
STARTED = "casereplay.started"

_START_TIME_FIELD = 19
"""The position of a process's start time in /proc/PID/stat, counted from the field after its name."""


def new_labels() -> dict[str, str]:
    """Returns the labels for the containers and volumes of a new run that this process leads."""
    pid = os.getpid()
    return {RUN: secrets.token_hex(8), **_machine_labels(), PID: str(pid), STARTED: _start_time(pid)}


def is_abandoned(labels: Mapping[str, str], *, idle_since_boot: bool) -> bool:
    """Says whether the process that made a container or a volume has ended.

    `idle_since_boot` says that the thing is not running, and was made before this machine last started.
    """
    machine = _machine_labels()
    if labels.get(HOST) != machine[HOST]:
        return False
    if labels.get(BOOT) != machine[BOOT]:
        # It is from this machine before a restart, or from another machine with the same name. The other machine's
        # containers would be running, or new.
        return idle_since_boot
    if labels.get(NAMESPACES) != machine[NAMESPACES] or not labels.get(PID, "").isdecimal():
        return False
    return _has_ended(int(labels[PID]), labels.get(STARTED, ""))


def _has_ended(pid: int, start_time: str) -> bool:
    # This asks by sending a signal, so it also finds another user's process where /proc hides it.
    if not psutil.pid_exists(pid):
        return True
    with suppress(psutil.Error, OSError):
        is_another_process = _start_time(pid) != start_time
        return is_another_process or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return False


def _machine_labels() -> dict[str, str]:
    """Returns all that must be equal for a pid and a start time to mean the same to two processes."""
    boot_id = ""
    with suppress(OSError):
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    namespaces = []
    for kind in ("pid", "time"):
        with suppress(OSError):
            namespaces.append(str(Path("/proc/self/ns", kind).readlink()))
    return {HOST: socket.gethostname(), BOOT: boot_id, NAMESPACES: " ".join(namespaces)}


def _start_time(pid: int) -> str:
    """Returns when a process started, which tells it from a later one with the same pid."""
    if sys.platform == "linux":
        # This is in ticks since boot. psutil would add the time of boot, which moves when the clock is set.
        fields_after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return fields_after_name[_START_TIME_FIELD].decode()
    return str(psutil.Process(pid).create_time())
