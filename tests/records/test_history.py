import pytest

from casereplay import InputError
from casereplay.records import views
from tests.support import table_desk

VERSIONS = {"shape": "versions", "key": ["k"], "valid_from": "at"}
EVENTS = {"shape": "events", "at": "at"}


@pytest.fixture
def seen(tmp_path):
    """For each arrival, the column `v` of the rows in its scene."""

    def seen(rows, table, *arrivals, **options):
        scenes = table_desk(tmp_path, rows, table, arrivals, **options).scenes()
        return [[row["v"] for row in scenes[str(n)].tables["t"]] for n in range(len(arrivals))]

    return seen


def test_a_correction_recorded_after_arrival_is_not_in_the_scene(seen):
    rows = "k,at,loaded,v\na,2025-01-01,2025-01-01,old\na,2025-03-01,2025-03-10,corrected\n"
    table = {"history": VERSIONS | {"recorded_at": "loaded"}, "ties": "show"}
    assert seen(rows, table, "2025-03-05", "2025-03-10 12:00", "2025-03-11") == [["old"], ["old"], ["corrected"]]


def test_zones_are_compared_as_instants(seen):
    rows = "at,v\n2025-06-01T10:00Z,later\n2025-06-01T09:00Z,earlier\n"
    assert seen(rows, {"history": EVENTS}, "2025-06-01T10:30+01:00") == [["earlier"]]


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_the_file_does_not_change_the_past(seen, step):
    rows = "k,at,v\n" + "".join(["a,2025-03-10,tenth\n", "a,2025-03-01,first\n"][::step])
    assert seen(rows, {"history": VERSIONS}, "2025-03-05") == [["first"]]


@pytest.mark.parametrize(
    ("stamp", "last_hidden", "first_shown"),
    [
        ("2025-03-05 10:30", "2025-03-05 10:30:59", "2025-03-05 10:31"),
        ("2025-03-05 10:30:15", "2025-03-05 10:30:15.999", "2025-03-05 10:30:16"),
        ("2025-03-05 10:30:15.5", "2025-03-05 10:30:15.5", "2025-03-05 10:30:15.500001"),
        ("2025-03-05 00:00:00", "2025-03-05 23:59:59", "2025-03-06"),
        ("2025-03-30", "2025-03-30T22:59Z", "2025-03-30T23:00Z"),  # a day of 23 hours
        ("2025-10-26", "2025-10-26T23:59Z", "2025-10-27T00:00Z"),  # and one of 25
        ("2025-06-01T23:00Z", "2025-06-02T22:59Z", "2025-06-02T23:00Z"),  # midnight in London
        ("2025-06-01T00:00Z", "2025-06-01T23:59Z", "2025-06-02T00:00Z"),  # midnight as written
        ("2025-06-01T00:00+09:00", "2025-06-01T22:59Z", "2025-06-01T23:00Z"),
        ("2025-10-26 01:30", "2025-10-26T01:30:59Z", "2025-10-26T01:31Z"),  # repeated, so read late
        ("2025-10-26T00:45Z", "2025-10-26 01:45", "2025-10-26 01:46"),  # and an arrival early
    ],
)
def test_a_row_is_known_once_its_span_has_ended(seen, stamp, last_hidden, first_shown):
    assert seen(f"at,v\n{stamp},x\n", {"history": EVENTS}, last_hidden, first_shown) == [[], ["x"]]


def test_a_day_whose_midnight_was_skipped_ends_at_the_next_one(seen):
    arrivals = ["2018-11-05T01:59Z", "2018-11-05T02:00Z"]
    assert seen("at,v\n2018-11-04,x\n", {"history": EVENTS}, *arrivals, zone="America/Sao_Paulo") == [[], ["x"]]


@pytest.mark.parametrize("successor", ["", "a,2025-03-04 15:00,,back\n"])
def test_a_missing_row_does_not_tell_the_future(seen, successor):
    rows = "k,at,to,v\na,2025-01-01,2025-03-03,live\n" + successor
    assert seen(rows, {"history": VERSIONS | {"valid_to": "to"}}, "2025-03-04 10:00") == [["live"]]


def test_an_ended_version_goes_and_no_older_one_stands_in(seen):
    rows = "k,at,to,v\na,2024-01-01,,ancient\na,2025-01-01,2025-03-03,live\n"
    assert seen(rows, {"history": VERSIONS | {"valid_to": "to"}}, "2025-03-05") == [[]]


def test_where_tests_the_version_that_was_chosen(seen):
    rows = "k,at,v\na,2025-01-01,open\na,2025-02-01,shut\n"
    assert seen(rows, {"history": VERSIONS, "where": "v = 'open'"}, "2025-01-15", "2025-03-01") == [["open"], []]


def test_a_link_on_two_columns_needs_both(tmp_path):
    table = {"history": {"shape": "static"}, "link": {"k": "case.k", "n": "case.id"}}
    scenes = table_desk(tmp_path, "k,n,v\na,0,x\na,1,y\nb,0,z\n", table, ["2025-03-05"] * 2).scenes()
    assert [[row["v"] for row in scene.tables["t"]] for scene in scenes.values()] == [["x"], ["y"]]


def test_the_end_of_a_version_is_never_shown_nor_anything_made_from_it(tmp_path):
    table = {"history": VERSIONS | {"valid_to": "to"}, "columns": {"current": '"to" is null'}}
    desk = table_desk(tmp_path, "k,at,to\na,2025-01-01,2025-12-01\n", table)
    assert desk.scenes()["0"].tables["t"] == [{"k": "a", "at": "2025-01-01"}]
    assert "is left out" in desk.set({"tables.t.show": ["k", "to"]}).build().warnings[0]
    assert desk.scenes()["0"].tables["t"] == [{"k": "a"}]
    with pytest.raises(InputError, match="written later"):
        desk.set({"tables.t.where": "current"}).build()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,2025-03-01 12:00,2025-03-01 11:00", r'row 3, column to: "2025-03-01 11:00" is earlier than its at'),
        ("a,,", "row 3, column at: the empty cell should hold a time"),
        (",2025-03-01,", "row 3, column k: the empty cell should hold the row's key"),
        ("a,2025-02-30,", r'row 3, column at: "2025-02-30" is not a date'),
    ],
)
def test_an_impossible_row_is_an_error_that_names_it(seen, row, message):
    with pytest.raises(InputError, match=f"t.csv, {message}"):
        seen(f"k,at,to\na,2025-01-01,\n{row}\n", {"history": VERSIONS | {"valid_to": "to"}}, "2025-03-05")


def test_a_table_that_no_scene_has_a_row_of_earns_a_warning(tmp_path):
    desk = table_desk(tmp_path, "k,at\n", {"history": VERSIONS, "link": {"k": "case.k"}, "where": "k = 'a'"})
    assert "no scene has any row" in desk.build().warnings[0]


def test_the_size_of_a_batch_changes_no_scene(seen, monkeypatch):
    monkeypatch.setattr(views, "BATCH_ROWS", 3)
    rows = "at,v\n" + "".join(f"2025-03-0{day},{day}\n" for day in range(1, 9))
    arrivals = [f"2025-03-0{day}" for day in range(1, 10)]
    assert seen(rows, {"history": EVENTS}, *arrivals) == [list(range(1, day)) for day in range(1, 10)]


@pytest.mark.parametrize(
    ("stamp", "sql"),
    [
        ("2025-06-03 10:30", "datetime(raw)"),
        ("1748943000", "datetime(raw, 'unixepoch')"),
        ("2025-06-03 00:30", "date(raw, '+1 hour')"),
        ("2025-06-03T00:00+05:30", "coalesce(raw, null)"),
    ],
)
def test_a_time_that_passes_through_sql_is_known_no_earlier(seen, stamp, sql):
    table = {"history": EVENTS, "columns": {"at": sql}, "types": {"raw": "time"} if ":" in stamp else {}}
    assert seen(f"raw,v\n{stamp},x\n", table, "2025-06-03 10:00", "2025-06-05") == [[], ["x"]]


def test_no_precision_makes_a_date_less_than_a_day(seen):
    rows = "at,v\n2025-06-03,date\n2025-06-03 00:00,midnight\n"
    assert seen(rows, {"history": EVENTS, "precision": "second"}, "2025-06-03 10:00") == [["midnight"]]


def test_what_is_written_later_stays_hidden_on_either_side_of_a_derived_column(tmp_path):
    table = {"history": VERSIONS | {"valid_to": "to"}, "columns": {"to": "nullif(ends, 'x')", "loud": "upper(code)"}}
    rows = "k,at,ends,code,closed,^v$,_rowid_\na,2025-01-01,2025-12-01,won,2025-12-01,1,5\n"
    table |= {"known_at": {"code": "closed"}, "hide": ["closed", "_rowid_"], "where": "_rowid_ = 5"}
    assert table_desk(tmp_path, rows, table).scenes()["0"].tables["t"] == [
        {"k": "a", "at": "2025-01-01", "code": None, "^v$": 1, "loud": None}
    ]
