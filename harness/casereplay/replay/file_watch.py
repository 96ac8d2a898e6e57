"""Watches the files that a Python agent opens in its worker.

Python tells an audit hook of each open beforehand, so a private file is refused, and no later trial can have its
content. An open by a native library is only seen afterwards, so it spoils every later trial of the worker as well.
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
from casereplay.replay.opens import OPENINGS, FileOpen
from casereplay.replay.study_files import StudyFiles

_THREAD_OWNER = "_casereplay_owner"
_MOST_REPEATED = 20
"""Each trial repeats this many of the unpinned files that its worker had read before, and may have cached."""


@dataclass(eq=False)
class OpenedFiles:
    """What one trial, or the import of the agent, has opened. It is complete once that has ended."""

    private_file: str | None = None
    """The first private file, with what it is."""
    unpinned_files: tuple[str, ...] = ()


_NOT_THE_AGENT = OpenedFiles()
"""The owner of what the study's tools and the watch itself open."""
_OWNER: ContextVar[OpenedFiles | None] = ContextVar("owner", default=None)


class FileWatch:
    """It takes each open in the worker to be the agent's, unless one of the study's Python tools made it."""

    def __init__(self, files: StudyFiles | None) -> None:
        """With no `files`, nothing is watched. An audit hook stays until its process ends."""
        self._files = files
        self._lock = threading.RLock()
        self._running: set[OpenedFiles] = set()
        self._running_tools = 0
        self._refused_between_trials: str | None = None
        self._opened_natively: str | None = None
        self._unpinned: dict[str, None] = {}
        self._unreported: list[str] = []
        self._native = NativeOpens()
        self._has_begun = False
        if files:
            self._native.watch(files.private_paths())
            self._install()

    @contextmanager
    def trial(self) -> Iterator[OpenedFiles]:
        """One trial runs inside this block."""
        if self._files and not self._has_begun:
            self._has_begun = True
            self._native.watch(self._files.private_paths())  # a study's first run has made its store by now
        reads = OpenedFiles()
        with self.agent(reads):
            yield reads
        if self._unpinned:
            with self._lock:
                reads.unpinned_files = tuple(sorted({*self._unreported, *islice(self._unpinned, _MOST_REPEATED)}))
                self._unreported = []

    @contextmanager
    def tool(self) -> Iterator[None]:
        """A Python tool is imported or called inside this block, and may open anything."""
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
    def agent(self, reads: OpenedFiles) -> Iterator[None]:
        """The agent's code runs inside this block. The unpinned files that it reads are left for `trial` to report."""
        token = _OWNER.set(reads)
        with self._lock:
            self._running.add(reads)
        try:
            yield
        finally:
            _OWNER.reset(token)
            with self._lock:
                self._running.remove(reads)
                self._collect_native_opens()
                reads.private_file = reads.private_file or self._refused_between_trials or self._opened_natively
                self._refused_between_trials = None

    def _collect_native_opens(self) -> None:
        # Linux does not say which thread opened a file, so while a tool runs the open may be the tool's.
        if not self._running_tools and (names := self._native.take()):
            self._opened_natively = self._opened_natively or f"{names[0]}, one of the study's private files"

    def _install(self) -> None:
        # Python calls this very often, and calls a plain function faster than a method.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in OPENINGS:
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
                for opening in OPENINGS[event](*arguments):
                    private_file = private_file or self._examine(opening)
        finally:
            _OWNER.reset(token)
        if private_file:
            self._blame(owner, private_file)
            raise PermissionError(f"casereplay does not let an agent open {private_file}")

    def _examine(self, opening: FileOpen) -> str | None:
        """Describes the file if it is private, and notes it if it is unpinned."""
        assert self._files is not None
        with suppress(OSError, ValueError):  # such as a text that is too long to be a path
            real_path = self._files.locate(opening.path)
            if private_file := self._files.describe_private(real_path):
                return private_file
            if opening.purpose == "read" and (copy := self._files.describe_copy(real_path)):
                return copy
            if opening.purpose == "replace":
                self._files.note_replaced(real_path)
            elif opening.purpose == "append":
                self._files.is_older_than_run(real_path)
            elif opening.purpose == "read" and (name := self._files.unpinned_name(opening.path, real_path)):
                self._note_unpinned(name)
        return None

    def _note_unpinned(self, name: str) -> None:
        if name.endswith(".py") and _is_quoting_source():
            return
        with self._lock:
            if name not in self._unpinned:
                self._unpinned[name] = None
                self._unreported.append(name)

    def _blame(self, owner: OpenedFiles | None, private_file: str) -> None:
        with self._lock:
            # A thread or a task that has outlived its trial may be working for any trial that is running.
            culprits = [owner] if owner and owner in self._running else list(self._running)
            for reads in culprits:
                reads.private_file = reads.private_file or private_file
            if not culprits:
                self._refused_between_trials = private_file


def _current_owner() -> OpenedFiles | None:
    return _OWNER.get() or getattr(threading.current_thread(), _THREAD_OWNER, None)


def _pass_owners_to_threads() -> None:
    """A new thread does not inherit context variables, and Python 3.11 raises no audit event when one starts."""
    start = threading.Thread.start

    def start_with_owner(self: threading.Thread) -> None:
        setattr(self, _THREAD_OWNER, _current_owner())
        start(self)

    threading.Thread.start = start_with_owner  # type: ignore[method-assign]


def _is_quoting_source() -> bool:
    """Whether this open is for a line of a traceback or a warning, which may be of a tool's file."""
    return any(frame.f_globals.get("__name__") == "linecache" for frame, _ in traceback.walk_stack(None))
