"""Exports that would give a wrong scene with no error. All records are invented."""

import json

import pytest

from casereplay import InputError
from casereplay.system.text_files import decode_text
from tests.records.test_readings import read
from tests.support import table_desk

STATIC = {"history": {"shape": "static"}}


def rows(desk):
    return desk.scenes()["0"].tables["t"]


def linking_desk(folder, keys):
    table = "k,v\n" + "".join(f"{key},1\n" for key in dict.fromkeys(keys))
    return table_desk(folder, table, STATIC | {"link": {"k": "case.k"}}, [f"2025-03-05 10:30,{key}" for key in keys])


@pytest.mark.parametrize(
    ("keys", "linked"),
    [
        (["4107", "#REF!", "n/k", "0", "00000000", "999999", "guest", "-1"], {"4107"}),
        (["Ann Lee", "TBC", "Anonymous"], {"Ann Lee"}),
        (["0", "0", "1", "2"], {"0", "1", "2"}),
        (["0"] * 4 + [str(n) for n in range(1, 30)], {str(n) for n in range(1, 30)}),
    ],
)
def test_a_filler_links_to_nothing_unless_it_is_a_real_id(tmp_path, keys, linked):
    scenes = linking_desk(tmp_path, keys).scenes().values()
    assert {row["k"] for scene in scenes for row in scene.tables["t"]} == linked


@pytest.mark.parametrize("filler", ["000000", "guest", "UNKNOWN", "NULL"])
def test_a_condition_still_finds_a_filler(tmp_path, filler):
    desk = linking_desk(tmp_path, ["4107", filler]).set({"cases.exclude": {"nobody": f"k = '{filler}'"}})
    assert desk.build().exclusions == {"nobody": 1}


@pytest.mark.parametrize(
    ("heading", "cells", "values"),
    [
        ("credit_limit", ["500", "-", "1000"], [500, None, 1000]),
        ("InterestRate", ["3.25", "-", "4.10"], [3.25, None, 4.1]),
        ("rate", ["1.5", "1.50", "2.25"], [1.5, 1.5, 2.25]),
        ("CustomerDob", ["01-JAN-40", "02-FEB-45"], ["1940-01-01", "1945-02-02"]),
    ],
)
def test_a_heading_tells_how_to_read_a_column(heading, cells, values):
    assert read(cells, heading) == values


def test_a_word_among_amounts_is_refused():
    with pytest.raises(InputError, match='"Unlimited" is not a number'):
        read(["500", "Unlimited", "1200"], "limit")


@pytest.mark.parametrize("height", [2, 40, 400])
def test_pounds_that_excel_saved_on_windows_are_amounts(tmp_path, height):
    text = "k,day,fee,state\n" + "".join(f'C{n},2025-03-10,"£1,20{n % 10}.50",approved\n' for n in range(height))
    assert rows(table_desk(tmp_path, text.encode("cp1252"), STATIC))[1]["fee"] == 1201.5


@pytest.mark.parametrize("not_yet", ["1900-01-01", "0001-01-01 00:00:00", "1970-01-01T00:00:00Z"])
def test_a_value_whose_time_is_a_zero_date_is_not_known_yet(tmp_path, not_yet):
    text = f"flag,flagged\nfraud,{not_yet}\nvip,2025-01-01\n"
    table = STATIC | {"known_at": {"flag": "flagged"}, "show": ["flag"]}
    assert rows(table_desk(tmp_path, text, table)) == [{"flag": None}, {"flag": "vip"}]


def test_an_event_with_a_zero_date_is_refused(tmp_path):
    with pytest.raises(InputError, match='row 2, column at: "1900-01-01" is what a database writes for "no date"'):
        table_desk(tmp_path, "at,v\n1900-01-01,1\n", {"history": {"shape": "events", "at": "at"}}).build()


@pytest.mark.parametrize(
    ("today", "logged", "is_refused"),
    [("closed", "open", True), ("Ann Lee", "005x1", True), ("Open", "open", False), ('"1,200.50"', "1200.5", False)],
)
def test_a_log_must_lead_to_todays_value(tmp_path, today, logged, is_refused):
    log = {"source": "log.csv", "at": "at", "field": "field", "old": "old"}
    history = {"shape": "changes", "key": ["k"], "created_at": "made", "log": log, "tracked": ["v"]}
    desk = table_desk(tmp_path, f"k,made,v\na,2025-01-01,{today}\n", {"history": history})
    desk.write("log.csv", f"k,at,field,old,new\na,2025-02-01,v,,{logged}\n")
    if is_refused:
        with pytest.raises(InputError, match=r"(?s)log.csv, row 2, column new.*`has_gaps: true`"):
            desk.build()
        desk.set({"tables.t.history.log.has_gaps": True})
    assert len(rows(desk)) == 1


def test_follow_ups_that_seem_to_be_in_utc_need_a_timezone(desk):
    desk.write("m.csv", "id,sent_utc,text\nC1,2025-06-03 09:30,Hello\n")
    desk.set({"cases.follow_ups": {"source": "m.csv", "case": "id", "at": "sent_utc", "text": "text"}})
    with pytest.raises(InputError, match="`timezone: UTC`"):
        desk.build()


def test_a_databases_null_is_no_outcome(desk):
    desk.edit("cases.csv", "1.00,,,,", "1.00,NULL,,,").edit("cases.csv", "DENIED,,,Had", "DENIED,,\\N,Had")
    built = desk.build()
    assert built.open == 1
    assert built.outcomes == {"pay": 4, "refuse": 1, "escalate": 1}


@pytest.mark.parametrize(
    "pages",
    [
        [(1, {"page": 1, "total_pages": 5})],
        [(1, {"meta": {"total": 500, "limit": 1}})],
        [(1, {"page": 1, "has_more": True}), (3, {"page": 3, "has_more": False})],
        [(1, {"number": 0, "totalPages": 2})],
    ],
)
def test_an_answer_that_lacks_a_page_is_refused(tmp_path, pages):
    desk = table_desk(tmp_path, "", STATIC | {"source": "p*.json"})
    for value, envelope in pages:
        desk.write(f"p{value}.json", json.dumps({"data": [{"v": value}], **envelope}))
    with pytest.raises(InputError, match="Save every page"):
        desk.build()


def test_pages_that_overlap_do_not_make_up_the_total(tmp_path):
    desk = table_desk(tmp_path, "", STATIC | {"source": "p*.json"})
    for first in (1, 2):
        desk.write(f"p{first}.json", json.dumps({"data": [{"v": first}, {"v": first + 1}], "totalSize": 4}))
    with pytest.raises(InputError, match="Only 3 of its 4 records"):
        desk.build()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,v\nAcme,1\nConfidential data requests,\n", ["Acme", "Confidential data requests"]),
        ("name,v,unit\nAcme,10,GBP\nBeta,20,GBP\nTotal,30,GBP\n", ["Acme", "Beta"]),
        ("name,v\nAcme,1\nname,v\nBeta,2\n", ["Acme", "Beta"]),
    ],
)
def test_only_records_become_rows(tmp_path, text, names):
    assert [row["name"] for row in rows(table_desk(tmp_path, text, STATIC))] == names


@pytest.mark.parametrize(
    ("text", "footer_rows", "last"),
    [
        ("name,v\nAcme,1\n\nGamma Ltd,\nDelta Ltd,\n", 0, "Delta Ltd"),
        ("name,v\nAcme,1\n\nAll figures in pounds,\n", 1, "Acme"),
        ("name,v\nAcme,1\nSubtotal,1\nBeta,2\nTotal,\n", 1, "Beta"),
    ],
)
def test_a_row_that_may_be_no_record_needs_footer_rows(tmp_path, text, footer_rows, last):
    desk = table_desk(tmp_path, text, STATIC)
    with pytest.raises(InputError, match="`footer_rows`"):
        desk.build()
    assert rows(desk.set({"tables.t.footer_rows": footer_rows}))[-1]["name"] == last


def test_a_gap_in_a_table_does_not_make_the_next_row_its_header(tmp_path):
    with pytest.raises(InputError, match="`header_row`"):
        table_desk(tmp_path, "name,v\nAnn,n/a\n\nBob,unknown\nCy,200\n", STATIC).build()


@pytest.mark.parametrize(
    ("cell", "code_page"),
    [
        ("Jiří Dvořák", "cp1250"),
        ("Paweł Żak", "cp1250"),
        ("Иван Петров", "cp1251"),
        ("José Muñoz", "cp1252"),
        ("Déjà remboursé", "cp1252"),
        ("Refund my £5", "cp1252"),
        ("Şükrü Çağlayan", "cp1254"),
    ],
)
def test_one_accented_cell_among_many_english_ones_is_decoded(cell, code_page):
    text = "case,ruling,by\n" + "C1,The handler was right,Tom Smith\n" * 500 + f"C2,The agent was right,{cell}\n"
    assert decode_text(text.encode(code_page), "rulings.csv") == text
