"""Connects to PostgreSQL, and tells a fault of the server from a fault in the SQL."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from casereplay.model.errors import OutageError
from casereplay.model.limits import SizeLimit
from casereplay.sql.dialect import SqlError
from casereplay.sql.results import LimitError

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
DATABASE = "casereplay_trials"
# Given with each connection, so that a PGOPTIONS meant for a real database does not apply.
_OPTIONS = "-c search_path=sqlite -c extra_float_digits=1 -c standard_conforming_strings=on -c jit=off"
_SERVER_FAULTS = ("08", "53", "57", "58", "XX")  # classes of SQLSTATE: connection, resources, shutdown, disk, internal


def connect(url: str, seconds: int = 0, **changes: str) -> Connection:
    """`seconds` is how long one statement may take, if there is a limit."""
    options = _OPTIONS + f" -c statement_timeout={min(1000 * seconds, 2**31 - 1)}" * bool(seconds)
    try:
        settings: dict[str, Any] = {"connect_timeout": 30, **conninfo_to_dict(url), "options": options, **changes}
    except psycopg.Error:  # its message would quote the URL
        raise OutageError("The URL of the sandbox's PostgreSQL cannot be read.") from None
    with outages(str(settings.get("password", ""))):
        return psycopg.connect(autocommit=True, prepare_threshold=None, client_encoding="UTF8", **settings)


@contextmanager
def outages(password: str = "") -> Iterator[None]:
    """For casereplay's own statements, where no fault is the study's."""
    try:
        yield
    except psycopg.Error as fault:
        words = " ".join((fault.diag.message_primary or str(fault)).split())
        words = words.replace(password, "…") if password else words
        raise OutageError(f"The sandbox's PostgreSQL failed: {words}") from None


@contextmanager
def sql_faults(connection: Connection) -> Iterator[None]:
    began = time.monotonic()
    with outages():
        try:
            yield
        except psycopg.Error as fault:
            # Someone else's cancelling has the same code, and the message is in the server's language.
            if (
                isinstance(fault, psycopg.errors.QueryCanceled)
                and time.monotonic() - began > 0.9 * SizeLimit.QUERY_TIME.most
            ):
                raise LimitError(SizeLimit.QUERY_TIME) from None
            if connection.closed or not fault.sqlstate or fault.sqlstate.startswith(_SERVER_FAULTS):
                raise
            raise SqlError(fault.diag.message_primary or "", fault.diag.message_hint or "") from None


def verifier(password: str) -> str:
    """What the server keeps of a password. A long random one needs no stretching, which takes milliseconds."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (base64.b64encode(part).decode() for part in (salt, stored, hmac.digest(salted, b"Server Key", "sha256")))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)
