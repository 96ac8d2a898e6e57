"""Several owners, the newer rulings, spot checks, and what people do to a workbook."""

import csv
import shutil

import pytest
from openpyxl import load_workbook
from ruamel.yaml import YAML

import casereplay
from casereplay import InputError
from tests.support import counts, fill, sheet_rows

pytestmark = pytest.mark.slow
SIGNED = {"Reason": "Policy", "Reviewer": "Owner"}
PAYS = "def it(case, tools): tools.call('pay', account=case.request['account'], amount={})"


def test_either_is_acceptable_keeps_the_agreed_outcome_and_accepts_just_that_decision_too(desk):
    desk.agent(PAYS.format(40)).run(limit=2)
    desk.rule({"C1": "Either is acceptable", "C2": "Either is acceptable"})
    assert [case.expected for case in desk.cases().values()][:2] == ["pay", "refuse"]
    assert counts(desk.score(), "outcome") == (2, 0, 0)
    assert counts(desk.run("sound", limit=2), "outcome") == (2, 0, 0)
    result = desk.agent(PAYS.format(999)).run(limit=2)
    assert counts(result, "outcome") == (0, 2, 0)
    assert result.gates["refusal"].cases == 0


@pytest.mark.parametrize(("typed", "amount"), [("£1,204.50", 1204.5), ("Amount = 41,9; account: 002", 41.9), (7, 7)])
def test_an_argument_can_be_corrected(replayed, typed, amount):
    replayed.rule({"C5": {"Ruling": "Other outcome", "Correct values": typed, **SIGNED}})
    assert replayed.cases()["C5"].expected == "pay"
    assert replayed.cases()["C5"].arguments == {"account": "002", "amount": amount}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Agent is right", "Send to a person"),
        ("Agent is right", "Either is acceptable"),
        ("Expected outcome stands", "Agent is right"),
        ("Exclude case", "Expected outcome stands"),
    ],
)
def test_an_older_copy_cannot_overrule_and_a_fresh_export_can(replayed, first, second):
    one = replayed.export("lenient")
    two, three = (shutil.copy(one, one.with_name(name)) for name in ("two.xlsx", "three.xlsx"))
    casereplay.import_review(replayed.study, fill(one, {"C2": first}))
    with pytest.raises(InputError, match=f"case C2: this copy rules .{second}.*has been ruled .{first}"):
        casereplay.import_review(replayed.study, fill(two, {"C2": second, "C5": "Send to a person"}))
    assert replayed.cases()["C5"].expected == "pay"
    agreeing = {"C2": {"Ruling": first, "Reason": "I agree", "Reviewer": "Deputy"}, "C5": "Send to a person"}
    assert len(casereplay.import_review(replayed.study, fill(three, agreeing)).rulings) == 2
    replayed.rule({"C2": {"Ruling": "Other outcome", "Correct outcome": "escalate", **SIGNED}}, "lenient", "fresh.xlsx")
    assert replayed.cases()["C2"].expected == "escalate"


@pytest.mark.parametrize(
    ("delimiter", "encoding", "end"), [(";", "cp1252", "\r\n"), (",", "utf-8-sig", "\r"), ("\t", "utf-16", "\n")]
)
def test_a_sheet_saved_as_csv_imports_even_with_its_ids_zeros_lost(desk, delimiter, encoding, end):
    desk.edit("cases.csv", "C5,", "0005,").run("sound")
    book = fill(desk.export(), {"0005": {"Ruling": "AGENT IS RIGHT ", "Reason": "Café; said\nso", "Reviewer": "Owner"}})
    header, row = load_workbook(book)["Disagreements"].iter_rows(values_only=True)
    with (saved := book.with_suffix(".csv")).open("w", encoding=encoding, newline="") as file:
        rows = [["My title"], header, ["5", *row[1:]], ["Total", 1]]
        csv.writer(file, delimiter=delimiter, lineterminator=end, quoting=csv.QUOTE_ALL).writerows(rows)
    imported = casereplay.import_review(desk.study, saved)
    [ruling] = imported.rulings
    assert imported.open == 0
    assert ruling.case == "0005"
    assert ruling.outcome == "refuse"
    assert ruling.reason == "Café; said\nso"
    assert casereplay.import_review(desk.study, book).already == 1


def test_a_pass_that_depends_on_rulings_waits_for_its_spot_checks(desk):
    desk.set({"gates.outcome.at_least": 0.6, "gates.spot_checks": 3}).run("sound")
    desk.rule({"C5": "Agent is right"})
    waiting = desk.score()
    assert waiting.verdict == "insufficient"
    assert "3 spot checks, and 0 are" in waiting.reasons[0]
    assert list(sheet_rows(waiting.review, "Spot checks")) == ["C1", "C2", "C3", "C4", "C6"]
    with pytest.raises(InputError, match=r"sheet Spot checks, row 2, case C1: .*Fill in Reviewer"):
        casereplay.import_review(
            desk.study, fill(waiting.review, {"C1": {"Ruling": "Expected outcome stands"}}, "Spot checks")
        )
    casereplay.import_review(
        desk.study, fill(waiting.review, dict.fromkeys(["C1", "C2"], "Expected outcome stands"), "Spot checks")
    )
    assert desk.score().verdict == "insufficient"
    assert "`spot_checks` was lowered" in desk.set({"gates.spot_checks": 2}).score().reasons[0]
    casereplay.import_review(desk.study, fill(waiting.review, {"C3": "Agent is right"}, "Spot checks"))
    assert desk.set({"gates.spot_checks": 3}).score().verdict == "pass"
    casereplay.import_review(desk.study, fill(waiting.review, {"C4": "Send to a person"}, "Spot checks"))
    found = desk.score()
    assert found.tested.spot_checks.wrong == ("C4",)
    assert found.gates["outcome"].failed_cases == ("C4",)
    assert "Of 4 spot checks where agent and handler agreed, both were wrong in 1 (C4)." in found.notes


def test_a_disagreement_moved_to_the_other_sheet_is_no_spot_check(replayed):
    book = replayed.export()
    reference = sheet_rows(book, "Spot checks")["C1"]["Reference"]
    cells = {"Ruling": "Expected outcome stands", "Reference": reference, **SIGNED}
    assert not casereplay.import_review(replayed.study, fill(book, {"C5": cells})).rulings[0].spot_check


def test_every_bad_row_is_listed_and_a_cluster_with_one_ruling_is_offered_as_a_standing_one(desk):
    rows = [f"N{n},{'002' if n % 3 == 0 else '004'},2025-04-{n % 28 + 1:02},,Hello,5,PAID,5,," for n in range(45)]
    desk.edit("cases.csv", "C7,", "\n".join([*rows, "C7,"])).run("sound", repeats=1)
    failed = list(sheet_rows(desk.export(name="blank.xlsx")))
    with pytest.raises(InputError) as raised:
        desk.rule(dict.fromkeys(failed, "Perhaps"), name="bad.xlsx")
    assert str(raised.value).count("is not a ruling") == len(failed) == 16
    assert desk.rule(dict.fromkeys(failed[1:], "Send to a person"), name="most.xlsx", dry_run=True).offers == ()
    [offer] = desk.rule(dict.fromkeys(failed, "Send to a person")).offers
    desk.set({"cases.outcome.override": YAML(typ="safe").load(offer.line)})
    desk.edit(
        "cases.csv", "C7,", "X1,002,2025-06-01,,Hello,5,PAID,5,,\nX2,004,2025-06-01,,Hello,5,PAID,5,,\nC7,"
    ).build()
    assert [desk.cases()[case].expected for case in ("X1", "X2")] == ["escalate", "pay"]


def test_a_row_can_be_added_to_a_sheet_that_was_exported_empty(replayed):
    replayed.rule({"C5": "Agent is right"})
    book = load_workbook(path := replayed.export(name="fresh.xlsx"))
    cells = {"Case": "C5", "Ruling": "Send to a person", **SIGNED}
    book["Disagreements"].append([cells.get(cell.value) for cell in book["Disagreements"][1]])
    book.save(path)
    assert [(r.outcome, r.spot_check) for r in casereplay.import_review(replayed.study, path).rulings] == [
        ("escalate", False)
    ]
