"""Reads the result of a query on SQLite or PostgreSQL, over a connection that cannot write."""

import os
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

import polars as pl

from casereplay.model.errors import Place, missing_extra
from casereplay.model.names import unique_names
from casereplay.model.words import quoted
from casereplay.records.raw import RawTable, as_text, from_rows, from_texts
from casereplay.sandbox.check import sql_at
from casereplay.sandbox.database import READING
from casereplay.sandbox.dialect import parse
from casereplay.study.load import fold
from casereplay.study.sources import Query

_BATCH = 50_000


def read_query(source: Query, folder: Path, place: Place) -> RawTable:
    url = _expanded(source.url, place / "url")
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/"):
        header, body = _from_sqlite(folder / rest[1:], source.query, place)
    elif scheme.partition("+")[0] in ("postgresql", "postgres"):
        header, body = _from_postgres(f"postgresql://{rest}", source.query, place)
    else:
        raise (place / "url").error(
            "this names no known database.", "Give sqlite:///FILE or postgresql://USER@HOST/NAME."
        )
    return from_texts(f"the query at {place}", unique_names(header, key=fold), body, 1)


def _expanded(url: str, place: Place) -> str:
    def value(name: re.Match[str]) -> str:
        if name[1] not in os.environ:
            raise place.error(f"the environment has no variable {name[1]}.", "Set it, and run the command again.")
        is_password = re.search(r"://[^/@]*:$|password=$", url[: name.start()])
        return quote(os.environ[name[1]], safe="") if is_password else os.environ[name[1]]

    return re.sub(r"\$\{(\w+)\}", value, url)


def _from_sqlite(path: Path, query: str, place: Place) -> tuple[list[str], pl.DataFrame]:
    if not path.is_file():
        raise (place / "url").error(f"there is no file {quoted(path.name)}.", "The path is relative to the study file.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            # json_each asks to update the schema table, which a read-only connection then cannot do.
            connection.set_authorizer(lambda action, table, *_: int(action not in READING and table != "sqlite_master"))
            with sql_at(place / "query", query):
                cursor = connection.execute(";".join(parse(query).statements))
            return _fetch(
                [column[0] for column in cursor.description or ()], iter(lambda: cursor.fetchmany(_BATCH), [])
            )
    except sqlite3.Error as fault:
        raise (place / "query").error(f"{fault}, in {quoted(query)}.", "Give one query, which only reads.") from None


def _from_postgres(url: str, query: str, place: Place) -> tuple[list[str], pl.DataFrame]:
    try:
        import psycopg
    except ImportError:
        raise missing_extra(f"{place}: reading PostgreSQL", "postgres") from None

    def said(fault: Exception) -> str:
        text = " ".join(str(fault).partition("\nLINE")[0].split())
        secrets = [*re.findall(r"://[^/@]*?:(.*)@", url), *re.findall(r"password=([^&]*)", url)]
        for secret in filter(None, [*secrets, *map(unquote, secrets), os.environ.get("PGPASSWORD")]):
            text = text.replace(secret, "…")
        return text

    try:
        connection = psycopg.connect(url, **{} if "connect_timeout" in url else {"connect_timeout": 20})  # type: ignore[arg-type]
    except (psycopg.Error, UnicodeError) as fault:
        mend = "Check the server, the user and the database. The password comes from PGPASSWORD or ${VARIABLE}."
        raise (place / "url").error(f"{said(fault)}.", mend) from None
    try:
        with closing(connection):
            connection.read_only = True
            connection.execute("set timezone = 'UTC'; set datestyle = 'ISO'; set extra_float_digits = 1")
            # A cursor on the server takes exactly one query, so nothing can end the read-only transaction.
            with connection.cursor("casereplay") as cursor:
                cursor.execute(query.encode())
                header = [column.name for column in cursor.description or ()]
                return _fetch(header, iter(lambda: cursor.fetchmany(_BATCH), []))
    except psycopg.Error as fault:
        raise (place / "query").error(
            f"{said(fault)}, in {quoted(query)}.", "Give one query, which only reads."
        ) from None


def _fetch(header: list[str], batches: Iterable[Sequence[Sequence[object]]]) -> tuple[list[str], pl.DataFrame]:
    return header, from_rows(len(header), (list(map(as_text, row)) for batch in batches for row in batch))
