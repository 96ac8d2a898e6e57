"""What has happened in a store stays on its certificates."""

import json

import pytest

import casereplay
from casereplay.reporting.certificate_file import content_digest
from tests.scoring.refunds import Shop, ids, raised, requests
from tests.support import fill, sheet_rows

pytestmark = pytest.mark.slow
ROWS = requests()
MOODY = ("import os", 'return act(case, tools, "pay" if os.environ.get("BAD_DAY") else due(case))')


@pytest.fixture
def failed(tmp_path):
    """A shop whose one run wrongly paid the twelve cases that were to be refused."""
    shop = Shop(tmp_path, ROWS, {"gates.outcome.at_least": 0.9}).wrong_on(ids(ROWS, "refuse"), "pay")
    assert shop.run().verdict == "fail"
    return shop


@pytest.mark.parametrize(
    "change",
    [{"tools.look": {"read": "select 1"}}, {"tools.pay.description": "Pays."}, {"cases.show": ["price", "age"]}],
    ids=["a new tool", "a changed tool", "a changed scene"],
)
def test_a_failure_stands_when_the_study_changes_and_a_pass_does_not(failed, change):
    result = failed.set(change).score()
    assert result.verdict == "fail"
    assert list(result.gates["outcome"].failed_cases) == ids(ROWS, "refuse")
    assert result.gates["outcome"].unresolved == 48
    casereplay.report(failed.study, out=failed.folder / "c.json")
    assert casereplay.verify(failed.folder / "c.json", study=failed.study).problems == ()


def test_a_failure_keeps_its_weight_when_the_window_moves_past_it(tmp_path):
    early = ids(ROWS[:30], "refuse") + ids(ROWS[:30], "escalate")
    shop = Shop(tmp_path, ROWS, {"gates.outcome.at_least": 0.9}).wrong_on(early, "pay")
    before = shop.run().gates["outcome"].rate
    result = shop.set({"cases.select.between": ["2025-01-31", "latest"]}).score()
    assert result.gates["outcome"].rate == before
    assert result.verdict == "fail"


def test_kept_failures_are_reported_apart_from_a_later_run(tmp_path):
    early = ids(ROWS[:30], "refuse") + ids(ROWS[:30], "escalate")
    shop = Shop(tmp_path, ROWS).wrong_on(early, "pay")
    shop.run()
    result = shop.set({"cases.select.between": ["2025-01-31", "latest"]}).run()
    assert list(result.regression.failed_cases) == sorted(early)
    assert result.gates["outcome"].rate == 1
    assert result.gates["outcome"].effective_cases == 30


def test_a_pass_is_held_by_a_failed_run_of_the_same_agent_before_or_after_it(tmp_path, monkeypatch):
    shop = Shop(tmp_path, ROWS).agent(*MOODY)
    first = shop.run()
    assert first.verdict == "pass"
    monkeypatch.setenv("BAD_DAY", "1")
    bad = shop.run()
    monkeypatch.delenv("BAD_DAY")
    assert raised(shop.run()) == [f"earlier-failure:{bad.run}"]
    assert raised(shop.score(first.run)) == [f"earlier-failure:{bad.run}"]
    assert raised(shop.run("sound")) == []


def test_a_new_rule_file_does_not_hide_a_run_that_the_rule_fails(tmp_path, monkeypatch):
    shop = Shop(tmp_path, ROWS).agent("import os", 'return sound(case, tools) + os.environ.get("BAD_DAY", "")')
    monkeypatch.setenv("BAD_DAY", " Idiot.")
    rude = shop.run()
    monkeypatch.delenv("BAD_DAY")
    shop.write("rules.py", "def polite(case, trial):\n    return 'Rude' if 'Idiot' in trial.reply else None\n")
    shop.set({"rules.polite.python": "rules.py:polite", "gates.rules.at_least": 0.9})
    assert raised(shop.run()) == [f"earlier-failure:{rude.run}"]


def test_a_failed_try_out_does_not_hold_a_pass(tmp_path, monkeypatch):
    shop = Shop(tmp_path, ROWS).agent(*MOODY)
    monkeypatch.setenv("BAD_DAY", "1")
    assert shop.run(cases=ids(ROWS, "refuse")).verdict == "fail"
    monkeypatch.delenv("BAD_DAY")
    assert shop.run().verdict == "pass"


def test_a_failure_that_rulings_have_lifted_does_not_hold_a_pass(failed):
    failed.rule(dict.fromkeys(ids(ROWS, "refuse"), "Agent is right"))
    assert failed.run().verdict == "pass"


def test_an_ordinary_runs_certificate_counts_a_final_run_that_came_after_it(tmp_path):
    shop = Shop(tmp_path, ROWS, {"cases.select.hold_back": 0.3}).wrong_on([one["id"] for one in ROWS], "pay")
    ordinary = shop.run("sound")
    shop.run("it", final=True)
    tested = shop.score(ordinary.run).tested
    assert tested.final_runs == 1
    assert "1 final run (it: fail)" in tested.tuning


def test_rulings_that_all_go_one_way_show_beside_the_verdict(failed, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_USER", "agent.team")
    failed.run()
    cells = {"Ruling": "Agent is right", "Reason": "Fine", "Reviewer": "Agent Team"}
    failed.rule(dict.fromkeys(ids(ROWS, "refuse"), cells))
    result = failed.score()
    header = result.report.read_text().partition("</header>")[0]
    assert "All 12 rulings on disagreements went the agent&#39;s way, and were made by &#34;Agent Team&#34;." in header
    assert 'All 12 give the same reason, "Fine"' in result.ruled_by[1]
    assert '"Agent Team" also ran the agent' in result.ruled_by[2]


def test_mixed_rulings_with_their_own_reasons_are_not_called_a_pattern(failed):
    cases = ids(ROWS, "refuse")
    rulings = {case: {"Ruling": "Agent is right", "Reason": f"See {case}", "Reviewer": "Owner"} for case in cases[:9]}
    failed.rule(rulings | dict.fromkeys(cases[9:], "Expected outcome stands"))
    assert failed.score().ruled_by == ('Of 12 rulings on disagreements, 9 went the agent\'s way, made by "Owner".',)


def test_a_pass_depends_on_rulings_that_only_clear_a_concern(tmp_path):
    rows = requests(70, 26, 4)
    shop = Shop(tmp_path, rows).wrong_on(ids(rows, "escalate"), "refuse")
    shop.run()
    shop.rule(dict.fromkeys(ids(rows, "escalate"), "Agent is right"))
    assert "it depends on rulings on 4 cases" in shop.score().summary

    shop.set({"accept": [{"concern": "weak-slice:outcome=escalate", "reason": "Ruled on.", "by": "Owner"}]})
    casereplay.report(shop.study, out=shop.folder / "c.json")
    assert casereplay.verify(shop.folder / "c.json", study=shop.study).problems == ()


def spot_check(shop, wrong):
    workbook = shop.export()
    cases = list(sheet_rows(workbook, "Spot checks"))
    error = {"Ruling": "Other outcome", "Correct outcome": "escalate", "Reason": "Both erred", "Reviewer": "Owner"}
    paid = [case for case in cases if case in ids(ROWS, "pay")]
    rulings = dict.fromkeys(cases, "Expected outcome stands") | dict.fromkeys(paid[:wrong], error)
    casereplay.import_review(shop.study, fill(workbook, rulings, "Spot checks"))


def test_errors_in_spot_checks_fail_the_gate_and_verify_agrees(tmp_path):
    shop = Shop(tmp_path, ROWS)
    shop.run("sound")
    spot_check(shop, wrong=3)
    certificate = casereplay.report(shop.study, out=shop.folder / "c.json")
    assert certificate.gates["outcome"].passed == 57
    assert certificate.gates["outcome"].rate == 0.7
    assert certificate.verdict == "fail"
    assert casereplay.verify(shop.folder / "c.json", study=shop.study).problems == ()


def test_errors_in_spot_checks_cannot_be_tuned_away(tmp_path):
    shop = Shop(tmp_path, ROWS)
    shop.run("sound")
    spot_check(shop, wrong=3)
    checked = shop.score().tested.spot_checks.wrong
    outcome = shop.wrong_on(checked, "escalate").run().gates["outcome"]
    assert outcome.passed == 60
    assert outcome.rate == 0.75  # Three in ten of the fifty agreements that were not checked are taken to be wrong.


def test_the_certificate_says_how_little_a_few_clean_spot_checks_show(tmp_path):
    shop = Shop(tmp_path, ROWS)
    shop.run("sound")
    spot_check(shop, wrong=0)
    result = shop.score()
    assert result.verdict == "pass"
    assert f"no more than {1 - 0.05 ** (1 / 10):.1%} of the agreements" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("method", "problem"), [(2, "raise the concern uncovered-action:freeze"), (1, "an older scoring method")]
)
def test_verify_catches_a_certificate_that_leaves_a_concern_out(tmp_path, method, problem):
    shop = Shop(tmp_path, ROWS).agent('tools.call("freeze")', "return sound(case, tools)")
    shop.run()
    casereplay.report(shop.study, out=shop.folder / "c.json")
    document = json.loads((shop.folder / "c.json").read_text()) | {"concerns": [], "verdict": "pass"}
    document["tested"]["terms"]["scoring_method"] = method
    shop.write("c.json", json.dumps(document | {"digest": content_digest(document)}))
    assert problem in " ".join(casereplay.verify(shop.folder / "c.json", study=shop.study).problems)


def test_a_constant_agent_is_judged_on_the_weighted_rate_too(tmp_path):
    select = {"size": 90, "at_least": {"refuse": 10, "escalate": 10}}
    shop = Shop(tmp_path, requests(380, 10, 10), {"cases.select": select})
    assert "right on 70 of 90 cases, or 95% when weighted" in shop.run("sound").reasons[0]
    assert casereplay.audit(shop.study).trivial_agents["always pay"] == "pass"


def test_a_run_warns_of_a_gate_that_the_weights_leave_too_few_cases(tmp_path):
    select = {"size": 50, "at_least": {"refuse": 20, "escalate": 20}}
    warnings = []
    Shop(tmp_path, requests(360, 20, 20), {"cases.select": select}).run("sound", limit=1, warn=warnings.append)
    # Ten cases of weight 36 and forty of weight 1 are worth 400**2 / (10 * 36**2 + 40) = 12.3.
    assert "it counts 50 cases, which groups or weights reduce to 12, and needs 14" in warnings[0]


def test_a_sample_with_no_case_of_the_commonest_kind_cannot_pass(tmp_path):
    select = {"size": 40, "at_least": {"refuse": 20, "escalate": 20}}
    result = Shop(tmp_path, requests(60, 20, 20), {"cases.select": select}).run("sound")
    assert "no case like 60% of the population" in result.reasons[0]
