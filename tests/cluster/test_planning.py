import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casereplay import InputError
from casereplay.agents.planner import plan_agent
from casereplay.replay.cluster import shares
from casereplay.replay.cluster.code_package import CodePackage, files_to_send, pack, unpack
from casereplay.replay.setup import WorkerSetup
from casereplay.runs.data_protection import check_destination


@pytest.fixture
def _never_connects(monkeypatch):
    monkeypatch.setattr(
        "casereplay.replay.cluster.scheduler.Client", lambda *_, **__: pytest.fail("It tried to connect.")
    )


def setup_of(desk):
    file = desk.study.load()
    plan = plan_agent(file.settings.agents["it"], file.folder, file.place)
    return WorkerSetup(plan=plan, tools=file.settings.tools, written=(), study_file=desk.study.file)


@pytest.mark.slow
@pytest.mark.usefixtures("_never_connects")
@pytest.mark.parametrize(
    ("changes", "options", "said"),
    [
        ({}, {"cluster": ""}, "no scheduler's address"),
        ({}, {"cluster": "tcp://127.0.0.1"}, "no scheduler's address"),
        ({}, {"cluster": "http://127.0.0.1:1"}, "no scheduler's address"),
        ({}, {"cluster": "127.0.0.1:99999"}, "no scheduler's address"),
        ({}, {"sandbox": "container"}, "--sandbox embedded"),
        ({"agents.sound": {"http": "http://127.0.0.1:1"}}, {}, "a service does its own work"),
        ({"agents.sound": {"image": "agent"}}, {}, "an image's containers"),
        ({"agents.sound.code": ["*"]}, {}, "takes in accounts.csv, casereplay.yaml and cases.csv"),
        ({"agents.sound.code": [".casereplay/*.sqlite"]}, {}, "takes in .casereplay/store.sqlite"),
        ({"agents.sound": {"command": ["{python}", "agents.py", "cases.csv"]}}, {}, "takes in cases.csv"),
    ],
)
def test_what_cannot_work_on_a_cluster_is_refused_before_connecting(replayed, changes, options, said):
    with pytest.raises(InputError, match=said):
        replayed.set(changes).run("sound", **{"cluster": "127.0.0.1:1"} | options)


@pytest.mark.slow
@pytest.mark.usefixtures("_never_connects")
def test_without_the_extra_the_message_says_how_to_get_it(replayed, monkeypatch):
    monkeypatch.delitem(sys.modules, "casereplay.replay.cluster.scheduler")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "casereplay\[cluster\]"'):
        replayed.run("sound", cluster="127.0.0.1:1")


def test_another_machine_needs_the_review(desk):
    check_destination(desk.study.load(), "127.0.0.1", "--cluster")
    with pytest.raises(InputError, match="no case may go to elsewhere, as --cluster asks"):
        check_destination(desk.study.load(), "elsewhere", "--cluster")


@pytest.mark.parametrize(
    ("source", "settings", "sent"),
    [("", {}, False), ("import checks", {}, True), ("import helper", {}, True), ("", {"code": ["*.py"]}, True)],
)
def test_a_rule_s_file_stays_behind_unless_the_agent_needs_it(desk, source, settings, sent):
    desk.write("checks.py", "def kind(case, trial): pass").write("helper.py", "from checks import kind")
    names = files_to_send(setup_of(desk.agent(source, **settings)), ["./checks.py:kind"])
    assert names == ["agents.py", *["checks.py"] * sent, "helper.py"]


def test_code_outside_the_study_s_folder_arrives_whole_and_stays_inside_the_worker_s(desk, tmp_path):
    (tmp_path / "bot").mkdir()
    (tmp_path / "bot" / "main.py").write_bytes(content := b"# coding: latin-1\n# \xa3\r\ndef it(case, tools): pass")
    setup = setup_of(desk.set({"agents.it": {"python": f"{tmp_path}/bot/main.py:it"}}))
    sent = pack(setup, files_to_send(setup, [])).canonical()
    there = unpack(CodePackage.model_validate_json(sent), tmp_path / "worker")
    [file] = (tmp_path / "worker").rglob("*.py")
    assert file.read_bytes() == content
    assert file.samefile(there.plan.argv[0]) is True


def test_code_that_changes_after_its_digest_was_taken_is_not_sent(desk):
    setup = setup_of(desk.agent(""))
    desk.edit("agents.py", "Thank you", "Thanks")
    with pytest.raises(InputError, match=r"agents\.py changed"):
        pack(setup, ["agents.py"])


@given(st.integers(1, 40), st.lists(st.tuples(st.sampled_from("abcdefg"), st.booleans()), max_size=12))
def test_lanes_never_pass_the_concurrency_and_end_up_all_in_use_as_workers_come_and_go(concurrency, moves):
    granted, requested = {}, {}

    def share():
        resizing = {worker: max(granted[worker], requested[worker]) for worker in requested}
        requested.update(
            shares.rebalance(concurrency, {w: n for w, n in granted.items() if w not in requested}, resizing)
        )
        assert sum(max(n, requested.get(worker, 0)) for worker, n in granted.items()) <= concurrency

    def settle():
        granted.update(requested)
        requested.clear()

    for worker, settles in moves:
        requested.pop(worker, None)
        if granted.pop(worker, None) is None:
            granted[worker] = 0
        share()
        if settles:
            settle()
    for _ in range(4):
        settle()
        share()
    assert requested == {}
    assert sum(granted.values()) == (concurrency if granted else 0)


def test_a_worker_that_joins_gets_its_share_once_the_first_has_let_go():
    assert shares.rebalance(8, {"a": 8, "b": 0}, {}) == {"a": 4}
    assert shares.rebalance(8, {"b": 0}, {"a": 8}) == {}
    assert shares.rebalance(8, {"a": 4, "b": 0}, {}) == {"b": 4}
