"""Who is using the store, in words for someone whom that keeps waiting."""

import getpass
import os
import platform
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil


def user() -> str:
    try:
        return os.environ.get("CASEREPLAY_USER", "").strip() or getpass.getuser()
    except (KeyError, OSError, ImportError):  # in a container, the user may have no name
        return "unknown"


def this_process() -> str:
    """The most telling part comes first, since PostgreSQL keeps 63 characters."""
    return f"{user()}'s {_command(sys.argv)}, process {os.getpid()} on {platform.node()}"


def has_ended(holder: str) -> bool:
    """Of a process on another machine there is no telling."""
    found = re.search(r"process (\d{1,9}) on (.*)$", holder)
    return found is not None and found[2] == platform.node() and not psutil.pid_exists(int(found[1]))


def with_file_open(path: Path) -> list[str]:
    """The other programs on this machine that have it open, as far as this user may see."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and any(file.path == str(path) for file in process.open_files()):
                found.append(f"{process.username()}'s {process.name()}, process {process.pid} on {platform.node()}")
    return found


def _command(argv: Sequence[str]) -> str:
    """Without its arguments, which may hold a password or a customer's id."""
    program = Path(argv[0] if argv else "")
    if "casereplay" not in (program.stem, program.parent.name):
        return program.name if program.suffix else "Python"
    words = (word for before, word in pairwise(argv) if before not in ("--study", "--store") and word.isalpha())
    return f"casereplay {next(words, '')}".strip()
