"""Watches the files that a Python agent opens in its worker.

Python tells an audit hook of each open before it happens. So a private file is refused, and no later trial can have its
content. An open by a native library is seen only afterwards, so it makes every later trial of the worker an error too.
"""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any

from casereplay.replay.native_opens import NativeOpens
from casereplay.replay.opens import FILES_BY_EVENT, FileOpen
from casereplay.replay.study_files import StudyFiles

_THREAD_OWNER = "_casereplay_owner"
_MAX_REPEATED_FILES = 20
"""Each trial also reports up to this many unpinned files that its worker read earlier, and may have cached."""


@dataclass(eq=False)
class OpenedFiles:
    """The files that one trial, or the import of the agent, has opened. This is complete once that has ended."""

    private_file: str | None = None
    """The name and the description of the first private file."""
    unpinned_files: tuple[str, ...] = ()


_NOT_THE_AGENT = OpenedFiles()
"""The owner of what the study's tools and the watch itself open."""
_OWNER: ContextVar[OpenedFiles | None] = ContextVar("owner", default=None)


class FileWatch:
    """Checks each file that the worker opens. An open counts as the agent's, unless a Python tool made it."""

    def __init__(self, files: StudyFiles | None) -> None:
        """Watches until the process ends, since an audit hook cannot be removed. With None, it does nothing."""
        self._files = files
        self._lock = threading.RLock()
        self._running: set[OpenedFiles] = set()
        self._running_tools = 0
        self._refused_between_trials: str | None = None
        self._opened_natively: str | None = None
        self._unpinned: dict[str, None] = {}
        """The unpinned files that the worker has read, as a set that keeps its order."""
        self._unreported: list[str] = []
        self._native = NativeOpens()
        self._has_begun = False
        if files:
            self._native.watch(files.private_paths())
            self._install_audit_hook()

    @contextmanager
    def trial(self) -> Iterator[OpenedFiles]:
        """Yields the record of what the trial inside this block opens."""
        if self._files and not self._has_begun:
            self._has_begun = True
            self._native.watch(self._files.private_paths())  # A study's first run has made its store by now.
        opened = OpenedFiles()
        with self.agent(opened):
            yield opened
        if self._unpinned:
            with self._lock:
                read_earlier = islice(self._unpinned, _MAX_REPEATED_FILES)
                opened.unpinned_files = tuple(sorted({*self._unreported, *read_earlier}))
                self._unreported = []

    @contextmanager
    def tool(self) -> Iterator[None]:
        """Lets the Python tool that is imported or called inside this block open any file."""
        with self._lock:
            self._collect_native_opens()
            self._running_tools += 1
        token = _OWNER.set(_NOT_THE_AGENT)
        try:
            yield
        finally:
            _OWNER.reset(token)
            with self._lock:
                self._native.take()
                self._running_tools -= 1

    @contextmanager
    def agent(self, opened: OpenedFiles) -> Iterator[None]:
        """Notes any private file that the agent opens inside this block. `trial` reports the unpinned files."""
        token = _OWNER.set(opened)
        with self._lock:
            self._running.add(opened)
        try:
            yield
        finally:
            _OWNER.reset(token)
            with self._lock:
                self._running.remove(opened)
                self._collect_native_opens()
                opened.private_file = opened.private_file or self._refused_between_trials or self._opened_natively
                self._refused_between_trials = None

    def _collect_native_opens(self) -> None:
        # Linux does not say which thread opened a file, so while a tool runs the open may be the tool's.
        if self._running_tools:
            return
        names = self._native.take()
        if names and not self._opened_natively:
            self._opened_natively = f"{names[0]}, one of the study's private files"

    def _install_audit_hook(self) -> None:
        # Python calls this very often, and calls a plain function faster than a method.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in FILES_BY_EVENT:
                self._on_open(event, arguments)

        sys.addaudithook(hook)
        _pass_owners_to_threads()

    def _on_open(self, event: str, arguments: tuple[Any, ...]) -> None:
        owner = _current_owner()
        if owner is _NOT_THE_AGENT:
            return
        private_file = None
        token = _OWNER.set(_NOT_THE_AGENT)
        try:
            # Arguments that make no sense are for the real call to report.
            with suppress(TypeError, ValueError):
                for opening in FILES_BY_EVENT[event](*arguments):
                    private_file = private_file or self._examine(opening)
        finally:
            _OWNER.reset(token)
        if private_file:
            self._record_private_open(owner, private_file)
            raise PermissionError(f"casereplay does not let an agent open {private_file}")

    def _examine(self, opening: FileOpen) -> str | None:
        """Describes the file if it is private, and notes it if it is unpinned."""
        assert self._files is not None
        with suppress(OSError, ValueError):  # A text may be too long to be a path.
            real_path = self._files.resolve(opening.path)
            if private_file := self._files.describe_private(real_path):
                return private_file
            if opening.purpose == "read":
                if copy := self._files.describe_copy(real_path):
                    return copy
                if name := self._files.unpinned_name(opening.path, real_path):
                    self._note_unpinned(name)
            elif opening.purpose == "replace":
                self._files.note_replaced(real_path)
            elif opening.purpose == "append":
                self._files.is_older_than_run(real_path)  # This keeps the file's age from before the write.
        return None

    def _note_unpinned(self, name: str) -> None:
        if name.endswith(".py") and _is_quoting_source():
            return
        with self._lock:
            if name not in self._unpinned:
                self._unpinned[name] = None
                self._unreported.append(name)

    def _record_private_open(self, owner: OpenedFiles | None, private_file: str) -> None:
        with self._lock:
            # A thread or a task that has outlived its trial may be working for any trial that is running.
            responsible = list(self._running)
            if owner and owner in self._running:
                responsible = [owner]
            for opened in responsible:
                opened.private_file = opened.private_file or private_file
            if not responsible:
                self._refused_between_trials = private_file


def _current_owner() -> OpenedFiles | None:
    return _OWNER.get() or getattr(threading.current_thread(), _THREAD_OWNER, None)


def _pass_owners_to_threads() -> None:
    """Wraps `Thread.start`, so that a new thread has the same owner as the code that starts it.

    A thread does not inherit context variables, and Python 3.11 raises no audit event when one starts.
    """
    start = threading.Thread.start

    def start_with_owner(self: threading.Thread) -> None:
        setattr(self, _THREAD_OWNER, _current_owner())
        start(self)

    threading.Thread.start = start_with_owner  # type: ignore[method-assign]


def _is_quoting_source() -> bool:
    """Says whether Python is opening the file to quote a line in a traceback or a warning, perhaps of a tool."""
    return any(frame.f_globals.get("__name__") == "linecache" for frame, _ in traceback.walk_stack(None))
