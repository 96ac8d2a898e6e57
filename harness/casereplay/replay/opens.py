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
    """A file that is about to be opened."""

    path: str
    purpose: Purpose


def _on_open(path: Any, _mode: object, flags: int) -> Iterator[FileOpen]:
    if isinstance(path, int):  # It is a descriptor that is already open.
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


def _on_sqlite_connect(database: Any) -> Iterator[FileOpen]:
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name = unquote(urlsplit(name).path)
    yield FileOpen(name, "read")


def _on_import(_module: object, native_file: str | None, *_: object) -> Iterator[FileOpen]:
    if native_file:
        yield FileOpen(native_file, "read")


def _on_link_or_rename(source: Any, *_: object) -> Iterator[FileOpen]:
    yield FileOpen(os.fsdecode(source), "mention")


def _on_system(command: Any) -> Iterator[FileOpen]:
    return _on_popen(None, ["sh", "-c", command])


def _on_exec(program: Any, arguments: Any, _environment: object) -> Iterator[FileOpen]:
    return _on_popen(program, arguments)


def _on_popen(_program: object, arguments: Any, folder: Any = None, *_: object) -> Iterator[FileOpen]:
    """Yields the files that a child process is given, since its own opens raise no event in this process."""
    if isinstance(arguments, str | bytes):  # Windows passes one command line.
        arguments = [arguments]
    words = [os.fsdecode(word) for word in arguments]
    working_folder = Path(os.fsdecode(folder or "."))
    for word in words:
        value = word.rpartition("=")[2]  # This is the whole word, or the PATH of `--option=PATH`.
        yield FileOpen(str(working_folder / value), "read")
        for mention in [word, *_PATH_IN_TEXT.findall(word)]:
            yield FileOpen(str(working_folder / mention), "mention")
    if words[1:2] == ["-c"] and Path(words[0]).name in _SHELLS:
        yield from _files_in_shell_script(" ".join(words[2:]), working_folder)


def _files_in_shell_script(script: str, working_folder: Path) -> Iterator[FileOpen]:
    for previous, word in pairwise(["", *shlex.split(script)]):
        purpose: Purpose = "append" if previous.endswith(">") else "read"
        matches = glob(word, root_dir=working_folder)  # noqa: PTH207 - Path.glob takes no absolute pattern
        for name in matches or [word]:
            yield FileOpen(str(working_folder / name), purpose)


FILES_BY_EVENT: dict[str, Callable[..., Iterable[FileOpen]]] = {
    "open": _on_open,
    "sqlite3.connect": _on_sqlite_connect,
    "import": _on_import,
    "os.link": _on_link_or_rename,
    "os.rename": _on_link_or_rename,
    "subprocess.Popen": _on_popen,
    "os.exec": _on_exec,
    "os.posix_spawn": _on_exec,
    "os.system": _on_system,
}
"""For each audit event that opens files, a function that takes the event's arguments and yields those files."""
