"""Asks Linux which files this process has opened. That covers native libraries, which raise no audit event.

It uses fanotify, because that says which process opened a file, so an editor or a backup is never taken for the agent.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

# These are from <linux/fanotify.h>. Linux 5.13 and later allow all of them to an ordinary user.
_FAN_CLOEXEC = 0x1
_FAN_NONBLOCK = 0x2
_FAN_REPORT_DFID_NAME = 0xC00
_FAN_MARK_ADD = 0x1
_FAN_OPEN = 0x20
_AT_FDCWD = -100
_READ_BYTES = 65_536

_EVENT_HEADER = struct.Struct("=I16xi")
"""Reads `event_len` and `pid` from a `fanotify_event_metadata`."""
_FOLDER_RECORD = struct.Struct("=12xI4x")
"""Reads `handle_bytes` from the record that follows. The folder's handle comes next, and then the file's name."""


class NativeOpens:
    """Reports which of the watched files this process has opened.

    It sees nothing on other systems, or where fanotify is not allowed, as in a container with default settings.
    """

    def __init__(self) -> None:
        self._queue = -1

    @property
    def is_watching(self) -> bool:
        return self._queue >= 0

    def watch(self, paths: Iterable[str]) -> None:
        """Adds files to those that are watched. A file that does not exist is skipped."""
        if sys.platform != "linux":
            return
        libc = ctypes.CDLL(None)
        if not self.is_watching:
            self._queue = libc.fanotify_init(_FAN_CLOEXEC | _FAN_NONBLOCK | _FAN_REPORT_DFID_NAME, os.O_RDONLY)
        if self.is_watching:
            for path in paths:
                libc.fanotify_mark(self._queue, _FAN_MARK_ADD, ctypes.c_uint64(_FAN_OPEN), _AT_FDCWD, os.fsencode(path))

    def take(self) -> list[str]:
        """Returns the bare names of the watched files that this process has opened since the last call."""
        names: list[str] = []
        with suppress(OSError):  # Reading an empty queue raises this.
            while self.is_watching:
                names += _names_opened_by_this_process(os.read(self._queue, _READ_BYTES))
        return names


def _names_opened_by_this_process(events: bytes) -> Iterator[str]:
    start = 0
    while start < len(events):
        length, pid = _EVENT_HEADER.unpack_from(events, start)
        record = events[start + _EVENT_HEADER.size : start + length]
        if pid == os.getpid() and record:
            (handle_size,) = _FOLDER_RECORD.unpack_from(record)
            name = record[_FOLDER_RECORD.size + handle_size :].partition(b"\0")[0]
            yield os.fsdecode(name)
        start += length
