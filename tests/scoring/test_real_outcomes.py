"""Cases with no single right answer."""

import pytest

from casereplay import InputError
from tests.support import CASES, counts


def with_columns(desk, **columns):
    """Each is a mapping from case to cell."""
    header, *rows = CASES.splitlines()
    rows = [",".join([row, *(cells.get(row[:2], "") for cells in columns.values())]) for row in rows]
    return desk.write("cases.csv", "\n".join([",".join([header, *columns]), *rows]) + "\n")


def scripted(desk, script):
    """For each case, each repeat's calls."""
    source = f"def it(case, tools): [tools.call(n, **a) for n, a in {script!r}[case.id][nth_call(case) - 1]]"
    result = desk.agent(source).run(cases=list(script))
    return {name: gate.failed_cases for name, gate in result.gates.items()}, result


def pay(account, amount):
    return "pay", {"account": account, "amount": amount}


DENY, REFER = ("deny", {"reason": ""}), ("refer", {})


def test_an_amount_matches_up_to_its_tolerance_and_an_appeal_s_amount_is_always_compared(desk):
    with_columns(desk, appealed={"C5": "9.00", "C6": "11.00"})
    desk.set({"cases.outcome.arguments.amount": {"column": "paid", "within": 0.1, "overturned_to": "appealed"}})
    script = {
        "C1": [[pay("001", 42.0)], [pay("001", 41.9)]],  # as floats, 42.0 - 41.9 is over 0.1
        "C4": [[pay("004", 7.15)], [pay("004", 7.35)]],
        "C5": [[pay("002", 5)]] * 2,
        "C6": [[pay("005", 11.11)]] * 2,
    }
    failed, result = scripted(desk, script)
    assert failed["outcome"] == ("C5", "C6")
    assert failed["consistency"] == ("C4",)
    assert "the agreed value is 11, give or take 0.1" in result.findings["C6"][0].why
    assert result.outcomes.uncompared == 0
    assert desk.cases()["C5"].tags == ("overturned",)


def test_a_case_whose_amount_is_not_known_is_counted(replayed):
    assert replayed.score().outcomes.uncompared == 1  # C6 was overturned, with no amount


def test_a_second_outcome_passes_and_is_one_decision_with_the_first(desk):
    with_columns(desk, either={"C1": "REFERRED", "C2": "PAID", "C3": "PAID", "C4": "PAID"})
    script = {
        "C1": [[pay("001", 41.9)], [REFER]],
        "C2": [[pay("002", 999)], [DENY]],  # only the account is the customer's own word
        "C3": [[pay("001", 1)]] * 2,
        "C4": [[REFER]] * 2,
    }
    failed, result = scripted(desk.set({"cases.outcome.also_accept": "either"}), script)
    assert failed["outcome"] == ("C3", "C4")
    assert failed["consistency"] == ()
    assert result.gates["refusal"].cases == 0
    assert result.gates["escalation"].cases == 0


def test_a_constant_agent_is_granted_every_acceptable_outcome_and_held_to_each_tag(desk):
    with_columns(desk, either={"C2": "PAID", "C3": "PAID"}).set({"cases.outcome.also_accept": "either"})
    assert (
        'always decides "pay"'
        in desk.set({"gates": {"repeats": 1, "outcome": {"at_least": 0.4}}}).run("sound").reasons[0]
    )
    desk.edit("cases.csv", "Support team,PAID", "Support team,").set({"cases.tags.hard": "account = '003'"})
    assert desk.score().reasons
    assert not desk.set({"gates.outcome.tags.hard": {"max_failures": 0}}).score().reasons


def test_an_action_that_does_not_decide_must_be_attempted_once_and_match(desk):
    with_columns(desk, redress=dict.fromkeys(["C1", "C2", "C3", "C4"], "20"))
    desk.set({"tools.redress.params": {"sum": "money"}, "cases.outcome.arguments": {"redress.sum": "redress"}})
    right, wrong, unfit = (("redress", {"sum": amount}) for amount in (20, 25, "x"))
    script = {
        "C1": [[unfit, right, pay("001", 1)]] * 2,
        "C2": [[DENY]] * 2,
        "C3": [[right, right, REFER]] * 2,
        "C4": [[right, pay("004", 1)], [wrong, pay("004", 1)]],
        "C5": [[wrong, pay("002", 1)]] * 2,  # its column is empty
    }
    failed, _ = scripted(desk, script)
    assert failed["outcome"] == ("C2", "C3", "C4")
    assert failed["consistency"] == ("C4",)
    source = "def it(case, tools): tools.call('redress', sum=20 if case.id == 'C1' else 1); 1 / 0"
    assert counts(desk.agent(source).run(limit=2), "outcome") == (0, 1, 1)


def test_a_team_s_own_labels_count_for_its_gates_and_its_rulings(desk):
    desk.edit("cases.csv", "10.00,DENIED", "10.00,FRAUD").set({"cases.outcome.map.FRAUD": "fraud"})
    route = {"params": {"to": {"enum": ["F", "escalate"]}}, "decides": {"param": "to", "map": {"F": "fraud"}}}
    desk.set({"tools.refer": route, "gates.escalation.outcomes": ["escalate", "fraud"]})
    to_fraud = [[("refer", {"to": "F"})]] * 2
    failed, result = scripted(desk, {"C2": to_fraud, "C3": to_fraud})
    assert failed["outcome"] == ("C3",)
    assert counts(result, "escalation") == (2, 0, 0)
    assert desk.rule({"C3": "Send to a person"}).rulings[0].outcome == "fraud"
    assert "`outcomes` were changed" in desk.set({"gates.escalation.outcomes": ["fraud"]}).score().reasons[-1]


def test_the_first_standing_ruling_wins_and_a_case_s_own_ruling_outranks_it(replayed):
    def override(when, outcome):
        return {"when": when, "outcome": outcome, "reason": "Policy", "by": "Owner"}

    replayed.rule({"C2": "Expected outcome stands"}, "lenient")
    standing = [override("(select refunds from accounts) >= 1", "escalate"), override("asked < 8", "refuse")]
    replayed.set({"cases.outcome.override": standing}).edit(
        "cases.csv", "C7,", "C8,001,2025-04-01,,Later,50,PAID,50,,\nC7,"
    ).build()
    cases = replayed.cases()
    assert [case.expected for case in cases.values()] == [
        "pay",
        "refuse",
        "escalate",
        "refuse",
        "escalate",
        "pay",
        "escalate",
    ]
    assert cases["C4"].ruling == "A standing ruling by Owner: Policy"
    assert "`cases.outcome`" in replayed.score().reasons[0]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"cases.outcome.arguments.amount": {"column": "message", "within": 1}}, "does not hold numbers"),
        ({"cases.outcome.arguments": {"write.txt": "note"}}, 'Did you mean "write.text"'),
        ({"cases.outcome.arguments": {"pay.amount": "paid"}}, "no action that does not decide"),
        ({"cases.outcome.also_accept": "message"}, "give the answer away"),
        (
            {"cases.outcome.override": [{"when": "askd > 1", "outcome": "pay", "reason": "r", "by": "b"}]},
            'Did you mean "asked"',
        ),
        ({"cases.outcome.override": [{"when": "1", "outcome": "pya", "reason": "r", "by": "b"}]}, "no tool decides"),
        ({"gates.refusal.outcomes": ["decline"]}, "no tool decides"),
        ({"gates.outcome.tags.vulnerable": {"max_failures": 0}}, "there is no tag"),
        ({"gates.outcome.tags.overturned": {}}, "sets no threshold"),
        (
            {"tools.refer": {"params": {"to": {"enum": ["A"]}}, "decides": {"param": "to", "map": {"B": "x"}}}},
            "not among the choices",
        ),
    ],
)
def test_a_setting_that_cannot_work_names_its_line(desk, change, said):
    with pytest.raises(InputError, match=r"casereplay.yaml, line \d+") as raised:
        desk.set(change).build()
    assert said in str(raised.value)
