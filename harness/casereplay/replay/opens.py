"""Works out which files one of Python's audit events is about to open."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from importlib.util import source_from_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias
from urllib.parse import unquote, urlsplit

Purpose: TypeAlias = Literal["read", "append", "replace", "mention"]
"""A file is mentioned if its name is part of a longer text that a child process is given, such as a script."""

_SHELLS = ("sh", "bash", "dash", "zsh")
_NEVER_READ_BACK = (".log", ".lock")
"""Libraries often open such a file for both reading and writing, and then only write to it."""
_PATH_IN_TEXT = re.compile(r"""[^\s'"`=,;|&<>()@]+""")
"""A run of characters between the spaces, quotes and punctuation that surround a path in a script or an option."""


class FileOpen(NamedTuple):
    """One file that is about to be opened."""

    path: str
    purpose: Purpose


def _opened(path: Any, _mode: object, flags: int) -> Iterator[FileOpen]:
    if isinstance(path, int):
        return
    name = os.fsdecode(path)
    if flags & os.O_TRUNC:
        yield FileOpen(name, "replace")
    elif flags & os.O_WRONLY or (flags & os.O_RDWR and name.endswith(_NEVER_READ_BACK)):
        yield FileOpen(name, "append")
    elif name.endswith(".pyc") and "__pycache__" in name:
        # An import that finds a compiled copy never opens the source.
        yield FileOpen(source_from_cache(name), "read")
    else:
        yield FileOpen(name, "read")


def _connected(database: Any) -> Iterator[FileOpen]:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name = unquote(urlsplit(name).path)
    yield FileOpen(name, "read")


def _imported(_module: object, native_file: str | None, *_: object) -> Iterator[FileOpen]:
    if native_file:
        yield FileOpen(native_file, "read")


def _given_another_name(source: Any, *_: object) -> Iterator[FileOpen]:
    yield FileOpen(os.fsdecode(source), "mention")


def _run_by_shell(command: Any) -> Iterator[FileOpen]:
    return _started(None, ["sh", "-c", command])


def _executed(program: Any, arguments: Any, _environment: object) -> Iterator[FileOpen]:
    return _started(program, arguments)


def _started(_program: object, arguments: Any, folder: Any = None, *_: object) -> Iterator[FileOpen]:
    if isinstance(arguments, str | bytes):  # Windows passes one command line
        arguments = [arguments]
    words = [os.fsdecode(word) for word in arguments]
    base = Path(os.fsdecode(folder or "."))
    for word in words:
        yield FileOpen(str(base / word.rpartition("=")[2]), "read")
        yield from (FileOpen(str(base / part), "mention") for part in [word, *_PATH_IN_TEXT.findall(word)])
    if words[1:2] == ["-c"] and Path(words[0]).name in _SHELLS:
        for before, word in pairwise(["", *shlex.split(" ".join(words[2:]))]):
            purpose: Purpose = "append" if before.endswith(">") else "read"
            matches = glob(word, root_dir=base) or [word]  # noqa: PTH207 - Path.glob takes no absolute pattern
            yield from (FileOpen(str(base / match), purpose) for match in matches)


OPENINGS: dict[str, Callable[..., Iterable[FileOpen]]] = {
    "open": _opened,
    "sqlite3.connect": _connected,
    "import": _imported,
    "os.link": _given_another_name,
    "os.rename": _given_another_name,
    "subprocess.Popen": _started,
    "os.exec": _executed,
    "os.posix_spawn": _executed,
    "os.system": _run_by_shell,
}
"""For each audit event, a function of its arguments."""
