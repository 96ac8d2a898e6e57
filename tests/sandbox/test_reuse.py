"""A database that is used again must be as good as a new one, and a quick check as good as a full one."""

import json
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from casereplay.model.scene import Chunk
from casereplay.model.tools import Tool
from casereplay.sandbox.arguments import ArgumentChecker, parameters_schema
from casereplay.sql.dialect import SqlError
from casereplay.sql.records import SHARED_FROM_ROWS, DatabasePool, open_records

READS = ["select rowid, * from t", 'select count(*), max(n) from "U"', "select count(*) from t, u where t.n = u.n"]
EFFECTS = ["insert into T (n) values (7)", "update t set n = n + (select count(*) from u)", "delete from t where n > 1"]
EFFECTS += ["insert into t (n) values (8); update t set n = json('{')"]
HISTORY = ["select total_changes /**/ ()", "select last_insert_rowid()", "select name from sqlite_master"]
CHUNKS = [
    Chunk(json.dumps({"columns": columns, "rows": rows}))
    for columns, rows in [
        ({"n": "integer"}, []),
        ({"n": "integer"}, [[1], [2]]),
        ({"n": "text"}, [["1"]]),
        ({"m": "boolean", "n": "integer"}, [[True, 2]]),
        ({"n": "integer", "m": "boolean"}, [[2, True]]),
        ({"n": "integer"}, [[1]] * SHARED_FROM_ROWS),
        ({"n": "integer"}, [[3]] * SHARED_FROM_ROWS),
    ]
]


def outcomes(records, steps):
    with closing(records):
        for sql in steps:
            try:
                yield json.dumps((records.apply if sql in EFFECTS else records.query)(sql, {}))
            except SqlError as fault:
                yield str(fault)


@settings(max_examples=60)
@given(st.data(), st.sampled_from([[], [], [], *([sql] for sql in HISTORY)]))
def test_a_trial_finds_what_it_would_in_a_new_database_whatever_came_before(data, more):
    pool = DatabasePool(["t"], sql := READS + EFFECTS + more)
    for _ in range(6):
        chunks = {"t": data.draw(st.sampled_from(CHUNKS[:5])), "u": data.draw(st.sampled_from(CHUNKS))}
        steps = data.draw(st.lists(st.sampled_from(sql), min_size=1, max_size=4))
        expected = list(outcomes(open_records("UTC", chunks, ["t"]), steps))
        assert list(outcomes(pool.open("UTC", chunks), steps)) == expected


def test_a_trial_that_changes_the_rows_that_it_was_given_changes_no_other_s():
    pool, query = DatabasePool([], READS), "select n, typeof(:x) as kind from t limit 1"
    for value, kind in [(1, "integer"), (1, "integer"), (1.0, "real"), (1, "integer")]:
        with closing(pool.open("UTC", {"t": CHUNKS[1]})) as records:
            rows = records.query(query, {"x": value})
            assert rows == [{"n": 1, "kind": kind}]
            rows.pop().clear()


def test_a_join_on_times_in_one_trial_does_not_change_the_order_of_rows_in_the_next():
    columns = {"id": "integer", "name": "text", "at": "time"}
    sent = Chunk(json.dumps({"columns": columns, "rows": [[1, "sent", "2025-01-01T10:00:00Z"]]}))
    paid = Chunk(json.dumps({"columns": columns, "rows": [[1, "z", "2025-01-01T10:00:00.000Z"], [1, "a", None]]}))
    on_ids, on_times = (f"select paid.name from sent join paid using ({column})" for column in ("id", "at"))
    chunks, pool = {"sent": sent, "paid": paid}, DatabasePool([], [on_ids, on_times])
    expected = open_records("UTC", chunks).query(on_ids, {})
    for attempt in range(3):  # The parameter keeps the results out of the cache.
        with closing(pool.open("UTC", chunks)) as records:
            assert records.query(on_times, {"attempt": attempt}) == [{"name": "z"}]
        with closing(pool.open("UTC", chunks)) as records:
            assert records.query(on_ids, {"attempt": attempt}) == expected


def test_trials_at_once_have_a_database_each():
    pool, chunks = DatabasePool(["t"], READS + EFFECTS), {"t": CHUNKS[1]}
    pool.open("UTC", chunks).close()
    one, other = pool.open("UTC", chunks), pool.open("UTC", chunks)
    one.apply("delete from t", {})
    assert [len(records.query(READS[0], {})) for records in (one, other, one)] == [0, 2, 0]


SCHEMAS = ["string", "integer", "money", "boolean", {"enum": ["a"]}, {"type": "integer", "enum": ["a"]}, {}]
SCHEMAS += [{"type": "integer", "minimum": 2}, {"type": "string", "enum": []}, {"enum": [1]}]


def test_arguments_are_accepted_just_where_jsonschema_accepts_them():
    values = [None, True, 1, 1.0, 2.5, "a", "b", [], {}]
    for tool in (Tool(params={"x": schema}) for schema in SCHEMAS):
        full = Draft202012Validator(parameters_schema(tool))
        for arguments in ({}, {"y": 1}, *({"x": value} for value in values)):
            assert (ArgumentChecker(tool).find_problem(arguments) is None) == full.is_valid(arguments)
