"""The connection to a Dask scheduler. Everything that goes to a worker goes through it."""

import logging
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future
from distributed.versions import VersionMismatchWarning

from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
_TLS = (
    "Name this machine's certificate, its key and the authority's certificate in Dask's settings, "
    "as `distributed.comm.tls.client.cert`, `distributed.comm.tls.client.key` and `distributed.comm.tls.ca-file`."
)


class UnreachableError(Exception):
    """A worker, or the scheduler, did not do as it was asked."""


def host_of(address: str) -> str:
    return urlsplit(address if "://" in address else f"tcp://{address}").hostname or address


def check_address(address: str) -> None:
    """Given some other texts, Dask would start a cluster of its own."""
    with suppress(ValueError):
        if (found := _ADDRESS.fullmatch(address)) and 0 < int(found["port"]) < 2**16 and host_of(address):
            return
    mend = "Give the one that `dask scheduler` prints, as tls://HOST:PORT or tcp://HOST:PORT."
    raise InputError(f"--cluster is {quoted(masked(address))}, which is no scheduler's address.", mend)


class Scheduler:
    def __init__(self, address: str) -> None:
        self.address = address
        self.patience = float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))
        """Seconds to wait for the scheduler, for a first worker, and for a worker that has gone silent."""
        # Each fault that Dask would log with its traceback is told in one message instead.
        self._logs = {log: log.level for log in map(logging.getLogger, ("distributed", "distributed.client"))}
        for log in self._logs:
            log.setLevel(logging.CRITICAL)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", VersionMismatchWarning)  # about packages that no trial uses
                self._client: Any = Client(  # type: ignore[no-untyped-call]
                    address, name="casereplay", set_as_default=False, deserializers=["dask", "msgpack"]
                )
        except (OSError, TypeError, RuntimeError, ValueError) as fault:
            self._restore_logs()
            is_tls = address.startswith("tls://")
            mend = "Check the address, that `dask scheduler` is running there, and whether it wants tls://."
            said = str(fault.__cause__ or fault).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"No scheduler answers at {address}: {said}.", _TLS if is_tls else mend) from None

    def workers(self) -> list[str]:
        return sorted(self._asked(lambda: self._client.nthreads(callback_timeout=self.patience)))

    def call(self, worker: str, function: Callable[..., object], *arguments: object, patience: float = 0) -> object:
        """Runs beside the worker's tasks, so it needs no free thread there, and fails at once if the worker dies."""
        options = {"workers": [worker], "callback_timeout": patience or self.patience}
        return self._asked(lambda: self._client.run(function, *arguments, **options)[worker])

    def occupy(self, worker: str, function: Callable[[str], None], name: str) -> Future[None]:
        """The task is called off when its future is let go."""
        future: Future[None] = self._asked(
            lambda: self._client.submit(function, name, key=f"casereplay-{name}", workers=[worker])
        )
        return future

    def close(self) -> None:
        with suppress(UnreachableError):
            self._asked(lambda: self._client.close(timeout=2))
        self._restore_logs()

    def _restore_logs(self) -> None:
        for log, level in self._logs.items():
            log.setLevel(level)

    @staticmethod
    def _asked(ask: Callable[[], Any]) -> Any:
        try:
            return ask()
        except Exception as fault:  # Dask raises here whatever was raised on another machine
            said = str(fault).strip().partition("\n")[0]
            raise UnreachableError(f"{type(fault).__name__}{said and ': '}{said}") from fault
