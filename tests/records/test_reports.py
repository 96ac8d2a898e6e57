"""Invented exports that are laid out for people: workbooks, titles, footers, quotes and code pages."""

import io
from datetime import timedelta

import pytest
from openpyxl import Workbook

import casereplay
from casereplay import InputError
from casereplay.records.formats import read_file
from casereplay.records.raw import ReadRequest
from casereplay.review.entries import read_entries
from casereplay.study.sources import SourceSettings
from tests.support import CASES

LOANS = "loan,opened,amount\nL1,2025-03-01,10.50\nL2,2025-03-02,20\n"
LOAN_ROWS = [line.split(",") for line in LOANS.splitlines()]
RECORDS = [dict(zip(LOAN_ROWS[0], row, strict=True)) for row in LOAN_ROWS[1:]]


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(content, wanted=(), **settings):
        path = tmp_path / ("t.xlsx" if isinstance(content, Workbook) else "t.csv")
        if isinstance(content, Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        request = ReadRequest(path, path.name, wanted, SourceSettings(source=path.name, **settings), warnings.append)
        return read_file(request).cells.to_dicts()

    return read


def book(rows, merged=(), **other_sheets):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged:
        workbook.active.merge_cells(cells)
    for title, other_rows in other_sheets.items():
        sheet = workbook.create_sheet(title)
        for row in other_rows:
            sheet.append(row)
    return workbook


def formatted(*cells):
    workbook = book([["v"], *([value] for value, _ in cells)])
    for number, (_, number_format) in enumerate(cells, start=2):
        workbook.active.cell(number, 1).number_format = number_format
    return workbook


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (73, "00000", "00073"),
        (1234567, "00000", "1234567"),
        (90127, r"00\-00\-00", "09-01-27"),
        (8, '"AC"000', "AC008"),
        (7.5, "0.00", "7.5"),
        (250, '"£"#,##0.00', "250"),
        (4.5e-11, "General", "0.000000000045"),
        (7654321.987654321, "General", "7654321.987654321"),
        (1234.56 - 1234.5, "General", "0.06"),
        (0.1 + 0.2 - 0.3, "General", "0"),
        (timedelta(hours=101, minutes=5), "[h]:mm", "101:05:00"),
        ("one_x000D_\ntwo", "General", "one\ntwo"),
    ],
)
def test_a_cell_is_read_as_excel_shows_it(read, value, number_format, text):
    assert read(formatted((value, number_format))) == [{"v": text}]


def test_a_column_with_several_currencies_keeps_their_signs(read):
    rows = read(formatted((5, "#,##0 [$€-407]"), (6, '"$"0.00'), (7, "[$CHF-807] 0")))
    assert [row["v"] for row in rows] == ["€5", "$6", "CHF 7"]


def test_a_merged_block_fills_each_cell_that_it_covers(read):
    rows = read(book([[None, "k", "a", "b", "n"], [None, "x", "same", None, 1], [None, "y", None, None, 2]], ["C2:D3"]))
    assert rows == [{"k": "x", "a": "same", "b": "same", "n": "1"}, {"k": "y", "a": "same", "b": "same", "n": "2"}]


@pytest.mark.parametrize("wanted", [[], ["loan"], ["due", "Asked net"]])
@pytest.mark.parametrize("merged", [["B2:C2", "D2:E2"], ["A1:E1", "A2:A3", "B2:C2", "D2:E2"]])
def test_two_heading_rows_make_one_header(read, wanted, merged):
    rows = [["Loans"], ["loan", "Asked", None, "Paid"], [None, "net", "due", "net", "fee"], ["L1", 1, 2, 3, 4]]
    expected = {"loan": "L1", "Asked net": "1", "due": "2", "Paid net": "3", "fee": "4"}
    assert read(book(rows, merged), wanted) == [expected]


def test_a_merged_title_is_no_heading(read):
    assert read(book([["Loans in March"], *LOAN_ROWS], ["A1:C1"])) == RECORDS


def test_a_note_in_the_margin_is_left_out_and_named(read, warnings):
    workbook = book(LOAN_ROWS)
    workbook.active["E2"] = "Defaulted in June"
    workbook.active["E9"] = "Ask Ada"
    assert read(workbook) == RECORDS
    assert warnings == ["t.xlsx, sheet Sheet, column E has no heading, so its notes were left out."]


def test_a_hidden_sheet_is_read_only_by_name(read):
    workbook = book([["Read me"]], Old=LOAN_ROWS)
    workbook["Old"].sheet_state = "hidden"
    with pytest.raises(InputError, match=r'"Sheet" and "Old" \(hidden\)'):
        read(workbook, ["loan"])
    assert read(workbook, ["loan"], sheet="Old") == RECORDS


@pytest.mark.parametrize("second", [[["loan", "opened", "amount", "x"]], [["L3", "2025-04-01", 5]]])
def test_a_second_sheet_that_may_hold_more_of_the_table_is_a_question(read, second):
    with pytest.raises(InputError, match="`sheet`"):
        read(book(LOAN_ROWS, April=second), ["loan"])


def test_a_sheet_with_another_table_is_passed_over(read):
    assert read(book(LOAN_ROWS, People=[["name", "loan"], ["Ada", "L1"]]), ["loan", "amount"]) == RECORDS


@pytest.mark.parametrize(
    "title",
    [
        "Loans\n",
        "Loans,Leeds,2025-04-01\n\n",
        "Loans,Run by Ada,\n",
        "loan,All,\n\n",
        "Report,Loans\nRun on,2025-04-01\n\n",
    ],
)
@pytest.mark.parametrize("wanted", [[], ["loan"]])
def test_a_title_is_passed_over(read, title, wanted):
    assert read(title + LOANS, wanted) == RECORDS


def test_a_title_as_wide_as_the_header_is_a_question(read):
    content = "Loans,Leeds,First quarter\n" + LOANS
    with pytest.raises(InputError, match=r"row 1 or row 2 could be the header.\n.*`header_row`"):
        read(content)
    assert read(content, header_row=2) == RECORDS


def test_a_first_record_with_no_numbers_is_no_header(read):
    assert len(read("name,paid,due\nAda,n/a,n/a\nBo,1,2\n")) == 2


FOOTERS = [
    "Total,,30.50",
    "Subtotal,,30.50\nGrand Total:,,30.50",
    ",,30.5",
    "Total: 2 loans",
    "\n\nOpen loans\nGenerated By:  Ada\nAcme",
    "\n(2 rows affected)",
    "Exported on 1 April, by Ada",
]


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_footer_is_left_out_and_named(read, warnings, footer):
    assert read(LOANS + footer) == RECORDS
    assert "are a footer" in warnings[0]


def test_a_workbooks_footer_is_left_out(read):
    assert read(book([*LOAN_ROWS, ["Total", None, 30.5], [], ["For internal use"]], ["A6:C6"])) == RECORDS


@pytest.mark.parametrize("last", ["Total,2025-03-03,5", "Total Energies,,5", "L3,,", "\nL3,,"])
def test_a_last_record_is_not_taken_for_a_footer(read, last):
    assert len(read(LOANS + last)) == 3


@pytest.mark.parametrize("footer", ["Showing 2 of 1,340 records", "Export stopped at the limit"])
def test_a_footer_that_tells_of_missing_rows_is_refused(read, footer):
    with pytest.raises(InputError, match="row 5: this footer says that there are more rows than the 2"):
        read(f'{LOANS}\n"{footer}"')


@pytest.mark.slow
def test_a_closing_total_is_no_open_case(desk):
    assert desk.write("cases.csv", CASES + "Total,,,,,102.65,,54.15,,\n").build().open == 1


@pytest.mark.parametrize("delimiter", ",\t")
def test_two_stray_quotes_swallow_no_rows(read, delimiter):
    content = 'k,text,n\nA1,"Cracked,1\nA2,fine,2\nA3,pipe of 3",3\n'.replace(",", delimiter)
    with pytest.raises(InputError, match="row 2, column 2: a quote opens a cell that swallows 2 more rows"):
        read(content)
    assert [row["text"] for row in read(content, quotes=False)] == ['"Cracked', "fine", 'pipe of 3"']
    assert len(read(content, quotes=True)) == 1


def test_prose_with_commas_and_line_breaks_is_one_cell(read):
    assert read('k,n,text\nA1,1,"Hello\nthanks, bye, Ada"\n')[0]["text"] == "Hello\nthanks, bye, Ada"


def test_neighbours_that_share_a_heading_become_a_list(read):
    rows = read("key,Sprint,Sprint\nK1,one,two\nK2,one,\nK3,,\n")
    assert [row["Sprint"] for row in rows] == ['["one", "two"]', '["one"]', None]


def test_a_web_page_is_called_one(read):
    with pytest.raises(InputError, match="is an HTML or XML page"):
        read("\ufeff\n<TABLE><tr><td>loan</td></tr></TABLE>")


def test_too_many_columns_are_refused(read):
    with pytest.raises(InputError, match="past the limit of 2,000 columns"):
        read(",".join(f"c{n}" for n in range(2001)))


@pytest.mark.parametrize(
    ("text", "page"),
    [("Jiří Dvořák", "cp1250"), ("Ayşe Y\u0131lmaz", "cp1254")],
)
def test_a_code_page_is_told_from_a_column_of_accented_text(read, text, page):
    content = "k,text\n" + "".join(f"{number},{text}\n" for number in range(30))
    assert read(content.encode(page))[-1]["text"] == text


def test_a_sheet_of_rulings_is_decoded_like_an_export(tmp_path, warnings):
    path = tmp_path / "rulings.csv"
    text = "Case;Ruling;Correct outcome;Reason;Reviewer;Reference\nC1;Exclude case;;Test;Jiří Dvořák;r\n"
    path.write_bytes(text.encode("cp1250"))
    assert read_entries(path, warnings.append)[0].reviewer == "Jiří Dvořák"
    assert "read as cp1250" in warnings[0]


@pytest.mark.slow
def test_cases_to_add_may_come_in_a_workbook_with_a_title(desk):
    desk.build()
    content = io.BytesIO()
    book([["Cases to keep"], ["why", "ID"], ["Complaint", "C2"]]).save(content)
    desk.write("add.xlsx", content.getvalue())
    assert casereplay.refresh(desk.study, add=desk.folder / "add.xlsx").added == ("C2",)
