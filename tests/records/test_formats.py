import csv
import gzip
import io
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime, time
from xml.sax.saxutils import quoteattr

import polars as pl
import pytest
from openpyxl import Workbook

from casereplay import InputError
from tests.support import ACCOUNTS, CASES, table_desk, typed_rows

STATIC = {"history": {"shape": "static"}}


def workbook(**sheets):
    book, content = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def grid(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def parquet(rows, zone=None):
    frame, content = pl.DataFrame(rows), io.BytesIO()
    frame.with_columns(
        pl.col(pl.Datetime).dt.replace_time_zone(zone), pl.col(pl.Float64).cast(pl.Float32)
    ).write_parquet(content)
    return content.getvalue()


def xes(rows):
    def attributes(row):
        return "".join(
            f'<string key="{key}" value={quoteattr(str(value))}/>' for key, value in row.items() if value is not None
        )

    traces = "".join(f"<trace><event>{attributes(row)}</event></trace>" for row in rows)
    return f'<?xml version="1.0"?><log xmlns="http://www.xes-standard.org/">{traces}</log>'.encode()


FORMATS = {
    "xlsx": lambda rows: workbook(Notes=[["Read me"]], Data=[["A title"], [], *grid(rows)]),
    "parquet": parquet,
    "zoned.parquet": lambda rows: parquet(rows, "Europe/London"),
    "json": lambda rows: json.dumps({"total": 7, "records": rows}, default=str, indent=1),
    "jsonl.gz": lambda rows: gzip.compress("\n".join(json.dumps(row, default=str) for row in rows).encode()),
    "xes.gz": lambda rows: gzip.compress(xes(rows)),
    "tsv": lambda rows: "\n".join("\t".join("" if cell is None else str(cell) for cell in row) for row in grid(rows)),
}


@pytest.mark.parametrize("ending", FORMATS)
def test_the_same_records_give_the_same_digest_in_any_format(desk, ending):
    clean = desk.build().digest
    desk.write(f"c.{ending}", FORMATS[ending](typed_rows(CASES))).write(
        f"a.{ending}", FORMATS[ending](typed_rows(ACCOUNTS))
    )
    built = desk.set({"cases.source": f"c.{ending}", "tables.accounts.source": f"a.{ending}"}).build()
    assert built.digest == clean
    assert built.open == 1
    assert built.warnings == ()


def test_a_glob_joins_the_parts_and_sees_a_new_one(desk):
    clean, rows = desk.build().digest, list(csv.reader(io.StringIO(CASES)))
    desk.write("part-1.csv", "\n".join(",".join(row) for row in rows[:4]))
    assert desk.set({"cases.source": "part-*.csv"}).build().cases == 3
    desk.write("part-2.csv", "\n".join(";".join(row[::-1]) for row in [[name.upper() for name in rows[0]], *rows[4:]]))
    assert desk.build().digest == clean
    with pytest.raises(InputError, match=r'part-2\.csv, row 3, column arrived: "soon"'):
        desk.edit("part-2.csv", "2025-03-07 09:00", "soon").build()
    with pytest.raises(InputError, match=r'part-2\.csv lacks "note"'):
        desk.write("part-2.csv", ",".join(rows[0][:-1])).build()


def table(tmp_path, name, content, **options):
    return table_desk(tmp_path, "", STATIC | {"source": name} | options).write(name, content).scenes()["0"].tables["t"]


def test_a_late_value_in_a_workbook_is_not_lost_to_type_guessing(tmp_path):
    rows = table(tmp_path, "t.xlsx", workbook(S=[["v"], *([n] for n in range(1500)), ["12A"]]))
    assert rows[-2:] == [{"v": "1499"}, {"v": "12A"}]


def test_a_spreadsheets_error_is_never_taken_for_an_empty_cell(tmp_path):
    content = workbook(S=[[], [None, "n", "v"], [None, 1, "#N/A"], [None, 2, "x"]])
    assert table(tmp_path, "t.xlsx", content) == [{"n": 1, "v": "#N/A"}, {"n": 2, "v": "x"}]


def test_sheet_chooses_among_sheets_that_look_alike(tmp_path):
    content = workbook(Old=[["v"], [1]], New=[["v"], [2]])
    assert table(tmp_path, "t.xlsx", content, sheet="new") == [{"v": 2}]
    with pytest.raises(InputError, match='has the sheets "Old" and "New"'):
        table(tmp_path, "t.xlsx", content)


def test_nested_json_becomes_dotted_columns(tmp_path):
    content = '{"a": {"b": 1.50}, "tags": ["x", 2]}\n\n{"a": null, "big": 12345678901234567890}'
    assert table(tmp_path, "t.jsonl", content) == [
        {"a.b": 1.5, "tags": '["x", 2]', "big": None},
        {"a.b": None, "tags": None, "big": "12345678901234567890"},
    ]


def test_an_xes_event_has_its_traces_attributes_and_not_those_of_its_own_attributes(tmp_path):
    content = """<log><global scope="event"><string key="concept:name" value="?"/></global><trace>
        <event><string key="concept:name" value="Sent"><string key="meta" value="no"/></string></event>
        <event><string key="concept:name" value="Paid"/></event><string key="concept:name" value="A1"/></trace></log>"""
    assert table(tmp_path, "t.xes", content) == [
        {"case:concept:name": "A1", "concept:name": name} for name in ("Sent", "Paid")
    ]


def with_part(name, content):
    """A small workbook with one part replaced."""
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(S=[["v"], [1]]))) as old,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for part in {*old.namelist(), name}:
            new.writestr(
                part, content(old.read(part) if part in old.namelist() else b"") if part == name else old.read(part)
            )
    return out.getvalue()


ENTITIES = b'<!DOCTYPE x [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", lambda: gzip.compress(b"v\n" + b"0" * 40_000_000), "expands to more than"),
        ("t.xes.gz", lambda: gzip.compress(b"<log>" + b" " * 40_000_000), "expands to more than"),
        ("t.xlsx", lambda: with_part("xl/media/a", lambda _: b"0" * 40_000_000), "expands to more than"),
        ("t.xlsx", lambda: with_part(SHEET, lambda xml: xml.replace(b'r="A2"', b'r="XFD1048576"')), "huge grid"),
        ("t.xlsx", lambda: with_part(SHEET, lambda xml: ENTITIES + xml), "XML entities"),
        ("t.xes", lambda: ENTITIES + b"<log>&b;</log>", "XML entities"),
        ("t.xes", lambda: b"<log><trace>", "not well-formed XML"),
        ("t.xlsx", lambda: workbook(S=[["v"], [1]])[:900], "not an Excel workbook"),
        ("t.xlsx", lambda: workbook(S=[["v"], ["=1+1"]]), "cell A2: this formula has no saved result"),
        ("t.xlsx", lambda: workbook(S=[]), "is empty"),
        ("t.parquet", lambda: b"PAR1 and so on", "not a Parquet file"),
        ("t.json", lambda: b'[{"v": 1},\n{"v"', "line 2: this is not JSON"),
        ("t.json", lambda: b"[" * 100_000, "nested too deeply"),
        ("t.json", lambda: b"[]", "is empty"),
        ("t.json", lambda: b'[{"v": 1}, 2]', "record 2: this is not an object"),
        ("t.jsonl", lambda: b'{"v": 1}\nx\n{"v"', r"line 2: .*\nt.jsonl, line 3: "),
    ],
)
def test_a_file_that_is_damaged_or_would_expand_without_bound_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, name, content())


def test_a_workbooks_rows_are_numbered_as_the_spreadsheet_has_them(desk):
    rows = grid(typed_rows(CASES))
    rows[2][2], rows[4][2], rows[5][3] = "soon", "later", "never"
    with pytest.raises(InputError) as caught:
        desk.write("c.xlsx", workbook(March=[[], ["Title"], *rows])).set({"cases.source": "c.xlsx"}).build()
    assert [line.partition(" is not")[0] for line in str(caught.value).splitlines()[:-1]] == [
        'c.xlsx, sheet March, row 5, column arrived: "soon"',
        'c.xlsx, sheet March, row 7, column arrived: "later"',
        'c.xlsx, sheet March, row 8, column closed: "never"',
    ]


def test_ids_and_times_that_excel_turned_into_numbers_give_the_clean_scenes(desk):
    clean = desk.build().digest
    rows = typed_rows(ACCOUNTS)
    for row in rows:
        row |= {
            "account": f"{int(row['account'])}.0",
            "since": (row["since"] - datetime(1899, 12, 30)).total_seconds() / 86400,
        }
    built = desk.write("accounts.csv", FORMATS["tsv"](rows)).build()
    assert built.digest == clean
    assert "leading zeros" in built.warnings[0]
    with pytest.raises(InputError, match=r'row 4, column account: "1.23457E\+11" is an id whose last digits'):
        desk.edit("accounts.csv", "2.0", "1.23457E+11").build()


@pytest.mark.parametrize(
    ("text", "page"),
    [
        ("Прошу вернуть комиссию за обслуживание", "cp1251"),
        ("Zażółć gęślą jaźń, opłata", "cp1250"),
        ("Gebühr für März", "cp1252"),
    ],
)
def test_a_windows_code_page_is_worked_out_and_named(desk, text, page):
    messages = "Refund please|Refund again|Charged twice|One more|Wrong fee"
    desk.write("cases.csv", re.sub(messages, f'"{text}"', CASES).encode(page))
    assert desk.scenes()["C6"].request["message"] == text
    assert "cases.csv is not UTF-8, and was read as" in desk.build().warnings[0]


def test_a_query_on_sqlite_gives_the_same_digest_follows_the_data_and_cannot_write(desk):
    clean, path = desk.build().digest, desk.folder / "my data.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("create table accounts (account text, since text, refunds integer, active text)")
        database.executemany("insert into accounts values (?, ?, ?, ?)", list(csv.reader(io.StringIO(ACCOUNTS)))[1:])
    desk.set({"tables.accounts.source": {"url": "sqlite:///my data.db", "query": "select * from accounts"}})
    assert desk.build().digest == clean
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("update accounts set refunds = 5")
    assert desk.build().version == 2
    before = path.read_bytes()
    for query in (
        "delete from accounts returning *",
        f"vacuum into '{path}.copy'",
        f"attach '{path}.new' as x",
        "selct",
        'select "nope"',
    ):
        with pytest.raises(InputError, match=r"source\.query"):
            desk.set({"tables.accounts.source.query": query}).build()
    assert path.read_bytes() == before
    assert list(desk.folder.glob("*.db.*")) == []


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@localhost/db", "postgresql://localhost/db?password=hunter2"])
def test_a_password_in_the_study_is_refused_and_not_repeated(desk, url):
    with pytest.raises(InputError, match="holds a password") as caught:
        desk.set({"cases.source": {"url": url, "query": "select 1"}}).build()
    assert "hunter2" not in str(caught.value)


def test_a_sheet_says_what_it_shows(tmp_path):
    book, content = Workbook(), io.BytesIO()
    for row in (["k", "clock", "big"], ["a", time(10, 30), 1234567890123456789], [None, time(11, 0), 1]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(content)
    assert table(tmp_path, "t.xlsx", content.getvalue(), hide=["big"]) == [
        {"k": "a", "clock": f"{at}:00"} for at in ("10:30", "11:00")
    ]
    with pytest.raises(InputError, match=r"row 2, column big: .* rounded away"):
        table(tmp_path, "t.xlsx", content.getvalue(), link={"big": "case.k"})


def test_an_empty_json_export_is_a_table_with_no_rows(tmp_path):
    assert table(tmp_path, "t.json", '{"records": []}', show=["v"]) == []


def test_a_title_that_is_only_guessed_at_is_a_question(tmp_path):
    desk = table_desk(tmp_path, "wording\nNo refunds; ever\nSee above; or not\n", STATIC)
    with pytest.raises(InputError, match="row 1 or row 2 could be the header"):
        desk.build()
    assert desk.set({"tables.t.show": ["wording"]}).scenes()["0"].tables["t"][0] == {"wording": "No refunds; ever"}


@pytest.mark.parametrize(("written", "linked"), [('="002"', True), ("002.0", True), ("2", False)])
def test_an_id_that_is_declared_as_text_is_linked_only_where_it_can_be_restored(desk, written, linked):
    desk.set({"tables.accounts.types": {"account": "text"}})
    desk.edit("accounts.csv", "002,", written + ",").edit("accounts.csv", "005,", "A5,")
    assert bool(desk.scenes()["C2"].tables["accounts"]) == linked
