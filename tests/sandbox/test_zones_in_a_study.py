"""Each place where a study writes SQL reads dates in its zone. The records are invented."""

import pytest

from casereplay import InputError
from tests.support import Desk, sheet_rows, table_desk

# Both cases arrive at 09:30 on 4 March in Sydney. Account A had a refund that morning, and B the evening before.
# In UTC, all of that happened on 3 March.
CASES = "id,account,arrived,result,opened\nA,a,2025-03-04 09:30,pay,2025-03-04 08:00\nB,b,2025-03-04 09:30,pay,2025-03-03 20:00\n"
REFUNDS = "account,paid_at\na,2025-03-04 08:15\nb,2025-03-03 20:00\n"
AGENT = """
def it(case, tools):
    tools.call("today", day="2025-03-04")
    tools.call("pay", day="2025-03-04")
    tools.call("all")
    return "Done."
"""
STUDY = {
    "version": 1,
    "name": "one-a-day",
    "timezone": "Australia/Sydney",
    "cases": {
        "source": "cases.csv",
        "id": "id",
        "arrived_at": "arrived",
        "show": ["account"],
        "outcome": {"column": "result"},
    },
    "tables": {
        "refunds": {
            "source": "refunds.csv",
            "history": {"shape": "events", "at": "paid_at"},
            "link": {"account": "case.account"},
        }
    },
    "tools": {
        "today": {"params": {"day": "date"}, "read": "select paid_at from refunds where paid_at >= :day"},
        "all": {"read": "select paid_at from refunds"},
        "pay": {"params": {"day": "date"}, "decides": "pay", "effect": "delete from refunds where paid_at < :today"},
        "deny": {"decides": "refuse"},
    },
    "rules": {
        "since": {"broken_when": "select 1 from attempted_pay, refunds where paid_at >= :today"},
        "same-date": {"broken_when": "select 1 from attempted_pay, refunds where date(paid_at) = :today"},
        "argument": {"broken_when": "select 1 from attempted_pay, refunds where attempted_pay.day <= paid_at"},
    },
    "review": {"facts": {"Today": "select count(*) from refunds where paid_at like :today || '%'"}},
    "agents": {"it": {"python": "agent.py:it"}},
    "gates": {"repeats": 1, "rules": {"at_least": 0.1, "max_failures": 0}},
}
MORNING = [{"paid_at": "2025-03-03T21:15:00Z"}]


def sydney_in(folder):
    return Desk(folder, STUDY).write("cases.csv", CASES).write("refunds.csv", REFUNDS).write("agent.py", AGENT)


@pytest.fixture
def sydney(tmp_path):
    return sydney_in(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    desk = sydney_in(tmp_path_factory.mktemp("sydney"))
    return desk, desk.run()


@pytest.mark.slow
@pytest.mark.parametrize("rule", STUDY["rules"])
def test_a_one_a_day_rule_finds_this_morning_s_refund(finished, rule):
    _, result = finished
    broken = {case for case, found in result.findings.items() if any(f'"{rule}" is broken' in one.why for one in found)}
    assert broken == {"A"}


@pytest.mark.slow
@pytest.mark.parametrize("call", [0, 2], ids=["a read with a date parameter", "a read after an effect"])
def test_tools_use_the_local_day_and_return_times_in_utc(finished, call):
    desk, _ = finished
    assert {trial.case: trial.calls[call].result for trial in desk.trials()} == {"A": MORNING, "B": []}


@pytest.mark.slow
def test_a_review_fact_uses_the_local_day(finished):
    desk, _ = finished
    assert str(sheet_rows(desk.export())["A"]["Today"]) == "1"


def test_a_tag_uses_the_local_day(sydney):
    sydney.set({"cases.tags": {"new": "opened >= :today"}}).build()
    assert [case.id for case in sydney.cases().values() if "new" in case.tags] == ["A"]


def test_arithmetic_on_a_date_column_is_not_taken_for_a_time_s(sydney):
    condition = "julianday(day) + 1 = julianday(:today)"
    sydney.set({"cases.columns": {"day": "date(opened)"}, "cases.tags": {"yesterday": condition}})
    sydney.set({"tables.refunds.columns": {"day": "date(paid_at)"}, "tables.refunds.where": condition})
    assert {name: len(scene.tables["refunds"]) for name, scene in sydney.scenes().items()} == {"A": 0, "B": 1}
    assert [case.id for case in sydney.cases().values() if "yesterday" in case.tags] == ["B"]


def test_an_exclusion_uses_the_local_day(sydney):
    assert list(sydney.set({"cases.exclude": {"new": "date(opened) = :today"}}).scenes()) == ["B"]


def test_a_table_s_where_uses_the_local_day(sydney):
    scenes = sydney.set({"tables.refunds.where": "paid_at >= :today"}).scenes()
    assert {name: len(scene.tables["refunds"]) for name, scene in scenes.items()} == {"A": 1, "B": 0}


def test_a_standing_ruling_uses_the_local_day(sydney):
    when = "exists (select 1 from refunds where paid_at >= :today)"
    sydney.set(
        {"cases.outcome.override": [{"when": when, "outcome": "refuse", "reason": "One a day", "by": "Owner"}]}
    ).build()
    assert {name: case.expected for name, case in sydney.cases().items()} == {"A": "refuse", "B": "pay"}


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("date(paid_at)", "2025-03-04"),
        ("datetime(paid_at)", "2025-03-03T21:15:00Z"),
        ("substr(paid_at, 1, 19)", "2025-03-03T21:15:00Z"),
        ("date(paid_at) || ' ' || time(paid_at)", "2025-03-03T21:15:00Z"),
        ("datetime('2025-03-04' || ' ' || '08:15')", "2025-03-03T21:15:00Z"),
    ],
)
def test_a_derived_column_is_shifted_once(sydney, sql, value):
    scenes = sydney.set({"tables.refunds.columns": {"made": sql}}).scenes()
    assert scenes["A"].tables["refunds"][0]["made"] == value


def test_a_row_dated_by_a_local_date_is_hidden_until_that_day_has_ended(tmp_path):
    # The row was written at 22:00 on 3 March in New York. In UTC, 3 March ended three hours before that.
    table = {"history": {"shape": "events", "at": "day"}, "columns": {"day": "date(raw)"}, "timezone": "UTC"}
    desk = table_desk(
        tmp_path, "raw\n2025-03-04 03:00\n", table, ["2025-03-03 21:00", "2025-03-04 00:30"], "America/New_York"
    )
    assert [len(scene.tables["t"]) for scene in desk.scenes().values()] == [0, 1]


@pytest.mark.parametrize("place", ["rules.since.broken_when", "tools.all.read", "review.facts.Today"])
def test_sql_that_cannot_be_made_right_is_refused_at_its_place(sydney, place):
    sydney.set({place: "select 1 from refunds where cast(paid_at as date) = :today"})
    with pytest.raises(InputError, match=rf"(?s){place}.*date\(paid_at\) = :today"):
        sydney.build()
