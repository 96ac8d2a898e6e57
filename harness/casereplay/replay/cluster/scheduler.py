"""Connects to a Dask scheduler. Everything that goes to a Dask worker goes through this connection."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future
from distributed.versions import VersionMismatchWarning

from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked

_ADDRESS = re.compile(
    r"""
    ((tcp|tls)://)?
    ( [\w.-]+ | \[ [0-9A-Fa-f:.]+ \] )    # a host name, an IPv4 address, or an IPv6 address in brackets
    : (?P<port>[0-9]{1,5})
    """,
    re.ASCII | re.VERBOSE,
)
_MAX_PORT = 65_535
_CLOSE_SECONDS = 2
_TLS_FIX = (
    "Name this machine's certificate, its key and the authority's certificate in Dask's settings, "
    "as `distributed.comm.tls.client.cert`, `distributed.comm.tls.client.key` and `distributed.comm.tls.ca-file`."
)


class UnreachableError(Exception):
    """A Dask worker, or the scheduler, did not do as it was asked."""


def host_of(address: str) -> str:
    """Returns the host's name in a Dask address, which may lack its scheme."""
    url = address if "://" in address else f"tcp://{address}"
    return urlsplit(url).hostname or address


def check_address(address: str) -> None:
    """Raises `InputError` unless this is a host and a port. Given some other texts, Dask starts its own cluster."""
    match = _ADDRESS.fullmatch(address)
    with suppress(ValueError):
        if match and 0 < int(match["port"]) <= _MAX_PORT and host_of(address):
            return
    fix = "Give the one that `dask scheduler` prints, as tls://HOST:PORT or tcp://HOST:PORT."
    raise InputError(f"--cluster is {quoted(masked(address))}, which is no scheduler's address.", fix)


class Scheduler:
    """Wraps Dask's client. Once it is connected, every failure is raised as `UnreachableError`."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.timeout = float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
        """The seconds to wait for the scheduler, for a first worker, and for a worker that has stopped answering."""
        # Dask would log each error with its traceback. casereplay reports it in one message instead.
        loggers = [logging.getLogger("distributed"), logging.getLogger("distributed.client")]
        self._original_log_levels = {logger: logger.level for logger in loggers}
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", VersionMismatchWarning)  # It is about packages that no trial uses.
                self._client: Any = Client(  # type: ignore[no-untyped-call]
                    address, name="casereplay", set_as_default=False, deserializers=["dask", "msgpack"]
                )
        except (OSError, TypeError, RuntimeError, ValueError) as error:
            self._restore_log_levels()
            reason = _first_line(error.__cause__ or error).rstrip(".")
            fix = "Check the address, that `dask scheduler` is running there, and whether it wants tls://."
            if address.startswith("tls://"):
                fix = _TLS_FIX
            raise InputError(f"No scheduler answers at {address}: {reason}.", fix) from None

    def workers(self) -> list[str]:
        """Returns the addresses of the workers that are connected now."""
        with _as_unreachable():
            return sorted(self._client.nthreads(callback_timeout=self.timeout))

    def call(self, worker: str, function: Callable[..., object], *arguments: object, timeout: float = 0) -> object:
        """Calls a function on a worker, and returns its result.

        This is not a Dask task, so it needs no free thread there, and it fails at once if the worker dies.
        """
        with _as_unreachable():
            results = self._client.run(function, *arguments, workers=[worker], callback_timeout=timeout or self.timeout)
            return results[worker]

    def submit(self, worker: str, function: Callable[[str], None], name: str) -> Future[None]:
        """Starts a Dask task on a worker. Dask cancels the task once nothing refers to its future."""
        with _as_unreachable():
            future: Future[None] = self._client.submit(function, name, key=f"casereplay-{name}", workers=[worker])
        return future

    def close(self) -> None:
        with suppress(UnreachableError), _as_unreachable():
            self._client.close(timeout=_CLOSE_SECONDS)
        self._restore_log_levels()

    def _restore_log_levels(self) -> None:
        for logger, level in self._original_log_levels.items():
            logger.setLevel(level)


@contextmanager
def _as_unreachable() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Dask raises here whatever was raised on another machine.
        description = type(error).__name__
        if message := _first_line(error):
            description += f": {message}"
        raise UnreachableError(description) from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
