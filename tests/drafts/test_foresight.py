"""A draft of invented exports settles what a build would refuse, or says which key does."""

import json
from datetime import date

import pytest
from openpyxl import Workbook
from ruamel.yaml import YAML

import casereplay
from casereplay import InputError
from tests.drafts.test_guesses import CLAIMS, ROWS, day, decision, draft, scenes, table

pytestmark = pytest.mark.slow


def warnings_of(folder, files, **options):
    warnings = []
    draft(folder, files, warn=warnings.append, **options)
    return "\n".join(warnings)


def claims_with(heading, values):
    rows = [(f"C{n}", day(n), value, decision(n)) for n, value in zip(ROWS, values, strict=True)]
    return {"claims.csv": table(f"claim_id,received,{heading},decision", rows)}


def draft_workbook(folder, sheets, hidden=(), **options):
    book = Workbook()
    book.remove(book.active)
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for line in text.splitlines():
            sheet.append(line.split(","))
        if title in hidden:
            sheet.sheet_state = "hidden"
    book.save(folder / "book.xlsx")
    warnings = []
    study = casereplay.draft([folder / "book.xlsx"], folder, warn=warnings.append, **options)
    return YAML(typ="safe").load(study.file), "\n".join(warnings)


POLICIES = table("policy_id,excess", [(n + 1, 50 + n) for n in ROWS])


def test_each_sheet_is_a_table_and_the_other_sheets_are_left_out(tmp_path):
    sheets = {
        "Cover page": "Claims extract\nAsk Finance before you share it",
        "Policies": POLICIES,
        "Claims": CLAIMS,
        "Notes": "Field,Meaning\nexcess,What the customer pays\ndecision,What we decided",
        "Sheet5": "",
        "Scratch": POLICIES,
    }
    study, warnings = draft_workbook(tmp_path, sheets, hidden=["Scratch"], cases="book.xlsx")
    assert study["cases"]["sheet"] == "Claims"
    assert scenes(tmp_path)["1"].tables == {"policies": [{"policy_id": "24", "excess": 73}]}
    for title in ("Cover page", "Notes", "Sheet5", "Scratch"):
        assert f"book.xlsx, sheet {title} is left out" in warnings


def test_a_second_sheet_of_cases_is_no_table(tmp_path):
    study, warnings = draft_workbook(tmp_path, {"March": CLAIMS, "Copy": CLAIMS})
    assert study["tables"] == {}
    assert "sheet Copy: it is left out, since it has the same columns as the cases" in warnings


def test_a_workbook_of_notes_alone_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no sheet that holds a table"):
        draft_workbook(tmp_path, {"One": "Hello", "Two": "Goodbye"})


def test_a_row_of_titles_above_the_header_gets_header_row(tmp_path):
    warnings = warnings_of(tmp_path, {"claims.csv": "Our claim,Its policy,Day in,What we said\n" + CLAIMS})
    assert "check `header_row` in the draft. Row 2 is a guess" in warnings
    assert len(scenes(tmp_path)) == 24


@pytest.mark.parametrize("heading", ["received_utc", "sys_created_on"])
def test_arrivals_that_are_usually_in_utc_are_read_so(tmp_path, heading):
    claims = table(f"claim_id,{heading},decision", [(n, f"{day(n + 100)} 09:30:00", decision(n)) for n in ROWS])
    assert "check `timezone`" in warnings_of(tmp_path, {"claims.csv": claims}, timezone="Europe/London")
    assert scenes(tmp_path)["0"].now.isoformat() == "2024-06-09T09:30:00+00:00"


def test_a_dbt_snapshot_is_in_utc_while_the_cases_stay_local(tmp_path):
    rows = [(n + 1, 50, "2024-01-05 10:00:00", "") for n in ROWS]
    files = {"claims.csv": CLAIMS, "cover.csv": table("policy_id,excess,dbt_valid_from,dbt_valid_to", rows)}
    study = draft(tmp_path, files, timezone="America/New_York")
    assert "timezone" not in study["cases"]
    assert scenes(tmp_path)["1"].tables["cover"][0]["dbt_valid_from"] == "2024-01-05T10:00:00Z"


def test_a_log_that_runs_from_new_to_old_is_read_so(tmp_path):
    rows = []
    for n in ROWS:
        rows += [(n, day(n + 2), decision(n)), (n, day(n), "Checked"), (n, day(n), "Submitted")]
    study = draft(tmp_path, {"steps.csv": table("case_id,at,activity", rows)})
    assert study["cases"]["arrives_when"] == "activity in ('Submitted')"
    assert len(scenes(tmp_path)) == 24


def test_versions_that_run_from_new_to_old_are_read_so(tmp_path):
    states = [("2024-02-01", 30), ("2024-02-01", 20), ("2024-01-01", 10)]
    cover = table("policy_id,valid_from,excess", [(n + 1, *state) for n in ROWS for state in states])
    draft(tmp_path, {"claims.csv": CLAIMS, "cover.csv": cover})
    assert scenes(tmp_path)["1"].tables["cover"][0]["excess"] == 30


def test_a_changing_list_is_undone_and_a_field_that_cannot_be_is_hidden(tmp_path):
    changes = []
    for n in ROWS:
        changes += [(n + 1, "2024-01-10", "extras", "", "glass"), (n + 1, "2025-01-10", "extras", "", "legal")]
        changes.append((n + 1, "2025-01-10", "tier", 1, 2))
    files = {
        "claims.csv": CLAIMS,
        "cover.csv": table("policy_id,created,extras,tier", [(n + 1, day(-90), "glass; legal", "Gold") for n in ROWS]),
        "changes.csv": table("policy_id,at,field,old_value,new_value", changes),
    }
    assert "tier is hidden" in warnings_of(tmp_path, files)
    assert scenes(tmp_path)["1"].tables["cover"] == [{"policy_id": "24", "created": "2023-12-02", "extras": "glass"}]


def test_debeziums_days_are_read_and_its_undecodable_decimals_are_hidden(tmp_path):
    event = {"start_date": 19723, "premium": "MDk=", "__op": "c", "__source_ts_ms": 1704103200000}
    events = "\n".join(json.dumps({"policy_id": n + 1} | event) for n in ROWS)
    assert "`scale: {premium: 2}`" in warnings_of(tmp_path, {"claims.csv": CLAIMS, "cover.jsonl": events})
    [row] = scenes(tmp_path)["1"].tables["cover"]
    assert row["start_date"] == "2024-01-01"
    assert "premium" not in row


def test_day_numbers_that_only_excel_could_have_written_are_dates(tmp_path):
    claims = table("claim_id,received,amount_paid_on,decision", [(n, 45352 + n, 45000, decision(n)) for n in ROWS])
    assert draft(tmp_path, {"claims.csv": claims})["cases"]["formats"] == {"received": "excel_days"}
    assert scenes(tmp_path)["0"].now.date() == date(2024, 3, 1)


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ([19700 + n for n in ROWS], "`formats`"),
        ([31000 + n for n in ROWS], "`formats`"),
        ([f"15-JAN-{40 + n}" for n in ROWS], "`first_year"),
        (["soon", *(day(-n) for n in ROWS[1:])], "`missing`"),
    ],
)
def test_dates_that_cannot_be_read_yet_are_hidden_and_the_key_is_named(tmp_path, values, key):
    assert key in warnings_of(tmp_path, claims_with("start_date", values))
    assert scenes(tmp_path)["C1"].request == {}


@pytest.mark.parametrize(
    ("times", "key"), [([19700 + n for n in ROWS], "`formats`"), (["soon", *map(day, ROWS[1:])], "`missing`")]
)
def test_a_table_whose_times_cannot_be_read_yet_is_not_taken_for_static(tmp_path, times, key):
    payments = table("policy_id,date,amount", [(n % 12 + 1, time, 5) for n, time in enumerate(times)])
    assert key in warnings_of(tmp_path, {"claims.csv": CLAIMS, "payments.csv": payments})
    with pytest.raises(InputError, match=key):
        scenes(tmp_path)


def test_a_stray_value_keeps_amounts_as_written_and_is_named(tmp_path):
    warnings = warnings_of(tmp_path, claims_with("amount", ["TBC", *["12.50"] * 23]))
    assert 'row 2, column amount: "TBC" is not a number' in warnings
    assert scenes(tmp_path)["C1"].request == {"amount": "12.50"}


def test_a_decimal_mark_in_doubt_is_not_guessed(tmp_path):
    files = claims_with("amount,rate,fee", ['1.250,"2,5",3.5'] * 24)
    assert "`decimal" in warnings_of(tmp_path, files)
    assert scenes(tmp_path)["C1"].request["amount"] == "1.250"


def log_of(steps_of):
    rows = [(n, f"{day(n)} {hour}:00", step) for n in range(48) for hour, step in enumerate(steps_of(n), start=10)]
    return {"steps.csv": table("case_id,at,activity", rows)}


@pytest.mark.parametrize(
    ("ending", "problem"),
    [(lambda n: "Archive", 'every closed case ends with "Archive"'), (lambda n: f"Desk {n // 2}", "end in 24 ways")],
)
def test_endings_that_are_no_decision_are_flagged_with_the_runners_up(tmp_path, ending, problem):
    warnings = warnings_of(tmp_path, log_of(lambda n: ["Register", "Repair" if n % 3 else "Replace", ending(n)]))
    assert problem in warnings
    assert 'Runner-up for `outcome.when`: "Repair" and "Replace"' in warnings
    assert problem in (tmp_path / "casereplay.yaml").read_text()


def test_a_log_whose_cases_stop_anywhere_is_drafted_and_flagged(tmp_path):
    log = log_of(lambda n: ["Register", *(f"Desk {(n + step) % 12}" for step in range(4))])
    assert "the cases end in 12 ways" in warnings_of(tmp_path, log)


def test_endings_that_are_decisions_are_not_flagged(tmp_path):
    assert not warnings_of(tmp_path, log_of(lambda n: ["Register", decision(n)]))


def test_a_log_with_final_values_in_its_first_rows_is_flagged(tmp_path):
    rows = []
    for n in ROWS:
        rows.append((n, day(n), "New", "Desk", f"P{n % 5}", "Ann", decision(n)))
        rows.append((n, day(n + 1), "Closed", "Network", f"P{n % 5}", "Ann", decision(n)))
    files = {"steps.csv": table("ticket,at,state,assigned_team,problem,assigned_to,resolution", rows)}
    assert "These seldom change within a case either: problem." in warnings_of(tmp_path, files)
    assert scenes(tmp_path)["1"].request == {"assigned_team": "Desk", "problem": "P1"}


def test_a_column_that_only_closed_cases_have_is_hidden(tmp_path):
    closed = [(n, day(n), "web", "AB"[n % 2], day(n + 3), decision(n)) for n in range(20)]
    still_open = [(n, day(n), "web", "", "", "") for n in range(20, 24)]
    claims = table("claim_id,received,channel,band,closed,decision", closed + still_open)
    assert draft(tmp_path, {"claims.csv": claims})["cases"]["show"] == ["channel"]


def test_earlier_tickets_do_not_show_how_they_were_closed_later(tmp_path):
    rows = [(f"T{n}", n + 1, day(-5), "glass", "Upheld", day(60)) for n in ROWS]
    tickets = table("ticket_id,policy_id,created,topic,status,closed_at", rows)
    draft(tmp_path, {"claims.csv": CLAIMS, "tickets.csv": tickets}, cases="claims.csv")
    [ticket] = scenes(tmp_path)["1"].tables["tickets"]
    assert ticket["status"] is None
    assert ticket["closed_at"] is None
