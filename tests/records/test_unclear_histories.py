"""Where a history could be read in two ways, the build is sure or asks. All records are invented."""

import pytest

from casereplay import InputError
from tests.support import Desk, table_desk

VERSIONS = {"shape": "versions", "key": ["k"], "valid_from": "at"}
LOG = {"source": "log.csv", "at": "at", "field": "field", "old": "old"}
CHANGES = {"shape": "changes", "key": ["k"], "created_at": "made", "log": LOG, "tracked": ["v"]}


def values(desk):
    return [row["v"] for row in desk.scenes()["0"].tables["t"]]


def summer_desk(folder, column, stamp="2025-07-01 12:30:07"):
    rows = f"k,{column},v\na,{stamp},1\n"
    return table_desk(folder, rows, {"history": {"shape": "events", "at": column}}, ["2025-07-01T12:00:00Z"])


@pytest.mark.parametrize("column", ["DBT_VALID_FROM", "sys_updated_on", "_fivetran_synced", "made_utc", "MadeUtc"])
def test_a_column_that_is_usually_in_utc_needs_a_timezone(tmp_path, column):
    with pytest.raises(InputError, match=f"(?s)row 2, column {column}.*`timezone: UTC`"):
        summer_desk(tmp_path, column).build()


@pytest.mark.parametrize(("zone", "expected"), [("UTC", []), ("Europe/London", [1])])
def test_the_sources_timezone_settles_it(tmp_path, zone, expected):
    assert values(summer_desk(tmp_path, "dbt_valid_from").set({"tables.t.timezone": zone})) == expected


@pytest.mark.parametrize(
    ("column", "stamp"),
    [
        ("outcome_at", "2025-07-01 12:30:07"),
        ("sys_created_on", "13/06/2025 12:30:07"),
        ("dbt_valid_from", "2025-07-01 12:30:07+01:00"),
        ("dbt_valid_from", "2025-06-01"),
        ("dbt_valid_from", "2025-01-01 12:30:07"),
    ],
)
def test_an_ordinary_local_export_is_not_questioned(tmp_path, column, stamp):
    assert values(summer_desk(tmp_path, column, stamp)) == [1]


def test_ties_in_a_file_that_runs_from_old_to_new_go_to_the_last_row(tmp_path):
    rows = "k,at,v\na,2025-01-01,1\na,2025-02-01,2\na,2025-02-01,3\n"
    assert values(table_desk(tmp_path, rows, {"history": VERSIONS})) == [3]


def test_ties_in_any_other_file_need_newest_first(tmp_path):
    desk = table_desk(tmp_path, "k,at,v\na,2025-02-01,3\na,2025-02-01,2\na,2025-01-01,1\n", {"history": VERSIONS})
    with pytest.raises(InputError, match=r'(?s)row 2, column k: "a" has two versions.*row 3.*newest_first'):
        desk.build()
    assert values(desk.set({"tables.t.history.newest_first": True})) == [3]


def test_two_current_rows_are_refused_only_if_a_scene_could_tell_them_apart(tmp_path):
    rows = "k,at,to,v,run\na,2025-01-01,2025-02-01,1,7\na,2025-02-01,,2,8\na,2025-02-01,,2,9\n"
    desk = table_desk(tmp_path, rows, {"history": VERSIONS | {"valid_to": "to"}})
    with pytest.raises(InputError, match="differ in run"):
        desk.build()
    assert values(desk.set({"tables.t.hide": ["run"]})) == [2]


def test_a_version_that_ends_as_it_starts_gives_way_wherever_it_stands(tmp_path):
    rows = "k,at,to,v\na,2025-02-01,,2\na,2025-02-01,2025-02-01,1\n"
    assert values(table_desk(tmp_path, rows, {"history": VERSIONS | {"valid_to": "to"}})) == [2]


def changes_desk(folder, today, log, **settings):
    desk = table_desk(folder, f"k,made,v\na,2025-01-01,{today}\n", {"history": CHANGES | {"log": LOG | settings}})
    return desk.write("log.csv", "k,at,field,old,new\n" + log)


def test_tied_changes_in_a_log_that_is_not_oldest_first_need_newest_first(tmp_path):
    desk = changes_desk(tmp_path, 4, "a,2025-04-01,v,3,4\na,2025-04-01,v,2,3\na,2025-02-01,v,1,2\n")
    with pytest.raises(InputError, match="newest_first"):
        desk.build()
    assert values(desk.set({"tables.t.history.log.newest_first": True})) == [2]


@pytest.mark.parametrize(("today", "old"), [("Closed", "2"), ("7", "Working")])
def test_old_values_may_not_be_codes_where_the_table_has_labels_or_the_reverse(tmp_path, today, old):
    with pytest.raises(InputError, match=r"log\.csv, row 2, column old: .* writes in another way"):
        changes_desk(tmp_path, today, f"a,2025-04-01,v,{old},{today}\n").build()


@pytest.mark.parametrize(
    ("today", "old", "settings", "expected"),
    [
        ("5.25", '"1,200"', {"decimal": ","}, 1.2),
        ("2025-01-20", "02/01/2025", {"day_first": True}, "2025-01-02"),
        ("2025-01-20 09:30", "2025-01-02 09:30", {"timezone": "Asia/Tokyo"}, "2025-01-02T00:30:00Z"),
    ],
)
@pytest.mark.slow
def test_old_values_are_read_as_the_log_says_that_it_is_written(tmp_path, today, old, settings, expected):
    assert values(changes_desk(tmp_path, today, f"a,2025-04-01,v,{old},x\n", **settings)) == [expected]


@pytest.mark.parametrize(
    ("today", "log", "expected"),
    [
        ('"Cards, Tax"', "a,2025-04-01,v,,Tax\n", "Cards"),
        ("Tax", "a,2025-04-01,v,Cards,\n", "Cards, Tax"),
        ("Tax", "a,2025-04-01,v,,Cards\na,2025-04-02,v,,Tax\na,2025-04-03,v,Cards,\n", None),
        ('"[""Tax"", ""Cards""]"', "a,2025-04-01,v,,Tax\n", '["Cards"]'),
    ],
)
@pytest.mark.slow
def test_a_field_with_several_values_is_undone_one_value_at_a_time(tmp_path, today, log, expected):
    desk = changes_desk(tmp_path, today, log)
    with pytest.raises(InputError, match=r'(?s)"v" seems to hold several values.*`lists'):
        desk.build()
    desk.set({"tables.t.history.log.lists": {"v": ", "}, "tables.t.history.log.new": "new"})
    assert values(desk) == [expected]


def test_a_field_that_is_set_and_cleared_is_no_list(tmp_path):
    log = 'a,2025-02-01,v,,Ann\na,2025-04-01,v,Ann,\na,2025-04-02,v,,"Lee, Bo"\n'
    assert values(changes_desk(tmp_path, '"Lee, Bo"', log)) == ["Ann"]


def log_desk(folder, rows, **settings):
    cases = {"source": "log.csv", "log": True, "id": "id", "arrived_at": "at", "show": ["state"], **settings}
    cases["outcome"] = {"when": "state = 'done'", "column": "id"}
    desk = Desk(folder, {"version": 1, "name": "log", "timezone": "UTC", "cases": cases})
    return desk.write("log.csv", "id,at,state\n" + rows)


def test_ties_in_a_case_log_that_is_newest_first_need_newest_first(tmp_path):
    desk = log_desk(tmp_path, "A,2025-01-02,done\nA,2025-01-01,checked\nA,2025-01-01,new\n")
    with pytest.raises(InputError, match="newest_first"):
        desk.build()
    assert desk.set({"cases.newest_first": True}).scenes()["A"].request == {"state": "new"}


def test_an_id_that_never_arrives_is_not_called_open(tmp_path):
    rows = "A,2025-01-01,offer\nA,2025-01-02,done\nB,2025-01-01,done\nC,2025-01-01,offer\n"
    built = log_desk(tmp_path, rows, arrives_when="state = 'offer'").build()
    assert built.open == 1
    assert built.exclusions == {"never arrived": 1}
