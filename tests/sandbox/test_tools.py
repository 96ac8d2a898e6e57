import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from casereplay.model.scene import Chunk, Scene
from casereplay.model.tools import Tool
from casereplay.model.trial import decide
from casereplay.sandbox.trial_sandbox import Sandbox, ToolRuntime, Tools, TrialEnded
from casereplay.sql.records import SHARED_FROM_ROWS

TOOLS = {
    "find": Tool(params={"name": "string"}, read="select n from t where name = :name"),
    "total": Tool(read="select sum(n) as n, :now as now, :today as today from t"),
    "add": Tool(
        params={"n": "integer", "key": "string", "on": "date", "fee": "money", "tool": {"enum": ["a"]}},
        optional=("key", "on", "fee", "tool"),
        decides="pay",
        idempotency_key="key",
        effect="insert into t values ('new', :n); delete from t where n = -1",
        returns={"added": True},
    ),
    "faulty": Tool(decides="pay", effect="update t set n = json('{')"),
}
SCENE = Scene(
    id="1",
    now=datetime(2025, 6, 1, 23, 30, tzinfo=UTC),
    timezone="Europe/London",
    request={},
    request_columns={},
    tables={},
)


def chunk(rows):
    return Chunk(json.dumps({"columns": {"name": "text", "n": "integer"}, "rows": [["one", 1]] * rows}))


class Trial:
    def __init__(self, chunks=None, written=("t",)):
        self.calls = []
        self.sandbox = Sandbox(ToolRuntime(TOOLS, written, 10), SCENE, chunks or {"t": chunk(1)}, self.calls.append)
        self.tools = Tools(self.sandbox)
        self.call = self.tools.call


def test_a_read_sees_the_arrival_and_the_trials_own_effects():
    trial = Trial()
    assert trial.call("add", n=5) == {"added": True}
    assert trial.call("total") == [{"n": 6, "now": "2025-06-01T23:30:00Z", "today": "2025-06-02"}]


@pytest.mark.parametrize("rows", [1, SHARED_FROM_ROWS])
def test_trials_on_the_same_chunk_share_no_state(rows):
    chunks = {"t": chunk(rows)}
    reader, writer = Trial(chunks, written=()), Trial(chunks)
    writer.call("add", n=5)
    assert [trial.call("total")[0]["n"] for trial in (writer, reader, Trial(chunks))] == [rows + 5, rows, rows]


def test_more_large_tables_than_sqlite_can_attach_still_load():
    chunks = {name: chunk(SHARED_FROM_ROWS) for name in "abcdefghijkt"}
    assert Trial(chunks, written=()).call("total")[0]["n"] == SHARED_FROM_ROWS


def test_an_argument_is_bound_and_never_pasted():
    assert Trial().call("find", name="x' or '1'='1") == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("subtract", {"n": 1}),
        ("add", {}),
        ("add", {"n": "1"}),
        ("add", {"n": True}),
        ("add", {"n": 1.5}),
        ("add", {"n": None}),
        ("add", {"n": 1, "extra": 1}),
        ("add", {"n": 1, "on": "2025-02-30"}),
        ("add", {"n": 1, "tool": "b"}),
        ("add", {"n": 1, "fee": float("nan")}),
        ("add", {"n": 1, "key": object()}),
    ],
)
def test_a_bad_call_is_recorded_as_rejected_and_does_nothing(tool, arguments):
    trial = Trial()
    assert list(trial.call(tool, **arguments)) == ["error"]
    assert trial.call("total")[0]["n"] == 1
    assert trial.calls[0].status == "rejected"
    assert decide(trial.calls, TOOLS).label == "none"


def test_dates_and_decimals_are_taken_as_their_json():
    trial = Trial()
    trial.call("add", n=1, on=date(2025, 2, 3), fee=Decimal("41.90"), tool=None)
    assert trial.calls[0].arguments == {"n": 1, "on": "2025-02-03", "fee": 41.9, "tool": None}
    assert trial.calls[0].status == "ok"


@pytest.mark.parametrize(
    ("second", "first", "decision", "total"),
    [({"key": "k"}, {"key": "k"}, "pay", 6), ({"key": "k"}, {"key": "j"}, "conflict", 11), ({}, {}, "conflict", 11)],
)
def test_only_a_repeated_idempotency_key_makes_two_calls_one_attempt(first, second, decision, total):
    trial = Trial()
    trial.call("add", n=5, **first)
    trial.call("add", n=5, **second)
    assert decide(trial.calls, TOOLS).label == decision
    assert trial.call("total")[0]["n"] == total


def test_an_attempt_stands_when_its_effect_fails():
    trial = Trial()
    assert "malformed JSON" in trial.call("faulty")["error"]
    assert decide(trial.calls, TOOLS).label == "pay"
    assert "malformed JSON" in trial.sandbox.error


def test_an_ended_trial_takes_no_more_calls():
    trial = Trial()
    trial.sandbox.close()
    with pytest.raises(TrialEnded):
        trial.call("total")
    assert trial.calls == []


def test_schemas_say_nothing_of_what_a_tool_decides():
    parameters = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    assert Trial().tools.schemas[-1] == {"name": "faulty", "description": "", "parameters": parameters}
