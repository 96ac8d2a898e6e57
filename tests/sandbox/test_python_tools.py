import json

import pytest

from casereplay import InputError
from tests.support import counts

TOOLS = """\
from decimal import Decimal


def quote(scene, account, fee):
    [row] = scene.query("select refunds, :today as today from accounts where account = :account", account=account)
    return {"account": {**row, "seen": scene.now.isoformat()}, "fee": fee, "due": [Decimal("1.50")]}


def settle(scene, amount):
    return {"share": 10 / amount}


def careless(scene):
    try:
        return scene.query("delete from accounts")
    except Exception:
        return []
"""


@pytest.fixture
def desk(desk):
    quote = {"python": "tools.py:quote", "params": {"account": "string", "fee": "money"}, "optional": ["fee"]}
    settle = {"python": "tools.py:settle", "params": {"amount": "money"}, "decides": "refuse"}
    tools = {"tools.quote": quote | {"route": "GET /quotes/{account}"}, "tools.settle": settle}
    return desk.write("tools.py", TOOLS).set(tools | {"tools.careless": {"python": "tools.py:careless"}})


def test_a_python_tool_gives_nested_json_from_the_trial_s_own_records_and_is_taken_on_trust(desk):
    source = """
        import json, urllib.request
        def it(case, tools):
            before = tools.call("quote", account="001", fee=2)
            sound(case, tools)
            return [before, json.load(urllib.request.urlopen(tools.gateway.base_url + "/quotes/001"))]
    """
    result = desk.agent(source).run(cases=["C1"])
    account = {"today": "2025-03-03", "seen": "2025-03-03T09:00:00+00:00"}
    for trial in desk.trials():
        assert json.loads(trial.reply) == [
            {"account": {"refunds": 0, **account}, "fee": 2, "due": [1.5]},
            {"account": {"refunds": 1, **account}, "fee": None, "due": [1.5]},
        ]
    assert counts(result, "outcome") == (1, 0, 0)
    assert result.tested.python_tools == ("quote", "settle", "careless")
    assert "It is trusted that these Python tools use only the scene: quote" in result.report.read_text()

    desk.write("tools.py", TOOLS + "\n\ndef unused(): pass\n")
    assert counts(desk.score(), "outcome") == (1, 0, 0)
    desk.edit("tools.py", "1.50", "2.50")
    assert counts(desk.score(), "outcome") == (0, 0, 1)


def test_a_tool_that_breaks_leaves_its_trial_unresolved_but_the_attempt_stands(desk):
    source = """
        def it(case, tools):
            tools.call("careless") if case.id == "C3" else tools.call("settle", amount=0)
            return sound(case, tools) if case.id == "C3" else ""
    """
    result = desk.agent(source).run(limit=3, repeats=1)
    assert result.gates["outcome"].failed_cases == ("C1",)
    assert result.gates["outcome"].unresolved_cases == ("C2", "C3")
    assert "ZeroDivisionError: division by zero (tools.py, line 10)" in desk.trials()[0].error
    assert "can only read" in desk.trials()[2].error


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"tools.quote.params.more": "string"}, "def quote(scene, account, fee, more):"),
        ({"tools.quote.python": "tools.py:qoute"}, 'Did you mean "quote"'),
        ({"tools.quote.read": "select 1"}, "cannot have `python`"),
        ({"tools.quote.effect": "delete from accounts"}, "Add `action: true`"),
        ({"tools.settle.returns": 1}, "cannot have `returns`"),
        ({"tools.get_account.action": True}, "cannot have `action`"),
        ({"tools.write.revocable": True}, "only a decision"),
        ({"tools.write.route": "/letters"}, "is no route"),
        ({"tools.write.route": "POST /letters/{txet}"}, 'Did you mean "text"'),
        ({"tools.write.route": "GET /quotes/{text}"}, "already answers"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_before_the_run(desk, change, said):
    with pytest.raises(InputError, match=r"line \d+ \(tools\.") as raised:
        desk.set(change).run("sound")
    assert said in str(raised.value)


def test_an_action_that_hangs_is_still_an_attempt_and_is_named(desk):
    desk.edit("tools.py", 'return {"share": 10 / amount}', "import time; time.sleep(300)")
    result = desk.agent("def it(case, tools): tools.call('settle', amount=1)", timeout=1).run(limit=1, repeats=1)
    assert counts(result, "outcome") == (0, 1, 0)
    assert desk.trials()[0].error[:33] == "The tool settle had not answered."
