import json
import shutil
import subprocess
import sys
from datetime import datetime

import pytest

import casereplay
from casereplay import InputError, incident
from tests.incidents.shop import LOOKED, OPENING, PAID, called, said, take
from tests.support import GONE

pytestmark = pytest.mark.slow


def prove(shop, old="live", new="fixed", **options):
    return incident.prove(shop.study, "T1", old=old, new=new, concurrency=1, **options)


def test_a_fix_is_proven_on_fifty_draws_a_side(shop):
    shop.take()
    done = prove(shop)
    assert done.status == "PROVEN_FIX"
    assert done.old.failed == 50
    assert done.new.draws == 50
    assert done.new.failed == 0
    assert "what the calls do to the records" in done.unshown[0]
    assert incident.summaries(shop.study)[0].state == "proven"


@pytest.mark.parametrize(
    ("side", "body", "why"),
    [
        ("new", "live(case, tools, checks=nth() != 50)", "failed 1 draw"),
        ("new", "fixed(case, tools) if nth() != 50 else 1 / 0", "ZeroDivisionError"),
        ("new", "None", "neither replied nor"),
        ("new", "{}", "neither replied nor"),
        (
            "new",
            "__import__('threading').Timer(0.4, tools.call, ['refund']).start() or 'Soon.'",
            "after it had returned",
        ),
        ("new", "tools.call('hand_over') and 'Done.'", "cannot answer hand_over"),
        ("old", "fixed(case, tools)", "never failed"),
        ("old", "live(case, tools, checks=nth() > 6)", "could be chance: p is 0.013"),
    ],
)
def test_nothing_short_of_that_is_a_proof(shop, side, body, why):
    shop.agent(f"def it(case, tools): return {body}").take()
    done = prove(shop, **{side: "it"})
    assert done.status == "UNPROVEN_FIX"
    assert why in done.reasons[0]
    assert incident.show(shop.study, "T1").proof is None


def test_a_rare_failure_gets_the_draws_that_its_rate_needs(shop):
    shop.agent("def it(case, tools): return live(case, tools, checks=nth() % 10)").take()
    shop.reproduce(draws=20)
    shop.reproduce("live")  # a worse agent must not weaken the check
    # 2 of 20 shows a rate of at least 1.81%, and (1 - 0.0181) ** 253 is the first power under 0.01.
    [short] = incident.check(shop.study, "fixed", max_draws=100).incidents
    assert short.draws == 100
    assert short.verdict == "insufficient"
    assert "needs 253" in short.why
    assert [(one.draws, one.verdict) for one in incident.check(shop.study, "fixed").incidents] == [(253, "pass")]
    done = prove(shop, old="it")
    assert done.status == "PROVEN_FIX"
    assert done.draws == 142


@pytest.mark.parametrize(("needs", "guards"), [("", True), ("tools.call('policy') and ", False)])
def test_the_small_recording_guards_only_once_the_fix_is_proven_on_it(shop, needs, guards):
    shop.agent(f"def it(case, tools): return {needs}fixed(case, tools)")
    shop.take(OPENING + called("policy", {}, "Once only") + LOOKED + PAID)
    incident.minimise(shop.study, "T1", "live", concurrency=1)
    assert prove(shop, new="it", draws=10).minimal_guards is guards
    incident.export(shop.study, "T1", no_personal_data=True)
    shutil.rmtree(shop.folder / ".casereplay")
    assert [(one.verdict, one.draws) for one in incident.check(shop.study, "it").incidents] == [
        ("pass", 10 + 10 * guards)
    ]
    shop.agent("def it(case, tools): return live(case, tools, checks=case.messages[0]['role'] != 'system')")
    assert incident.check(shop.study, "it").verdict == "fail"  # on the prompt, which the minimiser cut


def test_an_incident_that_no_rule_has_caught_passes_nobody(shop):
    shop.set({"rules.one-refund.broken_when": "select 1 from attempted_refund where amount > 999"}).take()
    assert incident.check(shop.study, "live").verdict == "insufficient"
    shop.set({"rules": {}})
    assert incident.check(shop.study, "live").verdict == "insufficient"


def test_silence_in_one_turn_is_no_fix(shop):
    shop.agent("def it(case, tools): return 'One moment.' if len(case.messages) == 2 else None")
    shop.take(OPENING + LOOKED + said("assistant", "Shall I?") + said("user", "Yes") + PAID)
    assert "in turn 2" in shop.reproduce().unjudged[0]


def test_a_fix_that_keeps_the_rule_by_not_looking_is_neither_proven_nor_passed(shop):
    shop.agent("def it(case, tools): return tools.call('refund', order='A-1007', amount=45.5)").take()
    done = prove(shop, new="it", draws=10)
    assert done.status == "UNPROVEN_FIX"
    assert 'still calls refund, and keeps "one-refund" only by not calling get_order first' in done.reasons[0]
    assert incident.check(shop.study, "it").verdict == "insufficient"


def test_a_mode_in_which_it_never_failed_passes_nobody(shop):
    tools = {"get_order": {"params": {"order": "string"}, "read": "select 0 as refunded"}}
    shop.set({"tools": tools | {"refund": {"params": {"order": "string", "amount": "money"}}}}).take(mode="action")
    assert "never been shown to fail in action mode" in incident.check(shop.study, "live").incidents[0].why


def test_a_check_refuses_no_incidents_and_a_dropped_rule(shop):
    with pytest.raises(InputError, match="no incident to check"):
        incident.check(shop.study, "live")
    shop.take()
    with pytest.raises(InputError, match='no rule "one-refund", which the incident "T1" is held to'):
        incident.check(shop.set({"rules.one-refund": GONE}).study, "live")


@pytest.fixture
def watched(desk):
    """The refunds study, with an incident that its cases do not cover."""
    desk.set({"rules": {"no-threats": {"broken_when": "select text from attempted_write where text like '%court%'"}}})
    desk.agent(
        """
        def it(case, tools):
            return sound(case, tools) if "account" in case.request else tools.call("write", text="See you in court")


        def calm(case, tools):
            return sound(case, tools) if "account" in case.request else "I am sorry."
        """
    ).set({"agents.calm": {"python": "agents.py:calm"}})
    take(desk, said("user", "I will not pay") + called("write", {"text": "See you in court"}, "sent"), "SUP-7")
    return desk


def test_an_incident_that_fails_again_fails_a_run_that_passes_every_gate(watched):
    result = watched.run()
    assert {gate.verdict for gate in result.gates.values()} == {"pass"}
    assert result.verdict == "fail"
    assert result.summary.endswith("but repeated the incident SUP-7.")
    assert "The incident SUP-7 failed again" in result.report.read_text()
    incident.forget(watched.study, "SUP-7")
    assert watched.score().verdict == "fail"
    assert 'The incident "SUP-7" was dropped.' in watched.run().easier


def test_a_pass_on_the_incidents_is_certified_and_does_not_cover_a_new_one(watched):
    result = watched.run("calm")
    assert result.verdict == "pass"
    assert [(one.ticket, one.draws) for one in result.incidents] == [("SUP-7", 50)]
    casereplay.report(watched.study, out=watched.folder / "c.json")
    assert watched.cli("verify", "c.json").returncode == 0
    take(watched, said("user", "Never") + called("write", {"text": "To court"}, "sent"), "SUP-8")
    assert watched.score().reasons == (
        "The incident SUP-8 is unresolved. It is new since the run. Run the agent again.",
    )
    assert watched.run(limit=1).incidents == ()


def test_an_incident_that_cannot_be_replayed_stops_a_run_before_its_trials(watched):
    incident.amend(watched.study, "SUP-7", mode="fresh")
    with pytest.raises(InputError, match="Fresh mode needs records"):
        watched.run("calm")
    assert "run" not in [entry.kind for entry in casereplay.log(watched.study)]


def test_an_action_that_comes_during_a_later_batch_of_draws_is_no_pass(shop):
    shop.agent(
        """
        KEPT = []

        def it(case, tools):
            KEPT.append(tools)
            if len(KEPT) == 20:
                try:
                    KEPT[0].call("refund")
                except BaseException:
                    pass
            return fixed(case, tools)
        """
    ).take()
    [one] = incident.check(shop.study, "it", concurrency=1).incidents
    assert one.verdict == "insufficient"
    assert one.details == ("The agent called refund after it had returned.",)


def test_a_run_that_is_cut_among_its_incidents_is_resumed_there(watched):
    def stop(doing, *_):
        if doing == "Replaying SUP-7":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        watched.run("calm", progress=stop)
    assert watched.score().verdict == "insufficient"
    assert casereplay.resume(watched.study, "calm").verdict == "pass"


def test_a_sweep_finds_a_new_rule_broken_in_incidents_and_in_old_trials(desk):
    desk.run("lenient", repeats=1)
    for ticket, amount in (("BIG", 30), ("SMALL", 3)):
        trace = said("user", "Pay") + called("pay", {"account": "004", "amount": amount}, "ok")
        take(desk, trace, ticket, at=datetime.fromisoformat("2025-03-09 09:00"))
    desk.set({"rules.large": {"broken_when": "select amount from attempted_pay where amount > 11"}})
    done = incident.sweep(desk.study, "large")
    assert [hit.incident or hit.case for hit in done.failed] == ["BIG", "C1", "C6"]
    assert done.incidents == 2
    assert done.trials == 6


def test_pytest_makes_each_incident_a_test(shop):
    view = shop.take()
    shop.take(ticket="T2")

    def pytest_with(*options):
        command = [sys.executable, "-m", "pytest", "-q", *options]
        return subprocess.run(command, cwd=shop.folder, capture_output=True, text=True)

    assert "2 passed" in pytest_with("--casereplay-agent", "fixed").stdout
    shop.write("pytest.ini", "[pytest]\ncasereplay_agent = live\n")
    output = pytest_with("-k", "T1").stdout
    wanted = ["1 failed, 1 deselected", "Ticket T1 failed again", view.prompt_hash[:19], "amount: 45.5"]
    assert [text for text in wanted if text not in output] == []


def test_the_commands_give_the_json_and_exit_codes_that_scripts_read(shop):
    shop.agent("def it(case, tools): return 1 / 0").take()

    def run(*words):
        done = shop.cli("incident", *words, "--json")
        return done.returncode, json.loads(done.stdout)

    code, imported = run("import", "trace.json", "--ticket", "T1", "--rule", "one-refund")
    assert code == 0
    assert imported["incident"] == "T1"
    assert imported["calls"][1]["arguments"] == {"order": "A-1007", "amount": 45.5}
    found = [run("reproduce", "T1", agent) for agent in ("live", "fixed", "it")]
    assert [(code, one["finding"], one["draws"]) for code, one in found] == [
        (0, "always", 10),
        (1, "never", 10),
        (3, "unresolved", 10),
    ]
    proofs = [run("prove", "T1", "--old", "live", "--new", agent) for agent in ("fixed", "it")]
    assert [(code, one["status"]) for code, one in proofs] == [(0, "PROVEN_FIX"), (1, "UNPROVEN_FIX")]
    assert [run("check", agent)[0] for agent in ("fixed", "live", "it")] == [0, 1, 3]
    assert run("minimise", "T1", "live")[1].keys() >= {"parts_before", "parts_after", "messages", "calls", "draws"}


def test_an_agent_that_opens_the_store_passes_no_incident(shop):
    source = f"""
        def it(case, tools):
            try:
                open({str(shop.study.store_file)!r}, "rb")
            except OSError:
                pass
            return fixed(case, tools)
    """
    shop.agent(source).take()
    [checked] = incident.check(shop.study, "it", concurrency=1).incidents
    assert checked.verdict == "insufficient"
    assert "not tested blind" in checked.details[0]


def test_a_fix_that_makes_new_calls_is_pointed_to_fresh_mode(shop):
    shop.agent("def it(case, tools): return tools.call('hand_over') and 'Done.'").take()
    output = shop.cli("incident", "prove", "T1", "--old", "live", "--new", "it", "--draws", "2").stdout
    assert "--mode fresh" in output


def test_a_pass_is_explained_only_if_it_has_a_caveat(shop):
    shop.take()
    assert "Its rate has not been measured." in " ".join(shop.cli("incident", "check", "fixed").stdout.split())
    shop.reproduce("live", draws=10)
    assert "T1:" not in shop.cli("incident", "check", "fixed").stdout


def test_the_fields_that_steer_the_output_are_not_in_the_json(shop):
    shop.take()
    assert "has_caveat" not in incident.check(shop.study, "live").model_dump_json()
    assert "made_unrecorded_calls" not in prove(shop, draws=2).model_dump_json()
