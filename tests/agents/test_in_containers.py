"""Whole runs on a real engine: the container sandbox, and agents that are images."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

import casereplay
from casereplay import InputError
from casereplay.runs.agent_setup import current_agent_digest
from casereplay.store import runs
from tests.containers import PYTHON_IMAGE
from tests.outside import TOO_LONG, as_command, as_service, evidence, program
from tests.providers import MODEL, provider
from tests.support import AGENTS, COMMAND, Desk, counts, example_desk

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _image(monkeypatch, _images):
    monkeypatch.setenv("CASEREPLAY_SANDBOX_IMAGE", PYTHON_IMAGE)


def both(desk, agent="it", **options):
    """The run in each sandbox."""
    found = []
    for sandbox in ("embedded", "container"):
        result = desk.run(agent, sandbox=sandbox, concurrency=3, **options)
        assert result.tested.sandbox == sandbox
        found.append((result.gates, evidence(desk.trials())))
    return found


@pytest.mark.parametrize("example", ["lender", "insurer", "desk"])
def test_each_example_gives_the_same_results_and_scores_in_both_sandboxes(tmp_path, example):
    desk = example_desk(tmp_path, example)
    embedded, container = both(desk, list(desk.settings["agents"])[-1], repeats=1)
    assert embedded == container
    assert {trial.status for trial in desk.trials()} == {"done"}


def test_the_reference_example_scores_the_same_with_every_kind_of_agent_in_both_sandboxes(tmp_path, agent_image):
    if not (reference := os.environ.get("CASEREPLAY_REFERENCE")):
        pytest.skip("CASEREPLAY_REFERENCE names no folder of reference studies")
    for file in Path(reference, "example").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    desk = Desk(tmp_path, YAML(typ="safe").load(tmp_path / "casereplay.yaml"))
    source = (tmp_path / "agents.py").read_text()
    runs = both(desk, "first", repeats=2) + both(as_command(desk, source, "first"), repeats=2)
    with as_service(desk, source, "first"):
        runs += both(desk, repeats=2)
    runs += both(desk.set({"agents.it": {"image": agent_image(program(source, "first"))}}), repeats=2)
    assert runs == [runs[0]] * 8
    failed = [" ".join([f"{gate.passed}/{gate.cases}", *gate.failed_cases]) for gate in runs[0][0].values()]
    assert failed == ["9/10 R04", "8/10 R04 R09", "1/2 R04", "1/1", "10/10"]


def test_python_tools_optional_parameters_and_effects_agree_in_both_sandboxes(desk, engine):
    desk.write(
        "tools.py",
        "def quote(scene, fee): return {'rows': scene.query('select refunds * 0.1 + :fee as due, active from accounts', fee=fee or 0)}",
    )
    tools = {
        "tools.quote": {"python": "tools.py:quote", "params": {"fee": "money"}, "optional": ["fee"]},
        "tools.find": {
            "params": {"no": "string"},
            "optional": ["no"],
            "read": "select account from accounts where :no is null or account = :no",
        },
    }
    source = "def it(case, tools): return [sound(case, tools), tools.call('quote', fee=0.2), tools.call('quote'), tools.call('find'), tools.call('find', no='x')]"
    embedded, container = both(desk.set(tools).agent(source))
    assert embedded == container
    assert json.loads(desk.trials()[0].reply)[1:] == [
        {"rows": [{"due": 0.3, "active": True}]},
        {"rows": [{"due": 0.1, "active": True}]},
        [{"account": "001"}],
        [],
    ]
    assert desk.score().tested.sandbox_image == engine.client.api.inspect_image(PYTHON_IMAGE)["Id"]


def test_with_no_engine_or_no_image_nothing_runs(desk, absent_image, tmp_path):
    desk.set({"sandbox": {"kind": "container"}})
    done = desk.cli("run", "sound", env={**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert done.returncode == 2
    assert "No container engine answers" in done.stderr
    assert "Traceback" not in done.stderr
    with pytest.raises(InputError, match=r"\(agents.it.image\): the image"):
        desk.set({"agents.it": {"image": absent_image}}).run(sandbox="embedded")
    with pytest.raises(InputError, match=r"\(sandbox.image\): the image"):
        desk.set({"sandbox.image": absent_image}).run("sound")
    assert not desk.study.store_file.exists()


def test_a_tool_that_the_image_cannot_run_is_refused_before_the_first_trial(desk, agent_image):
    """The image's sqlite3 module stands in for a version of SQLite whose functions take fewer arguments."""
    other_sqlite = """
from sqlite3.dbapi2 import *
from sqlite3 import dbapi2
def connect(*arguments, **options):
    connection = dbapi2.connect(*arguments, **options)
    connection.setlimit(dbapi2.SQLITE_LIMIT_FUNCTION_ARG, 20)
    return connection
"""
    image = agent_image("", {"/usr/lib/python3.11/sqlite3/__init__.py": other_sqlite})
    many_arguments = f"select max({', '.join('1' * 30)}) as fee"
    desk.set({"sandbox": {"kind": "container", "image": image}, "tools.fee": {"read": many_arguments}})
    with pytest.raises(InputError, match=r"(?s)tools.fee.read.*too many arguments.*has SQLite 3.*--sandbox embedded"):
        desk.run("sound")
    assert not desk.study.store_file.exists()
    assert desk.set({"tools.fee.read": "select 0.13 as fee"}).run("sound", repeats=1).tested.sandbox == "container"


PROBE = """
import socket
def it(case, tools):
    def works(attempt):
        try:
            return bool(attempt())
        except OSError:
            return False
    port = {port}
    found = {{
        "host": any(works(lambda: socket.create_connection((host, port), 2)) for host in {hosts}),
        "study": works(lambda: open({study!r}).read()),
        "accounts": [row["account"] for row in tools.call("get_account")],
        "guessed": works(lambda: Tools(tools.url, "0" * 48).call("get_account")),
        "earlier": works(lambda: open({mark!r}).read()),
        "key": "sk-marker" in str(dict(os.environ)),
    }}
    os.makedirs(os.path.dirname({mark!r}), exist_ok=True)
    open({mark!r}, "w").write("I was here")
    ask = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{{"messages": [{{}}]}}')
    ask.add_header("authorization", "Bearer " + os.environ["OPENAI_API_KEY"])
    return json.dumps(found | {{"model": json.load(urllib.request.urlopen(ask))["choices"][0]["message"]["content"]}})
"""


def test_an_image_reaches_its_own_trial_and_its_model_and_nothing_that_a_command_can(
    desk, agent_image, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-marker-0123456789")
    hosts = [a.address for addresses in psutil.net_if_addrs().values() for a in addresses if a.family == socket.AF_INET]
    with socket.create_server(("", 0)) as own, provider(lambda request: "Hello") as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        source = PROBE.format(
            port=own.getsockname()[1], hosts=hosts, study=str(desk.folder / "cases.csv"), mark=str(tmp_path / "mark")
        )
        as_command(desk, source).run(limit=2, repeats=1)
        loose = json.loads(desk.trials()[1].reply)
        desk.set({"agents.it": {"image": agent_image(program(source, "it")), "relay": "openai"}})
        result = desk.run(limit=2, repeats=1, sandbox="container")
    always = {"accounts": ["002"], "guessed": False, "model": "Hello"}
    assert loose == always | dict.fromkeys(("host", "study", "earlier", "key"), True)
    assert json.loads(desk.trials()[1].reply) == always | dict.fromkeys(("host", "study", "earlier", "key"), False)
    assert [request.headers["authorization"] for request in requests] == ["Bearer sk-marker-0123456789"] * 4
    assert [promise.status for promise in result.tested.promises] == ["partly enforced", "partly enforced", "enforced"]
    assert result.spending.usage.models == (MODEL,)
    assert result.tested.profile.image_digest.startswith("sha256:")


def test_an_image_that_hangs_floods_or_outgrows_its_memory_costs_that_trial_alone(desk, agent_image):
    source = """
def it(case, tools):
    time.sleep(300 * (case.id == "C1"))
    while case.id == "C2":
        print("x" * 9999)
    return sound(case, tools) if case.id == "C3" else len(b"x" * 2**28)
"""
    desk.set({"agents.it": {"image": agent_image(program(AGENTS + source, "it")), "timeout": 8, "memory": "64m"}})
    result = desk.run(limit=4, repeats=1, concurrency=4)
    assert {promise.status for promise in result.tested.promises} == {"enforced"}
    assert [(t.status, t.error) for t in desk.trials()] == [
        ("timeout", "The agent did not finish within its timeout of 8 s."),
        ("error", TOO_LONG),
        ("done", None),
        ("error", "The agent went past its `memory` of 64m."),
    ]


def owned(engine, run):
    containers = engine.client.api.containers(all=True, filters={"label": "casereplay.run"})
    return [c for c in containers if str(run.pid) in c["Labels"].values()]


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_closed_terminal_leaves_no_container(desk, engine, agent_image, blow):
    desk.set({"agents.it": {"image": agent_image("import time; time.sleep(300)")}})
    with subprocess.Popen(
        [*COMMAND, "run", "it", "--sandbox", "container", "--concurrency", "2"], cwd=desk.folder
    ) as run:
        while len(owned(engine, run)) < 5:  # The sandbox, and two agents with their proxies.
            assert run.poll() is None
            time.sleep(0.1)
        run.send_signal(blow)
    assert run.returncode == 130
    assert owned(engine, run) == []


def test_a_database_that_dies_is_not_the_agent_s_failure_and_the_run_resumes(desk, engine):
    source = """
        def it(case, tools):
            if case.id == "C2" and nth_call(case) == 1:
                while not (HERE / "killed").exists():
                    time.sleep(0.05)
            try:
                return sound(case, tools)
            except BaseException:
                tools.call("refer")
    """
    command = [*COMMAND, "run", "it", "--sandbox", "container", "--concurrency", "1", "--json"]
    with subprocess.Popen(command, cwd=desk.agent(source).folder, stdout=subprocess.PIPE) as run:
        while not (desk.folder / "C2.calls").exists():
            assert run.poll() is None
            time.sleep(0.05)
        [database] = owned(engine, run)
        engine.client.api.kill(database["Id"])
        desk.write("killed", "")
        cut = json.loads(run.stdout.read())
    assert run.returncode == 3
    assert cut["gates"]["outcome"]["failed"] == 0
    assert bool(cut["stopped"]) is True
    assert counts(casereplay.resume(desk.study, "it"), "outcome") == (5, 1, 0)


def test_an_image_has_changed_once_its_name_leads_to_other_content(desk, engine, agent_image):
    name = agent_image("print('One')")
    desk.set({"agents.it": {"image": name}}).run(limit=1, repeats=1)
    with desk.study.open_store() as store:
        [run] = runs.runs(store)
    assert current_agent_digest(desk.study.load(), run) == run.agent_digest
    first = engine.client.api.inspect_image(name)["Id"]
    engine.client.api.tag(agent_image("print('Two')"), name)
    engine.client.api.remove_image(first)
    assert current_agent_digest(desk.study.load(), run) != run.agent_digest
