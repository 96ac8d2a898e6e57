"""The labels that say whose a container is, and whether that process has ended. In doubt, it has not."""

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


def new_labels() -> dict[str, str]:
    return {RUN: secrets.token_hex(8), **_here(), PID: str(os.getpid()), STARTED: _started(os.getpid())}


def is_abandoned(labels: Mapping[str, str], idle_since_boot: bool) -> bool:
    """`idle_since_boot`: the thing is not running, and was made before this machine last started."""
    here = _here()
    if labels.get(HOST) != here[HOST]:
        return False
    if labels.get(BOOT) != here[BOOT]:
        # This machine before a restart, or another of the same name, whose containers would be running or new.
        return idle_since_boot
    if labels.get(NAMESPACES) != here[NAMESPACES] or not labels.get(PID, "").isdecimal():
        return False
    return _has_ended(int(labels[PID]), labels.get(STARTED, ""))


def _has_ended(pid: int, started: str) -> bool:
    # This asks by a signal, so it also finds another user's process where /proc hides it.
    if not psutil.pid_exists(pid):
        return True
    with suppress(psutil.Error, OSError):
        return _started(pid) != started or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return False


def _here() -> dict[str, str]:
    """All that must be equal for a pid and its start to mean the same to two processes."""
    boot, namespaces = "", []
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    for kind in ("pid", "time"):
        with suppress(OSError):
            namespaces.append(str(Path("/proc/self/ns", kind).readlink()))
    return {HOST: socket.gethostname(), BOOT: boot, NAMESPACES: " ".join(namespaces)}


def _started(pid: int) -> str:
    """What tells a process from a later one with the same pid."""
    if sys.platform == "linux":
        # Ticks since boot. psutil adds the time of boot, which moves when the clock is set.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    return str(psutil.Process(pid).create_time())
