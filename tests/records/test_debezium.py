"""Invented topics, encoded as Kafka Connect's JSON converter does: 0x3039 is 12345, and 0xFF38 is -200."""

import json

import pytest

from casereplay import InputError
from tests.support import table_desk

UNCHANGED = "__debezium_unavailable_value"


def topic_desk(folder, rows, schema=None):
    prefix = "payload." if schema else ""
    events = [
        {"op": "u", "before": None, "after": {"id": 1, **row}, "source": {"ts_ms": 1738400400123 + number}}
        for number, row in enumerate(rows)
    ]
    if schema:
        fields = [{"field": "after", "fields": [{"field": "v", **schema}]}]
        events = [{"schema": {"fields": fields}, "payload": event} for event in events]
    table = {
        "source": "t.jsonl",
        "formats": {f"{prefix}source.ts_ms": "epoch_ms"},
        "columns": {"id": f'coalesce("{prefix}after.id", "{prefix}before.id")'},
        "history": {"shape": "versions", "key": ["id"], "valid_from": f"{prefix}source.ts_ms"},
        "show": [f"{prefix}after.{name}" for name in rows[0]],
    }
    return table_desk(folder, "", table).write("t.jsonl", "\n".join(map(json.dumps, events)))


def shown(desk):
    return [value for row in desk.scenes()["0"].tables["t"] for value in row.values()]


@pytest.mark.parametrize(("encoded", "expected"), [("MDk=", 123.45), ("/zg=", -2), ("AYag", 1000)])
@pytest.mark.slow
def test_a_decimal_with_no_schema_needs_its_scale(tmp_path, encoded, expected):
    desk = topic_desk(tmp_path, [{"v": encoded}])
    with pytest.raises(InputError, match=r"(?s)line 1, column after\.v: .*`scale"):
        desk.build()
    assert shown(desk.set({"tables.t.scale": {"after.v": 2}})) == [expected]


@pytest.mark.parametrize(
    ("schema", "encoded", "expected"),
    [
        ({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "3"}}, "MDk=", 12.345),
        ({"name": "io.debezium.time.Date"}, 20089, "2025-01-01"),
        ({"name": "io.debezium.time.MicroTimestamp"}, 1735693261000000, "2025-01-01T01:01:01Z"),
    ],
)
@pytest.mark.slow
def test_a_schema_says_how_to_decode_a_value(tmp_path, schema, encoded, expected):
    assert shown(topic_desk(tmp_path, [{"v": encoded}], schema)) == [expected]


def test_a_decimal_of_variable_scale_is_read_by_its_own_scale(tmp_path):
    desk = topic_desk(tmp_path, [{"v": {"scale": 1, "value": "MDk="}}])
    assert shown(desk.set({"tables.t.show": ["after.v.value"]})) == [1234.5]


def test_a_request_may_not_show_an_encoded_decimal(tmp_path):
    desk = table_desk(tmp_path, "v\n1\n", {"history": {"shape": "static"}})
    desk.write("c.jsonl", json.dumps({"id": 1, "at": "2025-03-01", "result": "done", "k": "MDk=", "__op": "c"}))
    with pytest.raises(InputError, match=r"column k: .* in base64"):
        desk.set({"cases.source": "c.jsonl"}).build()


def test_a_date_with_no_schema_needs_its_format(tmp_path):
    with pytest.raises(InputError, match=r"(?s)column after\.opened_on: .*epoch_days"):
        topic_desk(tmp_path, [{"opened_on": 20089}]).build()


def test_ordinary_words_and_numbers_are_not_taken_for_encoded_ones(tmp_path):
    row = {"state": "Open", "code": "AB12", "stage": "InReview", "limit": 20089, "day": 28}
    assert shown(topic_desk(tmp_path, [row])) == list(row.values())


@pytest.mark.parametrize("latest", ["second", None])
def test_a_placeholder_is_the_previous_versions_value(tmp_path, latest):
    rows = [{"v": "first"}, {"v": latest}, {"v": UNCHANGED}, {"v": UNCHANGED}]
    assert shown(topic_desk(tmp_path, rows)) == [latest]


def test_a_placeholder_is_never_filled_from_a_later_version(tmp_path):
    with pytest.raises(InputError, match=r"line 1, column after\.v: .*no earlier version"):
        topic_desk(tmp_path, [{"v": UNCHANGED}, {"v": "later"}]).build()
