import os
from datetime import datetime
from pathlib import Path

import pytest

import casereplay
from casereplay import InputError, incident
from tests.incidents.shop import LOOKED, OPENING, ORDER, PAID, SESSION, called, said, take

REFERENCE = os.environ.get("CASEREPLAY_REFERENCE")
NO_FREE_BAG_CHARGED = """
select nonfree_baggages from attempted_book_reservation, calls
where tool = 'get_user_details' and nonfree_baggages > max(0, total_baggages - json_array_length(passengers) * (
  case json_extract(result, '$.membership') when 'gold' then 2 when 'silver' then 1 else 0 end
  + case cabin when 'basic_economy' then 0 when 'economy' then 1 else 2 end))
"""
SAME_AIRPORTS = """
select json_extract(leg.value, '$.flight_number') as flight
from attempted_update_reservation_flights, json_each(flights) as leg
where json_extract(leg.value, '$.flight_number') in (
  select json_extract(found.value, '$.flight_number') from calls, json_each(result) as found
  where tool = 'search_direct_flight' and json_extract(found.value, '$.destination') not in (
    select json_extract(booked.value, '$.destination') from calls, json_each(result, '$.flights') as booked
    where tool = 'get_reservation_details'))
"""


def test_an_import_gives_each_call_and_marks_the_step_that_breaks_the_rule(shop):
    view = shop.take()
    assert [(call.tool, call.result) for call in view.calls] == [("get_order", ORDER), ("refund", {"status": "paid"})]
    assert [(one.rule, one.step, one.from_step) for one in view.breaks] == [("one-refund", 2, 2)]
    assert [(one.incident, one.state, one.rules) for one in incident.summaries(shop.study)] == [
        ("T1", "imported", ("one-refund",))
    ]


@pytest.mark.parametrize(
    ("sql", "step", "line"),
    [
        ("select 1 from reply where text like '%Refunded%'", None, 4),
        ("select 1 where not exists (select 1 from calls where tool = 'hand_over')", None, None),
        ("select 1 from attempted_refund where amount > 9", 2, 3),
    ],
    ids=["in a reply", "never done", "a recorded number compares as one"],
)
def test_a_break_is_placed_where_it_happened(shop, sql, step, line):
    [found] = shop.set({"rules": {"it": {"broken_when": sql}}}).take().breaks
    assert found.step == step
    assert found.line == line


@pytest.mark.skipif(not REFERENCE, reason="needs CASEREPLAY_REFERENCE")
@pytest.mark.parametrize(("task", "rule", "step"), [("00", "free-bags", 5), ("13", "same-airports", 6)])
def test_a_rule_catches_the_real_mistake_in_each_airline_session(shop, task, rule, step):
    shop.set(
        {"rules": {"free-bags": {"broken_when": NO_FREE_BAG_CHARGED}, "same-airports": {"broken_when": SAME_AIRPORTS}}}
    )
    trace = Path(REFERENCE, "traces", f"taubench-airline-task{task}-trial0.json")
    view = incident.import_trace(shop.study, trace, ticket="AIR")
    assert [(one.rule, one.step) for one in view.breaks] == [(rule, step)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["one-refnd"]}, 'Did you mean "one-refund"'),
        ({"from_step": 4}, "the recording has 2 steps"),
        ({"ticket": " "}, "cannot name an incident"),
        ({"links": {"order": "A"}}, "No table is linked on case.order"),
        ({"trace": OPENING + LOOKED, "rules": ["one-refund"]}, "no such table: attempted_refund"),
        ({"trace": OPENING + LOOKED[:1] + said("user", "Hello?") + PAID, "from_step": 2}, "Step 1 has no result"),
    ],
)
def test_a_bad_import_stores_nothing(shop, options, message):
    with pytest.raises(InputError, match=message):
        shop.take(**options)
    assert not shop.study.store_file.exists()


def test_a_ticket_takes_its_own_trace_again_and_no_other(shop):
    shop.take()
    assert shop.take(from_step=2).from_step == 2
    with pytest.raises(InputError, match="exists, with another recording"):
        shop.take(OPENING + LOOKED)
    assert len(incident.show(shop.study, "T1").calls) == 2


def test_a_start_after_the_mistake_is_warned_of(shop):
    assert "no agent can keep it" in shop.take(from_step=3).warnings[0]


def test_no_key_in_a_trace_is_stored(shop):
    key = "sk-proj-" + "Zq7" * 16
    view = shop.take(SESSION + said("user", f"Try {key}") + called("login", {"password": "hunter2hunter2"}, "ok"))
    assert [secret for secret in (key, "hunter2") if secret in view.model_dump_json()] == []
    assert incident.show(shop.study, "T1").calls[2].arguments != {"password": "hunter2hunter2"}


def test_a_study_of_incidents_alone_says_so_to_a_command_that_needs_cases(shop):
    with pytest.raises(InputError, match=r"the key `cases` is missing.\n.*incident check"):
        shop.build()


@pytest.mark.parametrize("erase", [lambda study: incident.forget(study, "T1"), casereplay.purge])
def test_an_erased_incident_leaves_nothing_in_the_store(shop, erase):
    shop.take(said("user", "Marchetti") + said("assistant", "Hello"))
    assert b"Marchetti" in shop.store_bytes()
    erase(shop.study)
    assert b"Marchetti" not in shop.store_bytes()
    assert incident.summaries(shop.study) == []
    assert casereplay.verify_log(shop.study).problems == ()


@pytest.mark.parametrize(("time", "refunds"), [("2025-03-03 09:00", 0), ("2025-03-03 10:00", 1)])
def test_the_records_are_frozen_as_they_were_known_at_the_time(desk, time, refunds):
    trace = said("user", "Refund please") + called("pay", {"account": "001", "amount": 5}, "ok")
    view = take(desk, trace, at=datetime.fromisoformat(time))
    assert view.tables == {"accounts": 1}
    assert len(view.breaks) == refunds


def test_without_a_time_no_records_are_frozen_and_a_rule_on_them_is_unresolved(desk):
    view = take(desk, said("user", "Refund please") + called("pay", {"account": "002", "amount": 5}, "ok"))
    assert "--at TIME" in view.gaps[-1]
    assert view.tables == {}
    assert view.breaks == ()
    assert "needs accounts" in view.warnings[0]
