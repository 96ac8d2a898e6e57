import pytest
from openpyxl import load_workbook

import casereplay
from casereplay import InputError
from tests.support import GONE, Desk, counts, fill, sheet_rows

SIGNED = {"Reason": "Policy", "Reviewer": "Owner"}


@pytest.mark.parametrize(
    ("ruling", "expected", "version", "outcome", "verdict"),
    [
        ({"Ruling": "Expected outcome stands"}, "pay", 1, (5, 1, 0), "pass"),
        ("Agent is right", "refuse", 2, (6, 0, 0), "pass"),
        ("  send TO a person ", "escalate", 2, (5, 1, 0), "insufficient"),
        ({"Ruling": "Other outcome", "Correct outcome": "Denied", **SIGNED}, "refuse", 2, (6, 0, 0), "pass"),
        ({"Reason": "Still thinking"}, "pay", 1, (5, 1, 0), "pass"),
    ],
)
def test_a_ruling_changes_the_score_without_a_rerun(replayed, ruling, expected, version, outcome, verdict):
    assert replayed.rule({"C5": ruling}).caseset.version == version
    trials = replayed.trials()
    result = replayed.score()
    assert replayed.trials() == trials
    assert replayed.cases()["C5"].original == "pay"
    assert replayed.cases()["C5"].expected == expected
    assert counts(result, "outcome") == outcome
    assert result.verdict == verdict
    assert result.caseset.version == version


def test_agent_is_right_takes_its_arguments_too(desk):
    desk.agent("def it(case, tools): tools.call('pay', account=case.request['account'], amount=40)").run()
    desk.rule({"C1": "Agent is right"})
    assert desk.cases()["C1"].arguments == {"account": "001", "amount": 40}
    assert "C1" not in desk.score().gates["outcome"].failed_cases
    assert "C1" in desk.run("sound").gates["outcome"].failed_cases


def test_agent_is_right_needs_one_real_decision(desk):
    desk.agent("""
        def it(case, tools):
            n = nth_call(case)
            if case.id != "C1":
                tools.call("refer") if case.id == "C2" and n == 1 else tools.call("pay", account="x", amount=n if case.id == "C4" else 1)
            assert case.id != "C5" or n == 1
    """).run()
    with pytest.raises(InputError) as caught:
        desk.rule(dict.fromkeys(["C1", "C2", "C4", "C5", "C6"], "Agent is right"))
    *faults, _ = str(caught.value).splitlines()
    assert {fault.split("case ")[1][:2] for fault in faults if "one real decision" in fault} == {"C1", "C2", "C4", "C5"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"Ruling": "Agent is right"}, "Fill in Reason and Reviewer"),
        ({"Ruling": "Exclude case", "Reason": "Odd", "Reviewer": " "}, "Fill in Reviewer"),
        ({"Ruling": "Maybe", **SIGNED}, '"Maybe" is not a ruling'),
        ({"Ruling": "=A1", **SIGNED}, '"=A1" is not a ruling'),
        ({"Ruling": "Other outcome", **SIGNED}, "Fill in Correct outcome"),
        (
            {"Ruling": "Other outcome", "Correct outcome": "payy", **SIGNED},
            'no tool can decide "payy".*Did you mean "pay"',
        ),
        ({"Ruling": "Expected outcome stands", "Correct outcome": "pay"}, "does not give"),
        ({"Ruling": "Agent is right", "Correct values": "5", **SIGNED}, "takes no Correct values"),
        ({"Ruling": "Other outcome", "Correct values": "5", **SIGNED}, "has no value that the study compares"),
        ({"Ruling": "Other outcome", "Correct outcome": "pay", "Correct values": "1,204", **SIGNED}, "does not fit"),
        (
            {"Ruling": "Other outcome", "Correct outcome": "pay", "Correct values": "amont: 1", **SIGNED},
            'Did you mean "amount"',
        ),
        ({"Ruling": "Agent is right", "Case": "C99", **SIGNED}, 'has no case "C99"'),
        ({"Ruling": "Agent is right", "Case": "C5", **SIGNED}, "rules on this case too, differently"),
        ({"Ruling": "Agent is right", "Reference": "other/1", **SIGNED}, "names no run in this store"),
    ],
)
@pytest.mark.slow
def test_one_bad_row_imports_nothing(replayed, cells, message):
    book, before = fill(replayed.export("lenient"), {"C5": "Send to a person", "C2": cells}), replayed.store_bytes()
    with pytest.raises(InputError, match=f"rulings.xlsx, sheet Disagreements, row \\d, case .*{message}"):
        casereplay.import_review(replayed.study, book)
    assert replayed.store_bytes() == before


def test_a_case_cannot_be_sent_to_a_person_where_no_tool_does_that(replayed):
    book = fill(replayed.score().review, {"C5": "Send to a person"})
    with pytest.raises(InputError, match='no tool can decide "escalate"'):
        casereplay.import_review(replayed.set({"tools.refer": GONE}).study, book)


def test_a_dry_run_and_a_second_import_change_nothing(replayed):
    book, before = fill(replayed.export(), {"C5": "Send to a person"}), replayed.store_bytes()
    [move] = casereplay.import_review(replayed.study, book, dry_run=True).moves
    assert [(s.verdict, s.gates["escalation"].cases) for s in (move.before, move.after)] == [
        ("pass", 1),
        ("insufficient", 2),
    ]
    assert replayed.store_bytes() == before
    casereplay.import_review(replayed.study, replayed.folder / "rulings.xlsx")
    replayed.rule({"C5": "Agent is right"}, name="later.xlsx")
    before = replayed.store_bytes()
    again = casereplay.import_review(replayed.study, replayed.folder / "rulings.xlsx")
    assert again.rulings == ()
    assert again.already == 1
    assert replayed.store_bytes() == before
    assert "ruled on since" in again.warnings[0]


def test_rulings_outlive_builds_and_are_logged(replayed):
    replayed.rule({"C2": "Exclude case", "C5": "Send to a person"}, "lenient")
    built = replayed.edit("cases.csv", "One more", "Two more").build()
    assert built.version == 3
    assert built.cases == 5
    assert built.excluded == 1
    assert replayed.cases()["C5"].expected == "escalate"
    rulings = [entry.summary for entry in casereplay.log(replayed.study) if entry.kind == "ruling"]
    assert rulings == ["C2: Exclude case, by Owner: Policy", "C5: Send to a person (escalate), by Owner: Policy"]
    replayed.rule({"C2": "Expected outcome stands"}, "lenient", "second.xlsx")
    assert "C2" not in replayed.cases()
    replayed.rule({"C2": "Agent is right"}, "lenient", "third.xlsx")
    assert replayed.cases()["C2"].expected == "pay"


def test_a_ruling_cannot_excuse_a_broken_rule(replayed):
    imported = replayed.rule({"C5": "Agent is right"}, "lenient")
    assert imported.caseset.version == 1
    assert "excuse a broken rule" in imported.warnings[0]
    assert "C5" in replayed.score("lenient").gates["rules"].failed_cases


def test_a_ruling_stays_with_its_case_when_the_sheet_is_rearranged(replayed):
    path = replayed.score("lenient").review
    book = load_workbook(path)
    header, *rows = book["Disagreements"].iter_rows(values_only=True)
    del book["Disagreements"]
    sheet = book.create_sheet("Disagreements")
    top = dict(zip(header, rows[-1], strict=True)) | {"Ruling": "Send to a person", **SIGNED}
    for row in (["My title"], header, list(top.values()), [], rows[0]):
        sheet.append(["mine" if len(row) > 1 else None, *row[::-1]])
    book.save(path)
    casereplay.import_review(replayed.study, path)
    assert replayed.cases()["C5"].expected == "escalate"
    assert replayed.cases()["C2"].expected == "refuse"


def test_another_studys_workbook_is_refused(replayed, tmp_path):
    other = Desk(tmp_path / "other")
    other.build()
    with pytest.raises(InputError, match="this study's workbook"):
        casereplay.import_review(other.study, fill(replayed.score().review, {"C5": "Agent is right"}))


@pytest.mark.parametrize("cut", [0, 30, 2000])
def test_a_damaged_workbook_is_refused(replayed, cut):
    replayed.write("cut.xlsx", replayed.score().review.read_bytes()[:cut])
    with pytest.raises(InputError, match=r"cut\.xlsx is not an Excel workbook"):
        casereplay.import_review(replayed.study, replayed.folder / "cut.xlsx")


def test_no_command_overwrites_a_workbook(replayed):
    path = fill(replayed.score().review, {"C5": "Agent is right"})
    filled = path.read_bytes()
    for write in (casereplay.export_review, casereplay.report):
        with pytest.raises(InputError, match="exists"):
            write(replayed.study, out=path)
    replayed.score()
    fresh = replayed.set({"rules.new": {"broken_when": "select 1"}}).score().review
    assert path.read_bytes() == filled
    assert len(sheet_rows(fresh)) == 6


@pytest.mark.parametrize("first", ["Agent is right", "Exclude case"])
def test_a_ruling_cannot_be_taken_back_in_a_way_that_leaves_it_in_force(replayed, first):
    replayed.rule({"C5": first})
    book = fill(replayed.folder / "rulings.xlsx", {"C5": "Expected outcome stands"})
    with pytest.raises(InputError, match='To put it back, choose "Other outcome"'):
        casereplay.import_review(replayed.study, book)
    casereplay.import_review(replayed.study, fill(book, {"C5": {"Ruling": "Other outcome", "Correct outcome": "pay"}}))
    assert replayed.cases()["C5"].arguments == {"account": "002", "amount": 5}
