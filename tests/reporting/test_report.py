import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

import casereplay
from casereplay.reporting import html

MARKUP = '</script><b>x</b><img src="gone.png">{{ 7 * 7 }}'


def test_the_verdict_comes_first_then_the_gates_then_each_failing_case(replayed):
    page = replayed.score("lenient").report.read_text(encoding="utf-8")
    marks = ["<h1>Fail", "2 of 6 cases failed", 'id="gate-outcome"', 'id="case-C2"', "Refund again",
             "Agreed outcome: refuse", "2025-01-01T08:00:00Z", "Repeat 1", "pay(account: 002", "Repeat 2", 'id="case-C5"']  # fmt: skip
    places = [page.index(mark) for mark in marks]
    assert places == sorted(places)
    assert 'id="case-C1"' not in page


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
        assert ('id="case-C5"' in page, "One more" in page) == (True, in_full)


def test_the_json_report_is_the_certificate(replayed):
    casereplay.report(replayed.study, "lenient", out=replayed.folder / "new" / "c.json")
    certificate = json.loads((replayed.folder / "new" / "c.json").read_text(encoding="utf-8"))
    assert (certificate["verdict"], certificate["gates"]["outcome"]["lower_bound"]) == ("fail", 0.418197)
    assert [found["gate"] for found in certificate["findings"]["C2"]] == ["outcome", "rules", "refusal"]


@pytest.mark.slow
def test_in_a_browser_text_stays_text_links_open_cases_and_nothing_is_fetched(desk):
    desk.edit("cases.csv", "C4,", '"C4 #""<i>",').edit(
        "cases.csv", "Charged twice", '"' + MARKUP.replace('"', '""') + '"'
    )
    result = (
        desk.set({"name": MARKUP}).agent(f"def it(case, tools): return tools.call({MARKUP!r}) and {MARKUP!r}").run()
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 380, "height": 800}
        )
        requests, messages = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(result.report.as_uri())
        case = page.locator("details.case", has_text='C4 #"<i>')
        assert not case.locator("blockquote").first.is_visible()
        page.locator("#gate-outcome a", has_text='C4 #"<i>').click()
        assert case.locator("blockquote").first.is_visible()
        assert case.locator("blockquote").first.inner_text() == MARKUP
        assert page.locator("img, script, i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert (requests, messages) == ([result.report.as_uri()], [])
