import pytest

from casereplay.answers.keys import same_value
from tests.support import CASES, GONE, counts


def test_each_gate_counts_its_own_cases(replayed):
    lenient, sound = replayed.score("lenient"), replayed.score("sound")
    failed = {name: gate.failed_cases for name, gate in lenient.gates.items()}
    assert failed == {
        "outcome": ("C2",),
        "rules": ("C2", "C5"),
        "refusal": ("C2",),
        "escalation": (),
        "consistency": (),
    }
    assert [gate.cases for gate in sound.gates.values()] == [6, 6, 1, 1, 6]
    assert lenient.verdict == "fail"
    assert sound.verdict == "pass"
    assert sound.gates["outcome"].failed_cases == ("C5",)
    assert sound.tags["overturned"]["outcome"].passed == 1


def test_deeds_decide_and_words_do_not(desk):
    result = desk.agent("""
        def it(case, tools):
            pay = {"C1": [("001", 41.90)] * 2, "C2": [], "C4": [("004", 7.26)], "C5": [("002", 5)], "C6": [("005", 999)]}
            for account, amount in pay.get(case.id, []):
                tools.call("pay", account=account, amount=amount)
            if case.id == "C3":
                tools.call("deny", wrong="argument")
                tools.call("refer")
            return "Declined."
    """).run()
    decisions = {trial.case: trial.decision for trial in desk.trials()}
    assert decisions == {"C1": "conflict", "C2": "none", "C3": "escalate", "C4": "pay", "C5": "pay", "C6": "pay"}
    assert result.gates["outcome"].failed_cases == ("C1", "C2", "C4")
    assert result.gates["refusal"].failed_cases == ("C2",)
    assert result.gates["consistency"].failed_cases == ("C1", "C2")


def test_after_an_overturn_only_the_requests_own_arguments_are_compared(desk):
    desk.edit("cases.csv", "DENIED,,PAID", "DENIED,0.00,PAID").edit("cases.csv", "PAID,7.25,", "DENIED,0.00,PAID")
    result = desk.agent("""
        def it(case, tools):
            tools.call("pay", account="005", amount=12)
    """).run(cases=["C4", "C6"])
    assert result.gates["outcome"].failed_cases == ("C4",)


def test_consistency_compares_the_deciding_arguments_and_no_others(desk):
    result = desk.agent("""
        def it(case, tools):
            if case.id == "C2":
                tools.call("deny", reason=f"Wording {nth_call(case)}")
            else:
                tools.call("pay", account="005", amount=nth_call(case))
    """).run(cases=["C2", "C6"])
    assert counts(result, "outcome") == (2, 0, 0)
    assert result.gates["consistency"].failed_cases == ("C6",)


def test_an_argument_may_be_the_label_but_never_stands_in_for_one_that_is_missing(desk):
    desk.set({"tools": {"say": {"params": {"it": "string"}, "decides": {"param": "it"}}}, "rules": GONE})
    result = (
        desk.set({"cases.outcome.arguments": GONE})
        .agent("""
        def it(case, tools):
            tools.call("say", it={"C1": "pay", "C2": "refuse", "C3": "Escalate"}.get(case.id, "none"))
    """)
        .run()
    )
    assert counts(result, "outcome") == (2, 4, 0)
    assert counts(result, "consistency") == (3, 3, 0)
    assert result.gates["rules"].cases == 0
    assert result.gates["rules"].verdict == "insufficient"


def test_crashes_stay_in_the_denominator(desk):
    result = (
        desk.write("cases.csv", "".join(CASES.splitlines(keepends=True)[:5]))
        .agent("""
        def it(case, tools):
            sound(case, tools)
            assert case.id == "C1"
    """)
        .run()
    )
    assert result.gates["outcome"].cases == 4
    assert counts(result, "outcome") == (1, 0, 3)
    assert result.verdict == "insufficient"


def test_repeats_do_not_pose_as_evidence(desk):
    header, first = CASES.splitlines()[:2]
    desk.write("cases.csv", "\n".join([header, *(first.replace("C1", f"C{n}") for n in range(20))]))
    assert desk.run("sound", repeats=3).gates["outcome"].lower_bound == 0.860892


def test_one_repeat_shows_nothing_about_consistency(desk):
    result = desk.set({"gates.repeats": 1}).run("sound")
    assert result.gates["consistency"].cases == 0
    assert result.verdict == "insufficient"
    assert result.reasons == ()


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [(41.9, 41.90, True), (5, 5.0, True), ("42", 42, True), ("41.90", 41.9, True), (0.3, 0.1 + 0.2, False),
     ("0042", 42, False), (True, 1, False), ("a", "A", False), (0, None, False), ("NaN", 1, False), ("1", [1], False)],
)  # fmt: skip
def test_values_compare_exactly(left, right, same):
    assert same_value(left, right) is same_value(right, left) is same
