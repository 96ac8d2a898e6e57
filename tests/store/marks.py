"""A study with a marker in all that one case says and is told, and ways to look for it."""

import io
import re
import sqlite3
import zipfile
import zlib
from contextlib import closing, suppress

MARKER = "Zq7marker"
AGENT = """
def it(case, tools):
    tools.call("write", text=case.request["message"])
    tools.call("get_account")
    tools.call("deny", reason=case.request["message"])
    return case.request["message"]
"""


def marked(desk):
    """C4 alone has the marker: in its request, its note and its account. It is long enough to be compressed."""
    desk.edit("cases.csv", "Charged twice,7.25,PAID,7.25,,", f"{MARKER} {'twice ' * 150},7.25,PAID,7.25,,{MARKER}")
    rows = (desk.folder / "accounts.csv").read_text(encoding="utf-8").splitlines()
    names = ["name", *(MARKER if row.startswith("004") else "Other" for row in rows[1:])]
    desk.write("accounts.csv", "".join(f"{row},{name}\n" for row, name in zip(rows, names, strict=True)))
    return desk.agent(AGENT)


def rule_on_it(desk):
    desk.rule({"C4": {"Ruling": "Agent is right", "Reason": f"{MARKER} had one", "Reviewer": "Owner"}})


def holds_marker(content):
    """It tries a zlib stream at every place where one could start, so it sees into free pages too."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return any(holds_marker(archive.read(name)) for name in archive.namelist())
    return any(MARKER.encode() in part for part in (content, *_streams(content)))


def _streams(content):
    headers = (bytes([size << 4 | 8, flags]) for size in range(8) for flags in range(256))
    pattern = b"|".join(re.escape(header) for header in headers if int.from_bytes(header) % 31 == 0)
    for found in re.finditer(b"(?=%b)" % pattern, content):
        try:
            yield zlib.decompressobj().decompress(content[found.start() :])
        except zlib.error:
            continue


def files_with_marker(folder):
    return sorted(path.suffix for path in folder.rglob("*") if path.is_file() and holds_marker(path.read_bytes()))


def tables_with_marker(connection, tables):
    def cells(table):
        rows = connection.execute(f"select * from {table}").fetchall()
        return (cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row)

    return {table for table in tables if any(map(holds_marker, cells(table)))}


def sqlite(study):
    return closing(sqlite3.connect(study.store_file))


def tamper(file, script):
    """Changes a store from outside, and puts its triggers back. `swap(value, old, new)` sees through compression."""

    def swap(value, old, new):
        if isinstance(value, str):
            return value.replace(old, new)
        text = value if value.startswith(b"{") else zlib.decompress(value)
        return text.replace(old.encode(), new.encode()) if old.encode() in text else value

    with closing(sqlite3.connect(file)) as store:
        store.create_function("swap", 3, swap)
        triggers = store.execute("select name, sql from sqlite_master where type = 'trigger'").fetchall()
        store.executescript(
            "pragma synchronous = off;" + "".join(f"drop trigger {name};" for name, _ in triggers) + script
        )
        for _, made in triggers:
            with suppress(sqlite3.OperationalError):  # its table was dropped
                store.execute(made)
