import pytest

from casereplay.case_sets.build import prepare
from casereplay.model.run import silent
from casereplay.runs.run_scorer import open_scorer
from tests.support import GONE, counts

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"gates.refusal": GONE}, "refusal gate was dropped"),
        ({"gates.outcome.at_least": 0.3}, "outcome gate was loosened from 0.4 to 0.3"),
        ({"gates.rules.max_failures": 1}, "`max_failures` of 0 was loosened"),
        ({"gates.rules.max_failures": GONE}, "`max_failures` of 0 was loosened"),
        ({"gates.confidence": 0.9}, "`confidence` was lowered"),
        ({"gates.repeats": 1}, "`repeats` was lowered"),
        ({"gates.repeats": 3}, "the policy asks for 3"),
        ({"rules": {"other": {"broken_when": "select 1 where 0"}}}, 'rule "one-a-year" was dropped'),
        ({"rules.one-a-year.broken_when": "select 1 where 0"}, 'rule "one-a-year" was changed'),
        ({"rules.one-a-year.needs": GONE}, 'rule "one-a-year" was changed'),
        ({"cases.outcome.arguments.amount": GONE}, "`cases.outcome`"),
        ({"cases.missing": ["7.25x"]}, "`cases.outcome`"),
    ],
)
def test_easing_the_terms_after_the_run_makes_it_insufficient(replayed, changes, reason):
    result = replayed.set(changes).score()
    assert {gate.verdict for gate in result.gates.values()} == {"pass"}
    assert result.verdict == "insufficient"
    assert reason in " ".join(result.reasons)


def test_stricter_terms_and_new_wording_need_no_rerun(replayed):
    replayed.set({"gates.outcome.at_least": 0.41, "rules.one-a-year.description": "One.", "cases.tags.all": "1"})
    replayed.edit("casereplay.yaml", "select 1 from attempted_pay,", "select 1/* why */from attempted_pay,")
    assert replayed.score().verdict == "pass"


def test_rewriting_the_outcome_through_a_derived_column_is_a_change_too(desk):
    desk.set({"cases.columns": {"raw": "result", "label": "raw"}, "cases.outcome.column": "label"}).run("sound")
    result = desk.set({"cases.columns.raw": "iif(id = 'C5', 'DENIED', result)"}).score()
    assert counts(result, "outcome") == (6, 0, 0)
    assert result.verdict == "insufficient"


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"gates.outcome": GONE}, {}, "no `outcome` gate"),
        ({"gates": GONE}, {}, "no `outcome` gate"),
        ({}, {"limit": 99}, "try-out"),
        ({"gates.repeats": 3}, {"repeats": 2}, "the policy asks for 3"),
        ({"gates.outcome.at_least": 0.25, "gates.refusal": GONE, "gates.escalation": GONE}, {}, 'always decides "pay"'),
    ],
)
def test_a_run_on_terms_that_show_too_little_is_insufficient(desk, changes, options, reason):
    result = desk.set(changes).run("sound", **options)
    assert {gate.verdict for gate in result.gates.values()} <= {"pass"}
    assert result.verdict == "insufficient"
    assert len(result.reasons) == 1
    assert reason in result.reasons[0]


def test_a_refusal_gate_is_enough_to_stop_a_constant_agent(desk):
    assert desk.set({"gates.outcome.at_least": 0.25, "gates.escalation": GONE}).run("sound").verdict == "pass"


def test_a_case_that_is_new_or_whose_scene_has_changed_is_unresolved(replayed):
    replayed.edit("cases.csv", "1.00,,", "1.00,PAID,").edit(
        "accounts.csv", "005,2025-01-01 08:00,0", "005,2025-01-01 08:00,2"
    )
    result = replayed.score()
    assert result.gates["outcome"].unresolved_cases == ("C6", "C7")
    assert result.verdict == "insufficient"


def test_changed_tools_let_no_case_pass_and_clear_no_failure(replayed):
    assert counts(replayed.set({"tools.deny.decides": "pay"}).score(), "outcome") == (0, 1, 5)


@pytest.mark.parametrize("how", ["exclude", "delete", "reopen", "ruling"])
def test_a_case_that_leaves_after_the_run_still_counts_for_it(replayed, how):
    if how == "exclude":
        replayed.set({"cases.exclude.awkward": "id = 'C2'"})
    elif how == "ruling":
        replayed.rule({"C2": "Exclude case"}, "lenient")
    else:
        row = "C2,002,2025-03-04 09:00,2025-03-04 10:00,Refund again,10.00,DENIED,,,Had one\n"
        replayed.edit("cases.csv", row, "" if how == "delete" else row.replace("DENIED", ""))
    result = replayed.score("lenient")
    assert "C2" not in replayed.cases()
    assert result.gates["outcome"].cases == 6
    assert result.gates["refusal"].failed_cases == ("C2",)


def test_a_case_that_has_left_counts_on_its_last_agreed_outcome(replayed):
    replayed.rule({"C5": "Send to a person"})
    result = replayed.set({"cases.exclude.awkward": "id = 'C5'"}).score()
    assert result.gates["escalation"].failed_cases == ("C5",)
    replayed.rule({"C5": "Agent is right"}, name="again.xlsx")
    assert counts(replayed.score(), "outcome") == (6, 0, 0)


CHECKS = """\
import helper, sys
sys.path.append(__file__.replace("checks.py", "lib"))
import far
LIMIT = 2
STEPS = []
@STEPS.append
def step(): return "bad"
def over(n): return n > LIMIT
def check(case, trial): return over(helper.n + far.m) or STEPS[0]()
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("checks.py", "LIMIT = 2", "LIMIT = 3", True),
        ("checks.py", "n > LIMIT", "False", True),
        ("checks.py", "LIMIT = 2", "LIMIT = 2\nif True: LIMIT = 9", True),
        ("helper.py", "1", "0", True),
        ("lib/far.py", "1", "0", True),
        ("checks.py", '"bad"', "None", True),
        ("checks.py", "def over", "gone = STEPS.pop()\ndef over", True),
        ("checks.py", "LIMIT = 2", "LIMIT = 2\nimport re\nWORDS = 1\ndef another(case, trial): return WORDS", False),
        ("checks.py", "\n", "\r\n", False),
    ],
)
def test_a_python_rule_changes_with_what_it_uses_and_with_nothing_else(desk, file, old, new, changed):
    def terms():
        with (
            desk.study.open_store() as store,
            open_scorer(store, prepare(desk.study.load(), store, silent), silent) as scorer,
        ):
            return scorer.criteria.terms

    (desk.folder / "lib").mkdir()
    desk.write("helper.py", "n = 1").write("lib/far.py", "m = 1").write("checks.py", CHECKS)
    desk.set({"rules.own": {"python": "checks.py:check"}})
    before = terms()
    desk.edit(file, old, new)
    assert (terms() != before) is changed


def test_an_outcome_edited_in_the_exports_after_the_run_is_named(replayed):
    replayed.rule({"C2": "Send to a person"}, "lenient")
    notes = replayed.edit("cases.csv", "5.00,PAID", "5.00,DENIED").score().notes
    assert "Since the run, the exports have changed the agreed outcome of 1 case (C5)." in notes
