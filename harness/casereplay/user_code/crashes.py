"""Describes a crash in the user's code, and reads such a description back.

A stored trial keeps a crash only as the text of its error, and a bundle recognises a failure by the exception and the
file in that text. So the wording is a stored format: the code that writes it and the code that reads it are both here.
"""

import os
import re
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

from casereplay.model.limits import SizeLimit, cut
from casereplay.privacy.secret_masks import masked

_OWN_PACKAGE = Path(__file__).parents[1]
_AGENT_RAISED = "The agent raised "
_DESCRIPTION = r"""
    (?P<exception>[\w.]+)                        # the exception's type
    .*?                                          # its message
    (?:\( (?P<file>[^()]+) ,\ line\ \d+ \))?     # the place in the user's code, if there is one
    \.
"""
"""Matches what `describe_crash` returns, and the full stop after it."""


class AgentCrash(NamedTuple):
    """An exception that a Python agent raised."""

    exception: str
    """The name of its type."""
    file: str | None
    """The name of the user's file in which it was raised."""


def describe_crash(crash: BaseException) -> str:
    """Returns a text such as `KeyError: 'id' (agent.py, line 3)`, with any secret masked."""
    last_line = "".join(traceback.format_exception_only(crash)[-1:]).strip()
    summary = masked(cut(last_line, SizeLimit.MESSAGE))
    if isinstance(crash, SyntaxError) and crash.filename:
        return f"{summary} ({Path(crash.filename).name}, line {crash.lineno})"
    user_frames = [frame for frame in traceback.extract_tb(crash.__traceback__) if is_user_file(frame.filename)]
    if not user_frames:
        return summary
    innermost = user_frames[-1]
    return f"{summary} ({Path(innermost.filename).name}, line {innermost.lineno})"


def format_agent_crash(description: str) -> str:
    """Returns the error of a trial whose agent crashed. `description` comes from `describe_crash`."""
    return f"{_AGENT_RAISED}{description}."


def parse_agent_crash(error: str | None) -> AgentCrash | None:
    """Returns the crash that a trial's error describes, or None if the error is of any other sort."""
    if error is None or not error.startswith(_AGENT_RAISED):
        return None
    match = re.fullmatch(_DESCRIPTION, error.removeprefix(_AGENT_RAISED), re.VERBOSE | re.DOTALL)
    if match is None:
        return None
    return AgentCrash(match["exception"], match["file"])


def is_user_file(file: str) -> bool:
    """Says whether a file is the user's own, and not part of Python, an installed package or casereplay."""
    not_the_users = (
        f"{sys.base_prefix}{os.sep}lib",
        f"{sys.base_prefix}{os.sep}Lib",
        "<",  # Code with no file has a name such as `<string>`.
        str(_OWN_PACKAGE),
    )
    return not file.startswith(not_the_users) and "site-packages" not in file
