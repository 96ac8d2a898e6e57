"""Invented exports on which a first guess would link strangers, show the outcome or lose cases."""

from datetime import date, timedelta

import pytest

from casereplay import InputError
from tests.drafts.test_guesses import ROWS, day, decision, draft, scenes, table

MANY = range(60)


@pytest.mark.slow
def test_a_counter_that_many_rows_share_is_no_link_and_no_group(tmp_path):
    loans = table("ref,loan_number,received,decision", [(f"L{n}", n % 4 + 1, day(n), decision(n)) for n in MANY])
    earlier = table("loan_number,old_ref,created", [(n % 4 + 1, f"E{n}", day(-n)) for n in MANY])
    study = draft(tmp_path, {"loans.csv": loans, "earlier.csv": earlier})
    assert "link" not in study["tables"]["earlier"]
    assert "group" not in study["cases"]


def test_a_column_that_joins_different_customers_is_no_link_and_their_file_is_left_out(tmp_path):
    loans = [(f"L{n}", f"C{n}", n % 8 + 1, day(n), decision(n)) for n in ROWS]
    earlier = [(f"X{n}", n % 8 + 1, day(-n)) for n in ROWS]
    files = {
        "loans.csv": table("ref,customer,loan_number,received,decision", loans),
        "earlier.csv": table("customer,loan_number,created", earlier),
    }
    assert draft(tmp_path, files)["tables"] == {}


@pytest.mark.slow
def test_a_deal_is_drafted_with_its_stage_as_the_outcome_and_nothing_later_shown(tmp_path):
    rows = []
    for n in MANY:
        opened = day(3 * n)
        closed = opened + timedelta(days=20)
        if n % 4 == 0:
            rows.append((f"D{n}", f"{opened:%d-%m-%y}", "Talking", "", "live", "Pending", "Leeds", ""))
        else:
            stage = "Lost" if n % 3 else "Won"
            credit = "Approved" if n % 5 < 3 else "Declined"
            rows.append(
                (f"D{n}", f"{opened:%d-%m-%y}", stage, f"{closed:%d-%m-%y}", "past", credit, "Leeds", f"{closed:%b}")
            )
    deals = table("deal_id,opened,stage,close_date,shelf,credit,town,period", rows)
    cases = draft(tmp_path, {"deals.csv": deals}, outcome="stage")["cases"]
    assert cases["formats"] == {"opened": "%d-%m-%y", "close_date": "%d-%m-%y"}
    assert set(cases["outcome"]["map"]) == {"Won", "Lost"}
    assert cases["show"] == ["town"]
    assert len(scenes(tmp_path)) == 45


def test_a_column_that_restates_a_time_is_no_outcome_and_is_hidden(tmp_path):
    rows = [(f"D{n}", day(n), "AB"[n % 3 == 0], day(n + 9), f"{day(n + 9):%b}") for n in MANY]
    cases = draft(tmp_path, {"deals.csv": table("deal_id,opened,band,shipped,period", rows)})["cases"]
    assert cases["outcome"]["column"] == "band"
    assert cases["show"] == []


@pytest.mark.slow
def test_a_refusal_is_not_taken_for_an_open_case_because_it_was_never_completed(tmp_path):
    rows = [(f"L{n}", day(n), ["Small", "Large", "Declined"][n % 3], "" if n % 3 == 2 else day(n + 5)) for n in ROWS]
    cases = draft(tmp_path, {"loans.csv": table("loan_id,received,decision,completed", rows)})["cases"]
    assert "exclude" not in cases


LOANS = table(
    "customerid,systemloanid,created,flag", [(f"C{n}", 700 + n, day(n), "Good" if n % 3 else "Bad") for n in ROWS]
)


def test_a_file_of_birth_dates_does_not_hold_the_cases(tmp_path):
    people = table("customerid,birthdate,status", [(f"C{n}", date(1970 + n, 5, 6), "AB"[n % 2]) for n in ROWS])
    cases = draft(tmp_path, {"people.csv": people, "loans.csv": LOANS})["cases"]
    assert cases["source"] == "loans.csv"
    assert cases["id"] == "systemloanid"
    assert cases["outcome"]["column"] == "flag"


@pytest.mark.slow
def test_an_earlier_case_shows_its_outcome_only_once_it_has_closed(tmp_path):
    rows = [(f"C{n}", day(-30), day(40), day(5), day(10), "Good" if n % 2 else "Bad") for n in ROWS]
    earlier = table("customerid,created,firstduedate,firstrepaid,closed,flag", rows)
    draft(tmp_path, {"loans.csv": LOANS, "earlier.csv": earlier}, cases=tmp_path / "loans.csv")
    built = scenes(tmp_path)
    [before] = built["701"].tables["earlier"]
    [after] = built["721"].tables["earlier"]
    assert before["flag"] is None
    assert before["firstrepaid"] is None
    assert before["firstduedate"] == "2024-04-10"
    assert after["flag"] == "Good"


def test_the_outcome_of_an_earlier_case_is_hidden_if_nothing_dates_it(tmp_path):
    earlier = table("customerid,created,flag", [(f"C{n}", day(-30), "Good" if n % 2 else "Bad") for n in ROWS])
    study = draft(tmp_path, {"loans.csv": LOANS, "earlier.csv": earlier}, cases=tmp_path / "loans.csv")
    assert study["tables"]["earlier"]["hide"] == ["flag"]


@pytest.mark.slow
def test_a_log_keeps_the_case_called_na_and_hides_the_label_of_its_path(tmp_path):
    rows = []
    for n, letter in enumerate("ABCDEFGHIJKLMNOPQRSTUVWX"):
        rows.append((f"N{letter}", "Received", day(n), f"Path {n % 12}", "Leeds"))
        rows.append((f"N{letter}", decision(n), day(n + 2), f"Path {n % 12}", "Leeds"))
    cases = draft(tmp_path, {"log.csv": table("case_id,activity,at,variant,town", rows)})["cases"]
    assert cases["show"] == ["town"]
    assert "NA" in scenes(tmp_path)


VISITS = [(f"S{n % 8}", day(n), "YES" if n % 5 == 0 else "NO") for n in ROWS]


@pytest.mark.slow
def test_repeat_visits_are_separate_cases_with_an_id_from_two_columns(tmp_path):
    cases = draft(tmp_path, {"visits.csv": table("shop_no,visited,follow_up", VISITS)})["cases"]
    built = scenes(tmp_path)
    assert cases["group"] == "shop_no"
    assert len(built) == 24
    assert "S0/2024-03-09" in built


def test_visits_that_no_two_columns_tell_apart_are_refused(tmp_path):
    with pytest.raises(InputError, match="shop_no repeat, even together with visited"):
        draft(tmp_path, {"visits.csv": table("shop_no,visited,follow_up", VISITS + VISITS)})


def test_the_day_on_which_a_shop_opened_is_not_the_arrival_of_its_visits(tmp_path):
    rows = [(f"V{n}", f"S{n % 8}", date(2001 + n % 8, 5, 6), day(n), decision(n)) for n in ROWS]
    cases = draft(tmp_path, {"visits.csv": table("visit_id,shop_no,opened,visited,decision", rows)})["cases"]
    assert cases["arrived_at"] == "visited"


@pytest.mark.slow
def test_a_date_is_joined_to_its_time_of_day(tmp_path):
    rows = [(f"K{n}", day(n), "00:03:10", f"09:{n:02}:30", decision(n)) for n in ROWS]
    draft(tmp_path, {"calls.csv": table("Call Id,Call Date,Talk Time,Call Time,Decision", rows)})
    assert scenes(tmp_path)["K7"].now.isoformat() == "2024-03-08T09:07:30+00:00"


def test_the_evidence_for_a_link_says_which_column_has_the_values_of_which(tmp_path):
    people = table("customerid,town", [(f"C{n}", "Leeds") for n in range(12)])
    draft(tmp_path, {"loans.csv": LOANS, "people.csv": people})
    assert "case.customerid has 100% of the 12 values of customerid" in (tmp_path / "casereplay.yaml").read_text()
