"""The `sitecustomize` of every Python process in a cold start: its clock, seed, imports, network and crashes."""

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

_OWN = (None, "", "localhost", "::1", "::", "0.0.0.0")


def _set_clock(shift: float) -> None:
    real, real_ns, real_format = time.time, time.time_ns, time.strftime

    def shifted(usual: Callable[[float], Any]) -> Callable[..., Any]:
        return _Plain(lambda at=None: usual(real() + shift if at is None else at))

    vars(time).update(
        time=_Plain(lambda: real() + shift),
        time_ns=_Plain(lambda: real_ns() + int(shift * 1e9)),
        strftime=_Plain(lambda form, at=None: real_format(form, at or time.localtime())),
        **{name: shifted(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
    )
    # In the types themselves: a subclass in their place would fail other code's checks of type.
    utc = datetime.timezone.utc  # noqa: UP017
    gc.get_referents(vars(datetime.date))[0]["today"] = classmethod(lambda cls: cls.fromtimestamp(time.time()))
    gc.get_referents(vars(datetime.datetime))[0].update(
        now=classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz)),
        utcnow=classmethod(lambda cls: cls.fromtimestamp(time.time(), utc).replace(tzinfo=None)),
    )


class _Plain:
    """Like a built-in function, it is not bound when a class holds it, as logging's does `time.localtime`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, "time"

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _set_imports(home: str, first: list[str], lent: list[str]) -> None:
    """An editable install leads back to a workspace, whose code would then run in place of the bundle's."""
    own = (home, sys.prefix, sys.base_prefix, sys.base_exec_prefix, *site.getsitepackages())
    kept = [path for path in sys.path if path.startswith(own)]
    sys.path[:] = dict.fromkeys([*first, *kept, *lent])
    sys.meta_path[:] = [one for one in sys.meta_path if "editable" not in str(getattr(one, "__module__", ""))]


def _watch_network(log: str) -> None:
    """The attempt is noted here, since the code may well catch the error and go on."""

    def hear(event: str, given: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto") and isinstance(given[1], tuple):
            host, port = given[1][:2]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host, port = (*given, None)[:2]
        else:
            return
        host = host.decode(errors="replace") if isinstance(host, bytes) else host
        if not isinstance(host, str) or host in _OWN or re.fullmatch(r"127[.\d]+", host):
            return
        if not port and host == sys.modules["_socket"].gethostname():  # libraries look up their own host
            return
        with open(log, "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
            file.write(f"a connection to {host}{f':{port}' if port else ''}\n")
        raise OSError(101, "A bundle's code has no network")

    sys.addaudithook(hear)


def _note_crashes(home: str) -> None:
    usual, top = sys.excepthook, os.path.join(home, "code", "")  # noqa: PTH118

    def note(kind: type[BaseException], crash: BaseException, trace: TracebackType | None) -> None:
        frames, at = [], trace
        while at:
            file = os.path.abspath(at.tb_frame.f_code.co_filename)  # noqa: PTH100
            if file.startswith(top) and "<" not in file:
                frames.append(f"{file[len(top) :].replace(os.sep, '/')}:{at.tb_frame.f_code.co_name}")
            at = at.tb_next
        with open(os.path.join(home, "crash"), "w", encoding="ascii") as out:  # noqa: PTH118, PTH123
            json.dump({"name": kind.__name__, "frames": frames[-5:], "message": str(crash)[:300]}, out)
        usual(kind, crash, trace)

    sys.excepthook = note


if __name__ == "sitecustomize" and "CASEREPLAY_CELL" in os.environ:
    _given = json.loads(os.environ["CASEREPLAY_CELL"])
    _set_clock(_given["shift"])
    random.seed(int(os.environ.get("CASEREPLAY_SEED", "0")))
    _set_imports(_given["home"], _given["first"], _given["lent"])
    _watch_network(os.path.join(_given["home"], "refused"))  # noqa: PTH118
    _note_crashes(_given["home"])
