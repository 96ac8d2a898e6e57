import json
import logging
import os
from contextlib import closing

import pytest

from casereplay.containers.engine import Engine
from casereplay.containers.sandbox_connection import connect_to_sandbox
from casereplay.containers.sandbox_container import start_sandbox
from casereplay.model.errors import InputError, OutageError
from casereplay.sql.dialect import SqlError
from tests.containers import PYTHON_IMAGE
from tests.sandbox.containers.looking import containers_of, eventually
from tests.sandbox.remote.twins import chunks_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]

SQLITE_MODULE = "/usr/lib/python3.11/sqlite3/__init__.py"
LOOK_AROUND = """
import json, os, socket
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
print(json.dumps({
    "user": os.getuid(),
    "capabilities": int(status["CapBnd"], 16),
    "no new privileges": status["NoNewPrivs"],
    "interfaces": [name for _, name in socket.if_nameindex() if name.startswith("eth")],
    "writable": [folder for folder in ("/", "/tmp", "/dev/shm", "/data") if os.access(folder, os.W_OK)],
}))
"""


def start(engine, name=PYTHON_IMAGE):
    return start_sandbox(engine, engine.image(name, "here"), "casereplay.yaml, line 9")


def container_of(engine, sandbox):
    return engine.client.containers.get(json.loads(sandbox.address)["container"])


def test_the_container_has_no_network_no_privileges_no_disk_and_no_log(engine, agent_image):
    with start(engine, agent_image("", Volumes={"/data": {}}, User="root")) as sandbox:
        container = container_of(engine, sandbox)
        inside = json.loads(container.exec_run(["python3", "-c", LOOK_AROUND]).output)
    assert inside == {"user": 65532, "capabilities": 0, "no new privileges": "1", "interfaces": [], "writable": []}
    assert container.attrs["HostConfig"]["NetworkMode"] == "none"
    assert container.attrs["HostConfig"]["LogConfig"]["Type"] == "none"
    assert container.attrs["Mounts"] == []
    assert container.ports == {}


def test_it_leaves_no_container_no_output_and_no_variable(engine, capfd, caplog):
    environment = dict(os.environ)
    with caplog.at_level(logging.WARNING), start(engine) as sandbox:
        container = container_of(engine, sandbox)
        assert container.id in [each["Id"] for each in containers_of(engine)]
    assert container.id not in [each["Id"] for each in containers_of(engine)]
    assert capfd.readouterr() == ("", "")
    assert caplog.records == []
    assert dict(os.environ) == environment


def test_a_server_ends_with_its_worker_and_takes_the_records_with_it(engine):
    with start(engine) as sandbox:
        container = container_of(engine, sandbox)
        with closing(connect_to_sandbox(sandbox.address, [])) as client:
            client.open("UTC", chunks_of())
            assert len(container.top()["Processes"]) == 2
        assert eventually(lambda: len(container.top()["Processes"]) == 1)


def test_an_image_needs_no_time_zones(engine, agent_image):
    emptied = dict.fromkeys(["/usr/share/zoneinfo/Australia/Sydney", "/usr/share/zoneinfo/Etc/UTC"], "")
    with start(engine, agent_image("", emptied)) as sandbox, closing(connect_to_sandbox(sandbox.address, [])) as client:
        records = client.open("Australia/Sydney", {})
        assert records.query("select date(:at) as day", {"at": "2025-06-15T23:00:00Z"}) == [{"day": "2025-06-16"}]


def test_a_container_that_is_killed_is_an_outage(engine):
    with start(engine) as sandbox, closing(connect_to_sandbox(sandbox.address, [])) as client:
        records = client.open("UTC", chunks_of())
        container_of(engine, sandbox).kill()
        with pytest.raises(OutageError, match="The container sandbox has stopped"):
            records.query("select * from loans", {})
        records.close()
        with pytest.raises(OutageError):
            connect_to_sandbox(sandbox.address, []).open("UTC", {})


def test_a_container_that_is_frozen_is_an_outage_but_a_long_query_is_not(engine, monkeypatch):
    monkeypatch.setenv("CASEREPLAY_MAX_QUERY_TIME", "6")
    with start(engine) as sandbox, closing(connect_to_sandbox(sandbox.address, [], silence_seconds=5)) as client:
        records = client.open("UTC", {})
        with pytest.raises(SqlError, match="CASEREPLAY_MAX_QUERY_TIME"):
            records.query("with recursive n(i) as (select 1 union all select i from n) select count(*) from n", {})
        container_of(engine, sandbox).pause()
        with pytest.raises(OutageError, match="no longer answers"):
            records.query("select 1", {})


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"/usr/bin/python3": ""}, "cannot start python3"),
        ({SQLITE_MODULE: "import _no_sqlite"}, "cannot run Python's sqlite3 module: .*_no_sqlite"),
        ({SQLITE_MODULE: "sqlite_version = '3.34.1'"}, "has SQLite 3.34.1, which is too old"),
        ({SQLITE_MODULE: "import sys; sys.version_info = (3, 9); sqlite_version = '3.40.1'"}, "has Python 3.9, which"),
    ],
)
def test_an_image_that_cannot_run_the_server_is_refused(engine, agent_image, files, problem):
    name = agent_image("", files)
    with (
        pytest.raises(InputError, match=f"^casereplay.yaml, line 9: .*{problem}.*\nName an image"),
        start(engine, name),
    ):
        pass
    assert engine.image(name, "here").id not in [container["ImageID"] for container in containers_of(engine)]


def test_a_postgres_image_under_any_name_gets_the_upgrade_step(engine, postgres_image):
    with pytest.raises(InputError, match=r"is a PostgreSQL image.*\n.*SANDBOX_IMAGE"), start(engine, postgres_image):
        pass


def test_a_remote_engine_is_refused_before_anything_is_made(engine):
    remote = Engine("tcp://engine.invalid:2376", client=None)
    with (
        pytest.raises(InputError, match="on another machine"),
        start_sandbox(remote, engine.image(PYTHON_IMAGE, ""), ""),
    ):
        pass
