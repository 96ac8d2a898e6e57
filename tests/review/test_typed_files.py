"""Ruling sheets and lists of ids as people type them. All the data is invented."""

import pytest
from openpyxl import Workbook

from casereplay import InputError
from casereplay.case_sets.case_id_lists import read_case_ids
from casereplay.review.entries import read_entries
from casereplay.review.ruling_request import BadRulingError
from casereplay.review.values import _parse_number

HEADER = ["Case", "Ruling", "Correct outcome", "Reason", "Reviewer", "Reference"]


def workbook(path, sheets, merged=()):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "typed",
    [
        "1,204.50",
        "1.204,50",
        "1\xa0204,50 €",
        "CHF 1'204.50",
        "1.20450E+03",
        "1204,5",
        "\uff11\uff12\uff10\uff14\uff0e\uff15",
    ],
)
def test_an_amount_is_read_as_any_country_writes_it(typed):
    assert _parse_number(typed, "amount") == 1204.5


@pytest.mark.parametrize(("typed", "number"), [("0.125", 0.125), ("1.2040", 1.204), ("1,204,000", 1_204_000)])
def test_three_digits_after_a_mark_are_read_where_only_one_reading_fits(typed, number):
    assert _parse_number(typed, "amount") == number


@pytest.mark.parametrize("typed", ["1.204", "1,204", "€1.204"])
def test_an_amount_with_two_readings_is_refused_with_a_spelling_for_each(typed):
    with pytest.raises(BadRulingError, match=r"Write amount: 1204 or amount: 1\.2040"):
        _parse_number(typed, "amount")


def test_a_number_that_a_spreadsheet_rounded_stays_text():
    assert _parse_number("1.23457E+11", "amount") == "1.23457E+11"


@pytest.mark.slow
def test_a_ruling_stores_an_amount_with_a_decimal_comma_and_refuses_two_amounts(replayed):
    signed = {"Ruling": "Other outcome", "Reason": "Policy", "Reviewer": "Owner"}
    with pytest.raises(InputError, match="two values for amount"):
        replayed.rule({"C5": {"Correct values": "5; 6", **signed}}, name="two.xlsx")
    replayed.rule({"C5": {"Correct values": "1.204,50", **signed}})
    assert replayed.cases()["C5"].arguments["amount"] == 1204.5


def test_a_ruling_that_is_merged_over_two_cases_counts_for_both(tmp_path):
    rows = [HEADER, ["C1", "Exclude case", "", "Test", "Ann", "r"], ["C2", "", "", "Test", "Ann", "r"]]
    path = workbook(tmp_path / "r.xlsx", {"Disagreements": rows}, merged=["B2:B3"])
    assert [entry.ruling for entry in read_entries(path)] == ["Exclude case", "Exclude case"]


def test_a_header_that_comes_again_is_no_ruling(tmp_path):
    header = ",".join(HEADER)
    path = tmp_path / "r.csv"
    path.write_text(f"{header}\nC1,Exclude case,,Test,Ann,r\n{header}\nC2,Exclude case,,Test,Ann,r\n")
    assert [entry.case for entry in read_entries(path)] == ["C1", "C2"]


def test_an_empty_ruling_sheet_is_called_empty(tmp_path):
    (tmp_path / "r.csv").touch()
    with pytest.raises(InputError, match=r"r\.csv is empty"):
        read_entries(tmp_path / "r.csv")


def test_ids_come_from_the_sheet_that_has_their_heading(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"Notes": [["Kept by the desk"]], "List": [["why", "Ref"], ["Late", "C2"]]})
    assert read_case_ids(path, "ref", pytest.fail) == ["C2"]


def test_ids_on_two_sheets_are_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"May": [["ref"], ["C1"]], "June": [["ref"], ["C2"]]})
    with pytest.raises(InputError, match='"May" and "June"'):
        read_case_ids(path, "ref", pytest.fail)


def test_ids_that_share_a_line_are_not_cut_to_the_first(tmp_path):
    (tmp_path / "a.txt").write_text("C1, C2, C14\n")
    with pytest.raises(InputError, match="row 1: this row seems to hold several ids"):
        read_case_ids(tmp_path / "a.txt", "ref", pytest.fail)


def test_ids_with_no_heading_may_have_notes_beside_them(tmp_path):
    (tmp_path / "a.txt").write_text("C1,Late\nC2,Wrong amount\n")
    assert read_case_ids(tmp_path / "a.txt", "ref", pytest.fail) == ["C1", "C2"]


def test_a_list_with_no_ids_says_so(tmp_path):
    (tmp_path / "a.txt").touch()
    warnings = []
    read_case_ids(tmp_path / "a.txt", "ref", warnings.append)
    assert warnings == ["a.txt lists no case, so none was added."]
