"""Past a limit comes a quick refusal that names it, and never a pass."""

import json
import os
import resource

import pytest

from casereplay import InputError
from tests.outside import TOO_LONG, as_command, as_service
from tests.providers import provider, serving
from tests.support import AGENTS, counts

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n)"
TIME = "it went past the limit of 1 second, which CASEREPLAY_MAX_QUERY_TIME raises"
SIZE = "its result went past the limit of 20,000,000 characters, which CASEREPLAY_MAX_RESULT raises"
GREEDY = {
    "C1": ({"read": f"{ENDLESS} select count(*) from n"}, TIME),
    "C2": ({"read": f"{ENDLESS} select hex(zeroblob(5000)) as text from n"}, SIZE),
    "C3": ({"read": "select zeroblob(900000000)"}, SIZE),
    "C4": ({"effect": f"{ENDLESS} update accounts set refunds = (select count(*) from n)"}, TIME),
    "C6": ({"python": "agents.py:vast"}, SIZE),
}
ASKS = """
    def vast(scene):
        return [["x" * 1000] * 10_000] * 10_000

    def it(case, tools):
        said = tools.call(case.id)
        sound(case, tools)
        return said
"""


def confined():
    resource.setrlimit(resource.RLIMIT_DATA, (800 << 20, 800 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


@pytest.mark.slow
def test_a_tool_or_a_rule_that_would_never_end_is_refused_within_a_cap_on_memory_and_time(desk):
    desk.set({f"tools.{case}": tool for case, (tool, _) in GREEDY.items()}).agent(ASKS)
    endless = f"{ENDLESS} select 1 from request cross join n where asked = 5 and i < 0"
    desk.set({"rules.endless": {"broken_when": endless}}).set({"tools.C5": {}}).build()
    limits = {"env": os.environ | {"CASEREPLAY_MAX_QUERY_TIME": "1"}, "preexec_fn": confined}
    result = json.loads(desk.cli("run", "it", "--repeats", 1, "--concurrency", 1, "--json", **limits).stdout)
    for case, (_, refusal) in GREEDY.items():
        [trial] = desk.trials(case)
        assert trial.status == "error"
        assert refusal in trial.error
        assert refusal in trial.reply
    assert result["gates"]["outcome"]["passed"] == 0
    assert result["gates"]["rules"]["unresolved"] == 6
    assert desk.trials("C5")[0].status == "done"
    assert TIME in (desk.folder / result["report"]).read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_rule_that_has_run_out_of_time_three_times_is_unresolved_from_then_on(replayed, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_QUERY_TIME", "1")
    result = replayed.set({"rules.endless": {"broken_when": f"{ENDLESS} select 1 from n where i < 0"}}).score()
    whys = [found.why for case in result.findings.values() for found in case if found.gate == "rules"]
    assert counts(result, "rules") == (0, 0, 6)
    assert [TIME in why for why in whys] == [True] * 6
    assert ["not run" in why for why in whys] == [False, True, True, True, True, True]


def test_a_search_may_read_more_than_it_may_return_and_a_reply_may_reach_its_limit(desk, monkeypatch):
    desk.write("accounts.csv", "account,since,refunds,memo\n001,2025-01-01,0,short\n002,2025-01-01,0,long " + "x" * 400)
    desk.set({"tools.find": {"search": {"table": "everyone", "columns": ["memo"]}}})
    desk.set({"tables.everyone": {"source": "accounts.csv", "history": {"shape": "static"}}})
    source = """
        def it(case, tools):
            tools.call("find", query="long" if case.id == "C2" else "short")
            return "é" * (11 if case.id == "C3" else 10)
    """
    desk.agent(source).build()
    monkeypatch.setenv("CASEREPLAY_MAX_RESULT", "300")
    monkeypatch.setenv("CASEREPLAY_MAX_REPLY", "10")
    desk.run(limit=3, repeats=1)
    assert [(trial.reply, trial.error) for trial in desk.trials()] == [
        ("é" * 10, None),
        ("é" * 10, f"The tool find failed: {SIZE.replace('20,000,000', '300')}."),
        ("", TOO_LONG.replace("1,000,000", "10")),
    ]
    monkeypatch.setenv("CASEREPLAY_MAX_REPLY", "many")
    with pytest.raises(InputError, match='CASEREPLAY_MAX_REPLY is "many"'):
        desk.run()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["command", "http"])
def test_a_reply_from_outside_is_measured_in_characters(desk, monkeypatch, kind):
    monkeypatch.setenv("CASEREPLAY_MAX_REPLY", "1000")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    source = AGENTS + "def it(case, tools): sound(case, tools); return '\\U0001f600' * (1000 + (case.id == 'C2'))"
    with as_service(desk, source):
        result = (as_command(desk, source) if kind == "command" else desk).run(limit=2, repeats=1)
    assert [(len(t.reply), t.error) for t in desk.trials()] == [(1000, None), (0, TOO_LONG.replace("000,000", "000"))]
    assert counts(result, "outcome") == (1, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_model_s_answer_is_not_read_far_past_the_limit_nor_asked_for_again(desk, monkeypatch, kind):
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", "none")
    asked = []
    with provider(lambda _: "x" * 1_000_001) as (url, _):
        desk.set({"agents.it": {kind: "m", "base_url": url}}).run(limit=1, repeats=1)
    assert [trial.error for trial in desk.trials()] == [TOO_LONG]
    # It is no answer at all, which the reader would have tried again for, had it read to the end.
    with serving(lambda *_: asked.append(1) or (200, {}, " " * 30_000_000)) as url:
        desk.set({"agents.it.base_url": url}).run(limit=1, repeats=1)
    assert [trial.error for trial in desk.trials()] == [TOO_LONG]
    assert asked == [1]
