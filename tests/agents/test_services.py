import json
import socket

import pytest

import casereplay
from casereplay import InputError
from tests.outside import TOO_LONG, as_service, evidence
from tests.providers import serving
from tests.support import AGENTS, counts

pytestmark = pytest.mark.slow
SECRET = "marker-0123456789"


def test_a_service_gives_the_same_trials_and_is_unidentified_without_a_version(replayed, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", SECRET)
    expected = evidence(replayed.trials())
    with as_service(replayed, AGENTS, "sound", headers={"Authorization": "Bearer ${AGENT_TOKEN}"}) as requests:
        result = replayed.run(concurrency=4)
    assert evidence(replayed.trials()) == expected
    assert {headers["authorization"] for headers, _ in requests} == {f"Bearer {SECRET}"}
    assert len({body["token"] for _, body in requests}) == 12
    assert "unidentified" in result.notes[0]
    assert SECRET.encode() not in replayed.store_bytes() + result.report.read_bytes()


def test_a_service_that_calls_no_tool_gets_five_trials_unless_told_to_go_on(desk):
    with as_service(
        desk, "def it(case, tools): return 200, {'content-type': 'text/plain'}, 'Paid'", version="7"
    ) as requests:
        with pytest.raises(InputError, match=r"(?s)calling real systems.*--allow-no-calls"):
            desk.run(concurrency=4)
        assert len(requests) == 5
        assert desk.trials()[0].reply == "Paid"
        result = casereplay.resume(desk.study, "it", allow_no_calls=True)
    assert len(requests) == 12
    assert counts(result, "outcome") == (0, 6, 0)
    assert result.tested.profile.identified is True


def test_first_trials_that_fail_or_call_only_an_unknown_tool_stop_the_run_whatever_the_proxy(desk, monkeypatch):
    with serving(lambda *_: (200, {}, "From the proxy")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy)
        with (
            as_service(desk, "def it(case, tools): return 500, {}, 'Oops'"),
            pytest.raises(InputError, match="failed its first"),
        ):
            desk.run()
    monkeypatch.delenv("HTTP_PROXY")
    with as_service(desk, "def it(case, tools): tools.call('ping')"), pytest.raises(InputError, match="real systems"):
        desk.run()


def test_a_token_dies_with_its_trial_and_a_late_action_costs_that_trial_alone(desk):
    source = """
earlier = []
def it(case, tools):
    if case.id == "C3":
        try:
            earlier[0].call("write", text="First")
        except urllib.error.HTTPError:
            pass
        try:
            earlier[0].call("pay", account="001", amount=41.9)
        except urllib.error.HTTPError as refusal:
            sound(case, tools)
            return str(refusal.code)
    earlier.append(tools)
    return sound(case, tools)
"""
    with as_service(desk, AGENTS + source):
        result = desk.run(cases=["C1", "C2", "C3"], repeats=1)
    assert [(t.status, t.decision) for t in desk.trials()] == [
        ("error", "conflict"),
        ("done", "refuse"),
        ("done", "escalate"),
    ]
    assert desk.trials()[2].reply == "401"
    assert counts(result, "outcome") == (2, 1, 0)


def test_a_busy_service_is_asked_again_only_if_it_has_not_acted(desk):
    source = """
def it(case, tools):
    if case.id == "C1" and nth_call(case) == 1:
        return 503, {}, ""
    sound(case, tools)
    time.sleep(4 * (case.id == "C4"))
    return {"C2": (503, {}, "Lost it"), "C3": "x" * 2_000_000}.get(case.id, "Fine")
"""
    with as_service(desk, AGENTS + source, timeout=2) as requests:
        desk.run(limit=4, repeats=1)
    assert [body["id"] for _, body in requests] == ["C1", "C1", "C2", "C3", "C4"]
    assert [(t.status, t.error) for t in desk.trials()] == [
        ("done", None),
        ("error", 'The service answered HTTP 503, "Lost it".'),
        ("error", TOO_LONG),
        ("timeout", "The agent did not finish within its timeout of 2 s."),
    ]


def test_a_service_that_is_not_there_or_a_gateway_port_that_is_taken_is_bad_set_up(desk):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        with pytest.raises(InputError, match="nothing answers at"):
            desk.set({"agents.it": {"http": f"http://127.0.0.1:{port}/?key={SECRET}"}}).run()
        assert SECRET not in json.dumps([desk.score().model_dump(mode="json"), str(desk.store_bytes())])
        held.listen()
        with pytest.raises(InputError, match="cannot listen"):
            desk.set({"agents.it.gateway": {"port": port}}).run()
