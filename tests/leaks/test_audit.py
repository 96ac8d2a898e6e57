import json
import re

import pytest
from ruamel.yaml import YAML

import casereplay
from casereplay import InputError
from tests.support import CASES, GONE, ROOT, example_desk, table_desk

ACCEPT = {"audit.accept": [{"where": "accounts.Review", "reason": "Set at opening", "by": "Risk"}]}


@pytest.fixture
def leaky(replayed):
    return (
        replayed.edit("accounts.csv", "true\n", "true,2025-09-01\n")
        .edit("accounts.csv", "false\n", "false,\n")
        .edit("accounts.csv", "active", "active,review")
    )


@pytest.mark.parametrize("name", [path.parent.name for path in (ROOT / "casesets").glob("*/casereplay.yaml")])
@pytest.mark.slow
def test_no_example_has_a_leak_a_suspect_or_a_warning(tmp_path, name):
    found = casereplay.audit(example_desk(tmp_path, name).study)
    assert found.leaks == ()
    assert found.warnings == ()
    assert "pass" not in found.trivial_agents.values()


def test_a_certain_leak_stops_run_and_score_with_the_store_as_it_was(leaky):
    before = leaky.store_bytes()
    for command in (leaky.score, lambda: leaky.run("sound")):
        with pytest.raises(InputError, match=r"certain leak in accounts\.review: .* See C1, C2, C4"):
            command()
    assert leaky.store_bytes() == before
    assert "stops any run" in leaky.build().warnings[0]
    with pytest.raises(InputError, match="certain leak"):  # now from the stored build
        leaky.score()


@pytest.mark.slow
def test_each_line_that_the_audit_offers_mends_the_leak(leaky, tmp_path):
    done = leaky.cli("audit", "--json")
    [leak] = json.loads(done.stdout)["leaks"]
    assert done.returncode == 1
    assert leak["where"] == "accounts.review"
    assert leak["certainty"] == "certain"
    offered = re.findall("`(.*?)`", leak["mend"])
    assert len(offered) == 3
    for n, line in enumerate(offered):
        mended = leaky.copy(tmp_path / str(n)).set(
            {f"tables.accounts.{k}": v for k, v in YAML(typ="safe").load(line).items()}
        )
        assert casereplay.audit(mended.study).leaks == ()


def test_an_accepted_leak_lets_the_run_go_on_and_is_on_the_certificate(leaky):
    result = leaky.set(ACCEPT).run("sound")
    assert result.verdict == "pass"
    assert [leak.by for leak in result.tested.accepted_leaks] == ["Risk"]
    assert "accounts.review was accepted by Risk: Set at opening" in result.report.read_text(encoding="utf-8")
    done = leaky.cli("audit")
    assert done.returncode == 0
    assert "ACCEPTED  accounts.review" in done.stdout


def test_gaps_name_the_cases_that_the_records_do_not_reach(desk):
    desk.edit("accounts.csv", "004,", "009,").write("policy.csv", "name,since\np,2025-03-04 12:00\n")
    desk.set(
        {
            "tables.policy": {
                "source": "policy.csv",
                "history": {"shape": "versions", "key": "name", "valid_from": "since"},
            }
        }
    )
    assert [(gap.table, gap.why.partition(" for ")[0], gap.examples) for gap in casereplay.audit(desk.study).gaps] == [
        ("accounts", "The link finds no row", ("C4",)),
        ("policy", "No row is in force", ("C1", "C2")),
        ("policy", "Its history starts after the arrival", ("C1", "C2")),
    ]


def test_trivial_agents_fare_as_the_audit_says_they_would(desk):
    said = casereplay.audit(desk.study).trivial_gates
    assert list(said) == ["always pay", "always refuse", "always escalate", "do nothing"]
    for name, body in (
        ("always pay", "tools.call('pay', account=case.request['account'], amount=case.request['asked'])"),
        ("do nothing", "pass"),
    ):
        gates = desk.agent(f"def it(case, tools): {body}").run(allow_no_calls=True).gates
        assert said[name] == {gate: result.verdict for gate, result in gates.items()}


def test_explain_says_why_each_linked_row_was_left_out_and_what_is_different_today(tmp_path):
    rows = """id,k,at,to,loaded,v,secret
1,a,2025-03-01,,2025-03-01,replaced,s
1,a,2025-03-02,,2025-03-02,shown,s
1,a,2025-03-03,,2025-03-09,corrected,s
2,a,2025-03-05,,2025-03-01,tied,s
3,a,2025-03-06,,2025-03-06,later,s
4,a,2025-03-01,2025-03-02,2025-03-01,ended,s
5,a,2024-01-01,,2024-01-01,old,s
6,a,2025-03-01,,2025-03-01,unwanted,s
7,b,2025-03-01,,2025-03-01,another's,s
"""
    history = {
        "shape": "versions",
        "key": "id",
        "valid_from": "at",
        "valid_to": "to",
        "recorded_at": "loaded",
        "valid_to_recorded_at": "loaded",
    }
    desk = table_desk(
        tmp_path,
        rows,
        {"history": history, "link": {"k": "case.k"}, "within": "30d", "where": "v != 'unwanted'", "show": ["v"]},
    )
    explained = casereplay.explain(desk.study, "0")
    story = explained.explanation["t"]
    assert explained.tables == desk.scenes()["0"].tables == {"t": [{"v": "shown"}]}
    assert {left.row["v"]: left.why.split()[0] for left in story.left_out} == {
        "replaced": "replaced", "corrected": "recorded", "tied": "dated", "later": "later", "ended": "ended", "old": "older", "unwanted": "ruled",
    }  # fmt: skip
    assert [(d.origin, d.then, d.today) for d in story.today] == [("t.csv, row 4", "shown", "corrected")]
    assert "secret" in story.hidden_columns
    assert "| today, v is corrected; it was shown" in desk.cli("show", "0", "--explain").stdout


def test_words_that_a_note_shares_with_the_customer_or_an_earlier_case_are_no_leak(desk):
    desk.edit("cases.csv", "First one", "refund again").edit("cases.csv", "Refund please", "A refund again please")
    desk.edit("cases.csv", "Had one", "Looked at the whole account.").edit(
        "cases.csv", "Goodwill", "Looked at the whole account."
    )
    earlier = {
        "source": "cases.csv",
        "history": {"shape": "events", "at": "arrived"},
        "link": {"account": "case.account"},
    }
    desk.set({"tables.earlier": earlier | {"show": ["note"], "known_at": {"note": "closed"}}})
    assert desk.scenes()["C5"].tables["earlier"] == [{"note": "Looked at the whole account."}]
    assert casereplay.audit(desk.study).leaks == ()


@pytest.mark.parametrize("rows", [1, 2])
def test_a_study_with_one_case_or_none_and_no_gates_can_be_audited(desk, rows):
    found = casereplay.audit(desk.write("cases.csv", "\n".join(CASES.splitlines()[:rows])).set({"gates": GONE}).study)
    assert found.cases == rows - 1
    assert found.leaks == ()
    assert found.trivial_agents["do nothing"] == "insufficient"
