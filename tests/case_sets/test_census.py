"""What a build records of open cases, customers and the policy."""

from bisect import bisect_right
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest


def daily(days, start=date(2025, 3, 1), **row):
    return [{"at": f"{start + timedelta(days=n)} 09:00", **row} for n in range(days)]


def test_open_cases_count_if_they_arrived_among_the_closed_ones_and_no_exclusion_fits(shop):
    still_open = [
        {"at": "2025-03-02 09:00"},
        {"at": ""},
        {"at": "2025-03-02 09:00", "item": "test"},
        {"at": "2025-02-28 23:59"},
        {"at": "2025-03-11 00:00"},
    ]
    shop.export([*daily(10), {"item": "test"}, *({**row, "result": ""} for row in still_open)])
    arrivals = shop.set({"cases.exclude.tests": "item = 'test'"}).census().arrivals
    assert dict(arrivals) == {"first_day": date(2025, 3, 1), "last_day": date(2025, 3, 10), "closed": 10, "open": 2}


def test_the_period_is_the_window_of_between(shop):
    shop.export([*daily(10), *daily(20, result="")]).set({"cases.select.between": ["2025-03-06", "2025-03-15"]})
    arrivals = shop.census().arrivals
    assert dict(arrivals) == {"first_day": date(2025, 3, 6), "last_day": date(2025, 3, 15), "closed": 5, "open": 10}


def test_one_stray_old_case_does_not_stretch_the_period(shop):
    shop.export([*daily(30), *daily(1, date(2019, 1, 1)), *daily(50, date(2021, 1, 1), result="")])
    arrivals = shop.census().arrivals
    assert dict(arrivals) == {"first_day": date(2025, 3, 1), "last_day": date(2025, 3, 30), "closed": 30, "open": 0}


def test_an_id_of_a_log_that_never_arrives_is_no_arrival(shop):
    steps = {"closed": ["new", "done"], "waiting": ["draft", "new"], "drafted": ["draft"]}
    shop.export({"id": case, "step": step} for case, own in steps.items() for step in own)
    shop.set({"cases.log": True, "cases.arrives_when": "step = 'new'", "cases.outcome.when": "step = 'done'"})
    arrivals = shop.census().arrivals
    assert arrivals.closed == 1
    assert arrivals.open == 1


@pytest.mark.parametrize("heading", ["customer", "CustomerNo", "Client ID", "policy_holder", "cust_ref", "account"])
def test_the_customer_is_found_by_a_usual_heading(shop, heading):
    customers = shop.column(heading, ["K1", "K1", "K1", "K2", "unknown", "N/A", "-", ""]).census().customers
    assert dict(customers) == {"column": heading, "cases": 4, "distinct": 2, "effective": 16 / 10}


def test_a_kind_of_customer_a_product_or_a_handler_is_no_customer(shop):
    row = {
        "customer_type": "A1",
        "account_status": "S1",
        "product_id": "P1",
        "handler_email": "ann@example.org",
        "user_id": "U1",
        "account": "savings",
        "member": "Yes",
        "email": "Please refund my kettle",
        "insured": "1200.00",
    }
    assert shop.export([row, row]).census().customers is None


def test_the_person_is_preferred_to_the_account_unless_few_cases_name_one(shop):
    assert shop.export([{"account_no": "1", "borrower": "Ann"}]).census().customers.column == "borrower"
    shop.export([{"account_no": "1", "borrower": "Ann"}, {"account_no": "2"}, {"account_no": "3"}])
    assert shop.census().customers.column == "account_no"


def test_zeros_are_a_placeholder_only_where_they_have_far_more_cases_than_any_customer(shop):
    assert shop.column("customer", ["0", "7", "8"]).census().customers.distinct == 3
    assert shop.column("customer", ["000000"] * 9 + ["7", "8"]).census().customers.distinct == 2


def test_customers_are_counted_in_the_sample_and_not_at_all_once_there_is_a_group(shop):
    shop.column("customer", [f"K{n}" for n in range(9)]).set({"cases.select.size": 4})
    assert shop.census().customers.cases == 4
    assert shop.set({"cases.group": "customer"}).census().customers is None


POLICY = """\
name,since,until,wording,state,ends
refunds,2025-03-03,2025-03-29,A,live,2025-04-02
fees,2025-03-10 12:00,2025-03-20 12:00,B,live,2025-03-15
refunds,2025-03-30,9999-12-31,C,live,2025-04-05
drafts,2025-04-02,2099-12-31,D,draft,2025-04-03
"""


def with_policy(shop, rows, history=(), **table):
    history = {"shape": "versions", "key": ["name"], "valid_from": "since", **dict(history)}
    return shop.write("policy.csv", rows).set({"tables.policy": {"source": "policy.csv", "history": history, **table}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("history", "table"),
    [
        ({}, {}),
        ({"valid_to": "until"}, {"ties": "show"}),
        ({"valid_to": "until"}, {"where": "state = 'live'"}),
        ({}, {"show": ["name"], "within": "12d"}),
        ({}, {"where": "ends >= :today"}),
        ({}, {"where": "days_between(since, :now) < 6"}),
    ],
)
def test_two_cases_have_the_same_policy_version_exactly_when_their_scenes_show_the_same_policy(shop, history, table):
    start = datetime(2025, 3, 1, tzinfo=UTC)
    shop.export({"at": (start + timedelta(hours=6 * n)).isoformat()} for n in range(160))
    changes = with_policy(shop, POLICY, history, **table).census().policy_changes["policy"]
    neighbours = list(pairwise(shop.scenes().values()))
    differing = [later.id for earlier, later in neighbours if earlier.tables != later.tables]
    renumbered = [b.id for a, b in neighbours if bisect_right(changes, a.now) != bisect_right(changes, b.now)]
    assert len(differing) >= 3
    assert renumbered == differing


def test_changes_include_the_first_and_the_future_but_no_reissue_and_no_far_end(shop):
    rows = "name,since,until,wording\nr,2024-01-01,,A\nr,2025-01-01,,A\nr,2031-07-01,2099-12-31,B\n"
    with_policy(shop.export([{}]), rows, {"valid_to": "until"}, ties="show")
    midnights_in_london = (datetime(2024, 1, 1, tzinfo=UTC), datetime(2031, 6, 30, 23, tzinfo=UTC))
    assert shop.census().policy_changes == {"policy": midnights_in_london}


def test_only_the_latest_changes_are_kept_and_a_linked_table_has_none(shop):
    rows = "".join(f"kettle,{date(2024, 1, 1) + timedelta(days=n)},Rate {n}\n" for n in range(366))
    changes = with_policy(shop.export([{}]), "name,since,wording\n" + rows, ties="show").census().policy_changes
    assert len(changes["policy"]) == 200
    assert changes["policy"][-1] == datetime(2024, 12, 31, tzinfo=UTC)
    assert shop.set({"tables.policy.link": {"name": "case.item"}}).census().policy_changes == {}
