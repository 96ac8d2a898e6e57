"""SQL, patterns and arguments that are past a limit are stopped or cut, and say so."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from casereplay.model.checks import GroundingSettings, Rule
from casereplay.model.limits import SizeLimit, cut
from casereplay.model.patterns import PatternLimitError
from casereplay.model.scene import Scene
from casereplay.model.tools import Tool
from casereplay.model.trial import Trial, Try
from casereplay.sandbox.arguments import ArgumentChecker
from casereplay.sandbox.trial_sandbox import Sandbox, ToolRuntime, TrialEnded
from casereplay.scoring.evidence import CaseFile, Finding, conclude
from casereplay.scoring.gates.grounding import GroundingGate
from casereplay.scoring.gates.rules import RulesGate
from casereplay.scoring.python_rules import PythonRules
from casereplay.scoring.rulebook import Rulebook
from casereplay.scoring.texts.grounding import Grounding
from casereplay.sql.database import Database
from casereplay.sql.results import LimitError

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 300000)"
ENDLESS_PATTERN = r"^(a|a|aa)+\1$"
STUBBORN_TEXT = "a" * 80 + "!"
TOOLS = {"deny": Tool(params={"reason": "string"}, decides="refuse")}
SCENE = Scene(id="C1", now=datetime(2025, 3, 3, tzinfo=UTC), timezone="UTC", request={}, request_columns={}, tables={})


def sandbox_of(tools=TOOLS):
    return Sandbox(ToolRuntime(tools, (), 1000), SCENE, {}, lambda _: None)


def case_of(calls=(), reply="", status="done"):
    digests = dict.fromkeys(["scene_digest", "tools_digest", "agent_digest"], "0" * 64)
    trial = Trial(case="C1", repeat=1, status=status, decision="refuse", reply=reply, calls=calls, seconds=0, **digests)
    return CaseFile(SCENE, None, [trial])


@pytest.mark.parametrize(
    "sql",
    [
        f"{NUMBERS} select printf('%.2000c', 'x') || i from n order by -i",
        f"{NUMBERS} select count(distinct hex(zeroblob(1000)) || i) from n",
    ],
)
def test_a_query_that_fills_the_memory_is_stopped_and_the_next_one_runs(monkeypatch, sql):
    monkeypatch.setenv("CASEREPLAY_MAX_QUERY_MEMORY", "10000000")
    with closing(Database("UTC")) as database:
        with pytest.raises(LimitError, match="10,000,000 bytes, which CASEREPLAY_MAX_QUERY_MEMORY raises"):
            database.query(sql, {})
        assert database.query("select 1 as one", {}) == [{"one": 1}]


@pytest.mark.slow
def test_a_query_whose_every_row_is_slow_is_stopped_on_time(monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_QUERY_TIME", "1")
    with closing(Database("UTC")) as database, pytest.raises(LimitError, match="CASEREPLAY_MAX_QUERY_TIME"):
        database.query(f"{NUMBERS} select sum(length(hex(zeroblob(20000000 + i)))) from n where i < 2000", {})


@pytest.mark.slow
def test_an_endless_grounding_pattern_leaves_the_finding_unresolved(monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_PATTERN_TIME", "1")
    judgement = conclude(case_of(reply=STUBBORN_TEXT), GroundingGate(Grounding({}, [], [ENDLESS_PATTERN], None)), 1)
    assert judgement.finding is Finding.UNRESOLVED
    assert "CASEREPLAY_MAX_PATTERN_TIME" in judgement.why


def test_a_pattern_that_would_fill_the_memory_as_it_is_compiled_is_refused():
    with pytest.raises(ValueError, match="multiply to more than 1,000,000"):
        GroundingSettings(ids=["(a{1001}){1000}"])


def test_a_pattern_with_nested_repeats_still_finds_its_id():
    grounding = Grounding({}, [r"([A-Za-z]+ ?)+-\d+"], [], None)
    reply = "We have looked at your request and we have waived the late fee as you asked us to. Ref-7"
    [problem] = grounding.problems(SCENE, Try([], reply, True))
    assert 'the id "Ref-7"' in problem


@pytest.mark.slow
def test_an_endless_pattern_of_a_parameter_makes_the_trial_an_error(monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_PATTERN_TIME", "1")
    sandbox = sandbox_of({"note": Tool(params={"text": {"type": "string", "pattern": ENDLESS_PATTERN}})})
    sandbox.call("note", {"text": STUBBORN_TEXT})
    assert "CASEREPLAY_MAX_PATTERN_TIME" in sandbox.error


@pytest.mark.slow
def test_an_endless_pattern_of_property_names_is_given_up(monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_PATTERN_TIME", "1")
    schema = {"type": "object", "additionalProperties": False, "patternProperties": {ENDLESS_PATTERN: {}}}
    with pytest.raises(PatternLimitError):
        ArgumentChecker(Tool(params={"notes": schema})).find_problem({"notes": {STUBBORN_TEXT: 1}})


@pytest.mark.parametrize(("notes", "fits"), [({"n1": 1}, True), ({"n1": "one"}, False), ({"other": 1}, False)])
def test_patterns_of_property_names_mean_what_json_schema_says(notes, fits):
    schema = {"type": "object", "additionalProperties": False, "patternProperties": {r"^n\d": {"type": "integer"}}}
    assert (ArgumentChecker(Tool(params={"notes": schema})).find_problem({"notes": notes}) is None) is fits


def test_an_argument_is_kept_whole_up_to_the_limit():
    sandbox = sandbox_of()
    assert sandbox.call("deny", {"reason": "x" * 100_000}).arguments == {"reason": "x" * 100_000}
    assert sandbox.error is None


def test_a_longer_argument_is_cut_and_makes_the_trial_an_error():
    sandbox = sandbox_of()
    call = sandbox.call("deny", {"reason": "x" * 100_001})
    assert call.cut == ("reason",)
    assert call.arguments["reason"].startswith("[cut from 100,001 characters")
    assert "CASEREPLAY_MAX_ARGUMENT" in sandbox.error


@pytest.mark.parametrize(
    ("sql", "finding"),
    [
        ("select 1 from attempted_deny where reason like '%fraud%'", Finding.UNRESOLVED),
        ("select 1 from attempted_deny where reason not like '%appeal%'", Finding.UNRESOLVED),
        ("select 1 from attempted_deny", Finding.FAILED),
    ],
)
def test_a_rule_is_judged_only_if_it_does_not_read_the_cut_argument(sql, finding):
    call = sandbox_of().call("deny", {"reason": "x " * 60_000 + "fraud appeal" + " x" * 60_000})
    rulebook = Rulebook({"it": Rule(broken_when=sql)}, PythonRules(), {}, TOOLS, {}.get)
    assert conclude(case_of([call], status="error"), RulesGate(rulebook), 1).finding is finding


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("t" * 1_000_000, {}), ("deny", {"n" * 1_000_000: 1}), ("deny", {f"n{number}": 1 for number in range(20_000)})],
    ids=["tool", "name", "many names"],
)
def test_a_call_with_huge_names_is_stored_in_brief(tool, arguments):
    assert len(sandbox_of().call(tool, arguments).model_dump_json()) < 10_000


def test_many_large_arguments_end_the_trial():
    sandbox = sandbox_of()
    for _ in range(12):
        sandbox.call("deny", {"reason": "x" * 90_000})
    with pytest.raises(TrialEnded, match="CASEREPLAY_MAX_CALLS_SIZE"):
        sandbox.call("deny", {"reason": "One more."})


def test_cutting_leaves_no_part_of_a_word_that_could_be_a_secret():
    text = "a " * 245 + "invented-secret-0123456789 " + "b " * 9000 + "(agent.py, line 3)"
    shown = cut(text, SizeLimit.MESSAGE)
    assert "invented" not in shown
    assert shown.endswith("(agent.py, line 3)")
