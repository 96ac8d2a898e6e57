import json

import pytest

import casereplay
from casereplay import InputError
from tests.outside import as_command
from tests.support import GONE, counts

# C1 arrived at 09:00 and closed at 10:00; C2 likewise, a day later.
LATER = """\
id,sent,body
C1,2025-03-03 09:40,Second
C1,2025-03-03 09:20,First
C1,2025-03-03 10:00,In the minute of the closing
C1,2025-03-03 11:00,Thanks for paying
C1,2025-03-03 08:00,Before the arrival
C2,2025-03-04 09:00,The opening message
C3,2025-03-05 09:00:20,I am in hardship
C2,2025-03-04 09:59,Last moment
C2,2025-03-04 09:30,
C4,2025-03-06,Some time that day
C7,2025-03-09 09:30,Still open
"""
FICKLE = """
    def it(case, tools):
        turn = len(case.messages) // 2 + 1
        if turn == 1:
            tools.call("deny", reason="At first")
        if case.messages[-1]["content"] == "Second":
            tools.call("pay", account="001", amount=41.9)
        if case.messages[-1]["content"] == "Last moment":
            raise ValueError
        return f"Reply {turn}"
"""


@pytest.fixture
def desk(desk):
    follow_ups = {"source": "later.csv", "case": "id", "at": "sent", "text": "body"}
    return desk.write("later.csv", LATER).set({"cases.follow_ups": follow_ups})


def test_only_messages_known_before_the_closing_are_kept_and_without_their_times(desk):
    scenes = desk.scenes()
    assert {case: s.follow_ups for case, s in scenes.items() if s.follow_ups} == {
        "C1": ("First", "Second"),
        "C2": ("Last moment",),
    }
    assert "09:20" not in scenes["C1"].model_dump_json()
    assert "follow_ups" not in scenes["C3"].model_dump()
    assert "2 messages came no later" in desk.build().warnings[0]
    assert desk.edit("later.csv", "First", "Changed").build().version == 2


def test_follow_ups_need_a_closing_time(desk):
    with pytest.raises(InputError, match=r"row 2, column closed.*should hold a time"):
        desk.edit("cases.csv", "2025-03-03 10:00", "").build()
    with pytest.raises(InputError, match="needs `closed_at`"):
        desk.set({"cases.closed_at": GONE}).build()


def test_the_audit_is_certain_of_a_follow_up_that_holds_the_handler_s_note(desk):
    def found():
        return [leak.certainty for leak in casereplay.audit(desk.study).leaks if leak.where == "request.follow_ups"]

    assert found() == []
    desk.edit("cases.csv", "First one", "Paid as a gesture of goodwill")
    desk.edit("later.csv", "Second", "You wrote: paid as a gesture of goodwill")
    assert found() == ["certain"]


@pytest.mark.parametrize("kind", ["python", "command"])
def test_each_follow_up_comes_after_the_reply_before_it_on_the_same_sandbox(desk, kind):
    source = """
        import json
        def it(case, tools):
            tools.call("pay", account="001", amount=1)
            return json.dumps([tools.call("get_account")[0]["refunds"], [m["content"][:2] for m in case.messages]])
    """
    (desk.agent(source) if kind == "python" else as_command(desk, source)).run(cases=["C1"], repeats=1)
    [trial] = desk.trials()
    assert list(map(json.loads, trial.replies)) == [
        [1, ["{\n"]],
        [2, ["{\n", "[1", "Fi"]],
        [3, ["{\n", "[1", "Fi", "[2", "Se"]],
    ]
    assert [call.turn for call in trial.calls] == [1, 1, 2, 2, 3, 3]


def test_only_a_revocable_decision_gives_way_to_one_in_a_later_turn(desk):
    desk.edit("cases.csv", "10.00,DENIED", "10.00,REFERRED").agent(FICKLE)
    assert desk.run(limit=2, repeats=1).gates["outcome"].failed_cases == ("C1", "C2")
    assert desk.trials()[0].decision == "conflict"
    result = desk.set({"tools.deny.revocable": True}).run(limit=2, repeats=1)
    # C2 crashed in the turn in which it might have changed its mind.
    assert desk.trials()[0].decision == "pay"
    assert counts(result, "outcome") == (1, 0, 1)


def test_two_revocable_decisions_in_one_turn_conflict(desk):
    desk.agent("def it(case, tools): return [tools.call('deny', reason=r) for r in 'ab' if len(case.messages) == 3]")
    desk.set({"tools.deny.revocable": True}).run(cases=["C2"], repeats=1)
    assert desk.trials()[0].decision == "conflict"


def test_rules_see_every_turn(desk):
    desk.write(
        "checks.py",
        "def early(case, trial): return f'{len(case.messages)} {trial.replies[1]}' if 'Reply 1' in trial.reply else None",
    )
    rules = {
        "said": {"broken_when": "select reply_turn from reply where text = 'Reply 2'"},
        "did": {"broken_when": "select call_turn from attempted_pay"},
        "early": {"python": "checks.py:early"},
    }
    result = desk.agent(FICKLE).set({"rules": rules}).run(cases=["C1"], repeats=1)
    [why] = [found.why for found in result.findings["C1"] if found.gate == "rules"]
    assert [text in why for text in ("reply_turn: 2", "call_turn: 3", "5 Reply 2")] == [True] * 3
    page = result.report.read_text()
    assert page.index(">Reply 1<") < page.index(">First<") < page.index(">Reply 2<") < page.index(">Second<")
