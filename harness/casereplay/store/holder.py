"""Describes the process that is using the store, for the message to someone who has to wait for it."""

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

_PROCESS_AND_MACHINE = re.compile(r"process (?P<pid>\d{1,9}) on (?P<machine>.*)$")


def current_user() -> str:
    """Gives the name under which the log records this user."""
    try:
        return os.environ.get("CASEREPLAY_USER", "").strip() or getpass.getuser()
    except (KeyError, OSError, ImportError):  # In a container, the user may have no name.
        return "unknown"


def describe_this_process() -> str:
    """Names the user, the command and the process, in that order, since PostgreSQL keeps only 63 characters."""
    return f"{current_user()}'s {_name_command(sys.argv)}, process {os.getpid()} on {platform.node()}"


def has_ended(holder: str) -> bool:
    """Says whether the process in a description has ended. One on another machine is taken to be running."""
    match = _PROCESS_AND_MACHINE.search(holder)
    if match is None or match["machine"] != platform.node():
        return False
    return not psutil.pid_exists(int(match["pid"]))


def find_programs_using(path: Path) -> list[str]:
    """Describes the other programs on this machine that have the file open, as far as this user may see."""
    programs = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and any(file.path == str(path) for file in process.open_files()):
                programs.append(f"{process.username()}'s {process.name()}, process {process.pid} on {platform.node()}")
    return programs


def _name_command(argv: Sequence[str]) -> str:
    """Names the command without its arguments, which may hold a password or a customer's id."""
    program = Path(next(iter(argv), ""))
    if "casereplay" not in (program.stem, program.parent.name):
        return program.name if program.suffix else "Python"
    for previous, word in pairwise(argv):
        if word.isalpha() and previous not in ("--study", "--store"):
            return f"casereplay {word}"
    return "casereplay"
