"""Ranks a table's rows by full text. The index holds one scene's rows, so no later row can sway it."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from casereplay.model.base import Row
from casereplay.model.tools import Search
from casereplay.sql.dialect import quote
from casereplay.sql.records import Records

_MOST_WORDS = 200


def search_query(search: Search) -> str:
    return f"select {', '.join(map(quote, search.columns))} from {quote(search.table)}"


def search_rows(database: Records, search: Search, query: str) -> list[Row]:
    """The rows that have any of the query's words, best first by BM25, and then in the table's order."""
    texts = [list(row.values()) for row in database.query(search_query(search), {}, capped=False)]
    rows = database.query(f"select * from {quote(search.table)}", {}, capped=False)
    return [rows[n] for n in _ranked(texts, len(search.columns), query)[: search.limit]]


def _ranked(texts: Sequence[Sequence[object]], width: int, query: str) -> list[int]:
    # Each word is quoted, so nothing that an agent sends is read as the index's own syntax.
    words = [f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", query.lower()))][:_MOST_WORDS]
    if not words:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        columns = ", ".join(f"c{n}" for n in range(width))
        index.execute(
            f"create virtual table t using fts5({columns}, tokenize = 'porter unicode61 remove_diacritics 2')"
        )
        index.executemany(f"insert into t values ({', '.join('?' * width)})", texts)
        found = index.execute("select rowid - 1 from t where t match ? order by rank, rowid", [" OR ".join(words)])
        return [n for (n,) in found]
