import logging
import os
from urllib.parse import urlsplit

import psycopg
import pytest
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import Reaper

from casereplay.containers.engine import Engine
from casereplay.containers.postgres import postgres
from casereplay.model.errors import InputError
from tests.sandbox.containers.looking import containers_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("containers")]


@pytest.fixture
def server(engine, postgres_url):
    port = urlsplit(postgres_url).port
    [found] = [c for c in containers_of(engine) if any(p.get("PublicPort") == port for p in c["Ports"])]
    return engine.client.containers.get(found["Id"])


def ask(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchone()[0]


def test_the_port_is_on_loopback_alone(server):
    assert [binding["HostIp"] for bindings in server.ports.values() for binding in bindings] == ["127.0.0.1"]


def test_data_is_in_memory_and_the_images_volume_is_not_made(server, postgres_url):
    folder = ask(postgres_url, "show data_directory")
    assert server.exec_run(["stat", "-f", "-c", "%T", folder]).output == b"tmpfs\n"
    assert server.image.attrs["Config"]["Volumes"]
    assert [mount for mount in server.attrs["Mounts"] if mount["Type"] != "tmpfs"] == []
    assert ask(postgres_url, "show fsync") == "off"


def test_a_wrong_password_is_refused(postgres_url):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(postgres_url, password="test")


def test_a_failed_statement_leaves_no_value_in_the_servers_log(server, postgres_url):
    with pytest.raises(psycopg.DataError, match="MARKER"):
        ask(postgres_url, "select 'MARKER'::integer")
    assert b"database system" in server.logs()
    assert b"MARKER" not in server.logs()


def test_each_server_has_its_own_password_and_leaves_no_trace(engine, postgres_image, postgres_url, capfd, caplog):
    def state():
        ids = {container["Id"] for container in containers_of(engine)}
        return ids, dict(os.environ), testcontainers_config.ryuk_disabled

    before = state()
    with caplog.at_level(logging.WARNING), postgres(engine, engine.image(postgres_image, "here"), 300) as url:
        assert int(ask(url, "show max_connections")) > 300
    assert urlsplit(url).password != urlsplit(postgres_url).password
    assert len(urlsplit(url).password) >= 32
    assert state() == before
    assert Reaper._instance is None
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (None, "could not be started as PostgreSQL"),
        ("raise SystemExit('no licence')", "exited with code 1 before PostgreSQL was up. Its last output:\nno licence"),
        ("import time; print('serving', flush=True); time.sleep(600)", "not PostgreSQL. Its last output:\nserving"),
    ],
    ids=["no command", "dies", "runs something else"],
)
def test_an_image_that_is_no_postgres_is_refused(engine, agent_image, entry, said):
    image = engine.image(agent_image("", Entrypoint=entry and ["python3", "-c", entry]), "here")
    with pytest.raises(InputError, match=said) as refusal, postgres(engine, image, 1):
        pass
    assert "Name the official PostgreSQL image" in str(refusal.value)
    assert image.id not in [container["ImageID"] for container in containers_of(engine)]


def test_a_remote_engine_is_refused_before_anything_is_made(engine, postgres_image):
    remote = Engine("ssh://builder.invalid", client=None)
    with pytest.raises(InputError, match="on another machine"), postgres(remote, engine.image(postgres_image, ""), 1):
        pass


def test_a_port_that_cannot_be_reached_is_told_from_a_server_that_is_not_up(engine, postgres_image, monkeypatch):
    def refuse(*_, **__):
        raise psycopg.OperationalError("Connection refused")

    monkeypatch.setattr(psycopg, "connect", refuse)
    said = "up in its container, but cannot be reached: Connection refused\n.*--network host"
    with pytest.raises(InputError, match=said), postgres(engine, engine.image(postgres_image, "here"), 1):
        pass
