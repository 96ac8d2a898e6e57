"""No value is lost where two columns would have one name. The records are invented."""

import sqlite3
from contextlib import closing

from casereplay.privacy.headings import kind_of
from casereplay.privacy.layouts import records_in_text
from tests.support import table_desk

STATIC = {"history": {"shape": "static"}}


def test_a_query_source_keeps_every_column(tmp_path):
    with closing(sqlite3.connect(tmp_path / "bank.db")) as bank:
        bank.execute("create table unused (a)")
    source = {"url": "sqlite:///bank.db", "query": "select 1 as a, 2 as a, 3 as a_2"}
    desk = table_desk(tmp_path, "", STATIC | {"source": source})
    assert desk.scenes()["0"].tables["t"] == [{"a": 1, "a_3": 2, "a_2": 3}]


def test_a_column_with_no_heading_takes_no_other_column_s_name(tmp_path):
    desk = table_desk(tmp_path, "a,,column_2\n1,2,3\n", STATIC | {"hide": ["a"]})
    assert desk.scenes()["0"].tables["t"] == [{"column_2_2": 2, "column_2": 3}]


def test_a_key_with_a_dot_and_a_nested_field_are_both_kept(tmp_path):
    desk = table_desk(tmp_path, "", STATIC | {"source": "t.json"}).write("t.json", '[{"a.b": 1, "a": {"b": 2}}]')
    assert desk.scenes()["0"].tables["t"] == [{"a.b": 1, "a.b_2": 2}]


def test_redaction_sees_both_values_under_a_repeated_heading():
    [row] = records_in_text("surname,surname\nOkafor,Lindqvist\n")
    assert [value for heading, value in row.items() if kind_of([heading], value)] == ["Okafor", "Lindqvist"]
