import subprocess

import pytest
from openpyxl import load_workbook

import casereplay
from tests.support import Desk, fill, sheet_rows

REPLIES = {
    "C1": "=1+1", "C2": "+1 -1+2 @SUM(1)", "C3": "#N/A", "C4": "a\x00b\x1b\ufffe\ud800c",
    "C5": "long 😀" * 6000 + "the end", "C6": "</script><b>x</b> _x0041_",
}  # fmt: skip


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("awkward")).edit("cases.csv", "C1,", "0001,")
    desk.result = desk.agent(f"def it(case, tools): return {REPLIES!a}[case.id.replace('000', 'C')]").run()
    return desk


def test_the_sheet_has_a_row_for_each_failed_case_and_a_drop_down(replayed):
    path = replayed.score("lenient").review
    rows = sheet_rows(path)
    assert list(rows) == ["C2", "C5"]
    assert [rows["C2"][header] for header in ("Ruling", "Correct outcome", "Reason", "Reviewer")] == [None] * 4
    assert "Refund again" in rows["C2"]["Request"]
    assert "refunds: 1" in rows["C2"]["What the agent read"]
    assert "Had one" in rows["C2"]["Original decision and notes"]
    menu = load_workbook(path)["Disagreements"].data_validations.dataValidation[0]
    assert menu.formula1 == '"Expected outcome stands,Agent is right,Send to a person,Other outcome,Exclude case"'
    assert (str(menu.sqref), menu.showErrorMessage) == ("F2:F3", True)


def test_an_agreed_outcome_that_breaks_a_rule_is_shown_as_such(replayed):
    replayed.set({"rules.polite": {"broken_when": "select 1 from reply where text = ''"}})
    rows = sheet_rows(replayed.score("lenient").review)
    assert rows["C5"]["What failed"].endswith('The agreed outcome itself breaks the rule "one-a-year".')
    assert "itself" not in rows["C2"]["What failed"]


def assert_text_stayed_text(path):
    replies = {case: row["Agent's reply"] for case, row in sheet_rows(path).items()}
    assert [replies[case] for case in ("0001", "C2", "C3")] == ["=1+1", "+1 -1+2 @SUM(1)", "#N/A"]
    assert replies["C4"] == "a\ufffdb\ufffd\ufffd\ufffdc"
    assert replies["C5"].endswith("The report has the whole text.]")
    assert len(replies["C5"].encode("utf-16-le")) <= 2 * 32_767
    assert {cell.data_type for row in load_workbook(path)["Disagreements"] for cell in row if cell.value} == {"s"}
    return replies


def test_any_reply_stays_text_in_a_workbook_that_opens(awkward):
    assert_text_stayed_text(awkward.result.review)
    assert REPLIES["C5"] in awkward.result.report.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_workbook_saved_by_libreoffice_keeps_its_text_and_imports(awkward, tmp_path):
    desk = awkward.copy(tmp_path / "study")
    path = fill(desk.score().review, {"0001": "Send to a person"})
    for kind in ("xlsx", "csv:Text - txt - csv (StarCalc):44,34,76"):
        options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--outdir", tmp_path]
        subprocess.run(
            ["soffice", *options[:2], "--convert-to", kind, *options[2:], path], check=True, capture_output=True
        )
    assert_text_stayed_text(tmp_path / path.name)
    assert REPLIES["C6"] in (tmp_path / path.name).with_suffix(".csv").read_text(encoding="utf-8")
    casereplay.import_review(desk.study, tmp_path / path.name)
    assert desk.cases()["0001"].expected == "escalate"
