"""Captures what the user's code prints, so that none of it reaches the terminal unmasked."""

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
"""This many characters beyond the limit are masked too, so that the cut never leaves the first half of a secret."""
_STDOUT = 1
_STDERR = 2
_MAX_BYTES_PER_CHARACTER = 4
_MAX_FILE_GROWTH = 10
"""The file of output is emptied when it holds this many times more than a trial could keep."""
_POLL_SECONDS = 0.1
_LEFT_OUT_NOTICE = "[Output that could be another trial's is left out. Run with --concurrency 1 to keep it.]\n"
_CURRENT_LOG: ContextVar["TrialLog | None"] = ContextVar("log", default=None)


class TrialLog:
    """Passes on one trial's output in whole lines, masked, until it reaches the limit."""

    def __init__(self, send: Callable[[str], object]) -> None:
        self._send = send
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._pending = ""
        self._characters_left = SizeLimit.OUTPUT.most
        self._is_open = True
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        with self._lock:
            if not self._is_open:
                return
            self._pending += self._decode(data)
            if len(self._pending) > self._characters_left + _MARGIN:
                with_margin = masked(self._pending[: self._characters_left + _MARGIN])
                self._cut_and_close(with_margin[:-_MARGIN])
                return
            if self._pending.rfind("-----BEGIN") > self._pending.rfind("-----END"):
                return  # A private key is recognised only as a whole.
            lines, newline, self._pending = self._pending.rpartition("\n")
            self._send_masked(lines + newline)

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                self._send_masked(self._pending)
            self._is_open = False

    def _send_masked(self, text: str) -> None:
        if not text:
            return
        text = masked(text)
        if len(text) > self._characters_left:
            self._cut_and_close(text)
        else:
            self._characters_left -= len(text)
            self._send(text)

    def _cut_and_close(self, text: str) -> None:
        limit = SizeLimit.OUTPUT
        self._is_open = False
        self._send(f"{text[: self._characters_left]}\n[Cut at {limit.amount}. {limit.variable} raises the limit.]\n")


def current_log() -> TrialLog | None:
    """Returns the log of the trial that this thread or task is running."""
    return _CURRENT_LOG.get()


class OutputCapture:
    """Takes over this process's standard output and standard error.

    What Python prints goes to the trial that printed it. Child processes and native code write to the descriptors,
    which lead to a temporary file. That output goes to the one trial that is running. If several are running, it is
    left out, because `forget` could not find one customer's words in another customer's trial.
    """

    def __init__(self) -> None:
        self._file = TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - it lasts as long as the process
        self._read_position = 0
        self._running: list[TrialLog] = []
        self._warned: set[TrialLog] = set()
        self._has_begun = False
        self._lock = threading.Lock()
        for descriptor in (_STDOUT, _STDERR):
            os.dup2(self._file.fileno(), descriptor)
        sys.stdout = _text_stream(_STDOUT)
        sys.stderr = _text_stream(_STDERR)
        threading.Thread(target=self._poll, daemon=True).start()

    @contextmanager
    def trial(self, send: Callable[[str], object]) -> Iterator[None]:
        """Passes the output of the block to `send`. The first trial also gets what was printed during the import."""
        for name, descriptor in (("stdout", _STDOUT), ("stderr", _STDERR)):
            if getattr(getattr(sys, name), "closed", True):  # An earlier trial closed it.
                setattr(sys, name, _text_stream(descriptor))
        log = TrialLog(send)
        with self._lock:
            self._drain()
            self._has_begun = True
            self._running.append(log)
        _CURRENT_LOG.set(log)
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
        """Passes output on while the trial runs, so that a trial that is killed still has it."""
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        """Gives any new output in the file to the running trial, or tells several trials that it was left out."""
        size = os.fstat(self._file.fileno()).st_size
        if size == self._read_position or not self._has_begun:
            return
        data = self._read_up_to(size)
        if len(self._running) == 1:
            self._running[0].write(data)
            return
        for log in set(self._running) - self._warned:
            self._warned.add(log)
            log.write(_LEFT_OUT_NOTICE.encode())

    def _read_up_to(self, size: int) -> bytes:
        if size < self._read_position:  # A child that opens /dev/stderr empties the file.
            self._read_position = 0
        # This many bytes of UTF-8 are sure to be past the limit.
        max_bytes = _MAX_BYTES_PER_CHARACTER * (SizeLimit.OUTPUT.most + _MARGIN + 1)
        self._file.seek(self._read_position)
        data = self._file.read(min(size - self._read_position, max_bytes))
        self._read_position = size
        if size > _MAX_FILE_GROWTH * max_bytes:  # An agent that prints without end must not fill the disk.
            self._file.truncate(0)
            self._read_position = 0
        return data


class _Stream(io.RawIOBase):
    """A standard stream that writes to the current trial's log, or to its descriptor outside any trial."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pid = os.getpid()
        self.name = "<stdout>" if descriptor == _STDOUT else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: "ReadableBuffer") -> int:
        content = bytes(data)
        log = current_log()
        if log is None or os.getpid() != self._pid:  # A fork must not write to the worker's pipe.
            return os.write(self._descriptor, content)
        log.write(content)
        return len(content)


def _text_stream(descriptor: int) -> io.TextIOWrapper:
    return io.TextIOWrapper(_Stream(descriptor), encoding="utf-8", errors="backslashreplace", write_through=True)
