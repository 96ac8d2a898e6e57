"""The same tables in both sandboxes. The embedded one is the oracle."""

import json
from contextlib import closing, contextmanager

from casereplay.model.scene import Chunk
from casereplay.sql.dialect import SqlError
from casereplay.sql.records import open_records

ZONE = "UTC"
CLOCK = {"now": "2025-06-15T23:30:00Z", "today": "2025-06-16"}
COLUMNS = {
    "loans": {"id": "integer", "name": "text", "owed": "money", "ok": "boolean", "day": "date", "at": "time"},
    "fees": {"kind": "text", "id": "integer", "paid": "money", "at": "time"},
}
ROWS = {
    "loans": [
        [2, "bob", 0.1, True, "2025-01-31", "2025-01-10T09:00:00.500000Z"],
        [1, "Ann", 2.675, False, "2024-02-29", "2025-01-10T09:00:00Z"],
        [3, None, None, None, None, None],
        [2, "Émile", 100.0, True, "2025-06-16", "2025-06-15T23:00:00Z"],
        [10, "10", -0.2, False, "2025-03-30", "2024-12-31T23:59:59Z"],
    ],
    "fees": [
        ["late", 2, 0.2, "2025-01-10T09:00:00Z"],
        ["admin", 1, 5.0, "2025-03-01T00:00:00Z"],
        ["admin", 2, 0.1, "2025-01-10T09:00:00.500000Z"],
        ["Late", None, None, None],
        ["late", 1, 5.0, "2025-02-01T12:00:00Z"],
    ],
}


def chunk(columns, rows):
    return Chunk(json.dumps({"columns": columns, "rows": rows}))


def chunks_of(rows=ROWS):
    return {name: chunk(COLUMNS[name], rows[name]) for name in COLUMNS}


@contextmanager
def twins(server, chunks=None, zone=ZONE):
    chunks = chunks or chunks_of()
    with closing(open_records(zone, chunks, list(chunks))) as embedded, closing(server.open(zone, chunks)) as remote:
        yield embedded, remote


def outcome(records, sql, params, method="query"):
    """As JSON, which tells 1 from 1.0 and from true, and keeps the order of the columns."""
    try:
        return json.dumps(getattr(records, method)(sql, params | CLOCK))
    except SqlError as error:
        return f"failed with {type(error).__name__}: {error}. {error.fix}"
