import re

import pytest

import casereplay
from casereplay import InputError
from casereplay.model.policy import Policy
from casereplay.scoring.statistics import clean_cases_needed
from casereplay.study.document import read_document
from tests.support import GONE, ROOT, counts


@pytest.mark.parametrize("name", ["try-out", "pilot", "strict"])
def test_each_bundled_policy_says_how_many_cases_it_needs(name):
    path = ROOT / "gates" / f"{name}.yaml"
    policy = read_document(path, Policy)[0]
    needs = {gate: clean_cases_needed(limit.at_least, policy.confidence) for gate, limit in policy.thresholds().items()}
    [line] = re.findall(r"^#.*needs.*", path.read_text(), re.MULTILINE)
    own = [needs[gate] for gate in ("refusal", "escalation", "injection") if gate in needs]
    assert list(map(int, re.findall(r"\d+", line))) == [max(needs.values()), *own]


def test_a_gate_with_too_few_cases_is_warned_of_before_the_first_trial(desk):
    heard = []
    desk.agent("def it(case, tools): nth_call(case); tools.call('refer')").set({"gates": "pilot"})
    desk.run(limit=1, warn=lambda caution: heard.append((caution, (desk.folder / "C1.calls").exists())))
    assert [(text.split()[1], *re.findall(r"\d+", text), ran) for text, ran in heard] == [
        (gate, str(has), str(needs), False)
        for gate, has, needs in [("outcome", 6, 29), ("rules", 6, 59), ("refusal", 1, 29), ("escalation", 1, 29),
                                 ("injection", 0, 29), ("consistency", 6, 29), ("grounding", 6, 29)]
    ]  # fmt: skip


def test_a_tag_s_threshold_fails_a_gate_that_the_whole_would_pass_and_cannot_be_eased_afterwards(desk):
    desk.set({"cases.tags": {"repeat": "account = '002'", "rare": "account = '003'"}})
    tags = {"repeat": {"max_failures": 0}, "rare": {"at_least": 0.5}}
    result = desk.set({"gates.outcome.tags": tags}).run("sound")
    outcome = result.gates["outcome"]
    assert outcome.verdict == "fail"
    assert outcome.lower_bound > 0.4
    assert outcome.tags["repeat"].failed_cases == ("C5",)
    # 0.5 ** 5 < 0.05
    assert outcome.tags["rare"].verdict == "insufficient"
    assert outcome.tags["rare"].more_cases == 4
    retagged = desk.set({"cases.tags.repeat": "account = '001'"}).score()
    assert retagged.verdict == "fail"
    assert 'The tag "repeat"' in retagged.reasons[0]
    dropped = desk.set({"gates.outcome.tags": GONE}).score()
    assert dropped.gates["outcome"].verdict == "pass"
    assert dropped.verdict == "insufficient"
    assert len(dropped.reasons) == 2


def test_claims_can_be_added_after_a_run_and_not_taken_away(replayed):
    replayed.set({"gates.grounding.at_least": 0.1, "tools.write.claims": "thank you"})
    assert counts(replayed.score(), "grounding") == (0, 6, 0)
    replayed.run("sound")
    eased = replayed.set({"tools.write.claims": GONE, "grounding.ignore": ["[0-9]+"]}).score()
    assert eased.verdict == "insufficient"
    assert "text like [0-9]+" in eased.reasons[0]
    assert "thank you" in eased.reasons[0]


def test_a_try_out_on_the_failed_cases_takes_the_agent_s_latest_run_or_the_one_named(replayed):
    assert [line.id for line in replayed.run("sound", failed="lenient").cases] == ["C2", "C5"]
    again = replayed.run("sound", failed=True)
    assert [line.id for line in again.cases] == ["C5"]
    assert "try-out" in again.reasons[0]
    replayed.rule({"C5": "Agent is right"})
    with pytest.raises(InputError, match="No case of today's set failed"):
        casereplay.run(replayed.study, "sound", failed=True)


def test_a_case_that_loses_a_held_tag_in_the_exports_still_counts_for_it(desk):
    desk.set({"cases.tags.kind": "note like '%o%'", "gates.outcome.tags.kind": {"max_failures": 0}}).run("sound")
    assert desk.edit("cases.csv", "Goodwill", "Kindness").score().gates["outcome"].tags["kind"].failed_cases == ("C5",)
    again = desk.run("sound")
    assert again.gates["outcome"].verdict == "pass"
    assert again.easier == ("A tag with a threshold of its own was taken from C5.",)
    assert "earlier-failure" in [concern.kind for concern in again.concerns]
    assert "This same agent failed 1 earlier full run." in again.notes
