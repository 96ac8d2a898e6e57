"""A partial export is never taken for a whole one. All records are invented."""

import json

import pytest

from casereplay import InputError
from tests.support import table_desk


def events_desk(folder, source):
    return table_desk(folder, "", {"source": source, "history": {"shape": "events", "at": "at"}})


def page(number, envelope):
    return json.dumps({"rows": [{"at": "2025-01-01", "v": number}], **envelope})


def values(desk):
    return [row["v"] for row in desk.scenes()["0"].tables["t"]]


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ({"totalSize": 2, "done": False}, {"totalSize": 2, "done": True}),
        ({"startAt": 0, "total": 2}, {"startAt": 1, "total": 2}),
        ({"@odata.nextLink": "p2"}, {}),
        ({"meta": {"has_more": True}}, {"meta": {"has_more": False, "next_cursor": "x"}}),
        ({"paging": {"next": {"after": "x"}}}, {}),
    ],
)
@pytest.mark.slow
def test_an_answer_is_refused_until_all_its_pages_are_there(tmp_path, first, last):
    desk = events_desk(tmp_path, "p*.json").write("p1.json", page(1, first))
    with pytest.raises(InputError, match=r"p1\.json is one page"):
        desk.build()
    assert values(desk.write("p2.json", page(2, last))) == [1, 2]


def test_a_page_that_was_saved_twice_does_not_stand_in_for_a_missing_one(tmp_path):
    desk = events_desk(tmp_path, "p*.json")
    desk.write("p1.json", page(1, {"totalSize": 2})).write("p2.json", page(1, {"totalSize": 2}))
    with pytest.raises(InputError, match="Only 1 of its 2 records"):
        desk.build()


def test_a_sum_of_money_is_no_count_of_records(tmp_path):
    assert values(events_desk(tmp_path, "p.json").write("p.json", page(1, {"total": 250, "limit": 500}))) == [1]


def test_a_copy_of_a_part_is_read_once(tmp_path):
    desk = events_desk(tmp_path, "e*.csv").write("e.csv", "at,v\n2025-01-01,1\n2025-01-01,1\n")
    assert values(desk.write("e (copy).csv", "v,at\n1,2025-01-01\n1,2025-01-01\n")) == [1, 1]


@pytest.mark.parametrize(("choice", "expected"), [("drop", [1, 2, 3]), ("keep", [1, 2, 2, 3])])
def test_parts_that_overlap_need_repeated_rows(tmp_path, choice, expected):
    desk = events_desk(tmp_path, "e*.csv").write("e1.csv", "at,v\n2025-01-01,1\n2025-01-02,2\n")
    with pytest.raises(InputError, match=r"(?s)e2\.csv, row 2: .*repeated_rows"):
        desk.write("e2.csv", "at,v\n2025-01-02,2\n2025-01-03,3\n").build()
    assert values(desk.set({"tables.t.repeated_rows": choice})) == expected


def test_an_ambiguous_number_in_parts_with_different_delimiters_needs_decimal(tmp_path):
    desk = events_desk(tmp_path, "e*.csv").write("e1.csv", "at,v\n2025-01-01,1.5\n")
    with pytest.raises(InputError, match=r"(?s)e2\.csv, row 2, column v: .*`decimal"):
        desk.write("e2.csv", "at;v\n2025-01-02;1.200\n").build()
