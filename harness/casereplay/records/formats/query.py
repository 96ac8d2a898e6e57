"""Reads the result of a query on any database that SQLAlchemy reaches, and changes nothing there."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import polars as pl

from casereplay.model.errors import Place, missing_extra
from casereplay.model.names import unique_names
from casereplay.model.words import quoted
from casereplay.privacy.secret_masks import masked
from casereplay.privacy.secret_values import passwords_in_url, remember, secrets_in_url
from casereplay.records.raw import RawTable, as_text, frame_from_rows, from_texts
from casereplay.sandbox.check import sql_at
from casereplay.sql.database import READING
from casereplay.sql.dialect import parse
from casereplay.study.load import fold
from casereplay.study.sources import Query
from casereplay.system.variables import expand_variables, variable_names

if TYPE_CHECKING:
    from sqlalchemy import Connection

_BATCH_ROWS = 50_000
_READ_ONLY_DIALECTS = ("mysql", "mariadb", "oracle", "postgresql")
"""These have `set transaction read only`."""
_QUOTED_OR_COMMENT = re.compile(
    r"""
    '[^']*'                             # a string
    | "[^"]*" | `[^`]*` | \[[^]]*]      # a quoted name
    | --[^\n]*                          # a comment to the end of the line
    | /\*(?!!).*?\*/                    # a block comment, except MySQL's /*! */, whose content is run
    """,
    re.DOTALL | re.VERBOSE,
)
_WRITING_WORD = re.compile(
    r"""
    ;                                   # the start of a second statement
    | (?<![.\w]) (
        into|update|delete|merge|drop|alter|create|grant|exec|execute|commit
        | (insert|truncate)(?!\s*\()    # With a bracket, these are functions.
    ) \b
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches what could make a query change the database."""
_CONNECT_TIMEOUT_SECONDS = 20
_SQLITE_STEPS_BETWEEN_CHECKS = 100_000

_QueryResult = tuple[list[str], pl.DataFrame]
"""The names of a result's columns, and its rows as texts."""


def read_query(source: Query, folder: Path, place: Place) -> RawTable:
    """Runs a source's query on its database, and returns the result as texts."""
    url = _expand_url(source.url, place / "url")
    remember(secrets_in_url(url))
    scheme, _, rest = url.partition("://")
    dialect, _, driver = scheme.partition("+")
    if dialect == "sqlite":
        header, body = _from_sqlite(folder / rest[1:], source.query, place)
    elif dialect in ("postgresql", "postgres") and (driver in ("", "psycopg") or find_spec("psycopg")):
        header, body = _from_postgres(f"postgresql://{rest}", source.query, place)
    else:
        header, body = _from_sqlalchemy(url, source.query, place)
    return from_texts(f"the query at {place}", unique_names(header, key=fold), body, 1)


def _expand_url(url: str, place: Place) -> str:
    """Replaces each `${VARIABLE}` in a URL from the environment. A password is escaped for its place in the URL."""
    for name in variable_names(url):
        if name not in os.environ:
            raise place.error(f"the environment has no variable {name}.", "Set it, and run the command again.")
    return expand_variables(url, convert=_escape_password)


def _escape_password(value: str, url_before: str) -> str:
    is_password = re.search(r"://[^/@]*:$|(password|pwd)=$", url_before, re.IGNORECASE)
    if is_password:
        return quote(value, safe="")
    return value


def _from_sqlite(path: Path, query: str, place: Place) -> _QueryResult:
    if not path.is_file():
        raise (place / "url").error(f"there is no file {quoted(path.name)}.", "The path is relative to the study file.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            # Python notices Ctrl-C only while it runs, so SQLite is made to call it now and then.
            connection.set_progress_handler(lambda: None, _SQLITE_STEPS_BETWEEN_CHECKS)
            connection.set_authorizer(_allow_only_reading)
            with sql_at(place / "query", query):
                cursor = connection.execute(";".join(parse(query).statements))
            header = [column[0] for column in cursor.description or ()]
            return _fetch(header, iter(lambda: cursor.fetchmany(_BATCH_ROWS), []))
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        raise (place / "query").error(f"{error}, in {quoted(query)}.", "Give one query, which only reads.") from None


def _allow_only_reading(action: int, table: str | None, *_: object) -> int:
    # json_each asks to update the schema table, which a read-only connection then cannot do.
    if action in READING or table == "sqlite_master":
        return sqlite3.SQLITE_OK
    return sqlite3.SQLITE_DENY


def _from_postgres(url: str, query: str, place: Place) -> _QueryResult:
    try:
        import psycopg
    except ImportError:
        raise missing_extra(f"{place}: reading PostgreSQL", "postgres") from None

    options: dict[str, Any] = {}
    if "connect_timeout" not in url:
        options["connect_timeout"] = _CONNECT_TIMEOUT_SECONDS
    try:
        connection = psycopg.connect(url, **options)
    except (psycopg.Error, UnicodeError) as error:
        fix = "Check the server, the user and the database. The password comes from PGPASSWORD or ${VARIABLE}."
        raise (place / "url").error(f"{_message_of(error, url)}.", fix) from None
    try:
        with closing(connection):
            connection.read_only = True
            connection.execute("set timezone = 'UTC'; set datestyle = 'ISO'; set extra_float_digits = 1")
            # A cursor on the server takes exactly one query, so nothing can end the read-only transaction.
            with connection.cursor("casereplay") as cursor:
                cursor.execute(query.encode())
                header = [column.name for column in cursor.description or ()]
                return _fetch(header, iter(lambda: cursor.fetchmany(_BATCH_ROWS), []))
    except psycopg.Error as error:
        raise (place / "query").error(
            f"{_message_of(error, url)}, in {quoted(query)}.", "Give one query, which only reads."
        ) from None


def _from_sqlalchemy(url: str, query: str, place: Place) -> _QueryResult:
    import sqlalchemy

    query = query.strip().rstrip(";")
    # Not every database has read-only transactions, and some commit a change of schema at once.
    words = _QUOTED_OR_COMMENT.sub(" ", query)
    if not re.match(r"(?i)[\s(]*(select|with)\b", words) or _WRITING_WORD.search(words):
        fix = "Give one `select`, which only reads. Put a name such as `update` in quotes."
        raise (place / "query").error(f"{quoted(query)} may change the database.", fix)
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        fix = "Check the URL, and install that database's SQLAlchemy driver beside casereplay."
        raise (place / "url").error(f"this names no known database, or its driver is missing: {error}.", fix) from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        fix = "Give a SQLAlchemy URL, such as sqlite:///FILE or mysql+pymysql://USER@HOST/NAME."
        raise (place / "url").error("this names no known database.", fix) from None
    connections: list[Connection] = []

    def read() -> _QueryResult:
        with engine.connect() as connection:  # It is never committed, so closing it rolls back.
            connections.append(connection)
            if engine.name in _READ_ONLY_DIALECTS:
                connection.exec_driver_sql("set transaction read only")
            result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
            return _fetch(list(result.keys()), result.partitions(_BATCH_ROWS))

    try:
        return _read_interruptibly(read, connections)
    except sqlalchemy.exc.SQLAlchemyError as error:
        problem = _message_of(getattr(error, "orig", error), url)
        if not connections:
            fix = "Check the server, the user and the database. The password comes from ${VARIABLE}."
            raise (place / "url").error(f"{problem}.", fix) from None
        raise (place / "query").error(f"{problem}, in {quoted(query)}.", "Give one query, which only reads.") from None


def _read_interruptibly(read: Callable[[], _QueryResult], connections: list["Connection"]) -> _QueryResult:
    """Reads in another thread, since a driver that waits in C code does not notice Ctrl-C."""
    outcome: Future[_QueryResult] = Future()

    def work() -> None:
        try:
            outcome.set_result(read())
        except Exception as error:  # noqa: BLE001 - the caller raises it
            outcome.set_exception(error)

    # An executor's threads would be waited for at exit.
    Thread(target=work, daemon=True).start()
    try:
        while not outcome.done():
            wait([outcome], timeout=0.2)
    except KeyboardInterrupt:
        # Drivers have no common way to cancel. With neither of these, the query ends with the process's connection.
        for method in ("cancel", "interrupt"):
            with suppress(Exception):
                getattr(connections[0].connection.driver_connection, method)()
        wait([outcome], timeout=0.5)
        raise
    return outcome.result()


def _message_of(error: object, url: str) -> str:
    """Returns a driver's error on one line and without the password, which a driver may quote however short."""
    text = " ".join(str(error).partition("\nLINE")[0].split())
    return masked(text, also=[*passwords_in_url(url), os.environ.get("PGPASSWORD", "")])


def _fetch(header: list[str], batches: Iterable[Sequence[Sequence[object]]]) -> _QueryResult:
    rows = (list(map(as_text, row)) for row in chain.from_iterable(batches))
    return header, frame_from_rows(len(header), rows)
