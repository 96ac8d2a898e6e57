"""Catches what the user's code prints, so that none of it reaches the terminal raw."""

import codecs
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from casereplay.model.limits import SizeLimit
from casereplay.privacy.secret_masks import masked

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MARGIN = 8192
"""So many characters beyond the limit are searched too, so that the cut never leaves the first half of a secret."""
_POLL_SECONDS = 0.1
_SHARED = "[Output that could be another trial's is left out. Run with --concurrency 1 to keep it.]\n"
_CURRENT: ContextVar["TrialLog | None"] = ContextVar("log", default=None)


class TrialLog:
    """Passes on one trial's output in whole lines, masked, until it reaches the limit."""

    def __init__(self, send: Callable[[str], object]) -> None:
        self._send = send
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._pending = ""
        self._room = SizeLimit.OUTPUT.most
        self._is_open = True
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        with self._lock:
            if not self._is_open:
                return
            self._pending += self._decode(data)
            if len(self._pending) > self._room + _MARGIN:
                self._cut(masked(self._pending[: self._room + _MARGIN])[:-_MARGIN])
                return
            if self._pending.rfind("-----BEGIN") > self._pending.rfind("-----END"):
                return  # A private key is recognised only as a whole.
            lines, newline, self._pending = self._pending.rpartition("\n")
            self._pass_on(lines + newline)

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                self._pass_on(self._pending)
            self._is_open = False

    def _pass_on(self, text: str) -> None:
        if not text:
            return
        text = masked(text)
        if len(text) > self._room:
            self._cut(text)
        else:
            self._room -= len(text)
            self._send(text)

    def _cut(self, text: str) -> None:
        cap = SizeLimit.OUTPUT
        self._is_open = False
        self._send(f"{text[: self._room]}\n[Cut at {cap.amount}. {cap.variable} raises the limit.]\n")


def current_log() -> TrialLog | None:
    """Gives the log of the trial that this thread or task is running."""
    return _CURRENT.get()


class Capture:
    """Takes over this process's standard output and standard error.

    What Python prints goes to the trial that printed it. Child processes and native code write to the descriptors,
    which lead to a file with no name. That output goes to the one trial that is running. If several are, it is left
    out, since one customer's words in another customer's trial would be out of the reach of `forget`.
    """

    def __init__(self) -> None:
        self._file = TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - it lasts as long as the process
        self._read_to = 0
        self._running: list[TrialLog] = []
        self._warned: set[TrialLog] = set()
        self._has_begun = False
        self._lock = threading.Lock()
        for descriptor in (1, 2):
            os.dup2(self._file.fileno(), descriptor)
        sys.stdout = _text_stream(1)
        sys.stderr = _text_stream(2)
        threading.Thread(target=self._poll, daemon=True).start()

    @contextmanager
    def trial(self, send: Callable[[str], object]) -> Iterator[None]:
        """The first trial also gets what the agent printed as it was imported."""
        for name, descriptor in (("stdout", 1), ("stderr", 2)):
            if getattr(getattr(sys, name), "closed", True):  # by an earlier trial
                setattr(sys, name, _text_stream(descriptor))
        log = TrialLog(send)
        with self._lock:
            self._drain()
            self._has_begun = True
            self._running.append(log)
        _CURRENT.set(log)
        try:
            yield
        finally:
            if not getattr(sys.stdout, "closed", True):
                sys.stdout.flush()
            with self._lock:
                self._drain()
                self._running.remove(log)
                self._warned.discard(log)
            log.close()

    def _poll(self) -> None:
        """Hands output on while the trial runs, so that a trial that is killed still has it."""
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        size = os.fstat(self._file.fileno()).st_size
        if size == self._read_to or not self._has_begun:
            return
        if size < self._read_to:  # a child that opens /dev/stderr empties the file
            self._read_to = 0
        most = 4 * (SizeLimit.OUTPUT.most + _MARGIN + 1)  # so many bytes of UTF-8 are sure to be past the limit
        self._file.seek(self._read_to)
        data = self._file.read(min(size - self._read_to, most))
        self._read_to = size
        if size > 10 * most:  # an agent that prints without end must not fill the disk
            self._file.truncate(0)
            self._read_to = 0
        if len(self._running) == 1:
            self._running[0].write(data)
            return
        for log in set(self._running) - self._warned:
            self._warned.add(log)
            log.write(_SHARED.encode())


class _Stream(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._process = os.getpid()
        self.name = "<stdout>" if descriptor == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: "ReadableBuffer") -> int:
        content = bytes(data)
        log = current_log()
        if log is None or os.getpid() != self._process:  # a fork must not write to the worker's pipe
            return os.write(self._descriptor, content)
        log.write(content)
        return len(content)


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    return io.TextIOWrapper(_Stream(descriptor), encoding="utf-8", errors="backslashreplace", write_through=True)
