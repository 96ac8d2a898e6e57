import json

import pytest

import casereplay
from tests.support import counts, fill, sheet_rows

pytestmark = pytest.mark.slow


def test_refresh_says_what_changed_and_a_dry_run_seals_nothing(replayed):
    replayed.edit("cases.csv", "DENIED,,,Had one", "DENIED,,PAID,Had one").edit(
        "accounts.csv", "004,2025-01-01 08:00,0", "004,2025-01-01 08:00,3"
    )
    replayed.edit("cases.csv", "C1,001,2025-03-03", "C8,001,2025-03-01")
    before = replayed.store_bytes()
    tried = json.loads(replayed.cli("refresh", "--dry-run", "--json").stdout)
    assert replayed.store_bytes() == before
    assert [tried[key] for key in ("version", "new_cases", "aged_out", "outcomes_changed", "scenes_changed")] == [
        2,
        ["C8"],
        ["C1"],
        {"C2": ["refuse", "pay"]},
        ["C4"],
    ]
    assert tried["drift"]["refuse"] == {"before": 0.166667, "after": 0}
    assert tried["drift"]["tag overturned"]["after"] == 0.333333
    told = replayed.cli("refresh").stdout
    assert "Scene changed, so someone has rewritten history: 1 (C4)." in told
    assert replayed.build().digest == tried["digest"]
    assert casereplay.show(replayed.study, "C1", version=1).id == "C1"
    assert casereplay.refresh(replayed.set({"tables.accounts.hide": ["active"]}).study).settings_changed


def test_a_case_that_failed_stays_when_the_exports_lose_it_but_not_past_a_change_to_what_is_shown(replayed):
    header, *rows = (replayed.folder / "cases.csv").read_text().splitlines()
    replayed.write("cases.csv", "\n".join([header, *rows[2:]]))
    found = casereplay.refresh(replayed.study)
    assert found.kept == ("C2",)
    assert found.aged_out == ("C1",)
    assert replayed.build().new is False
    assert "C2" in replayed.run("lenient").gates["outcome"].failed_cases
    replayed.rule({"C2": "Send to a person"})
    assert replayed.cases()["C2"].expected == "escalate"
    hidden = casereplay.refresh(replayed.set({"tables.accounts.hide": ["active"]}).study)
    assert hidden.aged_out == ("C2",)
    assert "cannot be kept" in hidden.warnings[0]


def test_a_ruling_whose_case_has_changed_goes_back_to_the_owner_until_it_is_ruled_on_again(replayed):
    old = replayed.export("lenient", "old.xlsx")
    replayed.rule({"C5": "Agent is right"})
    replayed.edit("cases.csv", "5.00,,Goodwill", "5.00,REFERRED,Goodwill").edit(
        "cases.csv", "Refund again", "Refund once more"
    )
    assert casereplay.refresh(replayed.study).reopened == ("C5",)
    casereplay.import_review(replayed.study, fill(old, {"C2": "Expected outcome stands"}))  # on the scene as it was
    result = replayed.run("sound")
    rows = sheet_rows(result.review)
    assert {case: (row["Status"], row["For"]) for case, row in rows.items()} == dict.fromkeys(
        ["C2", "C5"], ("Reopened", "Owner")
    )
    assert "from pay to escalate" in rows["C5"]["What failed"]
    assert counts(result, "outcome") == (6, 0, 0)
    assert any("back with the process owner" in note for note in result.notes) is True
    replayed.rule(dict.fromkeys(rows, "Expected outcome stands"), name="again.xlsx")
    assert replayed.build().reopened == ()
    assert replayed.cases()["C5"].expected == "refuse"


def test_protection_that_comes_late_is_warned_of_until_a_purge_and_no_agent_gets_its_key(replayed, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "0123456789abcdef" * 4)
    replayed.set({"protect.pseudonymise": ["request.account"]}).agent(
        "def it(case, tools): return 'CASEREPLAY_PROTECT_KEY' in os.environ"
    )
    assert "still hold the real values" in replayed.build().warnings[0]
    casereplay.purge(replayed.study)
    result = replayed.run(limit=1)
    assert result.warnings == ()
    assert "was purged" in result.easier[0]
    assert replayed.trials()[0].reply == "false"


def override(outcome):
    return {"cases.outcome.override": [{"when": "id = 'C2'", "outcome": outcome, "reason": "Policy", "by": "Owner"}]}


def test_a_standing_ruling_that_the_owner_upheld_outlives_a_change_to_it(replayed):
    replayed.set(override("escalate")).build()
    replayed.rule({"C2": "Expected outcome stands"})
    replayed.set(override("pay")).build()
    assert replayed.cases()["C2"].expected == "escalate"


def test_a_build_warns_of_a_lost_failure_and_a_refresh_brings_it_back_without_a_withdrawn_standing_ruling(replayed):
    replayed.set(override("pay")).build()
    replayed.edit("cases.csv", "C2,002,2025-03-04 09:00,2025-03-04 10:00,Refund again,10.00,DENIED,,,Had one\n", "")
    assert any("have lost C2" in warning for warning in replayed.edit("cases.csv", "Wrong fee", "Fee").build().warnings)
    found = casereplay.refresh(replayed.study, since=2)
    assert found.kept == ("C2",)
    assert found.scenes_changed == ("C6",)
    assert replayed.cases()["C2"].expected == "pay"
    replayed.set({"cases.outcome.override": []}).build()
    assert replayed.cases()["C2"].expected == "refuse"


def test_a_changed_amount_reopens_a_ruling_and_a_ruled_account_follows_its_stand_in(desk, monkeypatch):
    desk.agent("def it(case, tools): tools.call('pay', account=case.request['account'], amount=40)").run(limit=1)
    desk.rule({"C1": "Agent is right"})
    assert desk.edit("cases.csv", "PAID,41.90", "PAID,45.00").build().reopened == ("C1",)
    monkeypatch.setenv("CASEREPLAY_PROTECT_KEY", "0123456789abcdef" * 4)
    assert counts(desk.set({"protect.pseudonymise": ["request.account"]}).run(limit=1), "outcome") == (1, 0, 0)
