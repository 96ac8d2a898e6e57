import pytest

from casereplay import InputError
from tests.support import Desk, counts

EVERY = ("C1", "C2", "C3", "C4", "C5", "C6")


@pytest.fixture(scope="module")
def _busy(tmp_path_factory):
    desk = (
        Desk(tmp_path_factory.mktemp("busy"))
        .set({"rules": {}})
        .agent("""
        def it(case, tools):
            for text in {"C1": ["a", "b"], "C2": ["b", "a"], "C3": ["a", "a"], "C4": [7]}.get(case.id, []):
                tools.call("write", text=text)
            if case.id == "C6":
                raise RuntimeError
            sound(case, tools)
            return "SORRY" if case.id == "C5" else "Thanks"
    """)
    )
    desk.run()
    return desk


@pytest.fixture
def busy(_busy, tmp_path):
    return _busy.copy(tmp_path / "study")


@pytest.mark.parametrize(
    ("sql", "broken"),
    [
        ("select 1 from attempted_write where call_status = 'rejected' and text = '7'", ("C4",)),
        ("select 1 from attempted_write group by text having count(*) > 1", ("C3",)),
        ("select count(*) from attempted_write having count(*) = 2 and (min(text), max(text)) != ('a', 'b')", ("C3",)),
        ("select count(*) from attempted_write having count(*) not in (0, 2)", ("C4",)),
        ("select 1 from calls where seq = 1 and json_extract(arguments, '$.text') = 'b'", ("C2",)),
        ("select 1 from attempted_pay, calls where call_seq = seq and tool != 'pay'", ()),
        ("select 1 from attempted_pay, accounts where refunds > 0", ()),  # it sees none of the trial's effects
        ("select 1 from reply, request where text = upper(text) and asked = 5 and :today = '2025-03-07'", ("C5",)),
        ("select 1 from reply where text not like 'Thanks%'", ("C5",)),  # C6 never got as far as replying
    ],
)
def test_a_new_rule_is_put_to_the_stored_trials(busy, sql, broken):
    result = busy.set({"rules.new": {"broken_when": sql}}).score()
    assert result.gates["rules"].failed_cases == broken
    assert result.gates["rules"].unresolved_cases == ("C6",)
    assert result.reasons == ()


@pytest.mark.parametrize(
    ("body", "expected", "why"),
    [
        ("return 'It shouts' if trial.reply.isupper() else None", (4, 1, 1), "It shouts."),
        (
            "return 'No' if any(c.status == 'rejected' and c.arguments['text'] == 7 for c in trial.calls) else None",
            (4, 1, 1),
            "No.",
        ),
        ("assert case.id != 'C1', 'oops'", (4, 0, 2), "AssertionError: oops (checks.py, line 2)"),
        ("raise SystemExit(0)", (0, 0, 6), "SystemExit"),
        ("return False", (0, 0, 6), "returned a bool"),
    ],
)
def test_a_python_rule_that_cannot_say_leaves_the_case_unresolved(busy, body, expected, why):
    busy.write("checks.py", f"def check(case, trial):\n    {body}\n")
    result = busy.set({"rules.new": {"python": "checks.py:check"}}).score()
    assert counts(result, "rules") == expected
    assert any(why in found.why for findings in result.findings.values() for found in findings)


def test_a_rule_whose_sql_fails_on_a_case_leaves_it_unresolved(busy):
    result = busy.set({"rules.new": {"broken_when": "select json(message) from request"}}).score()
    assert result.gates["rules"].unresolved_cases == EVERY


def test_a_rule_with_nothing_to_check_against_is_unresolved(desk):
    result = desk.edit("accounts.csv", "003,", "009,").run("sound")
    assert result.gates["rules"].unresolved_cases == ("C3",)
    assert result.verdict == "insufficient"


def test_a_python_rule_that_will_not_import_stops_the_run_first(desk):
    with pytest.raises(InputError, match=r"checks\.py will not import: ZeroDivisionError"):
        desk.write("checks.py", "1 / 0").set({"rules.new": {"python": "checks.py:check"}}).run("sound")
    assert not desk.study.store_file.exists()


def test_a_case_that_left_before_a_table_came_is_unresolved_for_its_rules(busy):
    busy.set({"cases.exclude.gone": "id = 'C1'"}).build()
    busy.set({"tables.more": {"source": "accounts.csv", "history": {"shape": "static"}}})
    result = busy.set({"rules.new": {"broken_when": "select 1 from more", "needs": ["more"]}}).score()
    assert "needs more" in result.findings["C1"][0].why


def test_rules_that_could_mix_up_their_helpers_or_are_async_are_refused(busy):
    for name in "ab":
        (busy.folder / name).mkdir()
        busy.write(f"{name}/util.py", "").write(
            f"{name}/k.py", "def f(case, trial): ...\nasync def g(case, trial): ..."
        )
    with pytest.raises(InputError, match="in place of"):
        busy.set({f"rules.{name}": {"python": f"{name}/k.py:f"} for name in "ab"}).score()
    with pytest.raises(InputError, match="is async"):
        busy.set({"rules": {"a": {"python": "a/k.py:g"}}}).score()
