"""Moves this process, and all that it starts, into a network namespace that has only its own loopback interface."""

from __future__ import annotations

import os
import socket
import struct
import sys
from pathlib import Path

# These have the names and values of Linux's own constants.
_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1
_IFF_RUNNING = 0x40


def shut_off() -> str | None:
    """Shuts off the network, or returns why that is impossible. It must be called before any thread is started."""
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    error_number = _try_in_child()
    if error_number:
        return f"this user may not make a network namespace ({os.strerror(abs(error_number))})"
    _enter_namespace()
    return None


def _try_in_child() -> int:
    """Returns 0 if a child process can enter a namespace, and otherwise the error's number.

    Some systems grant the namespace but no rights in it, and a process cannot leave it again.
    """
    child = os.fork()
    if child == 0:
        try:
            _enter_namespace()
        except OSError as error:
            os._exit(error.errno or 1)
        except ImportError:
            os._exit(1)
        os._exit(0)
    _, status = os.waitpid(child, 0)
    return os.waitstatus_to_exitcode(status)


def _enter_namespace() -> None:
    import ctypes
    import fcntl

    libc = ctypes.CDLL(None, use_errno=True)
    user = os.geteuid()
    group = os.getegid()
    if libc.unshare(_CLONE_NEWNET) != 0:
        # An ordinary user needs a user namespace too, and keeps the same ids in it.
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        Path("/proc/self/setgroups").write_text("deny", encoding="ascii")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1", encoding="ascii")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1", encoding="ascii")
    start_loopback = struct.pack("16sH22x", b"lo", _IFF_UP | _IFF_RUNNING)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, start_loopback)
