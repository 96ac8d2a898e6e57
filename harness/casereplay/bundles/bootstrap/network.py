"""Moves this process, and all that it starts, to a network with nothing but a loopback of its own."""

from __future__ import annotations

import os
import socket
import struct
import sys
from pathlib import Path

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41


def shut() -> str | None:
    """Says why it could not. It must be called before any thread is started."""
    if sys.platform != "linux":
        return "only Linux has network namespaces"
    # Some systems grant the namespace and then no rights in it, and there is no way back. So a child goes first.
    if not (child := os.fork()):
        try:
            _enter()
        except OSError as fault:
            os._exit(fault.errno or 1)
        except ImportError:
            os._exit(1)
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        return f"this user may not make a network namespace ({os.strerror(abs(code))})"
    _enter()
    return None


def _enter() -> None:
    import ctypes
    import fcntl

    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK):
        if libc.unshare(_NEW_USER | _NEW_NETWORK):
            raise OSError(ctypes.get_errno(), "unshare")
        for file, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", file).write_text(text, encoding="ascii")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
