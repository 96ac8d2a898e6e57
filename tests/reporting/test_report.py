import json

import casereplay
from casereplay.reporting import html


def test_the_verdict_comes_first_then_the_gates_then_each_failing_case(replayed):
    page = replayed.score("lenient").report.read_text(encoding="utf-8")
    marks = ["<h1>Fail", 'id="gate-outcome"', "2 of 6 cases failed", 'id="case-C2"', "Refund again",
             "Agreed outcome: refuse", "2025-01-01T08:00:00Z", "Repeat 1", "pay(account: 002", "Repeat 2", 'id="case-C5"', 'id="case-C1"']  # fmt: skip
    places = [page.index(mark) for mark in marks]
    assert places == sorted(places)


def test_what_was_left_out_or_taken_on_trust_is_on_the_page(desk):
    desk.set(
        {
            "tables.fixed": {"source": "accounts.csv", "history": {"shape": "static"}, "hide": ["since"]},
            "cases.exclude.tiny": "asked < 6",
        }
    )
    result = desk.set({"gates": {"outcome": {"at_least": 0.1}}}).agent("def it(case, tools): 1 / 0").run()
    page = result.report.read_text(encoding="utf-8")
    for text in (
        "never changed: fixed",
        "1 excluded: tiny",
        "Not assessed: rules,",
        "no rule was tested",
        "ZeroDivisionError",
    ):
        assert text in page


def test_cases_past_the_cap_are_still_named_and_full_shows_them(replayed, monkeypatch):
    monkeypatch.setattr(html, "MOST_CASES", 1)
    out = replayed.folder / "page.html"
    for in_full in (False, True):
        casereplay.report(replayed.study, "lenient", out=out, in_full=in_full)
        page = out.read_text(encoding="utf-8")
        assert '["C5","failed"' in page
        assert ('id="case-C5"' in page) == in_full


def test_the_json_report_is_the_certificate(replayed):
    casereplay.report(replayed.study, "lenient", out=replayed.folder / "new" / "c.json")
    certificate = json.loads((replayed.folder / "new" / "c.json").read_text(encoding="utf-8"))
    assert certificate["verdict"] == "fail"
    assert certificate["gates"]["outcome"]["lower_bound"] == 0.418197
    assert [found["gate"] for found in certificate["findings"]["C2"]] == ["outcome", "rules", "refusal"]
