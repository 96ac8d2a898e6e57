"""The `sitecustomize` module of every Python process in a cold start.

It sets the process's clock, seed and import path, refuses its network connections, and records its crash.
"""

from __future__ import annotations

import datetime
import gc
import json
import os
import random
import re
import site
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any

_LOCAL_HOSTS = ("", "localhost", "::1", "::", "0.0.0.0")
_ENETUNREACH = 101
_MAX_FRAMES = 5
_MAX_MESSAGE_LENGTH = 300


class _UnboundFunction:
    """A function that, like a built-in one, does not become a method when a class holds it.

    The `logging` module relies on that for `time.localtime`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = "time"

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _shift_time_module(shift: float) -> None:
    """Moves the clock of the `time` module by this many seconds."""
    real_time = time.time
    real_time_ns = time.time_ns
    real_strftime = time.strftime

    def default_to_shifted_time(convert: Callable[[float], Any]) -> _UnboundFunction:
        def converter(seconds: float | None = None) -> Any:
            if seconds is None:
                seconds = real_time() + shift
            return convert(seconds)

        return _UnboundFunction(converter)

    vars(time).update(
        time=_UnboundFunction(lambda: real_time() + shift),
        time_ns=_UnboundFunction(lambda: real_time_ns() + int(shift * 1e9)),
        strftime=_UnboundFunction(lambda pattern, moment=None: real_strftime(pattern, moment or time.localtime())),
        localtime=default_to_shifted_time(time.localtime),
        gmtime=default_to_shifted_time(time.gmtime),
        ctime=default_to_shifted_time(time.ctime),
    )


def _make_datetime_follow_time() -> None:
    """Makes `today`, `now` and `utcnow` read the clock of the `time` module.

    The built-in types themselves are patched, because subclasses in their place would fail other code's type checks.
    Their attributes are read-only, but the garbage collector gives access to the dictionary behind them.
    """
    utc = datetime.timezone.utc  # noqa: UP017 - Python 3.9 has no datetime.UTC
    date_attributes = gc.get_referents(vars(datetime.date))[0]
    date_attributes["today"] = classmethod(lambda cls: cls.fromtimestamp(time.time()))
    datetime_attributes = gc.get_referents(vars(datetime.datetime))[0]
    datetime_attributes["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
    datetime_attributes["utcnow"] = classmethod(lambda cls: cls.fromtimestamp(time.time(), utc).replace(tzinfo=None))


def _restrict_imports(home: str, first_paths: list[str], last_paths: list[str]) -> None:
    """Limits imports to the cold start's folder, the interpreter's own folders and those that the runner adds.

    An editable install leads back to a workspace, whose code would otherwise run in place of the bundle's.
    """
    allowed_prefixes = (home, sys.prefix, sys.base_prefix, sys.base_exec_prefix, *site.getsitepackages())
    allowed_paths = [path for path in sys.path if path.startswith(allowed_prefixes)]
    sys.path[:] = dict.fromkeys([*first_paths, *allowed_paths, *last_paths])
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in str(getattr(finder, "__module__", ""))]


def _find_outside_address(event: str, arguments: tuple[Any, ...]) -> str | None:
    """Returns the address that an audit event is about to reach, unless it is on this machine."""
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host, port = (*arguments, None)[:2]
    else:
        return None
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if not isinstance(host, str) or host in _LOCAL_HOSTS or re.fullmatch(r"127[.\d]+", host):
        return None
    if port:
        return f"{host}:{port}"
    if host == sys.modules["_socket"].gethostname():  # Libraries often look up their own host.
        return None
    return host


def _refuse_connections(log: str) -> None:
    """Refuses outside connections. It logs each one too, since the code may catch the error and carry on."""

    def audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
        address = _find_outside_address(event, arguments)
        if address is None:
            return
        with open(log, "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
            file.write(f"a connection to {address}\n")
        raise OSError(_ENETUNREACH, "A bundle's code has no network")

    sys.addaudithook(audit_hook)


def _list_frames(traceback: TracebackType | None, code_folder: str) -> list[str]:
    """Returns FILE:FUNCTION for each frame that is in the bundle's own code."""
    frames = []
    while traceback:
        code = traceback.tb_frame.f_code
        file = os.path.abspath(code.co_filename)  # noqa: PTH100
        if file.startswith(code_folder) and "<" not in file:
            relative_path = file[len(code_folder) :].replace(os.sep, "/")
            frames.append(f"{relative_path}:{code.co_name}")
        traceback = traceback.tb_next
    return frames


def _record_crashes(home: str) -> None:
    usual_hook = sys.excepthook
    code_folder = os.path.join(home, "code", "")  # noqa: PTH118

    def record(error_type: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        crash = {
            "name": error_type.__name__,
            "frames": _list_frames(traceback, code_folder)[-_MAX_FRAMES:],
            "message": str(error)[:_MAX_MESSAGE_LENGTH],
        }
        with open(os.path.join(home, "crash"), "w", encoding="ascii") as file:  # noqa: PTH118, PTH123
            json.dump(crash, file)
        usual_hook(error_type, error, traceback)

    sys.excepthook = record


if __name__ == "sitecustomize" and "CASEREPLAY_COLD_START" in os.environ:
    _settings = json.loads(os.environ["CASEREPLAY_COLD_START"])
    _shift_time_module(_settings["clock_shift"])
    _make_datetime_follow_time()
    random.seed(int(os.environ.get("CASEREPLAY_SEED", "0")))
    _restrict_imports(_settings["home"], _settings["first_paths"], _settings["last_paths"])
    _refuse_connections(os.path.join(_settings["home"], "refused"))  # noqa: PTH118
    _record_crashes(_settings["home"])
