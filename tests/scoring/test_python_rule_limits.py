"""A Python rule that misbehaves costs its own finding, and the next trial is judged as usual."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from casereplay import InputError
from casereplay.scoring.python_rules import PythonRules
from casereplay.user_code.rule_process import FunctionSource, RuleRequest, TrialView
from tests.support import counts

TIME = "went past the limit of 1 second, which CASEREPLAY_MAX_RULE_TIME raises"
MEMORY = "went past the limit of 150,000,000 bytes, which CASEREPLAY_MAX_RULE_MEMORY raises"
RULE = """
import ctypes, itertools, os, time
KEPT = []

def rule(case, trial):
    if trial.reply == "bad":
        {}
    return "judged"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_RULE_MEMORY", "150000000")
    with closing(PythonRules()) as rules:

        def load(source):
            (tmp_path / "rules.py").write_text(textwrap.dedent(source))
            rules.load(FunctionSource("it", tmp_path / "rules.py", "rule", "rules.it", tmp_path))
            return lambda reply: rules.ask(RuleRequest("it", None, TrialView(reply, [], [reply])))

        yield load


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("sum(itertools.count())", TIME),
        ("time.sleep(9999)", TIME),
        ("os._exit(7)", "lost its process, which exited with code 7"),
        ("ctypes.string_at(0)", "lost its process, which was ended by signal 11"),
    ],
)
def test_a_rule_that_never_returns_is_stopped_from_any_thread(load, monkeypatch, body, cause):
    monkeypatch.setenv("CASEREPLAY_MAX_RULE_TIME", "1")
    ask = load(RULE.format(body))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(ask, "bad").result().problem == cause
    assert ask("good").text == "judged"


@pytest.mark.slow
def test_a_rule_that_fills_the_memory_is_given_up_after_three_tries(load):
    ask = load(RULE.format("KEPT.extend(b'x' * 10_000_000 for _ in range(60)); time.sleep(5)"))
    assert [ask("bad").problem for _ in range(3)] == [MEMORY] * 3
    assert ask("good").problem == f"was not run, since on 3 other tries it {MEMORY}"


@pytest.mark.slow
def test_what_a_rule_leaked_is_not_held_against_a_later_trial(load):
    ask = load(RULE.format("KEPT.append(b'x' * 60_000_000); time.sleep(0.05)"))
    assert [ask("bad").text for _ in range(5)] == ["judged"] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "cause"), [("while True: pass", "CASEREPLAY_MAX_IMPORT_TIME"), ("import os; os._exit(3)", "code 3")]
)
def test_a_rule_that_never_finishes_importing_is_refused(load, monkeypatch, source, cause):
    monkeypatch.setenv("CASEREPLAY_MAX_IMPORT_TIME", "2")
    with pytest.raises(InputError, match=rf"rules\.it: rules\.py will not import: .*{cause}"):
        load(source)


@pytest.mark.slow
def test_an_endless_rule_leaves_only_its_own_case_unresolved(replayed, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_RULE_TIME", "1")
    replayed.write("rules.py", "def rule(case, trial):\n    while case.id == 'C2': pass")
    result = replayed.set({"rules.endless": {"python": "rules.py:rule"}}).score()
    assert counts(result, "rules") == (5, 0, 1)
    assert [found.why for found in result.findings["C2"]] == [f'The rule "endless" {TIME}.']
