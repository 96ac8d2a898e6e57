import pytest

from casereplay import InputError
from tests.support import CASES, GONE, Desk


def test_a_study_with_no_tables_tools_agents_or_gates_builds(desk):
    built = desk.set(dict.fromkeys(["tables", "tools", "rules", "agents", "gates"], GONE)).build()
    assert built.version == 1
    assert built.cases == 6
    assert built.open == 1
    assert built.excluded == 0
    assert built.warnings == ()


def test_an_export_with_no_closed_case_builds_and_says_so(desk):
    built = desk.write("cases.csv", CASES.splitlines()[0]).build()
    assert built.cases == 0
    assert any("No case is closed" in warning for warning in built.warnings)


def test_an_overturned_decision_is_the_agreed_outcome(desk):
    desk.set({"cases.tags": {"large": "asked > 11", "friday": "strftime('%w', :today) = '5'"}}).build()
    cases = desk.cases()
    assert cases["C6"].original == "refuse"
    assert cases["C6"].expected == "pay"
    assert cases["C6"].tags == ("large", "overturned")
    assert cases["C5"].tags == ("friday",)


def test_two_cases_on_one_account_at_one_instant_stay_two(desk):
    scenes = desk.edit("cases.csv", "C5,002,2025-03-07", "C5,002,2025-03-04").scenes()
    assert scenes["C2"].now == scenes["C5"].now
    assert [scenes[case].request["message"] for case in ("C2", "C5")] == ["Refund again", "One more"]


def test_open_is_tested_before_exclude_and_exclude_before_map(desk):
    exclude = {"odd": "result = 'LOST'", "four": "account = '004' or result = 'LOST'"}
    built = desk.edit("cases.csv", "REFERRED", "LOST").set({"cases.exclude": exclude}).build()
    assert built.cases == 4
    assert built.open == 1
    assert built.exclusions == {"odd": 1, "four": 1}


def test_an_outcome_that_no_tool_decides_earns_a_warning(desk):
    assert 'No tool decides "escalate"' in desk.set({"tools.refer": GONE}).build().warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("REFERRED", "REFERED", r'row 4, column result: "REFERED" is not in `map`.\n.*Did you mean "REFERRED"'),
        (",PAID,Upheld", ",WON,Upheld", 'row 7, column appeal: "WON" is not in `map`'),
        ("C4,", "C1,", 'row 5, column id: "C1" is already the id'),
        ("C4,", ",", "row 5, column id: the empty cell"),
        ("2025-03-06 09:00", "", "row 5, column arrived: the empty cell"),
        ("2025-03-06 10:00", "later", 'row 5, column closed: "later" is not a date'),
    ],
)
def test_a_bad_case_is_an_error_that_names_its_row(desk, old, new, message):
    with pytest.raises(InputError, match=f"cases.csv, {message}"):
        desk.edit("cases.csv", old, new).build()


def test_no_outcome_may_share_its_label_with_doing_nothing(desk):
    with pytest.raises(InputError, match="kept for trials that decide nothing"):
        desk.set({"cases.outcome.map.DENIED": "none"}).build()


LOG = """\
id,at,state,team,text
A,2025-03-01 12:00,done,red,a3
A,2025-03-01 09:00,draft,none yet,a1
A,2025-03-01 10:00,new,blue,a2
A,2025-03-01 12:00,done,green,a4
B,2025-03-01 09:00,done,red,b1
B,2025-03-01 09:00,new,red,b2
C,2025-03-01 09:00,draft,red,c1
C,2025-03-01 09:30,done,red,c2
"""


@pytest.mark.parametrize(
    ("arrives_when", "expected", "still_open"),
    [({}, {"A": ("a1", "red"), "C": ("c1", "red")}, 1), ({"arrives_when": "state = 'new'"}, {"A": ("a2", "red")}, 1)],
)
def test_a_logs_case_arrives_at_one_row_and_is_decided_by_a_later_one(tmp_path, arrives_when, expected, still_open):
    cases = {"source": "log.csv", "log": True, "id": "id", "arrived_at": "at", "show": ["text"], **arrives_when}
    cases["outcome"] = {"when": "state = 'done'", "column": "team"}
    desk = Desk(tmp_path, {"version": 1, "name": "log", "timezone": "UTC", "cases": cases}).write("log.csv", LOG)
    scenes = desk.scenes()
    assert {case: (scenes[case].request["text"], key.expected) for case, key in desk.cases().items()} == expected
    assert desk.build().open == still_open
