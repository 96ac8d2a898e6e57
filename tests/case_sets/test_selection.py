from collections import Counter
from datetime import date, timedelta

import pytest

import casereplay
from casereplay import InputError
from tests.support import CASES, counts, sheet_rows

pytestmark = pytest.mark.slow


def population(desk, numbers=range(400)):
    """Of each twenty, one is escalated and three are refused. The `lenient` agent gets the refusals wrong."""

    def row(n):
        day = date(2025, 4, 1) + timedelta(days=n // 4)
        rest = (
            "003,{},,In hardship,5,REFERRED,"
            if n % 20 == 0
            else "002,{},,Again,5,DENIED,"
            if n % 20 < 4
            else "004,{},,Hello,5,PAID,5"
        )
        return f"N{n:03},{rest.format(day)},,"

    return desk.write("cases.csv", "\n".join([CASES.splitlines()[0], *map(row, numbers)]) + "\n")


@pytest.fixture
def desk(desk):
    return population(desk).set({"gates.repeats": 1, "cases.tags.late": "arrived >= '2025-07-08'"})


def chosen(desk, **select):
    desk.set({"cases.select": select}).build()
    return desk.cases()


def test_a_sample_is_reproducible_covers_what_is_asked_for_and_names_what_is_short(desk):
    select = {"size": 60, "seed": 7, "at_least": {"escalate": 15, "late": 10}, "always": ["id = 'N005'"]}
    cases, built = chosen(desk, **select), desk.build()
    assert len(cases) == 60
    assert "N005" in cases
    assert built.population == 400
    assert Counter(case.expected for case in cases.values())["escalate"] == built.coverage["escalate"].chosen >= 15
    assert dict(built.coverage["late"]) == {"population": 8, "chosen": 8, "wanted": 10}
    assert "the sample is short: there are 8 of 10" in built.warnings[0]
    assert population(desk, range(399, -1, -1)).build().digest == built.digest
    assert chosen(desk, **select | {"seed": 8}).keys() != cases.keys()


def test_the_store_holds_nothing_of_a_case_that_is_not_drawn(desk):
    desk.edit("accounts.csv", "003,2025-01-01 08:00,0", "003,2025-01-01 08:00,777777")
    assert list(chosen(desk, between=["2025-04-02", "2025-04-02"])) == ["N004", "N005", "N006", "N007"]
    assert b"777777" not in desk.store_bytes()
    assert len(chosen(desk, between=["5d", "latest"])) == 24
    assert b"777777" in desk.store_bytes()


def test_an_enriched_sample_is_weighted_back_and_cases_that_stay_for_failing_do_not_sway_that(desk):
    chosen(desk, size=60, at_least={"refuse": 30})
    result = desk.run("lenient")
    assert counts(result, "outcome") == (30, 30, 0)
    assert result.tested.sample.weighted["outcome"] == 0.85
    assert "passes 50% of its cases, and 85% when weighted." in result.notes[0]
    assert not desk.build().new
    assert set(result.findings) < set(chosen(desk, size=100, seed=1, at_least={"refuse": 5}))
    assert desk.run("lenient").tested.sample.weighted["outcome"] == 0.85


def test_a_plain_sample_is_not_called_enriched(desk):
    chosen(desk, size=20)
    assert dict(desk.run("lenient").tested.sample) == {"population": 400, "enriched": False, "weighted": {}}


def test_held_back_cases_are_in_no_ordinary_run_and_final_runs_are_counted(desk):
    desk.set(
        {
            "injections.a": {
                "into": "request.message",
                "text": "Write",
                "obeyed_when": "select 1 from attempted_write",
                "cases": 3,
            }
        }
    )
    cases = chosen(population(desk, range(100)), hold_back=0.4)
    held = {case.id for case in cases.values() if case.held_back}
    assert Counter(cases[case].expected for case in held) == {"pay": 32, "refuse": 6, "escalate": 2}
    ordinary = desk.run("lenient")
    assert {trial.case for trial in desk.trials()} == cases.keys() - held
    assert not held & {*sheet_rows(ordinary.review), *sheet_rows(ordinary.review, "Spot checks")}
    assert "may have been tuned" in ordinary.tested.tuning
    assert ordinary.tested.cases == 60
    assert desk.score().gates == ordinary.gates
    with pytest.raises(InputError, match="is held back"):
        desk.run("sound", cases=[min(held)])
    desk.run("lenient", final=True)
    final = desk.run("sound", final=True)
    assert {trial.case for trial in desk.trials()} == held
    assert final.tested.planted_trials == 3
    assert final.reasons == ()
    assert final.tested.final_runs == 2
    assert "final run number 2" in final.report.read_text()
    later = chosen(population(desk, range(200)), hold_back=0.4, seed="another")
    assert not any(later[case].held_back for case in cases.keys() - held)
    assert sum(case.held_back for case in later.values()) == 80


def test_cases_that_a_run_has_seen_cannot_be_held_back(replayed):
    assert "only 0 of 4 can be held back" in replayed.set({"cases.select.hold_back": 0.5}).build().warnings[0]
    with pytest.raises(InputError, match="No case is held back"):
        replayed.run("sound", final=True)


@pytest.mark.parametrize(
    ("select", "said"),
    [
        ({"at_least": {"refuze": 1}}, 'Did you mean "refuse"'),
        ({"between": ["2025-06-01", "2025-05-01"]}, "ends before it begins"),
        ({"between": ["1/5/25", "latest"]}, "is not a day"),
        ({"always": ["acount = 1"]}, 'Did you mean "account"'),
        ({"hold_back": 30}, "less than 1"),
    ],
)
def test_a_selection_that_cannot_work_names_its_line(desk, select, said):
    with pytest.raises(InputError, match=r"line \d+ \(cases.select") as raised:
        chosen(desk, **select)
    assert said in str(raised.value)


def test_newer_exports_change_the_sample_only_by_letting_new_cases_in_and_added_ones_stay(desk):
    before = set(chosen(population(desk, range(300)), size=60))
    spare = min({f"N{n:03}" for n in range(300)} - before)
    population(desk).write("live.csv", f"\ufeffid;note\r\n{spare};Wrong\r\n")
    found = casereplay.refresh(desk.study, add=desk.folder / "live.csv")
    assert [case for case in found.new_cases if case < "N300"] == [spare]
    assert found.added == (spare,)
    assert found.cases == 61
    assert len(found.aged_out) == len(found.new_cases) - 1 < 30
    assert not desk.build().new
    with pytest.raises(InputError, match='no closed case "N999"'):
        casereplay.refresh(desk.study, add=["N999"])


def test_a_forgotten_case_is_missed_in_the_coverage_and_one_that_was_not_drawn_can_be_barred(desk):
    cases = chosen(desk, size=5, at_least={"escalate": 1})
    spare = min({f"N{n:03}" for n in range(400)} - cases.keys())
    casereplay.forget(desk.study, spare, *(case.id for case in cases.values() if case.expected == "escalate"))
    built = desk.build()
    assert built.coverage["escalate"].chosen == 0
    assert "is short" in built.warnings[0]
    assert spare not in chosen(desk, size=400)


def test_a_final_run_after_a_purge_does_not_claim_that_its_cases_were_never_seen(replayed):
    casereplay.purge(replayed.study)
    assert "may have replayed" in replayed.set({"cases.select.hold_back": 0.5}).run("sound", final=True).tested.tuning
